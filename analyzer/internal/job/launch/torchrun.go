package launch

import (
	"path/filepath"
	"slices"
	"strings"
)

// oldTorchrun is the module that came before torchrun. It gives each worker an argument, unless told not to.
const oldTorchrun = "torch.distributed.launch"

var torchrunSyntax = syntax{
	bareLetters: "hm",
	bareNames: strings.Fields(`help standalone module no-python no_python run-path run_path use-env use_env
		virtual-local-rank virtual_local_rank`),
}

func isTorchrun(word string) bool {
	return filepath.Base(word) == "torchrun" || word == "torch.distributed.run" || word == oldTorchrun
}

// isTorchrunOption allows for its two spellings, with dashes and with underscores.
func (o option) isTorchrunOption(name, shortest string) bool {
	o.name = strings.ReplaceAll(o.name, "_", "-")
	return o.is(name, shortest)
}

func (o option) hidesWorkersOutput() bool {
	return o.name == "-r" || o.is("--redirects", "--re") || o.name == "-t" || o.is("--tee", "--t") ||
		o.isTorchrunOption("--local-ranks-filter", "--local-r")
}

func (o option) expectsPython() bool {
	return o.name == "-m" || o.is("--module", "--mod") || o.isTorchrunOption("--run-path", "--ru")
}

// forPlainProgram has any torchrun in a command start a program that is not Python, and show all its output.
func forPlainProgram(argv []string) []string {
	start := slices.IndexFunc(argv, isTorchrun) + 1
	if start == 0 {
		return argv
	}
	argv = torchrunSyntax.without(argv, start, option.hidesWorkersOutput)
	options := torchrunSyntax.options(argv, start)
	end := endOf(options, start)
	if end < len(argv) && strings.HasSuffix(argv[end], ".py") { // a script of the user's starts the program
		return argv
	}
	var added []string
	if !slices.ContainsFunc(options, func(o option) bool { return o.isTorchrunOption("--no-python", "--no") }) {
		added = append(added, "--no-python")
	}
	if argv[start-1] == oldTorchrun {
		added = append(added, "--use_env")
	}
	argv = slices.Concat(argv[:end], added, argv[end:])
	return torchrunSyntax.without(argv, start, option.expectsPython)
}
