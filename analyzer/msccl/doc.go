// Package msccl builds, reads, writes and verifies MSCCL XML: the per-GPU
// programs with which MSCCL and its descendants run a custom collective.
//
// A [Program] is a file as plain data, right or wrong. It comes from [Read] or
// from a [Builder], which takes thread blocks, channels, steps and dependencies
// as they are given and does the bookkeeping: numbers, flags, nops and sizes.
//
// No runtime checks that a file computes its collective, or that it ends.
// [Program.Verify] proves both, on a model of the runtimes that follows their
// source: the kernel's numbering of steps, the parser's folding of reductions
// and the depth of the queues. [Program.CheckRuntime] answers the separate
// question of whether a runtime would use the file at all.
//
// The model has not been compared with a run on GPUs.
package msccl
