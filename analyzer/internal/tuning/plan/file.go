package plan

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
)

const (
	mostBytes   = 1 << 20
	planVersion = "1"
)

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
	f, err := input.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return p.read(path, f)
}

func (p *Plan) read(name string, r io.Reader) error {
	limited := &io.LimitedReader{R: r, N: mostBytes + 1}
	scanner := textfile.NewLines(name, limited, mostBytes)
	var lines []string
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
	}
	if limited.N == 0 {
		return diag.Problem{File: name, Cause: "it is over the limit of 1 MiB", Cure: "check that this is the plan"}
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
		v := table[name]
		folded := textfile.Fold(prefix + name)
		i := slices.IndexFunc(keys, func(k Key) bool { return textfile.Fold(k.Name) == folded })
		switch {
		case folded == "job" && v.table != nil:
			if key, err := p.apply("job.", v.table); err != nil {
				return key, err
			}
		case folded == "version":
			if !slices.Equal(v.items, []string{planVersion}) {
				const cause = "this release reads plans of version " + planVersion
				return name, diag.Problem{Cause: cause, Cure: "upgrade nccltune"}
			}
		case i < 0 || v.table != nil:
			const cure = "see `nccltune tune init` for the keys; all but the job's go above [job]"
			return name, diag.Problem{Cause: "unknown key " + diag.Quote(prefix+name), Cure: cure}
		default:
			if err := keys[i].Set(v.items); err != nil {
				return name, fmt.Errorf("%s: %s", keys[i].Name, err.Error())
			}
		}
	}
	return "", nil
}
