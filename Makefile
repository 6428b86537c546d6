GO     ?= go
BUILD  ?= build
CFLAGS ?= -O2 -g
# Tools and NCCL builds that the tests and `make dist` fetch with micromamba.
CACHE  ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nccltune

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2
HEADERS  := $(wildcard include/*.h)
HOST     := $(addprefix csrc/host/,tuner.c tuner.h profiler.c profiler.h expect.h)
HOST_CC   = mkdir -p $(@D) && $(CC) -std=gnu11 $(CFLAGS) $(WARNINGS) -Iinclude -o $@ $(filter %.c,$^) $(LDFLAGS) -pthread -ldl -lm

CONDA_CREATE = micromamba create -y -q -c conda-forge --override-channels -p

.PHONY: all demo clean FORCE

all: $(BUILD)/libnccl-tuner.so $(BUILD)/libnccl-tuner-none.so $(BUILD)/nccltune $(BUILD)/nccl-sim $(BUILD)/nccltune-host
all: $(BUILD)/nccltune-bench

# The analyzer's memlimit package says why it has an entry point of its own.
ENTRY = $(if $(filter linux/amd64 linux/arm64,$(shell $(GO) env GOOS)/$(shell $(GO) env GOARCH)),-E=_nccltune_entry)

# Go decides what is stale, so its targets always run.
$(BUILD)/nccltune: FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags "-w $(ENTRY)" -o $@ ./cmd/nccltune

$(BUILD)/nccl-sim: FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags -w -o $@ ./cmd/nccl-sim

# Go's cache does not see include/, so the headers' checksum goes into the flags.
$(BUILD)/libnccl-tuner.so: FORCE
	CGO_ENABLED=1 CC="$(CC)" CGO_CFLAGS="-O2 -g -DHEADERS=$(firstword $(shell cat $(HEADERS) csrc/exports.map | cksum))" \
	$(GO) build -trimpath -buildmode=c-shared -tags "$(TAGS)" -o $@ \
	  -ldflags "-w -extldflags '\"-Wl,--version-script=$(CURDIR)/csrc/exports.map\"'" ./cmd/libnccl-tuner
	@rm -f $(BUILD)/libnccl-tuner.h

# Before 2.28, NCCL takes NCCL_TUNER_PLUGIN=none for this file's name. If it finds none, it loads the
# network plugin's tuner; if it finds one with nothing in it, no tuner.
$(BUILD)/libnccl-tuner-none.so:
	mkdir -p $(@D) && $(CC) -shared -nostdlib -o $@ -x c /dev/null

$(BUILD)/nccltune-host: csrc/host/serve.c $(HOST) $(HEADERS)
	$(HOST_CC)

BENCH = $(wildcard csrc/bench/*) $(wildcard csrc/*.h) $(HEADERS)

$(BUILD)/nccltune-bench: $(filter-out %/switch.c,$(BENCH)) | $(BUILD)/libnccltune-switch.so
	$(HOST_CC)

$(BUILD)/libnccltune-switch.so: csrc/bench/switch.c csrc/release.c $(filter %.h,$(BENCH))
	$(HOST_CC) -fPIC -shared -fvisibility=hidden -Wl,-soname,$(@F)

$(BUILD)/test/posing: LDFLAGS += -rdynamic
$(BUILD)/test/%: csrc/host/%.c $(HOST) $(HEADERS)
	$(HOST_CC)

demo: all
	@examples/demo.sh $(BUILD)

clean:
	rm -rf build dist

include mk/nogpu.mk mk/test.mk mk/bench.mk mk/install.mk
