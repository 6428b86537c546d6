package flightrec

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// describe spells out a value to a depth, since it may hold itself.
func (t *tree) describe(v value, depth int) string {
	k := t.node(v).kind
	if depth == 0 || k != kindList && k != kindDict {
		return fmt.Sprintf("%d:%q", k, t.string(v))
	}
	var parts []string
	for _, item := range t.of(v, k) {
		parts = append(parts, t.describe(item, depth-1))
	}
	return fmt.Sprint(k, parts)
}

// requireBothWaysAlike returns how often a template was used again.
func requireBothWaysAlike(t *testing.T, data string) (reused int) {
	t.Helper()
	read := func(u *unpickler) string {
		root, err := u.parse(new(tree), []byte(data), 1<<20)
		if err != nil {
			return err.Error()
		}
		return u.describe(root, 4)
	}
	var quick unpickler
	require.Equal(t, read(&unpickler{noTemplates: true}), read(&quick), "%q", data)
	return quick.templates.reused
}

func TestTemplatesChangeNothingThatIsRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	number := func() string {
		return pick("K\x01", "Ku", "Me\x01", "J\xff\xff\xff\xff", "\x8a\x081234567\x01", "G12345678")
	}
	reused := 0
	for range 120 {
		var forms []string // # stands for a number
		for range 3 {
			form := "}("
			for range 3 {
				form += pick("h\x00", "j\x01\x00\x00\x00") +
					pick("#", "#", "N", "\x88", "h\x01", "](e", "](#e", "](](K\x02eh\x00e", "](](](eee", "h\x00h\x01\x86", "h\x00#\x86")
			}
			forms = append(forms, form+"u")
		}
		data := "\x80\x02](" + str("a") + "q\x00](K\x05eq\x01"
		for range 20 {
			entry := pick(forms...)
			for strings.Contains(entry, "#") {
				entry = strings.Replace(entry, "#", number(), 1)
			}
			data += entry
			if random.IntN(10) == 0 { // change the memo, the last dictionary, or a list that they refer to
				data += pick(str("b")+"q\x00", "K\x01K\x02s", "h\x01K\x07a")
			}
		}
		data += "e."
		reused += requireBothWaysAlike(t, data)
		requireBothWaysAlike(t, data[:random.IntN(len(data))])
	}
	require.Greater(t, reused, 400)
}

func TestEntriesOfOneTemplateKeepTheirOwnNumbers(t *testing.T) {
	data := "\x80\x02}(" + str("keys") + "("
	for _, text := range []string{"profiling_name", "nccl:barrier", "pg_id", "collective_seq_id", "timeout_ms"} {
		data += str(text) + "\x94"
	}
	data += "t" + str("entries") + "]("
	for i := range byte(12) {
		data += "}(h\x00h\x01h\x02K" + string(i/2%2) + "h\x03K" + string(i) + "h\x04K" + string(i/5) + "u"
		if i == 1 { // the first of its template, which then gains a field
			data += str("retired") + "\x88s"
		}
	}
	d, err := read(data + "eu.")
	require.NoError(t, err)
	require.Len(t, d.Entries, 12)
	for i, e := range d.Entries {
		require.Equal(t, fmt.Sprint(i/2%2, i, i/5), fmt.Sprint(e.GroupID, e.Seq, e.Timeout.Milliseconds()))
		require.Equal(t, i == 1, e.Retired)
	}
}

func FuzzTemplates(f *testing.F) {
	f.Add("\x80\x02](" + str("a") + "q\x00" + strings.Repeat("}(h\x00K\x01h\x00](](K\x02eeh\x00NN\x86u", 3) + "e.")
	f.Fuzz(func(t *testing.T, data string) {
		const longest = 160 // describe takes the fourth power of a list that holds itself
		requireBothWaysAlike(t, data[:min(len(data), longest)])
	})
}
