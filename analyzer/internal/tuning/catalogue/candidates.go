package catalogue

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Candidate is a variable to search on some cluster.
type Candidate struct {
	Entry
	// Tries are the states to try besides the user's own.
	Tries []nccl.Variable
	// Current is the user's value, or empty.
	Current string
	// Logged says that NCCL's log names the variable whenever NCCL reads it.
	Logged bool
	// inEffect is the number that holds while it is unchanged, if that is known.
	inEffect int
}

// A Situation is all that decides what is searched.
type Situation struct {
	// Setups has one for each shape, under the user's own variables.
	Setups []runner.Setup
	User   nccl.Variables
	// Catalogue is false for a search of the Varied alone.
	Catalogue bool
	// Varied has a list of states for each variable that the user asked for.
	Varied [][]nccl.Variable
}

// Candidates lists the catalogue's variables that apply, then the user's own that
// may be unset, then the others that the user asked for.
func Candidates(s Situation) (all []Candidate) {
	if s.Catalogue {
		for _, e := range Entries() {
			all = append(all, s.fromCatalogue(e))
		}
		for _, v := range s.User {
			if _, listed := Find(v.Name); !listed && s.mayUnset(v.Name) {
				c := s.newCandidate(Entry{Name: v.Name})
				c.Tries = []nccl.Variable{{Name: v.Name, Unset: true}}
				all = append(all, c)
			}
		}
	}
	for _, states := range s.Varied {
		e, _ := Find(states[0].Name)
		e.Follower = false
		c := s.newCandidate(e)
		c.Tries = slices.DeleteFunc(slices.Clone(states), c.isCurrent)
		all = slices.DeleteFunc(all, func(other Candidate) bool { return other.Name == c.Name })
		all = append(all, c)
	}
	return slices.DeleteFunc(all, func(c Candidate) bool { return len(c.Tries) == 0 })
}

func (s Situation) newCandidate(e Entry) Candidate {
	own, _ := s.User.Find(e.Name)
	c := Candidate{Entry: e, Current: own.Value, Logged: e.Since != "" || s.wasRead(e.Name)}
	c.inEffect, _ = strconv.Atoi(cmp.Or(c.Current, e.Default))
	for _, setup := range s.Setups {
		if figure, stated := setup.Figures[e.Figure]; stated && e.appliesTo(setup) {
			c.inEffect = figure
		}
	}
	return c
}

func (c Candidate) isCurrent(v nccl.Variable) bool { return v.Value == c.Current }

func (s Situation) fromCatalogue(e Entry) Candidate {
	c := s.newCandidate(e)
	if c.Current != "" && s.mayUnset(e.Name) {
		c.Tries = append(c.Tries, nccl.Variable{Name: e.Name, Unset: true})
	}
	for _, value := range e.Values {
		changes := func(setup runner.Setup) bool { return e.appliesTo(setup) && e.canChange(setup, value) }
		if value != c.Current && slices.ContainsFunc(s.Setups, changes) {
			c.Tries = append(c.Tries, nccl.Variable{Name: e.Name, Value: value})
		}
	}
	return c
}

// canChange is false for a minimum that is met already, and for a maximum that is.
func (e Entry) canChange(s runner.Setup, value string) bool {
	figure, stated := s.Figures[e.Figure]
	number, _ := strconv.Atoi(value)
	return !stated || (!e.Above || number > figure) && (!e.Below || number < figure)
}

// mayUnset leaves out what NCCL did not read, such as the NCCL_VERSION of a container.
func (s Situation) mayUnset(name string) bool {
	isChecked := slices.ContainsFunc(s.Setups, func(setup runner.Setup) bool {
		return slices.Contains(setup.Features, runner.CheckedResults)
	})
	_, listed := Find(name)
	return MayUnset(name) && (s.wasRead(name) || listed && !runner.ShowReads(s.Setups)) &&
		(isChecked || !slices.Contains(load().UnsetOnlyIfChecked, name))
}

func (s Situation) wasRead(name string) bool { return len(runner.ValuesRead(name, s.Setups)) > 0 }

// NeededTry is the index of the first of another candidate's tries that lets one of this candidate's work.
// It is -1 if that needs no change, or if none would do.
func (c Candidate) NeededTry(try nccl.Variable, other Candidate) int {
	value, _ := strconv.Atoi(try.Value)
	least := max(c.Needs.Least, c.Needs.Times*value)
	if try.Unset || other.Name != c.Needs.Name || other.inEffect >= least {
		return -1
	}
	return slices.IndexFunc(other.Tries, func(v nccl.Variable) bool {
		number, _ := strconv.Atoi(v.Value)
		return number >= least
	})
}
