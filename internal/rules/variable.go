package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Variable is one that a job is to run under, and that the rules beside it were tuned under.
type Variable struct {
	nccl.Variable
	// Replaces is the value that the user had before tuning, or empty if it was not set.
	Replaces string
	Evidence VariableEvidence
	Line     int
}

// HoldsWith reports whether a process that has this value, empty for none, is as the tuning left it.
func (v Variable) HoldsWith(value string) bool { return value == v.Value }

// Against reads "NCCL_BUFFSIZE=8388608 (here: unset)", for a process that has another value.
func (v Variable) Against(value string) string {
	here := nccl.UnsetWord
	if value != "" {
		here = diag.Quote(value)
	}
	return fmt.Sprintf("%s (here: %s)", v.Variable, here)
}

// Overrules reports whether the variable takes the place of a user's value: of
// none, and of the one that the tuning replaced. Any other was chosen since, and
// wins. A removal that names no value removes whichever there is.
func (v Variable) Overrules(own string) bool {
	return own == "" || own == v.Replaces || v.Unset && v.Replaces == ""
}

// What a variable can have been judged on.
const (
	JudgedOnBenchmark = "benchmark"
	JudgedOnJob       = "job"
)

// VariableEvidence is where a variable came from. It never affects a job.
type VariableEvidence struct {
	Evidence
	Launches int `toml:"launches"`
	// JudgedOn is JudgedOnBenchmark or JudgedOnJob, or empty if that is not known.
	JudgedOn string `toml:"judged_on"`
	// Calls are those of the benchmark that it was judged on, for a verification to repeat.
	Calls string `toml:"calls"`
	// Log is what NCCL's log showed of it.
	Log string `toml:"log"`
}

// String reads "14.2% less time (9.8% to 18.4%) on the job, in 12 launches". It is empty if no gain is stated.
func (e VariableEvidence) String() string {
	if e.Gain == 0 {
		return ""
	}
	s := e.Evidence.String()
	if e.JudgedOn != "" {
		s += ", on the " + e.JudgedOn
	}
	if e.Launches > 0 {
		s += ", in " + diag.Count(e.Launches, "launch")
	}
	return s
}

// States leaves out all but the names and values.
func States(variables []Variable) nccl.Variables {
	states := make([]nccl.Variable, len(variables))
	for i, v := range variables {
		states[i] = v.Variable
	}
	return nccl.NewVariables(states...)
}

// DigestWith is Digest for a file that may have variables. With none, it is
// Digest. Their order does not count. Job scripts store it, so its recipe must never change.
func DigestWith(rules []Rule, variables nccl.Variables) string {
	if len(variables) == 0 {
		return Digest(rules)
	}
	h := sha256.New()
	fmt.Fprintln(h, Digest(rules))
	for _, v := range variables {
		fmt.Fprintf(h, "%s %t %x\n", v.Name, v.Unset, v.Value)
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
