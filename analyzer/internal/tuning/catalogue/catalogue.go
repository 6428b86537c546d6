// Package catalogue knows NCCL's variables: which are worth searching where, with
// what values and at what risk, and which must be left alone. The facts are in catalogue.toml.
package catalogue

import (
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

//go:embed catalogue.toml
var text string

// An Entry is one variable. The head of catalogue.toml explains the fields.
type Entry struct {
	Name     string           `toml:"name"`
	Since    string           `toml:"since"`
	Where    []runner.Feature `toml:"where"`
	Values   []string         `toml:"values"`
	Default  string           `toml:"default"`
	Figure   runner.Figure    `toml:"figure"`
	Above    bool             `toml:"above"`
	Below    bool             `toml:"below"`
	Needs    Need             `toml:"needs"`
	Excludes string           `toml:"excludes"`
	Follower bool             `toml:"follower"`
	MayHang  bool             `toml:"may_hang"`
	Risk     string           `toml:"risk"`
}

// A Need is the least that another variable must be: Least, or Times this one's value.
type Need struct {
	Name  string `toml:"name"`
	Times int    `toml:"times"`
	Least int    `toml:"least"`
}

type ban struct {
	Name  string `toml:"name"`
	Value string `toml:"value"`
	Why   string `toml:"why"`
}

// covers reads a number as NCCL does, which takes 00 and 0x0 for 0.
func (b ban) covers(v nccl.Variable) bool {
	number, err := strconv.ParseInt(v.Value, 0, 64)
	isItsValue := err == nil && strconv.FormatInt(number, 10) == b.Value
	return b.Name == v.Name && (b.Value == "" || isItsValue)
}

type contents struct {
	Never              []ban    `toml:"never"`
	Keep               []string `toml:"keep"`
	UnsetOnlyIfChecked []string `toml:"unset_only_if_checked"`
	Variables          []Entry  `toml:"variable"`
}

var load = sync.OnceValue(func() (c contents) {
	if err := tomlfile.Decode(strings.Split(text, "\n"), &c, "see the head of the file"); err != nil {
		panic(err) // the tests would have failed
	}
	return c
})

// Entries lists every variable that is searched somewhere.
func Entries() []Entry { return load().Variables }

// Find gives the entry of a name.
func Find(name string) (_ Entry, found bool) {
	i := slices.IndexFunc(Entries(), func(e Entry) bool { return e.Name == name })
	if i < 0 {
		return Entry{Name: name}, false
	}
	return Entries()[i], true
}

// Check refuses a variable that is never searched, or that could not be delivered.
func Check(v nccl.Variable) error {
	for _, b := range load().Never {
		if b.covers(v) {
			return diag.Problem{Cause: v.String() + " is never searched, since " + b.Why, Cure: "set it in the job's script"}
		}
	}
	return rules.CheckVariable(v)
}

// MayUnset reports whether a variable of the user's is one that a search may take away.
func MayUnset(name string) bool {
	isKept := slices.ContainsFunc(load().Keep, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	return strings.HasPrefix(name, "NCCL_") && !isKept && Check(nccl.Variable{Name: name, Unset: true}) == nil
}

// ExistsIn reports whether a release, such as "2.27.3", reads the variable. One that is unknown is taken to.
func (e Entry) ExistsIn(release string) bool {
	version := nccl.ParseVersion(release)
	return version == nil || !version.Before(nccl.ParseVersion(e.Since)...)
}

func (e Entry) appliesTo(s runner.Setup) bool {
	lacks := func(f runner.Feature) bool { return !slices.Contains(s.Features, f) }
	return e.ExistsIn(s.Release) && !slices.ContainsFunc(e.Where, lacks)
}
