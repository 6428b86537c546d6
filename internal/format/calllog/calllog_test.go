package calllog

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/diag"
)

// testdata/v1 is what the first release wrote. Every later one must read it.
func fixtures(t testing.TB) (calls, timings, communication string) {
	t.Helper()
	found, err := Find("testdata/v1")
	require.NoError(t, err)
	text := func(paths []string) string {
		require.Len(t, paths, 1)
		b, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		return string(b)
	}
	return text(found.Calls), text(found.Timings), text(found.Communication)
}

type reader interface {
	Next() bool
	Skipped() []diag.Problem
	Err() error
}

// drain spells the rows, and then the problems.
func drain(r reader, err error, row func() string) (rows, problems []string) {
	if err != nil {
		return nil, []string{err.Error()}
	}
	for r.Next() {
		rows = append(rows, row())
	}
	for _, p := range r.Skipped() {
		problems = append(problems, p.Error())
	}
	if err := r.Err(); err != nil {
		problems = append(problems, err.Error())
	}
	return rows, problems
}

func spellCalls(text string) (rows, problems []string) {
	r, err := NewCalls("f", strings.NewReader(text))
	return drain(r, err, func() string {
		c := r.Call()
		return fmt.Sprint(*c.Origin, c.Collective, c.Bytes, *c.Choice, c.Predicted, c.Dropped)
	})
}

func spellTimings(text string) (rows, problems []string) {
	r, err := NewTimings("f", strings.NewReader(text))
	return drain(r, err, func() string {
		t := r.Timing()
		return fmt.Sprintln(*t.Origin, t.Collective, t.Bytes, t.Datatype, t.Setting, t.Sequence, t.HasSequence, t.Micros)
	})
}

func spellCommunication(text string) (rows, problems []string) {
	r, err := NewCommunication("f", strings.NewReader(text))
	return drain(r, err, func() string { return fmt.Sprint(*r.Row().Label, r.Row().Bytes) })
}

func TestFormatOneStaysReadable(t *testing.T) {
	calls, timings, communication := fixtures(t)
	rows, problems := spellCalls(calls)
	assert.Equal(t, []string{
		"{node-0 1 2748 true 1 2 c51b18968bc16a20 0 -1} allreduce 1048576 {1 0 [tree/ll tree/simple ring/ll ring/simple] ring/ll 1 tree/simple, 4 channels} 28.01 0",
		"{node-0 1 2748 true 1 2 c51b18968bc16a20 0 -1} allgather 4096 {2 1 [tree/ll tree/simple ring/ll ring/simple] ring/ll 0 default} 28.01 0",
	}, append(rows, problems...))
	rows, problems = spellTimings(timings)
	assert.Equal(t, []string{
		"{node-0 1 2748 true 1 2  0 1} allreduce 1048576 int8 tree/simple, 4 channels 0 true 45.678\n",
		"{node-0 1 2748 true 1 2  0 1} send 512 int8 default, 1 channel 0 false 2\n",
	}, append(rows, problems...))
	rows, problems = spellCommunication(communication)
	assert.Equal(t, []string{"{NCCL_LL,Simple 32 512} 1048576"}, append(rows, problems...))
}

func TestRecordingsThatWentThroughASpreadsheet(t *testing.T) {
	calls, _, _ := fixtures(t)
	want, _ := spellCalls(calls)
	for name, text := range map[string]string{
		"semicolons":   "\ufeff" + strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(calls),
		"index column": "," + strings.TrimSuffix(strings.ReplaceAll(calls, "\n", "\n7,"), "7,"),
		"exponents":    strings.NewReplacer(",1048576,", ",1.048576E+06,", ",4096,", ",4.096e+03,").Replace(calls),
		"thousands":    strings.ReplaceAll(calls, ",1048576,", `,"1,048,576",`),
		"pandas":       strings.ReplaceAll(calls, ",0\n", ",0.0\n"),
		"no last end":  strings.TrimSpace(calls),
	} {
		rows, problems := spellCalls(text)
		assert.Equal(t, want, append(rows, problems...), name)
	}
}

func TestANumberThatHasLostDigitsEndsARecording(t *testing.T) {
	const rest = ",1,a,0,,0,1,2,allreduce,%s,int8,ring,ll,1,0,1.2E+03,0\n"
	read := func(time, size string) *Timings {
		r, err := NewTimings("f", strings.NewReader(TimingsHeader+"\n"+time+fmt.Sprintf(rest, size)))
		require.NoError(t, err)
		return r
	}
	r := read("1.798199836094529E+09", "1.048576E+06")
	require.True(t, r.Next())
	assert.Equal(t, int64(1798199836094529), r.Timing().UnixMicro)
	assert.Equal(t, uint64(1048576), r.Timing().Bytes)
	assert.InDelta(t, 1200, r.Timing().Micros, 0)

	for cell, r := range map[string]*Timings{`time "1.80E+09"`: read("1.80E+09", "8"), `bytes "1.05E+06"`: read("5", "1.05E+06")} {
		assert.False(t, r.Next())
		assert.ErrorAs(t, r.Err(), new(RoundedError))
		assert.ErrorContains(t, r.Err(), "f:2: "+cell+" has lost its last digits")
	}
}

func TestDamageCostsOnlyItsRows(t *testing.T) {
	calls, _, _ := fixtures(t)
	rows, problems := spellCalls(calls + strings.Replace(calls, "4096", "4O96", 1) + calls[:len(calls)-9])
	assert.Len(t, rows, 4)
	require.Len(t, problems, 2)
	assert.Contains(t, problems[0], `f:6: skipped a row with the unreadable cell "4O96"`)
	assert.Contains(t, problems[1], "f:9: skipped a row of 20 cells")

	_, problems = spellCalls(calls + strings.Repeat("x\n", 1000))
	assert.Equal(t, "f: skipped 995 more lines", problems[len(problems)-1])
	_, problems = spellCalls(strings.ReplaceAll(calls, ",1,node", ",2,node"))
	assert.Equal(t, []string{"f:2: the recording has a newer format than this release reads; upgrade nccltune"}, problems)
	_, problems = spellCalls(calls + strings.Repeat("\x00", 2*MaxLine))
	assert.Contains(t, problems[0], "f:4: the line is longer than the limit")
}

func TestCommunicationAsPeopleSaveIt(t *testing.T) {
	const plain = CommunicationHeader + "\nNCCL,32,1024,1048576\n"
	for _, text := range []string{
		plain + "NCCL,32,1024,1048576",
		plain + `"NCCL", 32 ,"1,024",1.048576E+06` + "\r\n\r\n",
		plain + plain,
		"\ufeffsweep\nCOMMUNICATION;batch size;Sequence Length;Algorithm;note\n1.048.576;32,0;1024;NCCL;x\n1 MiB;32;1024;NCCL\n",
	} {
		rows, _ := spellCommunication(text)
		assert.Equal(t, []string{"{NCCL 32 1024} 1048576", "{NCCL 32 1024} 1048576"}, rows, text)
	}
	rows, problems := spellCommunication(plain + "'=1+1,1,1,8\nNCCL,1,1,4,096\nNCCL,1,8\nNCCL,1,1,1.05E+06\nNCCL,1,1,8\n")
	assert.Equal(t, "{=1+1 1 1} 8", rows[1])
	assert.Len(t, rows, 2)
	assert.Regexp(t, `f:4: the row has 5 cells.*f:5: Communication is empty.*f:6: .*lost its last digits`, fmt.Sprint(problems))
}

func FuzzRecordings(f *testing.F) {
	calls, timings, _ := fixtures(f)
	f.Add(calls[len(CallsHeader)+1:])
	f.Add(timings[len(TimingsHeader)+1:])
	f.Fuzz(func(t *testing.T, body string) {
		for _, end := range []string{"\n", ",\n"} { // the second is for the tolerant reader
			calls, _ := spellCalls(CallsHeader + end + body)
			timings, _ := spellTimings(TimingsHeader + end + body)
			assert.LessOrEqual(t, len(calls)+len(timings), strings.Count(body, ",")/8)
		}
	})
}

func FuzzCommunicationShortCut(f *testing.F) {
	f.Add("NCCL_LL,32,512,4096\n\"a,b\",1,2,3\n#x,1,2,3\nTotal,,,9\n")
	f.Fuzz(func(t *testing.T, body string) {
		quick, _ := spellCommunication(CommunicationHeader + "\n" + body)
		slow, problems := spellCommunication(CommunicationHeader + "\r\n" + body)
		// Decimal marks and separators are judged from what each of them sees.
		if problems == nil && !strings.ContainsAny(body, ".;\t|") && !strings.Contains(body, "\",") {
			assert.Equal(t, slow, quick)
		}
	})
}

func TestTimingsWithLaunches(t *testing.T) {
	const row = "1766640000.000001,1,h,0,0x1,0,1,2,allreduce,64,int8,ring,ll,1,0,"
	marked := LaunchTimingsHeader + "\n" + row + ",,7,not seen to finish,0\n" + row + "9.5,-1.250,8,,2\n"
	spell := func(text string) []string {
		r, err := NewTimings("f", strings.NewReader(text))
		rows, problems := drain(r, err, func() string {
			t := r.Timing()
			return fmt.Sprint(r.MarksLaunches(), t.Micros, t.Start, t.Launch, t.Dropped, " ", t.Untimed)
		})
		return append(rows, problems...)
	}
	want := []string{"true 0 0 7 0 not seen to finish", "true 9.5 -1.25 8 2 "}
	assert.Equal(t, want, spell(marked))
	assert.Equal(t, want, spell(strings.ReplaceAll(marked, "\n", "\r\n")))
	assert.Equal(t, []string{"false 9.5 0 0 2 "}, spell(TimingsHeader+"\r\n"+row+"9.5,2\r\n"))
}
