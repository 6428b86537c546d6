package jsonscan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/diag"
)

// build makes what encoding/json would of a value, through this package alone.
func build(v Value) any {
	switch v[0] {
	case '{':
		var o Object
		v.Split(&o)
		return buildObject(&o)
	case '[':
		list := []any{}
		for e := range v.Elements() {
			list = append(list, build(e))
		}
		return list
	case '"':
		return v.String()
	case 'n':
		return nil
	case 't', 'f':
		return v[0] == 't'
	}
	return json.Number(v)
}

func buildObject(o *Object) map[string]any {
	members := map[string]any{}
	for i := range o.Len() {
		members[string(o.Key(i))] = build(o.Value(i))
	}
	return members
}

var chosen = []string{"ph", "a", "b", "c", "n", "s", "ts", "name", "log", "args", "args/a", "args/b"}

// walk reads as a trace reader does: two containers by steps, the rest whole.
func walk(s *Scanner, level int) any {
	switch {
	case level == 0 && s.Enter('{'):
		members := map[string]any{}
		for s.More() {
			if key, ok := s.Key(); ok {
				members[key] = walk(s, 1)
			}
		}
		return members
	case s.Enter('['):
		list := []any{}
		r := NewRecord(chosen...)
		for s.More() && s.Record(r) {
			members := map[string]any{}
			for i, name := range chosen {
				if v := r.Value(i); len(v) > 0 {
					members[name] = build(v)
				}
			}
			list = append(list, members)
		}
		return list
	}
	if v := s.Value(); v != nil {
		return build(v)
	}
	return nil
}

func scan(in io.Reader) (any, []diag.Problem, error) {
	var s Scanner
	s.Reset(in)
	document := walk(&s, 0)
	return document, s.Finish(), s.Err()
}

// reference is encoding/json's reading, with the elements that walk takes as
// records cut to the chosen members.
func reference(t *testing.T, text []byte) (document any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	require.NoError(t, d.Decode(&document))
	objectsOnly := func(v any) {
		list, _ := v.([]any)
		for i, e := range list {
			members, _ := e.(map[string]any)
			kept := map[string]any{}
			for _, name := range chosen {
				holder, key := members, name
				if outer, inner, nested := strings.Cut(name, "/"); nested {
					holder, _ = members[outer].(map[string]any)
					key = inner
				}
				if v, ok := holder[key]; ok {
					kept[name] = v
				}
			}
			list[i] = kept
		}
	}
	objectsOnly(document)
	members, _ := document.(map[string]any)
	for _, v := range members {
		objectsOnly(v)
	}
	return document
}

var repairs = []struct {
	broken, want string
	fault        Fault
}{
	{`{"a": , "b": 1}`, `{"a": null, "b": 1}`, MissingValue},
	{`{"args": {"a":  }}`, `{"args": {"a": null}}`, MissingValue},
	{"{\"a\": \n \"b\": 1}", `{"a": null, "b": 1}`, MissingValue},
	{`{"a": N/A, "b": -nan, "c": [inf, 1]}`, `{"a": null, "b": null, "c": [null, 1]}`, BareWord},
	{`{"args": {"a": "x", }}`, `{"args": {"a": "x"}}`, StrayComma},
	{`{"args": { , "a": 1,, "b": 2}}`, `{"args": {"a": 1, "b": 2}}`, StrayComma},
	{`{"name": "f("x", "y")", "ts": 1}`, `{"name": "f(\"x\", \"y\")", "ts": 1}`, UnescapedQuote},
	{`{"name": "d["k"]", "log": ["say "hi", twice", "b"]}`, `{"name": "d[\"k\"]", "log": ["say \"hi\", twice", "b"]}`, UnescapedQuote},
	{`{"name": "C:\Users\me\", "ts": 1}`, `{"name": "C:\\Users\\me\\", "ts": 1}`, BareBackslash},
	{"{\"name\": \"a\nb\x00\xff é\\\"\"}", `{"name": "a\nb\u0000\ufffd é\""}`, RawByte},
}

func TestRepairs(t *testing.T) {
	for _, r := range repairs {
		const frame = "{\"events\": [{\"ph\": 1},\n%s,{\"ph\": 2}], \"last\": 3}"
		got, problems, err := scan(strings.NewReader(fmt.Sprintf(frame, r.broken)))
		require.NoError(t, err)
		assert.Equal(t, reference(t, fmt.Appendf(nil, frame, r.want)), got)
		require.NotEmpty(t, problems, r.broken)
		assert.Contains(t, fmt.Sprint(problems), string(r.fault)+"; repaired in 1 place")
		assert.GreaterOrEqual(t, problems[0].Line, 2)
	}
}

func TestRepairsOutsideTheEvents(t *testing.T) {
	got, problems, _ := scan(strings.NewReader(`{"a": , "name": "C:\x "y"", "events": [{"ph": 1},]}`))
	assert.Equal(t, reference(t, []byte(`{"a": null, "name": "C:\\x \"y\"", "events": [{"ph": 1}]}`)), got)
	assert.Len(t, problems, 4)
}

func TestDamageCostsOneEvent(t *testing.T) {
	got, problems, _ := scan(strings.NewReader(`[{"ph": 1}, {"ph` + "\x00\x00" + `: 5, "args": {"a": 1}}, {"ph": 2}]`))
	assert.Equal(t, reference(t, []byte(`[{"ph": 1}, {"ph": 2}]`)), got)
	require.Len(t, problems, 1)
	assert.Equal(t, "invalid JSON at offset 12: text that is not JSON; skipped in 1 place", problems[0].Cause)
}

func TestAHoleOfZerosIsSkippedHoweverLong(t *testing.T) {
	got, problems, err := scan(io.MultiReader(strings.NewReader(`[{"ph": 1}, {"ph": "cut`), io.LimitReader(endless(0), MaxValue+1), strings.NewReader(`5}, {"ph": 2}]`)))
	require.NoError(t, err)
	assert.Equal(t, reference(t, []byte(`[{"ph": 1}, {"ph": 2}]`)), got)
	assert.Len(t, problems, 1)
}

func TestEveryTruncationKeepsWholeEvents(t *testing.T) {
	const event = `{"ph": "é\u00e9", "ts": -1.5e3, "args": {"ok": [true, false, null]}}`
	const head = `{"first": 10, "events": [`
	text := head + event + ",\n" + event + `], "last": "x"}`
	for n := len(head); n < len(text); n++ {
		got, problems, err := scan(strings.NewReader(text[:n]))
		require.NoError(t, err)
		assert.Len(t, got.(map[string]any)["events"], strings.Count(text[:n], event), text[:n])
		require.Len(t, problems, 1, text[:n])
		assert.Contains(t, problems[0].Cause, fmt.Sprintf("truncated at offset %d", n))
	}
}

func TestWindowEdgesChangeNothing(t *testing.T) {
	const tail = `{"ph": 12345, "s": "é\u00e9"}, {"a": , "n": "x"y"}, {"ph": true}], "key": 1234}`
	want, _, _ := scan(strings.NewReader(`{"events": [` + tail))
	for back := range len(tail) + 2 {
		got, problems, err := scan(strings.NewReader(`{"events": [` + strings.Repeat("\n", firstWindow-12-back) + tail))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		require.Len(t, problems, 2)
		assert.Equal(t, firstWindow-12-back+1, problems[0].Line)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestLimits(t *testing.T) {
	nested := func(n int) io.Reader {
		return strings.NewReader(`[{"a":` + strings.Repeat("[", n-2) + strings.Repeat("]", n-2) + `}]`)
	}
	_, problems, err := scan(nested(MaxDepth))
	assert.NoError(t, err)
	assert.Empty(t, problems)
	_, _, err = scan(nested(MaxDepth + 1))
	assert.ErrorContains(t, err, "offset 1 is nested more than 1000 deep")

	got, _, err := scan(strings.NewReader(`[{"a":"` + strings.Repeat("x", 3*firstWindow) + `"}]`))
	assert.NoError(t, err)
	assert.Len(t, got.([]any)[0].(map[string]any)["a"], 3*firstWindow)
	_, _, err = scan(io.MultiReader(strings.NewReader(`[{"a":"`), endless('x')))
	assert.ErrorContains(t, err, "larger than 64 MiB")
}

func TestScaled(t *testing.T) {
	for text, want := range map[string]int64{
		`1712195495520854.813`: 1712195495520854813, `7`: 7000, `1234567.891`: 1234567891, `99999999`: 99999999000, `-123456789`: -123456789000, `"2.5"`: 2500, `-0.0015`: -2, `1.5e3`: 1500000,
	} {
		got, ok := Value(text).Scaled(3)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{``, `null`, `"x"`, `"1x"`, `"1234567:"`, `"1234567/"`, `[1]`, `9223372036854776`, `1e400`} {
		_, ok := Value(text).Scaled(3)
		assert.False(t, ok, text)
	}
}

func FuzzAgainstEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"a": -1.5e+3, "e": [{"ph": "X", "\u0061": {"b": [1, "\ud83d", {}]}}, 0, []], "z": null}`))
	f.Add([]byte("[ {\r\n\t\"a\" : 01}, tru, {\"ph\":1} ] x"))
	f.Add([]byte(`12.3456`))
	f.Add([]byte(`[{"ph":1,"args":{"a rather long key, of many words":"x"},"a":{}},{"ph":{"b":2},"args":{"a rather long key, of many words":[0.5]},"a":{}},` +
		`{"ph":1,"args":{"a rather long key, of many word\u0073":"x"},"a":{}},{"a":1,"a":2},{"a":3,"a":4},{},{}]`))
	f.Add([]byte(`[{"args":null},{"args":{"a":1,"b":[2]}},{"args":{"a":{"b":3},"b":""}},{"args":{"a":1},"args":{}},{"args":{"a":1},"args":{}},{"args/a":1}]`))
	for _, r := range repairs {
		f.Add([]byte("[" + r.broken + "]"))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, problems, err := scan(bytes.NewReader(text))
		if err != nil {
			require.Greater(t, bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")), MaxDepth)
			return
		}
		valid := json.Valid(text) && utf8.Valid(text)
		require.Equal(t, valid, len(problems) == 0, "%v", problems)
		if valid {
			require.Equal(t, reference(t, text), got)
		}
		if number, ok := got.(json.Number); ok && !strings.ContainsAny(string(number), "eE") {
			if n, ok := Value(number).Scaled(3); ok {
				exact, _ := new(big.Rat).SetString(string(number) + "e3")
				require.LessOrEqual(t, exact.Abs(exact.Sub(exact, big.NewRat(n, 1))).Cmp(big.NewRat(1, 2)), 0)
			}
		}
	})
}
