package health

import (
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// A sighting is the first line on which a process says something, and how often it does.
type sighting struct {
	process *nccllog.Process
	line    int
	text    string
	count   int
}

type sightings []sighting

// enoughLines is more than a torn line can account for.
const enoughLines = 2

// A processField picks one of a process's lists of values.
type processField[T comparable] func(*nccllog.Process) nccllog.Values[T]

func connections(p *nccllog.Process) nccllog.Values[nccllog.Connection] { return p.Connections }
func variables(p *nccllog.Process) nccllog.Values[nccllog.Variable]     { return p.Variables }
func events(p *nccllog.Process) nccllog.Values[nccllog.Event]           { return p.Events }
func links(p *nccllog.Process) nccllog.Values[nccllog.Link]             { return p.Links }
func channels(p *nccllog.Process) nccllog.Values[nccllog.Channels]      { return p.Channels }
func affinities(p *nccllog.Process) nccllog.Values[nccllog.Affinity]    { return p.Affinities }
func nics(p *nccllog.Process) nccllog.Values[nccllog.NIC]               { return p.NICs }
func nicCounts(p *nccllog.Process) nccllog.Values[int]                  { return p.NICCounts }
func drivers(p *nccllog.Process) nccllog.Values[int]                    { return p.Drivers }
func networks(p *nccllog.Process) nccllog.Values[string]                { return p.Networks }
func interfaces(p *nccllog.Process) nccllog.Values[string]              { return p.Interfaces }
func netPlugins(p *nccllog.Process) nccllog.Values[string]              { return p.NetPlugins }
func tuners(p *nccllog.Process) nccllog.Values[string]                  { return p.Tuners }
func fabrics(p *nccllog.Process) nccllog.Values[string]                 { return p.Fabrics }
func warnings(p *nccllog.Process) nccllog.Values[string]                { return p.Warnings }
func multicast(p *nccllog.Process) nccllog.Values[bool]                 { return p.NVLS }

// releases prefers a process's own word to a banner, which may be its neighbour's.
func releases(p *nccllog.Process) nccllog.Values[string] {
	if len(p.Releases) > 0 {
		return p.Releases
	}
	return p.Banners
}

// findSightings has a sighting for each process that states a value that matches.
func findSightings[T comparable](processes []*nccllog.Process, of processField[T], matches func(T) bool) sightings {
	var found sightings
	for _, p := range processes {
		s := sighting{process: p}
		for _, seen := range of(p) {
			if matches(seen.Value) {
				s.line = cmp.Or(s.line, seen.Line)
				s.text = cmp.Or(s.text, seen.Text)
				s.count += seen.Count
			}
		}
		if s.count > 0 {
			found = append(found, s)
		}
	}
	return found
}

func equals[T comparable](value T) func(T) bool { return func(v T) bool { return v == value } }

func anything[T comparable](T) bool { return true }

func ofKind(kind nccllog.EventKind) func(nccllog.Event) bool {
	return func(e nccllog.Event) bool { return e.Kind == kind }
}

func (j *job) events(kind nccllog.EventKind) sightings {
	return findSightings(j.processes, events, ofKind(kind))
}

// setTo finds a variable with one of the values, or with any if none is given.
func (j *job) setTo(name string, values ...string) sightings {
	return findSightings(j.processes, variables, func(v nccllog.Variable) bool {
		return v.Name == name && (values == nil || slices.Contains(values, v.Value))
	})
}

func (j *job) connectedBy(transport nccllog.Transport) sightings {
	return findSightings(j.processes, connections, func(c nccllog.Connection) bool { return c.Transport == transport })
}

func (s sightings) lines() (n int) {
	for _, one := range s {
		n += one.count
	}
	return n
}

func (s sightings) processes() []*nccllog.Process {
	var processes []*nccllog.Process
	seen := map[*nccllog.Process]bool{}
	for _, one := range s {
		if !seen[one.process] {
			seen[one.process] = true
			processes = append(processes, one.process)
		}
	}
	return processes
}

// firstOf is the first that has any sighting.
func firstOf(candidates ...sightings) sightings {
	for _, s := range candidates {
		if len(s) > 0 {
			return s
		}
	}
	return nil
}

// A cause is one explanation of a fault, which holds if it has any evidence.
type cause struct {
	evidence sightings
	cure     string
}

// likeliest is the first cause that holds, or else the last.
func likeliest(causes ...cause) cause {
	for _, c := range causes {
		if len(c.evidence) > 0 {
			return c
		}
	}
	return causes[len(causes)-1]
}
