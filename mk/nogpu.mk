# The stand-in for CUDA, which docs/stand-in.md describes. It is built on x86-64 only, and never installed.
NOGPU_CC = mkdir -p $(@D) && $(CC) -std=gnu11 -O2 -g $(WARNINGS) -o $@ $(filter %.c,$^) -pthread -ldl

ifeq ($(shell $(GO) env GOOS)/$(shell $(GO) env GOARCH),linux/amd64)
all: $(BUILD)/nccl-nogpu
endif

$(BUILD)/nccl-nogpu: $(addprefix $(BUILD)/nogpu/,lib/libnvidia-ml.so.1 lib/libnccl-net-nogpu.so libnccl-profiler-stamps.so job perf) FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags -w -o $@ ./cmd/nccl-nogpu

# NCCL opens NVML by this name, and PyTorch the driver by the other.
# They have a folder of their own, which a job on a real GPU must not search.
$(BUILD)/nogpu/lib/libnvidia-ml.so.1: $(wildcard csrc/nogpu/cuda/*)
	$(NOGPU_CC) -fPIC -shared -fvisibility=hidden -Wl,-soname,$(@F),-Bsymbolic
	ln -sf $(@F) $(@D)/libcuda.so.1

$(BUILD)/nogpu/lib/libnccl-net-nogpu.so: csrc/nogpu/network/network.c
	$(NOGPU_CC) -fPIC -shared

$(BUILD)/nogpu/libnccl-profiler-stamps.so: csrc/gputest/stamps.c $(HEADERS)
	$(NOGPU_CC) -Iinclude -fPIC -shared

NOGPU_CLIENT = $(addprefix csrc/nogpu/job/,api.c api.h job.h operations.c) csrc/fail.h

$(BUILD)/nogpu/job: $(NOGPU_CLIENT) csrc/nogpu/job/main.c csrc/nogpu/job/steps.c
	$(NOGPU_CC)

$(BUILD)/nogpu/perf: $(NOGPU_CLIENT) csrc/nogpu/job/perf.c
	$(NOGPU_CC)

# make stand-in MACHINE=examples/stand-in/slow-node.toml NCCL=2.27.3
MACHINE := examples/stand-in/two-gpus.toml
NCCL    := 2.32.3

.PHONY: stand-in
stand-in: all $(CACHE)/nccl-$(NCCL)/lib/libnccl.so.2
	@mk/stand-in.sh $(BUILD) $(CACHE)/nccl-$(NCCL) $(MACHINE)
