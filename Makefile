GO     ?= go
BUILD  ?= build
CFLAGS ?= -O2 -g
CACHE  ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nccltune

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2
HEADERS  := $(wildcard include/*.h)
HOST     := $(addprefix csrc/host/,tuner.c tuner.h profiler.c profiler.h expect.h)
HOST_CC   = mkdir -p $(@D) && $(CC) -std=gnu11 $(CFLAGS) $(WARNINGS) -Iinclude -o $@ $(filter %.c,$^) $(LDFLAGS) -pthread -ldl -lm

.PHONY: all demo bench-optimize bench-tune test-programs test test-sanitize test-threads test-nccl test-gpu lint bench bench-report bench-ranks clean FORCE

all: $(BUILD)/libnccl-tuner.so $(BUILD)/nccltune $(BUILD)/nccl-sim $(BUILD)/nccltune-host

# The analyzer's memlimit package says why it has an entry point of its own.
ENTRY = $(if $(filter linux/amd64 linux/arm64,$(shell $(GO) env GOOS)/$(shell $(GO) env GOARCH)),-ldflags=-E=_nccltune_entry)

# Go decides what is stale, so its targets always run.
$(BUILD)/nccltune: FORCE
	CGO_ENABLED=0 $(GO) build -trimpath $(ENTRY) -o $@ ./cmd/nccltune

$(BUILD)/nccl-sim: FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -o $@ ./cmd/nccl-sim

# Go's cache does not see include/, so the headers' checksum goes into the flags.
# Go preempts with SIGURG, which would reach the host's handler, so that is off.
$(BUILD)/libnccl-tuner.so: FORCE
	CGO_ENABLED=1 CC="$(CC)" CGO_CFLAGS="-O2 -g -DHEADERS=$(firstword $(shell cat $(HEADERS) csrc/exports.map | cksum))" \
	$(GO) build -trimpath -buildmode=c-shared -tags "$(TAGS)" -o $@ \
	  -ldflags "-X runtime.godebugDefault=asyncpreemptoff=1 -w -extldflags '\"-Wl,--version-script=$(CURDIR)/csrc/exports.map\"'" ./cmd/libnccl-tuner
	@rm -f $(BUILD)/libnccl-tuner.h

$(BUILD)/nccltune-host: csrc/host/serve.c $(HOST) $(HEADERS)
	$(HOST_CC)

$(BUILD)/test/%: csrc/host/%.c $(HOST) $(HEADERS)
	$(HOST_CC)

demo: all
	@examples/demo.sh $(BUILD)

# Tests

LIBRARY_TEST_PROGRAMS = $(BUILD)/libnccl-tuner.so $(BUILD)/nccltune-host $(BUILD)/test/scenarios $(BUILD)/test/recorded
GO_TEST               = NCCLTUNE_HOME="$(abspath $(BUILD))" $(GO) test -count=1

test-programs: all $(LIBRARY_TEST_PROGRAMS)

test: test-programs
	$(GO_TEST) -race ./...

# The library's own tests again, with all the C under ASan and UBSan, and then test-threads.
ifeq ($(TAGS),sanitize)
test-sanitize: $(LIBRARY_TEST_PROGRAMS)
	UBSAN_OPTIONS=halt_on_error=1 $(GO_TEST) ./csrc/librarytest
else
test-sanitize:
	$(MAKE) test-sanitize BUILD=$(BUILD)/sanitize TAGS=sanitize CFLAGS="-O1 -g -fsanitize=address,undefined"
	$(MAKE) test-threads BUILD=$(BUILD)/threads CFLAGS="-O1 -g -fsanitize=thread"
endif

# The recorder under ThreadSanitizer, with a ring small enough to wrap and fill.
# Older releases of it cannot start under the address randomization of newer kernels.
test-threads: $(BUILD)/test/recorded
	$(CC) -std=gnu11 $(CFLAGS) -DRING_SLOTS=256 -Iinclude -shared -fPIC -o $(BUILD)/libnccl-tuner.so csrc/*.c csrc/host/without_go.c -pthread
	TSAN_OPTIONS="halt_on_error=1 atexit_sleep_ms=0" NCCLTUNE_HOME="$(abspath $(BUILD))" $(shell setarch -R true 2>/dev/null && echo setarch -R) \
	  $(GO) test -count=1 -run TestStrain ./csrc/librarytest

# The first two are driven through their cost model and selection; the older
# ones keep no such function apart, so only their loaders and headers are.
NCCL_VERSIONS ?= 2.32.3 2.30.7 2.27.3 2.22.3
NCCL_PREFIXES  = $(NCCL_VERSIONS:%=$(CACHE)/nccl-%)
CONDA_CREATE   = micromamba create -y -q -c conda-forge --override-channels -p

test-nccl: all $(BUILD)/test/puppet $(NCCL_PREFIXES:%=%/lib/libnccl.so.2)
	NCCLTUNE_NCCL="$(NCCL_PREFIXES)" $(GO_TEST) -tags realnccl ./csrc/realnccl

$(CACHE)/nccl-%/lib/libnccl.so.2:
	$(CONDA_CREATE) $(CACHE)/nccl-$* nccl=$*

test-gpu: all
	python3 csrc/gputest/gpu_test.py --build $(BUILD)

# Generates and verifies MSCCL programs for every count of GPUs from 2 to 128.
test-msccl-shapes:
	NCCLTUNE_EVERY_SHAPE=1 $(GO) test -count=1 -v -run TestEveryCountOfGPUs ./analyzer/internal/mscclgen

.PHONY: test-msccl-shapes bench-msccl

LINT_VERSION := 2.12.2
LINT         := $(CACHE)/golangci-lint-$(LINT_VERSION)/bin/golangci-lint

lint: $(LINT)
	$(GO) vet -tags realnccl ./...
	$(LINT) run --build-tags realnccl ./...
	$(CC) -std=gnu11 -O2 $(WARNINGS) -Werror -Iinclude -fsyntax-only csrc/*.c csrc/host/*.c
	shellcheck .ci/run $(wildcard examples/*.sh)

$(LINT):
	$(CONDA_CREATE) $(CACHE)/golangci-lint-$(LINT_VERSION) golangci-lint=$(LINT_VERSION)

# Benchmarks

bench-optimize:
	$(GO) test ./analyzer/internal/optimize -run '^$$' -bench SimulatedSweeps -benchtime 1x

bench-tune: all
	$(GO_TEST) ./analyzer/internal/tune -run '^$$' -bench SimulatedClusters -benchtime 1x -timeout 60m

bench-msccl:
	$(GO) test -run '^$$' -bench . -benchtime 10x ./analyzer/msccl

# make bench OTHER=/path/to/another/tuner.so
bench: $(BUILD)/libnccl-tuner.so $(BUILD)/test/bench
	$(BUILD)/test/bench $(abspath $(BUILD))/libnccl-tuner.so $(abspath $(OTHER))

bench-record: $(BUILD)/libnccl-tuner.so $(BUILD)/test/bench_record
	$(BUILD)/test/bench_record $(abspath $(BUILD))/libnccl-tuner.so

bench-workload: all
	NCCLTUNE_HOME="$(abspath $(BUILD))" $(GO) test ./analyzer -run '^$$' -bench WorkloadAgainstAwk -benchtime 3x -timeout 30m

bench-report: $(BUILD)/nccltune
	$(GO_TEST) ./analyzer -run '^$$' -bench ReportAgainstGzip -benchtime 9x
	$(GO_TEST) ./analyzer -run '^$$' -bench 'ReportGrowth|Report1024Ranks' -benchtime 3x -timeout 30m

bench-ranks:
	$(GO) test ./analyzer -run '^$$' -bench '^BenchmarkRanks$$' -benchtime 7x

clean:
	rm -rf build dist
