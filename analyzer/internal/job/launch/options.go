package launch

import (
	"slices"
	"strings"
)

// A syntax is that of a program which reads its options as getopt does. It has the options whose
// value is never the next word. Knowing them is how its options are told from those of the job.
type syntax struct {
	bareLetters string
	// attachedLetters are the bare ones that may have a value in their own word.
	attachedLetters string
	bareNames       []string
}

// An option is one on a command line.
type option struct {
	name, value string
	// letters are all of a run such as -lN, whose last is the name.
	letters string
	// first and last are the places of its one or two words.
	first, last int
}

// is allows for abbreviations, down to the shortest one.
func (o option) is(name, shortest string) bool {
	return strings.HasPrefix(name, o.name) && strings.HasPrefix(o.name, shortest)
}

func (o option) setValue(argv []string, value string) {
	argv[o.last] = strings.TrimSuffix(argv[o.last], o.value) + value
}

// options reads those from a place on, up to the program or the next part of "a : b".
func (s syntax) options(argv []string, start int) (options []option) {
	for i := start; i < len(argv) && isOption(argv[i]); i++ {
		o, takesNextWord := s.read(argv[i])
		o.first = i
		// A later release, or a site's plugin, has bare options that are not known here.
		isLong := o.letters == ""
		if takesNextWord && i+1 < len(argv) && (!isLong || !isOption(argv[i+1])) {
			i++
			o.value = argv[i]
		}
		o.last = i
		options = append(options, o)
	}
	return options
}

// endOf is the place after some options that were read from start.
func endOf(options []option, start int) int {
	if len(options) == 0 {
		return start
	}
	return options[len(options)-1].last + 1
}

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

func (s syntax) read(word string) (o option, takesNextWord bool) {
	if strings.HasPrefix(word, "--") {
		name, value, hasValue := strings.Cut(word, "=")
		return option{name: name, value: value}, !hasValue && !s.isBare(name[2:])
	}
	// In a run of letters such as -lN2, the first that can have a value takes the rest of the word.
	for i := 1; i < len(word); i++ {
		letter := word[i : i+1]
		o = option{name: "-" + letter, value: word[i+1:], letters: word[1 : i+1]}
		if !strings.Contains(s.bareLetters, letter) {
			return o, o.value == ""
		}
		if strings.Contains(s.attachedLetters, letter) {
			break
		}
	}
	return o, false
}

// isBare allows for abbreviations. Slurm's --container only looks like one.
func (s syntax) isBare(name string) bool {
	abbreviates := func(bare string) bool { return strings.HasPrefix(bare, name) }
	return name != "container" && slices.ContainsFunc(s.bareNames, abbreviates)
}

// without takes some of the options from a place on out of a command.
func (s syntax) without(argv []string, start int, goes func(option) bool) []string {
	for _, o := range slices.Backward(s.options(argv, start)) {
		if !goes(o) {
			continue
		}
		var others []string // of a run of letters
		if len(o.letters) > 1 {
			others = []string{"-" + o.letters[:len(o.letters)-1]}
		}
		argv = slices.Concat(argv[:o.first], others, argv[o.last+1:])
	}
	return argv
}

// hasName is for Open MPI and Hydra, which take an option after one dash or two.
func hasName(word string, names ...string) bool {
	return strings.HasPrefix(word, "-") && slices.Contains(names, strings.TrimLeft(word, "-"))
}

// valueAfter is that of such an option, or empty.
func valueAfter(argv []string, name string) string {
	i := slices.IndexFunc(argv, func(word string) bool { return hasName(word, name) })
	if i < 0 || i+1 == len(argv) {
		return ""
	}
	return argv[i+1]
}
