.PHONY: install dist

# Not /usr/local: NCCL loads any libnccl-tuner.so that is on the loader's path,
# into every job on the machine.
PREFIX ?= $(HOME)/.local

# zsh and sh leave the ~ in PREFIX=~/x as it is.
at_home = $(patsubst ~,$(HOME),$(patsubst ~/%,$(HOME)/%,$1))

install: all
	mk/stage.sh $(BUILD) $(BUILD)/nccltune "$(call at_home,$(DESTDIR))$(call at_home,$(PREFIX))"

VERSION := $(shell sed -n 's/^const Number = "\(.*\)"/\1/p' internal/version/version.go)
ARCHES  ?= x86_64 aarch64

# Clusters run old systems, so the tarballs are linked against this glibc.
GLIBC := 2.28

GOARCH_x86_64  := amd64
GOARCH_aarch64 := arm64
CONDA_x86_64   := linux-64
CONDA_aarch64  := linux-aarch64

.PRECIOUS: $(CACHE)/glibc-$(GLIBC)-%/ready
$(CACHE)/glibc-$(GLIBC)-%/ready:
	$(CONDA_CREATE) $(@D) --no-deps sysroot_$(CONDA_$*)=$(GLIBC) kernel-headers_$(CONDA_$*)=4.18
	touch $@

# A cross compiler puts its own C library before a sysroot's, so each path is named.
SYSROOT    = $(CACHE)/glibc-$(GLIBC)-$*/$*-conda-linux-gnu/sysroot
SYSROOT_CC = $*-linux-gnu-gcc --sysroot=$(SYSROOT) -isystem $(SYSROOT)/usr/include -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/lib64 -L$(SYSROOT)/usr/lib64

dist: $(ARCHES:%=dist/nccltune-$(VERSION)-linux-%.tar.gz)
	cd dist && sha256sum $(^F) >SHA256SUMS

# Not $(BUILD)/x86_64: the loader looks in a folder of that name first, so jobs
# run from the checkout would load that library.
dist/nccltune-$(VERSION)-linux-%.tar.gz: $(CACHE)/glibc-$(GLIBC)-%/ready $(BUILD)/nccltune FORCE
	GOOS=linux GOARCH=$(GOARCH_$*) $(MAKE) all BUILD=$(BUILD)/linux-$* CC="$(SYSROOT_CC)"
	mk/glibc-floor.sh $(GLIBC) $(addprefix $(BUILD)/linux-$*/,libnccl-tuner.so nccltune-host nccltune-bench libnccltune-switch.so)
	rm -rf $(BUILD)/linux-$*/stage
	mk/stage.sh $(BUILD)/linux-$* $(BUILD)/nccltune $(BUILD)/linux-$*/stage/$(@F:.tar.gz=)
	mkdir -p dist
	tar -C $(BUILD)/linux-$*/stage --owner=0 --group=0 --numeric-owner --sort=name -czf $@ $(@F:.tar.gz=)
