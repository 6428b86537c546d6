package tuning

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
)

// MaxPlan is the size of the largest plan.
const MaxPlan = 1 << 20

const planVersion = "1"

// A value is a TOML value as text: one, a list of them, or a table.
type value struct {
	items []string
	table map[string]value
}

// UnmarshalTOML gets whatever the file holds, so it cannot be typed.
func (v *value) UnmarshalTOML(data any) error {
	switch data := data.(type) {
	case map[string]any:
		v.table = map[string]value{}
		for key, inner := range data {
			var w value
			if err := w.UnmarshalTOML(inner); err != nil {
				return err
			}
			v.table[key] = w
		}
	case []any:
		for _, item := range data {
			v.items = append(v.items, fmt.Sprint(item))
		}
	default:
		v.items = []string{fmt.Sprint(data)}
	}
	return nil
}

// Load sets what a plan file sets.
func (p *Plan) Load(path string) error {
	f, err := files.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return p.read(path, f)
}

func (p *Plan) read(name string, r io.Reader) error {
	limited := &io.LimitedReader{R: r, N: MaxPlan + 1}
	scanner := textfile.NewLines(name, limited, MaxPlan)
	var lines []string
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
	}
	if limited.N == 0 {
		return diag.Problem{File: name, Cause: "the file is over the limit of 1 MiB", Cure: "check that this is the plan"}
	}
	if err := scanner.Err(); err != nil {
		return err
	}
	var top map[string]value
	if err := tomlfile.Decode(lines, &top, ""); err != nil {
		return diag.At(name, 0, err)
	}
	if key, err := p.apply("", top); err != nil {
		return diag.At(name, tomlfile.KeyLine(lines, key), err)
	}
	return nil
}

// apply also names the key that is wrong.
func (p *Plan) apply(prefix string, table map[string]value) (string, error) {
	keys := p.Keys()
	for _, name := range slices.Sorted(maps.Keys(table)) {
		v, folded := table[name], textfile.Fold(prefix+name)
		i := slices.IndexFunc(keys, func(k Key) bool { return textfile.Fold(k.Name) == folded })
		switch {
		case folded == "job" && v.table != nil:
			if key, err := p.apply("job.", v.table); err != nil {
				return key, err
			}
		case folded == "version":
			if !slices.Equal(v.items, []string{planVersion}) {
				return name, diag.Problem{Cause: "this release reads plans of version " + planVersion, Cure: "upgrade nccltune"}
			}
		case i < 0 || v.table != nil:
			return name, diag.Problem{Cause: "unknown key " + diag.Quote(prefix+name), Cure: "see `nccltune tune init` for the keys; all but the job's go above [job]"}
		default:
			if err := keys[i].Set(v.items); err != nil {
				return name, fmt.Errorf("%s: %s", keys[i].Name, err.Error())
			}
		}
	}
	return "", nil
}

func single[T any](target *T, parse func(string) (T, error)) func([]string) error {
	return func(values []string) (err error) {
		if len(values) != 1 {
			return fmt.Errorf("it takes one value, and has %d", len(values))
		}
		*target, err = parse(values[0])
		return err
	}
}

func list[T comparable](target *[]T, parse func(string) (T, error)) func([]string) error {
	return func(values []string) error {
		*target = nil
		for _, item := range strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' }) {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return err
			}
			if !slices.Contains(*target, v) {
				*target = append(*target, v)
			}
		}
		return nil
	}
}

// words takes a command as a list of arguments, or as one string that is cut
// as a shell would cut it. No shell ever runs it.
func words(target *[]string) func([]string) error {
	return func(values []string) (err error) {
		if *target = values; len(values) != 1 {
			return nil
		}
		if _, err := os.Stat(values[0]); err == nil { // a path, spaces and all
			return nil
		}
		*target, err = shellquote.Split(strings.ReplaceAll(values[0], "\u00a0", " ")) // as pasted from a web page
		return err
	}
}
