# The stand-in for CUDA, which docs/stand-in.md describes. It is built on x86-64 only, and never installed.
NOGPU_CC = mkdir -p $(@D) && $(CC) -std=gnu11 -O2 -g $(WARNINGS) -o $@ $(filter %.c,$^) -pthread -ldl

ifeq ($(shell $(GO) env GOOS)/$(shell $(GO) env GOARCH),linux/amd64)
all: $(BUILD)/nccl-nogpu
endif

$(BUILD)/nccl-nogpu: $(addprefix $(BUILD)/nogpu/,libnvidia-ml.so.1 libnccl-net-nogpu.so job) FORCE
	CGO_ENABLED=0 $(GO) build -trimpath -ldflags -w -o $@ ./cmd/nccl-nogpu

# NCCL opens NVML by this name, and PyTorch the driver by the other.
$(BUILD)/nogpu/libnvidia-ml.so.1: $(wildcard csrc/nogpu/cuda/*)
	$(NOGPU_CC) -fPIC -shared -fvisibility=hidden -Wl,-soname,$(@F),-Bsymbolic
	ln -sf $(@F) $(@D)/libcuda.so.1

$(BUILD)/nogpu/libnccl-net-nogpu.so: csrc/nogpu/network/network.c
	$(NOGPU_CC) -fPIC -shared

$(BUILD)/nogpu/job: $(wildcard csrc/nogpu/job/*)
	$(NOGPU_CC)
