package nccltests

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// forcingNames are those of the variables that force a setting. Scripts also print them so, without NCCL_.
const forcingNames = `(ALGO|PROTO|M(?:IN|AX)_NCHANNELS)`

var (
	forcingName = regexp.MustCompile(`^(?:NCCL_)?` + forcingNames + `$`)
	// assigned is NAME=value. A semicolon ends the value, unless a collective's own list follows it.
	assigned = regexp.MustCompile(`\b([A-Z][A-Z0-9_]*)=("[^"]*"|'[^']*'|(?:[^\s"';]|;\w+:)*)`)
	// nextAssigned is the next entry of a list such as srun's --export.
	nextAssigned = regexp.MustCompile(`,([A-Z][A-Z0-9_]*=)`)
	// passed is the form of MPICH, Intel MPI and csh.
	passed = regexp.MustCompile(`(?:-genv|-env|setenv) +([A-Z][A-Z0-9_]*) +`)
	// listed is an entry of a dictionary or a report. Prose can look the same, so it needs quotes or a number.
	listed = regexp.MustCompile(`\b([NR]CCL_[A-Z0-9_]+)["']?(?: *: *| += +)("[^"]*"|'[^']*'|\d+\b(?:$|[\s,}]))`)
	// described is "NCCL_ALGO: Tree", "Algorithm: Tree" or "proto=LL128".
	described = regexp.MustCompile(`(?i)\b(?:nccl[_ ])?(algo|proto)(?:rithm|col)?["']? *[:=] *` +
		`["']?(\w+)["']?(?:,?\s|[;)}]|$)`)
)

// unsetWords are what scripts print for a variable that has no value.
var unsetWords = strings.Fields("default auto none null unset undefined not na")

// announcedIn finds the variables in a line that a script printed: its command, a heading or the environment.
// Between tests it also takes a setting that is told in words.
func announcedIn(text string, isBetweenTests bool) (found []nccl.Variable) {
	if !mayAnnounce(text) {
		return nil
	}
	if isBetweenTests {
		found = describedIn(text)
	}
	text = nextAssigned.ReplaceAllString(text, " $1")
	text = passed.ReplaceAllString(text, " $1=")
	text = listed.ReplaceAllString(text, "$1=$2")
	for {
		at := assigned.FindStringSubmatchIndex(text)
		if at == nil {
			return found
		}
		name := text[at[2]:at[3]]
		value := bareValue(text[at[4]:at[5]])
		switch m := forcingName.FindStringSubmatch(name); {
		case m != nil:
			found = append(found, forcingVariable(m[1], value))
		case nccl.ConcernsNCCL(name):
			found = append(found, nccl.Variable{Name: keep(name), Value: keep(value)})
		default: // its value may be a command line
			text = text[at[4]:]
			continue
		}
		text = text[at[1]:]
	}
}

// bareValue removes quotes, and the punctuation of a sentence or a heading that ends with the value.
func bareValue(value string) string {
	value = strings.TrimRight(strings.Trim(value, `"'`), ",")
	if strings.ContainsAny(value, "([{") {
		return value
	}
	return strings.TrimRight(value, ",.=)]}")
}

// mayAnnounce passes quickly over the millions of other lines in a job's log.
func mayAnnounce(text string) bool {
	signs := []string{"CCL_", "FI_", "UCX_", "_NCHANNELS", "lgo", "LGO", "roto", "ROTO"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(text, sign) })
}

func describedIn(text string) (found []nccl.Variable) {
	for _, m := range described.FindAllStringSubmatch(text, -1) {
		v := forcingVariable(strings.ToUpper(m[1]), m[2])
		_, algorithmErr := nccl.ParseAlgorithm(v.Value)
		_, protocolErr := nccl.ParseProtocol(v.Value)
		isAlgorithm := v.Name == nccl.AlgorithmVariable && algorithmErr == nil
		isProtocol := v.Name == nccl.ProtocolVariable && protocolErr == nil
		if isAlgorithm || isProtocol {
			found = append(found, v)
		}
	}
	return found
}

func forcingVariable(shortName, value string) nccl.Variable {
	if slices.Contains(unsetWords, textfile.Fold(value)) {
		value = "default"
	}
	return nccl.Variable{Name: "NCCL_" + shortName, Value: keep(value)}
}

// forcingAmong picks the variables that force a setting, and names them as Test.Variables does.
func forcingAmong(variables []nccl.Variable) map[string]string {
	forcing := map[string]string{}
	for _, v := range variables {
		if m := forcingName.FindStringSubmatch(v.Name); m != nil {
			forcing[m[1]] = v.Value
		}
	}
	return forcing
}
