// Package nccl holds NCCL's vocabulary: collectives, algorithms, protocols,
// sizes and bus factors. The numbers are those of the plugin ABI; the names
// are those of NVIDIA's tuner config.
package nccl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A Collective is an ncclFunc_t.
type Collective int8

// The first NumTunable collectives are the only ones NCCL shows a tuner.
const (
	Broadcast Collective = iota
	Reduce
	AllGather
	ReduceScatter
	AllReduce
	SendRecv
	Send
	Recv
	AllToAll
	Scatter
	Gather

	NumTunable = 5
)

// An Algorithm is a row of the cost table.
type Algorithm int8

// DefaultAlgorithm leaves the choice to NCCL.
const (
	DefaultAlgorithm Algorithm = iota - 1
	Tree
	Ring
	CollNetDirect
	CollNetChain
	NVLS
	NVLSTree
	PAT

	NumAlgorithms = 7
)

// A Protocol is a column of the cost table.
type Protocol int8

// DefaultProtocol leaves the choice to NCCL.
const (
	DefaultProtocol Protocol = iota - 1
	LL
	LL128
	Simple

	NumProtocols = 3
)

// MaxChannels is the most channels any NCCL release has.
const MaxChannels = 64

var (
	collectiveNames = []string{
		"broadcast", "reduce", "allgather", "reducescatter", "allreduce",
		"sendrecv", "send", "recv", "alltoall", "scatter", "gather",
	}
	algorithmNames = []string{"tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"}
	protocolNames  = []string{"ll", "ll128", "simple"}
)

func name(names []string, i int8) string {
	switch {
	case i == -1:
		return "default"
	case i < 0 || int(i) >= len(names):
		return fmt.Sprintf("unknown(%d)", i)
	}
	return names[i]
}

func (c Collective) String() string { return name(collectiveNames, int8(c)) }
func (a Algorithm) String() string  { return name(algorithmNames, int8(a)) }
func (p Protocol) String() string   { return name(protocolNames, int8(p)) }

// MarshalText gives the config's spelling.
func (c Collective) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// MarshalText gives the config's spelling.
func (a Algorithm) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// MarshalText gives the config's spelling.
func (p Protocol) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is ParseCollective.
func (c *Collective) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCollective(string(text))
	return err
}

// UnmarshalText is ParseAlgorithm.
func (a *Algorithm) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAlgorithm(string(text))
	return err
}

// UnmarshalText is ParseProtocol.
func (p *Protocol) UnmarshalText(text []byte) (err error) {
	*p, err = ParseProtocol(string(text))
	return err
}

// Tunable reports whether NCCL asks a tuner about c.
func (c Collective) Tunable() bool { return c >= 0 && c < NumTunable }

// Benchmark is the name of the collective's program in nccl-tests.
func (c Collective) Benchmark() string {
	separated := strings.NewReplacer("allre", "all_re", "allga", "all_ga", "reducesc", "reduce_sc")
	return separated.Replace(c.String()) + "_perf"
}

// ParseCollective reads a name in any letter case, with or without separators:
// allreduce, AllReduce, all_reduce, and the benchmark's all_reduce_perf.
func ParseCollective(s string) (Collective, error) {
	if i := find(collectiveNames, strings.TrimSuffix(textfile.Fold(s), "perf")); i >= 0 {
		return Collective(i), nil
	}
	return 0, unknown("collective", s, collectiveNames[:NumTunable])
}

// ParseAlgorithm reads a name in any letter case, or "default" or -1.
func ParseAlgorithm(s string) (Algorithm, error) {
	i, err := parseChoice("algorithm", algorithmNames, s)
	return Algorithm(i), err
}

// ParseProtocol reads a name in any letter case, or "default" or -1.
func ParseProtocol(s string) (Protocol, error) {
	i, err := parseChoice("protocol", protocolNames, s)
	return Protocol(i), err
}

func parseChoice(kind string, names []string, s string) (int, error) {
	const listMarks = ",;+/|"
	folded := textfile.Fold(s)
	if folded == "default" || folded == "auto" || strings.TrimSpace(s) == "-1" {
		return -1, nil
	}
	// "^LL128" is NCCL's way to exclude a name, the opposite of choosing it, and
	// "NVLS,Tree" is a list of two, not NVLSTree.
	isOneName := !strings.Contains(s, "^") && !strings.ContainsAny(strings.Trim(s, listMarks+" "), listMarks)
	if i := find(names, folded); i >= 0 && isOneName {
		return i, nil
	}
	return -1, unknown(kind, s, append(slices.Clone(names), "default"))
}

func find(names []string, folded string) int {
	return slices.IndexFunc(names, func(n string) bool { return strings.ReplaceAll(n, "_", "") == folded })
}

func unknown(kind, s string, names []string) error {
	cause := fmt.Sprintf("unknown %s %s", kind, diag.Quote(s))
	if strings.TrimSpace(s) == "" {
		cause = "the " + kind + " is empty"
	}
	return diag.Problem{Cause: cause, Cure: "use one of " + strings.Join(names, ", ")}
}
