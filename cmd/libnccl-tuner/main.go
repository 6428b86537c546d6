//go:build linux && cgo

// Command libnccl-tuner is the plugin that NCCL loads. Build it with `make`,
// which also hides Go's symbols.
package main

import _ "github.com/nccltune/nccltune/csrc"

func main() {}
