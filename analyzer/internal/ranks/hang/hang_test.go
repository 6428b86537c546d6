package hang

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/ranks/finding"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

var testGroups = map[string][]int{"0": {0, 1, 2, 3}, "1": {0, 1}, "2": {2, 3}, "3": {3, 1}}

// script builds a dump from calls such as "all_reduce@0 4>4 done": operation
// and group, elements in and out, and state. A transfer is "send:1@3", by the
// peer's position. "+" puts a call in the batch of the one before.
func script(rank int, backend, calls string) *flightrec.Dump {
	d := &flightrec.Dump{Rank: rank, Groups: map[string]flightrec.Group{}}
	for name, ranks := range testGroups {
		if backend == "nccl" && rankset.Of(ranks...).Has(rank) {
			d.Groups[name] = flightrec.Group{Name: name, Ranks: ranks}
		}
	}
	seq, p2pSeq := map[string]int64{}, map[string]int64{}
	for text := range strings.SplitSeq(calls, ", ") {
		text, batched := strings.CutPrefix(text, "+")
		fields := strings.Fields(text)
		if len(fields) == 0 {
			continue
		}
		op, group, _ := strings.Cut(fields[0], "@")
		op, peer, isTransfer := strings.Cut(op, ":")
		c := &flightrec.Call{Group: group, Backend: backend, Op: op, P2P: isTransfer, Peer: -1}
		var in, out int64
		if n, _ := fmt.Sscanf(fields[1], "%d>%d", &in, &out); n == 2 {
			c.Inputs, c.Outputs = []flightrec.Tensor{{Shape: []int64{in}, Dtype: "Float"}}, []flightrec.Tensor{{Shape: []int64{out}, Dtype: "Float"}}
		}
		counter := seq
		if isTransfer {
			c.Peer, _ = strconv.Atoi(peer)
			counter = p2pSeq
		}
		if !batched {
			counter[group]++
		}
		state := fields[len(fields)-1]
		d.Entries = append(d.Entries, flightrec.Entry{
			Call: c, Record: int64(len(d.Entries)), Seq: seq[group], P2PSeq: p2pSeq[group],
			Started: state == "started", Completed: state == "done" && backend == "nccl", Retired: state == "done" || state == "retired",
		})
	}
	return d
}

func TestProtocol(t *testing.T) {
	const (
		sum     = "all_reduce@0 4>4 done"
		waitSum = "all_reduce@0 4>4"
		absent  = "absent"
	)
	for name, tc := range map[string]struct {
		backend string
		calls   [4]string
		want    string
	}{
		"everyone joined": {"nccl", [4]string{waitSum, waitSum, waitSum, waitSum}, "stalled []"},
		"one never started": {
			"nccl", [4]string{waitSum + " started", waitSum, waitSum + " started", waitSum + " started"}, "stalled [1]",
		},
		"a broken link lets one finish": {"nccl", [4]string{sum, waitSum, waitSum, waitSum}, "stalled []"},
		"a retired NCCL entry timed out": {
			"nccl", [4]string{waitSum + " retired", waitSum + " retired", "", waitSum + " retired"}, "missing_rank [2]",
		},
		"Gloo retires what timed out": {"gloo", [4]string{sum + ", " + sum, sum + ", " + sum, sum + ", " + sum, sum}, "missing_rank [3]"},
		"Gloo dumps taken apart":      {"gloo", [4]string{sum, sum + ", " + sum + ", " + sum, sum + ", " + sum + ", " + sum, sum + ", " + sum + ", " + sum}, ""},
		"Gloo caught before retiring": {"gloo", [4]string{sum, sum, waitSum, sum}, ""},
		"a Gloo member that never used the group": {
			"gloo", [4]string{sum + ", " + waitSum, sum + ", " + waitSum, sum + ", all_reduce@2 4>4", sum}, "missing_rank [3]",
		},
		"two against two":      {"nccl", [4]string{waitSum, waitSum, "broadcast@0 4>4", "broadcast@0 4>4"}, "op_mismatch []"},
		"spellings of one op":  {"nccl", [4]string{"all_gather@0 4>16 done", "_all_gather_base@0 4>16 done", "all_gather@0 4>16 done", "all_gather@0 4>16 done"}, ""},
		"the root of a gather": {"nccl", [4]string{"gather@0 4>16 done", "gather@0 4>0 done", "gather@0 4>0 done", "gather@0 4>0 done"}, ""},
		"a wrong piece":        {"nccl", [4]string{"scatter@0 16>4", "scatter@0 0>4", "scatter@0 0>5", "scatter@0 0>4"}, "size_mismatch [2]"},
		"uneven all_to_all": {
			"nccl", [4]string{"all_to_all@0 4>1 done", "all_to_all@0 4>7 done", "all_to_all@0 4>4 done", "all_to_all@0 4>4 done"}, "",
		},
		"all_to_all that does not add up": {
			"nccl", [4]string{"all_to_all@0 4>4", "all_to_all@0 4>7", "all_to_all@0 4>4", "all_to_all@0 4>4"}, "size_mismatch [1]",
		},
		"even all_to_all of another size": {
			"nccl", [4]string{"all_to_all@0 4>4", "all_to_all@0 4>4", "all_to_all@0 4>4", "all_to_all@0 8>8"}, "size_mismatch [3]",
		},
		"an extra collective ends alone": {
			"nccl", [4]string{"barrier@0 - done, " + waitSum, sum, sum, sum}, "op_mismatch [0]",
		},
		"a harmless mismatch does not hide a hang": {
			"nccl", [4]string{"all_reduce@0 5>5 done, " + waitSum, sum + ", " + waitSum, sum, sum + ", " + waitSum}, "size_mismatch [0]; missing_rank [2]",
		},
		"a mismatch that is over does not hide one that hangs": {
			"nccl", [4]string{"all_reduce@0 5>5 done, " + waitSum, sum + ", " + waitSum, sum + ", broadcast@0 4>4", sum + ", " + waitSum}, "size_mismatch [0]; op_mismatch [2]",
		},
		"a rank out of step is reported once": {
			"nccl", [4]string{"all_reduce@0 5>5 done, broadcast@0 4>4", sum + ", " + waitSum, sum + ", " + waitSum, sum + ", " + waitSum}, "size_mismatch [0]",
		},
		"a host with no dumps":              {"nccl", [4]string{absent, "all_reduce@1 4>4", absent, "all_reduce@2 4>4"}, "missing_dump [0 2]"},
		"a peer is a position in its group": {"nccl", [4]string{waitSum, "recv:0@3 4>4", waitSum, ""}, "missing_rank [3]"},
		"a recv posted early":               {"nccl", [4]string{"recv:1@1 4>4, " + waitSum, waitSum, "", waitSum}, "missing_rank [2]"},
		"both send first":                   {"nccl", [4]string{"send:1@1 4>4", "send:0@1 4>4", waitSum, waitSum}, "deadlock []"},
		"a send of another size":            {"nccl", [4]string{"send:1@1 4>4", "recv:0@1 8>8", waitSum, waitSum}, "size_mismatch []"},
		"a batch has its closer's state": {
			"nccl", [4]string{"send:1@1 4>4, +recv:1@1 4>4, +coalesced@1 - done, " + waitSum, "recv:0@1 4>4, +send:0@1 4>4, +coalesced@1 - done", waitSum, waitSum}, "missing_rank [1]",
		},
		"groups in another order": {
			"nccl", [4]string{waitSum, "all_reduce@3 4>4, " + waitSum, waitSum, waitSum + ", all_reduce@3 4>4"}, "deadlock []",
		},
		"one against two groups": {
			"nccl", [4]string{waitSum, "all_reduce@3 4>4", "all_reduce@2 4>4", waitSum}, "deadlock [3]",
		},
		"a victim with no dump": {"nccl", [4]string{"all_reduce@1 4>4", absent, "all_reduce@2 4>4", ""}, "missing_rank [3]"},
		"only one dump":         {"nccl", [4]string{waitSum, absent, absent, absent}, "missing_dump []"},
		"two causes":            {"nccl", [4]string{"all_reduce@1 4>4", "", "all_reduce@2 4>4", ""}, "missing_rank [1]; missing_rank [3]"},
	} {
		var dumps []*flightrec.Dump
		for rank, calls := range tc.calls {
			if calls != absent {
				dumps = append(dumps, script(rank, tc.backend, calls))
			}
		}
		assert.Equal(t, tc.want, verdicts(dumps), name)
	}
}

func TestAnotherShapeOfTheSameBytesCausesNoHang(t *testing.T) {
	var dumps []*flightrec.Dump
	for rank := range 4 {
		dumps = append(dumps, script(rank, "nccl", "all_reduce@0 4>4 done, all_reduce@0 4>4"))
	}
	dumps[0].Entries[0].Inputs[0].Shape = []int64{2, 2}
	findings := Analyze(dumps, nil).Findings
	require.Len(t, findings, 2)
	assert.Empty(t, findings[0].Victims)
	assert.Equal(t, finding.Stalled, findings[1].Kind)
}

func TestARankThatComesAfterTheTimeoutIsBlamed(t *testing.T) {
	for _, tc := range []struct {
		backend, state string
		issued         [2]time.Duration // by rank 1, after the others
		want           string
	}{
		{"nccl", "-", [2]time.Duration{0, 11 * time.Minute}, "missing_rank [1]"},
		{"gloo", "retired", [2]time.Duration{0, 11 * time.Minute}, "missing_rank [1]"},
		{"nccl", "-", [2]time.Duration{0, 9 * time.Minute}, "stalled []"},
		{"nccl", "-", [2]time.Duration{time.Hour, time.Hour}, "stalled []"}, // its clock is wrong
		{"gloo", "retired", [2]time.Duration{time.Hour, time.Hour}, ""},
	} {
		var dumps []*flightrec.Dump
		for rank := range 4 {
			d := script(rank, tc.backend, "all_reduce@0 4>4 done, all_reduce@0 4>4 "+tc.state)
			for i := range d.Entries {
				d.Entries[i].Timeout, d.Entries[i].Created = 10*time.Minute, 1e18+int64(oneIf(rank == 1))*int64(tc.issued[i])
			}
			dumps = append(dumps, d)
		}
		assert.Equal(t, tc.want, verdicts(dumps), tc)
	}
}

func verdicts(dumps []*flightrec.Dump) string {
	var got []string
	for _, f := range Analyze(dumps, nil).Findings {
		got = append(got, fmt.Sprint(f.Kind, " ", f.Ranks.Key()))
	}
	return strings.Join(got, "; ")
}

func TestSplitGroupsShareAName(t *testing.T) {
	var dumps []*flightrec.Dump
	for rank, calls := range []string{"all_reduce@9 4>4 done", "all_reduce@9 4>4 done", "broadcast@9 8>8 done", "broadcast@9 8>8 done"} {
		d := script(rank, "nccl", calls)
		d.Groups["9"] = flightrec.Group{Name: "9", Ranks: []int{rank &^ 1, rank | 1}}
		dumps = append(dumps, d)
	}
	assert.Empty(t, Analyze(dumps, nil).Findings)
}

func TestWhoMayBeAtFaultIsNoVictim(t *testing.T) {
	const sum = "all_reduce@0 4>4"
	for name, tc := range map[string]struct {
		calls   [4]string
		victims rankset.Set
	}{
		"one is missing":       {[4]string{sum, sum, "", sum}, rankset.Set{0, 1, 3}},
		"one calls alone":      {[4]string{sum, "", "", ""}, nil},
		"a tie":                {[4]string{"all_reduce@1 4>4", "broadcast@1 4>4", sum, sum}, rankset.Set{2, 3}},
		"a deadlock of two":    {[4]string{"send:1@1 4>4", "send:0@1 4>4", sum, sum}, rankset.Set{2, 3}},
		"the roots may differ": {[4]string{"broadcast@1 4>4", "broadcast@1 4>4 done, " + sum, sum, sum}, rankset.Set{2, 3}},
	} {
		var dumps []*flightrec.Dump
		for rank, calls := range tc.calls {
			dumps = append(dumps, script(rank, "nccl", calls))
		}
		findings := Analyze(dumps, nil).Findings
		require.Len(t, findings, 1, name)
		assert.ElementsMatch(t, tc.victims, findings[0].Victims, name)
	}
}

func TestAdviceFitsTheBackendAndTheCollective(t *testing.T) {
	for _, backend := range []string{"gloo", "nccl"} {
		for _, op := range []string{"broadcast", "gather", "all_reduce"} {
			for _, others := range []string{"", " done, barrier@0 -"} {
				var dumps []*flightrec.Dump
				for rank, state := range []string{"", others, "", others} {
					dumps = append(dumps, script(rank, backend, op+"@0 4>4"+state))
				}
				advice := strings.Join(Analyze(dumps, nil).Findings[0].Details, " ")
				assert.Equal(t, op != "all_reduce", strings.Contains(advice, "different arguments"), advice)
				assert.Equal(t, backend == "nccl", regexp.MustCompile("CUDA|Xid|NCCL|device").MatchString(advice), advice)
			}
		}
	}
}

// Dumps may be of anything, such as of two jobs at once.
func FuzzAnalyze(f *testing.F) {
	f.Add([]byte("\x00\x01\x02\x03\x44\x45\x86\x87\x18\x29\x3a\xfb"))
	f.Add([]byte("any bytes at all are calls of some rank, in some group, in some state"))
	f.Fuzz(func(t *testing.T, data []byte) {
		ops := []string{"all_reduce", "all_to_all", "broadcast", "send:0", "recv:1", "send:1", "recv:0", "coalesced"}
		var calls [4][]string
		for i := 0; i+1 < len(data); i += 2 {
			a, b := int(data[i]), int(data[i+1])
			calls[a%4] = append(calls[a%4], fmt.Sprintf("%s%s@%d %d>4 %s", []string{"", "", "", "+"}[a>>6], ops[a>>2%8], b%5, 4+b>>7,
				[]string{"done", "-", "started", "retired"}[b>>3%4]))
		}
		var dumps []*flightrec.Dump
		for rank := range 3 + len(data)%2 {
			d := script(rank, []string{"nccl", "nccl", "gloo"}[len(data)%3], strings.Join(calls[rank], ", "))
			d.Entries = d.Entries[min(len(d.Entries), len(data)%5/3):]
			d.Status = map[int64]flightrec.Status{0: {Enqueued: 2, Completed: int64(len(data) % 4)}}
			dumps = append(dumps, d)
		}
		for _, f := range Analyze(dumps, nil).Findings {
			assert.NotEmpty(t, f.Summary)
			assert.Empty(t, f.Ranks.Intersect(f.Victims))
		}
	})
}
