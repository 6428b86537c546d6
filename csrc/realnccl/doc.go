// Package realnccl tests the library and the commands on NVIDIA's own libnccl,
// whole and through its public API, with no GPU: `make test-nccl`. NCCL's host
// code is real. CUDA, the kernel and every duration are the stand-in's, in csrc/nogpu.
package realnccl
