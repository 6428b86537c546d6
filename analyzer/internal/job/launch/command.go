package launch

import (
	"slices"
	"strings"
)

// A Command is ready for exec.
type Command struct {
	Argv []string
	Env  Environment
}

// NewCommand takes a command as the user gave it. Where an env before the launcher gives
// that a variable which nccltune may have to change, the variable moves to the environment.
func NewCommand(argv []string, env Environment) Command {
	launcher := Identify(argv).Index
	if slices.ContainsFunc(argv[:launcher], emptiesEnvironment) {
		return Command{argv, env}
	}
	movable := slices.Concat(exportVariables, redirectingVariables, []string{envListVariable})
	var before []string
	for _, word := range argv[:launcher] {
		name, value, assigns := strings.Cut(word, "=")
		if assigns && slices.Contains(movable, name) {
			env = env.With(Variable{Name: name, Value: value})
		} else {
			before = append(before, word)
		}
	}
	return Command{append(before, argv[launcher:]...), env}
}

// emptyingOptions have env start from an empty environment.
var emptyingOptions = []string{"-i", "-", "--ignore-environment"}

func emptiesEnvironment(word string) bool { return slices.Contains(emptyingOptions, word) }

// launcherEnvironment has the changes of an env that stands before the launcher.
func (c Command) launcherEnvironment() Environment {
	env := c.Env
	before := c.Argv[:Identify(c.Argv).Index]
	for i, word := range before {
		name, value, isAssignment := strings.Cut(word, "=")
		switch {
		case name == "--unset" && isAssignment:
			env = env.With(Variable{Name: value, Unset: true})
		case isAssignment:
			env = env.With(Variable{Name: name, Value: value})
		case i > 0 && (before[i-1] == "-u" || before[i-1] == "--unset"):
			env = env.With(Variable{Name: word, Unset: true})
		}
	}
	return env
}

// Line is the command as a shell would read it, after those of its variables
// that differ from base. It begins with env if it lacks some of base's.
func (c Command) Line(base Environment) string {
	var words []string
	for _, v := range base.list() {
		if _, isSet := c.Env.lookup(v.Name); !isSet {
			words = append(words, "-u", Quote(v.Name))
		}
	}
	if len(words) > 0 {
		words = slices.Insert(words, 0, "env")
	}
	for _, entry := range c.Env {
		if name, value, _ := strings.Cut(entry, "="); !slices.Contains(base, entry) {
			words = append(words, name+"="+Quote(value))
		}
	}
	for _, word := range c.Argv {
		words = append(words, Quote(word))
	}
	return strings.Join(words, " ")
}

// Quote makes text one word for a POSIX shell.
func Quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
