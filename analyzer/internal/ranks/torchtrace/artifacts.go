package torchtrace

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
)

// unnamed stands for an operation whose name PyTorch wrote as null.
const unnamed = "(unnamed)"

// A decoder reads the JSON payloads of one log.
type decoder struct {
	*shared
	doc          jsonscan.Document
	outer, inner jsonscan.Object
}

// member returns one value out of an object.
func (d *decoder) member(v jsonscan.Value, name string) jsonscan.Value {
	v.Split(&d.outer)
	return d.outer.Get(name)
}

func (d *decoder) schedule(payload []byte) ([]string, error) {
	list, err := d.doc.Parse(payload)
	if err == nil && !list.IsArray() {
		err = errors.New("the schedule is not a list")
	}
	schedule := []string{}
	for name := range list.Elements() {
		schedule = append(schedule, cmp.Or(d.name(name.Bytes()), unnamed))
	}
	return schedule, err
}

func (d *decoder) operations(payload []byte) ([]Op, error) {
	_, err := d.doc.Parse(payload)
	if err == nil && !d.doc.Get("ops").IsArray() {
		err = errors.New("the estimates have no list of ops")
	}
	ops := []Op{}
	for op := range d.doc.Get("ops").Elements() {
		op.Split(&d.outer)
		ops = append(ops, Op{
			Name:        cmp.Or(d.name(d.outer.Get("name").Bytes()), unnamed),
			EstimatedNS: amount(d.outer.Get("estimated_runtime_ns")),
			Outputs:     d.outputs(d.outer.Get("outputs")),
		})
	}
	return ops, err
}

// outputs leaves out those that say nothing, as of an in-place collective.
func (d *decoder) outputs(list jsonscan.Value) (texts []string) {
	var text []byte
	for output := range list.Elements() {
		output.Split(&d.inner)
		dtype := d.inner.Get("dtype").Bytes()
		shape := dimensions(d.inner.Get("shape"))
		stride := dimensions(d.inner.Get("stride"))
		if len(dtype)+len(shape) == 0 {
			continue
		}
		text = fmt.Appendf(text[:0], "%s[%s]", dtype, shape)
		if len(stride) > 0 {
			text = fmt.Appendf(text, " stride [%s]", stride)
		}
		texts = append(texts, d.name(text))
	}
	return texts
}

// name interns a text that findings will quote.
func (d *decoder) name(text []byte) string {
	const longest = 512
	return d.intern(text[:min(len(text), longest)])
}

func dimensions(list jsonscan.Value) (text []byte) {
	for size := range list.Elements() {
		text = append(append(text, size.Bytes()...), ", "...)
	}
	return bytes.TrimSuffix(text, []byte(", "))
}

func (d *decoder) order(payload []byte) ([]string, error) {
	_, err := d.doc.Parse(payload)
	calls := d.doc.Get("graph_execution_order")
	if !calls.IsArray() {
		return nil, err
	}
	order := []string{}
	for id := range calls.Elements() {
		if id[0] == '{' {
			id = d.member(id, "compile_id")
		}
		order = append(order, d.name(bytes.Trim(id.Bytes(), "[]")))
	}
	return order, nil
}

// reasons reads a JSON list, or the plain lines that later releases write.
func (d *decoder) reasons(payload []byte) (reasons []string) {
	if list, _ := d.doc.Parse(payload); list.IsArray() {
		return messages(list)
	}
	for line := range strings.Lines(clip(string(payload))) {
		reasons = append(reasons, strings.TrimSpace(line))
	}
	return reasons
}

func messages(list jsonscan.Value) (texts []string) {
	for text := range list.Elements() {
		texts = append(texts, clip(text.String()))
	}
	return texts
}

func (d *decoder) cacheResult(payload []byte) (CacheResult, error) {
	if len(payload) == 0 {
		return CacheResult{}, nil
	}
	_, err := d.doc.Parse(payload)
	result := CacheResult{
		Key: d.name(d.doc.Get("key").Bytes()), Reason: clip(d.doc.Get("cache_bypass_reason").String()),
	}
	if components := d.doc.Get("components"); result.Key != "" && len(components) > len("[]") {
		result.components, _ = d.components.get(result.Key, func() ([]string, error) {
			return d.componentRuns(components), nil
		})
	}
	return result, err
}

// componentRuns keeps a key's components as JSON, undecoded, in runs of a few
// dozen. They are needed only where keys differ, and nearly all are settings
// that every key shares. A run ends where the text says so, not after a count,
// so that one more input does not shift all the runs after it.
func (d *decoder) componentRuns(list jsonscan.Value) (runs []string) {
	start := 1 // past the bracket
	for component := range list.Elements() {
		end := cap(list) - cap(component) + len(component)
		switch {
		case len(component) > longestKept:
			clipped, _ := json.Marshal(clip(component.String())) // a string cannot fail
			runs = append(runs, d.intern(list[start:end-len(component)]), d.intern(clipped))
		case len(component)%32 == 0:
			runs = append(runs, d.intern(list[start:end]))
		default:
			continue
		}
		start = end
	}
	return append(runs, d.intern(list[start:len(list)-1]))
}

// Components lists what was hashed into the key, each as "[hash] name: value".
func (r CacheResult) Components() []string {
	list, _ := new(jsonscan.Document).Parse([]byte("[" + strings.Join(r.components, "") + "]"))
	return messages(list)
}
