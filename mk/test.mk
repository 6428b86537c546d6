.PHONY: test-programs test test-sanitize test-threads test-nccl test-gpu test-msccl-shapes fuzz lint downloads

# Tuners to chain to, each with the ABI versions in its name. One is in a network plugin, and
# one has a use of its own for the variable that names the rules.
VENDOR_TUNERS = $(patsubst %,$(BUILD)/test/libnccl-tuner-v%.so,2 3 4 5 6 236) $(addprefix $(BUILD)/test/,libnccl-net-vendor.so libnccl-example.so)
VENDOR_CC     = mkdir -p $(@D) && $(CC) -std=gnu11 -O2 $(WARNINGS) -Iinclude -fPIC -shared -o $@ $(filter %.c,$^)

$(BUILD)/test/libnccl-tuner-v%.so: csrc/host/vendor.c $(HEADERS)
	$(VENDOR_CC) $$(echo $* | sed 's/./-DV& /g')

$(BUILD)/test/libnccl-net-vendor.so: csrc/host/vendor.c csrc/nogpu/network/network.c $(HEADERS)
	$(VENDOR_CC) -DV2 -DV3 -DV6

$(BUILD)/test/libnccl-example.so: csrc/host/vendor.c $(HEADERS)
	$(VENDOR_CC) -DV4 -DTRACE_VARIABLE='"NCCL_TUNER_CONFIG_FILE"'

LIBRARY_TEST_PROGRAMS = $(BUILD)/libnccl-tuner.so $(BUILD)/libnccl-tuner-none.so $(BUILD)/nccltune-host $(addprefix $(BUILD)/test/,scenarios recorded posing) $(VENDOR_TUNERS)
# Left to itself, the race detector sleeps for a second at the end of each package.
GO_TEST               = GORACE=atexit_sleep_ms=0 NCCLTUNE_HOME="$(abspath $(BUILD))" $(GO) test -count=1

# Tests, vet and the linter all compile with these, so that each package is compiled once for them.
RACE    = -race -gcflags=all=-dwarf=false
CHECKED = $(RACE) -vet=off

# Twice as many packages as processors, since some tests mostly wait for a timeout.
PACKAGES_AT_ONCE = $(shell echo $$((2 * $$(nproc))))

test-programs: all $(LIBRARY_TEST_PROGRAMS)

# Each test that is skipped adds its reason to this file.
SKIPPED = $(abspath $(BUILD))/skipped.txt

test: test-programs
	@: >"$(SKIPPED)"
	NCCLTUNE_SKIPPED="$(SKIPPED)" $(GO_TEST) $(CHECKED) -p $(PACKAGES_AT_ONCE) -timeout 30m ./...; status=$$?; \
	  echo "tests skipped: $$(grep -c '' "$(SKIPPED)")"; sort "$(SKIPPED)" | uniq -c; exit $$status

# The library's own tests again, with all the C under ASan and UBSan, and then test-threads.
ifeq ($(TAGS),sanitize)
test-sanitize: $(LIBRARY_TEST_PROGRAMS)
	UBSAN_OPTIONS=halt_on_error=1 $(GO_TEST) $(CHECKED) ./csrc/librarytest
else
test-sanitize:
	$(MAKE) test-sanitize BUILD=$(BUILD)/sanitize TAGS=sanitize CFLAGS="-O1 -g -fsanitize=address,undefined"
	$(MAKE) test-threads BUILD=$(BUILD)/threads CFLAGS="-O1 -g -fsanitize=thread"
endif

# The recorder under ThreadSanitizer, with a ring small enough to wrap and fill.
# Older releases of it cannot start under the address randomization of newer kernels.
test-threads: $(BUILD)/test/recorded
	$(CC) -std=gnu11 $(CFLAGS) -DRING_SLOTS=256 -Iinclude -shared -fPIC -o $(BUILD)/libnccl-tuner.so $(filter-out csrc/go_runtime.c,$(wildcard csrc/*.c)) csrc/host/without_go.c -pthread
	TSAN_OPTIONS="halt_on_error=1 atexit_sleep_ms=0" NCCLTUNE_HOME="$(abspath $(BUILD))" $(shell setarch -R true 2>/dev/null && echo setarch -R) \
	  $(GO) test -count=1 $(CHECKED) -run TestStrain ./csrc/librarytest

# Stock NCCL over the stand-in for CUDA.
NCCL_VERSIONS ?= 2.32.3 2.30.7 2.29.3 2.27.3 2.22.3
NCCL_PREFIXES  = $(NCCL_VERSIONS:%=$(CACHE)/nccl-%)

CUDA_HEADERS   = $(CACHE)/cuda-12.9/targets/x86_64-linux/include

# The launchers that are not taken from Debian. PyTorch is its build with neither CUDA nor MKL.
MPIEXEC  = $(CACHE)/mpich-5.0/bin/mpiexec.hydra
TORCHRUN = $(CACHE)/pytorch-2.13/bin/torchrun

NCCL_DOWNLOADS = $(NCCL_PREFIXES:%=%/lib/libnccl.so.2) $(CUDA_HEADERS)/cuda.h $(MPIEXEC) $(TORCHRUN)

# The first line checks the built-in benchmark's declarations against CUDA's and NCCL's own headers.
test-nccl: all $(VENDOR_TUNERS) $(BUILD)/test/libloopback.so $(NCCL_DOWNLOADS)
	$(CC) -fsyntax-only -DREAL_HEADERS -isystem $(CUDA_HEADERS) -isystem $(firstword $(NCCL_PREFIXES))/include csrc/bench/api.h
	NCCLTUNE_NCCL="$(NCCL_PREFIXES)" NCCLTUNE_MPICH="$(MPIEXEC)" NCCLTUNE_TORCHRUN="$(TORCHRUN)" \
	  $(GO_TEST) $(CHECKED) -timeout 30m -tags realnccl ./csrc/realnccl

$(BUILD)/test/libloopback.so: csrc/host/loopback.c
	$(VENDOR_CC) -ldl

$(CUDA_HEADERS)/cuda.h:
	$(CONDA_CREATE) $(CACHE)/cuda-12.9 --no-deps cuda-cudart-dev_linux-64=12.9 cuda-crt-dev_linux-64=12.9 cuda-cccl_linux-64=12.9

$(CACHE)/nccl-%/lib/libnccl.so.2:
	$(CONDA_CREATE) $(CACHE)/nccl-$* nccl=$* || \
	  { echo "micromamba could not fetch NCCL $* from conda-forge; docs/stand-in.md lists the tested releases" >&2; exit 1; }

$(MPIEXEC):
	$(CONDA_CREATE) $(CACHE)/mpich-5.0 mpich=5.0

$(TORCHRUN):
	$(CONDA_CREATE) $(CACHE)/pytorch-2.13 'pytorch=2.13=cpu_generic*' python=3.12

# The second half runs even if the first fails: a GPU may be hard to come by.
test-gpu: all $(BUILD)/nogpu/job $(BUILD)/nogpu/libnccl-profiler-stamps.so
	python3 csrc/gputest/gpu_test.py --build $(BUILD); plugin=$$?; \
	python3 csrc/gputest/kernel_test.py --build $(BUILD) && exit $$plugin

# Generates and verifies MSCCL programs for every count of GPUs from 2 to 128.
test-msccl-shapes:
	NCCLTUNE_EVERY_SHAPE=1 $(GO) test -count=1 -v -run TestEveryCountOfGPUs ./analyzer/internal/msccl/generate

# make fuzz FUZZTIME=5m; `make test` runs each target on its seeds.
# Go shrinks each input that reaches new code. Given seconds for that, it has hardly any left for fuzzing.
FUZZTIME ?= 1m
fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | sed 's|/[^/]*:func | |' | while read -r package target; do \
	  echo "$$package $$target" && $(GO) test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x || exit 1; \
	done

LINT_VERSION := 2.12.2
LINT         := $(CACHE)/golangci-lint-$(LINT_VERSION)/bin/golangci-lint

lint: $(LINT)
	$(GO) vet $(RACE) -tags realnccl ./...
	GOFLAGS="$(RACE)" $(LINT) run --build-tags realnccl ./...
	$(CC) -std=gnu11 -O2 $(WARNINGS) -Werror -Iinclude -fsyntax-only csrc/*.c csrc/host/*.c csrc/bench/*.c csrc/nogpu/*/*.c csrc/gputest/*.c
	shellcheck .ci/run .ci/*.sh examples/*.sh examples/*/*.sh mk/*.sh

# All that the checks fetch, so that it can be fetched while the rest compiles.
downloads: $(LINT) $(NCCL_DOWNLOADS)

$(LINT):
	$(CONDA_CREATE) $(CACHE)/golangci-lint-$(LINT_VERSION) golangci-lint=$(LINT_VERSION)
