// Command nccltune finds where NCCL is slow, and writes the rules that mend it.
package main

import (
	"os"

	"github.com/nccltune/nccltune/analyzer"
)

func main() { os.Exit(analyzer.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
