package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// Verdict is the answer, in a sentence or two.
func (r *Report) Verdict() string {
	if len(r.Findings) > 0 {
		return r.faultsVerdict()
	}
	var sentences []string
	if r.setUpSeen {
		sentences = append(sentences, "No fault found in NCCL's set-up.")
	}
	if r.setUpSeen && len(r.Warnings) > 0 {
		sentences = append(sentences, "NCCL printed warnings, which are worth a look.")
	}
	if r.Nodes != nil {
		sentences = append(sentences, "No node or link is slower than the others.")
	}
	if len(r.Benchmarks) > 0 {
		sentences = append(sentences, r.bandwidthVerdict())
	}
	if sentences == nil {
		return "Cannot tell: the input shows neither NCCL's start-up nor a bandwidth."
	}
	return strings.Join(sentences, " ")
}

// Conclusive reports whether the input showed enough for any check.
func (r *Report) Conclusive() bool {
	rated := slices.ContainsFunc(r.Benchmarks, func(b Benchmark) bool { return b.Rating != Unknown })
	return r.setUpSeen || r.Nodes != nil || rated || len(r.Findings) > 0
}

func (r *Report) faultsVerdict() string {
	var kinds []Kind
	counts := map[Kind]int{}
	for _, f := range r.Findings {
		if counts[f.Kind] == 0 {
			kinds = append(kinds, f.Kind)
		}
		counts[f.Kind]++
	}
	var names []string
	for _, kind := range kinds {
		name := kind.Words()
		if counts[kind] > 1 {
			name += fmt.Sprintf(" (%d)", counts[kind])
		}
		names = append(names, name)
	}
	const named = 5
	return fmt.Sprintf("Found %s: %s.", diag.Count(len(r.Findings), "fault"), diag.Some(names, named))
}

func (r *Report) bandwidthVerdict() string {
	counts := map[Rating]int{}
	dips := 0
	for _, b := range r.Benchmarks {
		counts[b.Rating]++
		dips += len(b.Dips)
	}
	var parts []string
	for _, rating := range []Rating{Normal, Borderline, Low, Unknown} {
		switch {
		case counts[rating] == len(r.Benchmarks):
			parts = append(parts, string(rating))
		case counts[rating] > 0:
			parts = append(parts, fmt.Sprintf("%s in %s", rating, diag.Count(counts[rating], "test")))
		}
	}
	verdict := "The bandwidth is " + strings.Join(parts, ", ")
	if counts[Unknown] == len(r.Benchmarks) {
		verdict = "Whether the bandwidth is normal is unknown"
	}
	if dips > 0 {
		verdict += "; it dips at " + diag.Count(dips, "size")
	}
	return verdict + "."
}
