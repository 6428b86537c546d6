// Command nccl-sim stands in for nccl-tests, or for a job, where there is no GPU.
package main

import (
	"os"

	"github.com/nccltune/nccltune/internal/sim"
)

func main() { os.Exit(sim.Main(os.Args, os.Getenv, os.Stdout, os.Stderr)) }
