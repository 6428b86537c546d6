package logname

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nccltune/nccltune/internal/nccl"
)

// The words of a name that are none of NCCL's own, by what they mean.
var (
	// defaultWords say that nothing was forced.
	defaultWords = strings.Fields("default defaults def dflt auto baseline base stock vanilla " +
		"untuned unforced unset none")
	channelWords = strings.Fields("ch chs chan chans channel channels nch nchan nchannel nchannels nc ctas")
	// counterWords come before the number of a repeat.
	counterWords = strings.Fields("r run rep repeat repetition i it iter iteration trial try take attempt round " +
		"pass seed sample job slurm o day batch session node host")
	// valueWords come before a value, however small.
	valueWords = strings.Fields("disable disabled enable enabled level algo algorithm proto protocol qp qps nic " +
		"cfg config setting variant")
	// Next to a name of NCCL's, these words make it no setting: "no_nvls", "nvls_off", "min_nchannels".
	wordsBefore = strings.Fields("no not non without wo disable disabled except exclude ^ vs")
	wordsAfter  = strings.Fields("off on disable disabled enable enabled vs")
	// idleWords tell one run from another no more than a number does.
	idleWords = strings.Fields("nccl rccl test tests perf mpi bench benchmark log logs out output stdout stderr err " +
		"txt json csv gz result results algo algorithm proto protocol force forced copy t z")
	unitWords = strings.Fields("k m g kb mb gb kib mib gib")
)

var (
	wordOrNumber = regexp.MustCompile(`p2p|\p{L}+|\d+|\^`)
	// stamp is a date with its time, or a commit.
	stamp = regexp.MustCompile(`20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[T_ -]\d\d[-_:.]?\d\d(?:[-_:.]?\d\d)?)?` +
		`|\b\d+[a-f]+\d[0-9a-f]{4,}\b|\b[a-f]+\d+[a-f][0-9a-f]{4,}\b`)
	// emptyValue is what a script makes of "algo-${ALGO}_" when nothing is forced.
	emptyValue = regexp.MustCompile(`(?i)(algo|proto)(?:rithm|col)?[-_=][-_.,]`)
	camelHump  = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
)

// split cuts a name into words and numbers, in lower case. Each of NCCL's names is one word.
func split(name string) []string {
	name = stamp.ReplaceAllLiteralString(name, " ")
	name = emptyValue.ReplaceAllString(name, "$1 default ")
	spaced := strings.ToLower(camelHump.ReplaceAllString(name, "$1 $2"))
	var words []string
	for _, word := range wordOrNumber.FindAllString(spaced, -1) {
		if parts := unglue(word); parts != nil {
			words = append(words, parts...)
		} else {
			words = append(words, word)
		}
	}
	return joinNames(words)
}

// unglue cuts "ringsimple" or "algotree" in two. It gives nil unless it knows every part.
func unglue(word string) []string {
	const longest = 40
	if len(word) > longest {
		return nil
	}
	for end := len(word); end >= 2; end-- {
		first := word[:end]
		if !isKnown(first) {
			continue
		}
		if end == len(word) {
			return []string{first}
		}
		if rest := unglue(word[end:]); rest != nil {
			return append([]string{first}, rest...)
		}
	}
	return nil
}

// isKnown leaves out PAT, which begins too many words.
func isKnown(word string) bool {
	glued := []string{"algo", "proto", "nccl", "no", "run", "ch", "channels", "default", "auto"}
	return isNCCLName(word) && word != "pat" || slices.Contains(glued, word)
}

// joinNames makes one word of "ll 128", "nvls tree" or "all reduce".
func joinNames(words []string) (joined []string) {
	const mostParts = 3
	for len(words) > 0 {
		n := min(mostParts, len(words))
		for n > 1 && (!isNCCLName(strings.Join(words[:n], "")) || isSize(words[n-1:])) {
			n--
		}
		joined = append(joined, strings.Join(words[:n], ""))
		words = words[n:]
	}
	return joined
}

// isSize is true of the 128 in "ll_128M".
func isSize(words []string) bool {
	return len(words) > 1 && isNumber(words[0]) && slices.Contains(unitWords, words[1])
}

func isNumber(word string) bool { return word != "" && unicode.IsDigit(rune(word[0])) }

func isNCCLName(word string) bool {
	_, isCollective := collectiveOf(word)
	return isCollective || algorithmOf(word) != nccl.DefaultAlgorithm || protocolOf(word) != nccl.DefaultProtocol
}

func algorithmOf(word string) nccl.Algorithm {
	algorithm, _ := nccl.ParseAlgorithm(word) // the default for any other word
	return algorithm
}

func protocolOf(word string) nccl.Protocol {
	protocol, _ := nccl.ParseProtocol(word) // the default for any other word
	return protocol
}

func collectiveOf(word string) (nccl.Collective, bool) {
	collective, err := nccl.ParseCollective(word)
	return collective, err == nil && !strings.HasSuffix(word, "perf")
}
