package measure

import (
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Set is the samples of some inputs. Its zero value is empty.
type Set struct {
	// Stdin is read for the path "-".
	Stdin io.Reader
	// IsForComparison says that no rule will be made of it. Runs that could support none are
	// then kept, and nothing is said about rules.
	IsForComparison bool

	Samples []Sample
	// Failures are the settings whose runs crashed, and those that a table says have failed.
	Failures Failures
	// Hosts and Variables are those that logs name. A variable reads NAME=value.
	Hosts, Variables []string
	Warnings         []diag.Problem
	// Files are all that were opened, which no output may replace.
	Files []string

	sources []source
	runs    map[string]bool
	named   map[string]bool // the paths that are being read
	walker  input.Walker
	sweep   sweep
}

// A source is a file, and how many of its samples have each metric.
type source struct {
	name    string
	samples int
	have    [numMetrics]int
}

// add keeps the runs of different files apart, whatever they are called.
func (set *Set) add(name string, samples []Sample) error {
	if len(samples) == 0 {
		return diag.Problem{
			File: name, Cause: "the table has no measurements", Cure: "add a row for each setting and size",
		}
	}
	if set.runs == nil {
		set.runs = map[string]bool{}
	}
	from := source{name: name, samples: len(samples)}
	clash := slices.ContainsFunc(samples, func(s Sample) bool { return set.runs[s.Run] })
	for i := range samples {
		if clash {
			samples[i].Run = name + "#" + samples[i].Run
		}
		set.runs[samples[i].Run] = true
		for m, v := range samples[i].Values {
			if v > 0 {
				from.have[m]++
			}
		}
	}
	set.sources = append(set.sources, from)
	if set.Samples == nil {
		set.Samples = samples
	} else {
		set.Samples = append(set.Samples, samples...)
	}
	return nil
}

// A place is the index of a sample, and that of its source.
type place struct{ sample, source int }

func (set *Set) places() iter.Seq[place] {
	return func(yield func(place) bool) {
		first := 0
		for k, source := range set.sources {
			for i := range source.samples {
				if !yield(place{first + i, k}) {
					return
				}
			}
			first += source.samples
		}
	}
}

// remove takes out the samples at some indexes.
func (set *Set) remove(isRemoved func(index int) bool) {
	kept := set.Samples[:0]
	for at := range set.places() {
		if isRemoved(at.sample) {
			set.sources[at.source].samples--
		} else {
			kept = append(kept, set.Samples[at.sample])
		}
	}
	set.Samples = kept
}

// Metric is the one asked for, or else the first that every input has. It
// warns of the samples that lack it.
func (set *Set) Metric(asked *Metric) (Metric, error) {
	candidates := []Metric{Cost, Latency, Bandwidth}
	failure := diag.Problem{Cause: "the inputs have no metric in common", Cure: "optimize them separately"}
	if asked != nil {
		candidates = []Metric{*asked}
		failure = diag.Problem{Cause: "there are no values of " + asked.String(), Cure: "choose another --metric"}
	}
	for _, m := range candidates {
		if i := slices.IndexFunc(set.sources, func(s source) bool { return s.have[m] == 0 }); i >= 0 {
			failure.File = set.sources[i].name
			continue
		}
		for _, s := range set.sources {
			if n := s.samples - s.have[m]; n > 0 {
				set.warn(s.name, 0, fmt.Sprintf("skipped %s whose %s is empty or 0", diag.Count(n, "row"), m), "")
			}
		}
		return m, nil
	}
	return 0, failure
}

func (set *Set) warn(file string, line int, cause, cure string) {
	set.Warnings = append(set.Warnings, diag.Problem{File: file, Line: line, Cause: cause, Cure: cure})
}

func (set *Set) warnOnce(file, cause, cure string) {
	if !slices.Contains(set.Warnings, diag.Problem{File: file, Cause: cause, Cure: cure}) {
		set.warn(file, 0, cause, cure)
	}
}
