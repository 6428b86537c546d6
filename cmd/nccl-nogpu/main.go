// Command nccl-nogpu runs a command on stock NCCL with no GPU. It is a test rig, and is not installed.
package main

import (
	"os"

	"github.com/nccltune/nccltune/csrc/nogpu"
)

func main() { os.Exit(nogpu.Main(os.Args[1:], os.Stderr)) }
