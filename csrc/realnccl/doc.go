// Package realnccl tests the library against NVIDIA's own libnccl, with no GPU:
// `make test-nccl`. NCCL's public functions need a GPU, but its plugin loader,
// cost model and selection do not. conda-forge's builds keep their symbols and
// debug information, from which the tests find those functions and lay out a
// communicator for them.
//
// Topology search, group aggregation, channel scheduling and kernels are not
// exercised.
package realnccl
