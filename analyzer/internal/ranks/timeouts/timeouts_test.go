package timeouts

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/errlog"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

func readRuns(t *testing.T, files map[string]string) []errlog.Run {
	t.Helper()
	var logs []*errlog.Log
	for _, name := range slices.Sorted(maps.Keys(files)) {
		log, _ := errlog.Read(name, textfile.Decode(strings.NewReader(files[name])), nil) // a test of what is read, however little
		logs = append(logs, log)
	}
	runs, _ := errlog.Runs(logs)
	return runs
}

func analyzeFiles(t *testing.T, files map[string]string) Result {
	t.Helper()
	runs := readRuns(t, files)
	require.NotEmpty(t, runs)
	return Analyze(runs[0])
}

func verdicts(r Result) string {
	var got []string
	for _, f := range r.Findings {
		got = append(got, fmt.Sprint(f.Kind, " ", f.Ranks.Key()))
	}
	return strings.Join(got, "; ")
}

func join(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// timedOut has the lines of ranks in the usual collective, after a change to it.
func timedOut(release int, change func(*report), ranks ...int) (text string) {
	for _, rank := range ranks {
		r := usual(rank)
		if change != nil {
			change(&r)
		}
		text += join(r.lines(release))
	}
	return text
}

func waiting(ranks ...int) string { return timedOut(6, nil, ranks...) }

// inGroup has the lines of some members of a group.
func inGroup(release int, name string, seq int, members []int, ranks ...int) string {
	return timedOut(release, func(r *report) {
		r.group, r.label, r.seq = name, "sub", seq
		r.position = slices.Index(members, r.rank)
	}, ranks...)
}

func signalled(rank, enqueued, completed int) string {
	r := usual(rank)
	return r.head(6) + r.groupTag(6) + fmt.Sprintf("Received a dump signal due to a collective timeout from  rank 0 and we will try our best to dump the debug info. "+
		"Last enqueued NCCL work: %d, last completed NCCL work: %d.This is most likely caused by incorrect usages of collectives.\n", enqueued, completed)
}

func teed(tag, text string) string {
	return tag + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+tag) + "\n"
}

func raised(rank int, exception string) string { return join(traceback(rank, 6, exception)) }

func rootCause(clock string, rank, status int) string {
	return fmt.Sprintf("Root Cause (first observed failure):\n[0]:\n  time      : 2025-03-21_%s\n  host      : h\n  rank      : %d (local_rank: %d)\n  exitcode  : %d (pid: 7)\n",
		clock, rank, rank%hostSize, status)
}

func stopped(clock string, localRank, status int) string {
	return strings.Repeat("W0321 "+clock+".1 1 api.py:9] Sending process 5 closing signal SIGTERM\n", hostSize-1) +
		fmt.Sprintf("E0321 %s.2 1 api.py:9] failed (exitcode: %d) local_rank: %d (pid: 7) of binary: python\n", clock, status, localRank)
}

const (
	outOfMemory = "torch.OutOfMemoryError: CUDA out of memory."
	peerClosed  = "RuntimeError: [pair.cc:553] Connection closed by peer [10.0.0.1]:18833"
	remoteError = "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a network error"
	linkError   = "NET/IB: Got completion from peer 10.0.0.2<4001> with status=12 opcode=0 len=0 vendor err 129 (Recv)"
)

func TestOneFile(t *testing.T) {
	even, odd := []int{0, 2, 4, 6}, []int{1, 3, 5, 7}
	gather := func(r *report) { r.op = "_ALLGATHER_BASE" }
	for name, tc := range map[string]struct{ text, want, says string }{
		"the first is silent":         {waiting(1, 2, 3), "missing_rank [0]", "Rank 0 is silent"},
		"the last may not exist":      {waiting(0, 1, 2), "stalled []", "ranks above 2"},
		"NCCL gives the size":         {"h:1:1 [0] NCCL INFO comm 0x1 rank 0 nranks 4 cudaDev 0\n" + waiting(0, 1, 2), "missing_rank [3]", ""},
		"a gather gives the size":     {strings.ReplaceAll(timedOut(6, gather, 0, 1, 2), "Out=4096", "Out=16384"), "missing_rank [3]", ""},
		"one line is too little":      {waiting(1), "stalled []", "singles nobody out"},
		"one of two":                  {"[rank0]: saving\n" + waiting(1), "missing_rank [0]", ""},
		"a ragged excerpt":            {waiting(0, 3, 4, 6), "stalled []", "lines may be missing"},
		"only the second host":        {waiting(4, 5, 6, 7), "missing_dump []", "no output of ranks 0-3"},
		"only the first host":         {"world_size=8\n" + waiting(0, 1, 2, 3), "missing_dump []", "no output of ranks 4-7"},
		"a silent rank on that host":  {waiting(4, 6, 7), "missing_rank [5]", "may also lie there"},
		"a host that went silent":     {"[rank2]: up\n[rank3]: up\n" + waiting(0, 1, 4, 5), "missing_rank [2 3]", ""},
		"Ray folds lines":             {strings.Replace(waiting(0, 1, 3), "out.\n", "out. [repeated 2x across cluster]\n", 1), "stalled []", "RAY_DEDUP_LOGS"},
		"counters show who is behind": {waiting(0) + signalled(1, 41, 40) + signalled(2, 40, 40) + signalled(3, 43, 40), "missing_rank [2]", "never joined"},
		"one calls alone":             {waiting(0) + signalled(1, 40, 40) + signalled(2, 40, 40), "missing_rank [1 2]", "alone"},
		"counters show who is stuck":  {waiting(0) + signalled(1, 41, 41) + signalled(2, 42, 41), "stalled [0]", "ranks 1, 2 got past"},
		"counters alone":              {signalled(1, 41, 40) + signalled(2, 40, 40) + signalled(3, 43, 40), "missing_rank [2]", "sequence 41"},
		"a log that is cut":           {waiting(0, 1) + waiting(3)[:150], "missing_dump []", "get the rest"},
		"a narrow terminal":           {regexp.MustCompile(`(?m)(.{1,72})(?: |$)`).ReplaceAllString(waiting(0, 1, 3), "$1\n"), "missing_rank [2]", "all_reduce"},
		"one is ahead":                {waiting(0, 1, 2) + timedOut(6, func(r *report) { r.seq++ }, 3), "stalled []", "rank 3 may have made another call"},
		"two against two":             {waiting(0, 1) + timedOut(6, gather, 2, 3), "op_mismatch []", ""},
		"all_to_all may be uneven":    {timedOut(6, func(r *report) { r.op, r.size = "ALLTOALL_BASE", 5+r.rank/2 }, 0, 1, 2), "stalled []", ""},
		"transfers count apart":       {timedOut(6, func(r *report) { r.op, r.seq = []string{"SEND", "RECV", "COALESCED"}[r.rank], 9+min(r.rank, 1) }, 0, 1, 2), "stalled []", ""},
		"one comes late":              {waiting(0, 1, 2) + timedOut(6, func(r *report) { r.at = noon.Add(13 * time.Minute) }, 3), "missing_rank [3]", "only after 13m0s"},
		"another time zone":           {waiting(0, 1, 2) + timedOut(6, func(r *report) { r.at = noon.Add(time.Hour) }, 3), "stalled []", ""},
		"a queue of timeouts":         {timedOut(0, nil, 0, 1, 3) + timedOut(0, func(r *report) { r.seq++ }, 0, 3), "missing_rank [2]", "sequence 41"},

		"a member of a strided group":  {"[rank4]: up\n[rank6]: up\n" + inGroup(6, "7", 9, odd, 1, 3, 7), "missing_rank [5]", "group 7 (sub)"},
		"its victims are elsewhere":    {inGroup(6, "7", 9, odd, 1, 3, 7) + waiting(even...), "missing_rank [5]", ""},
		"groups count apart":           {inGroup(6, "7", 9, odd, odd...) + inGroup(6, "8", 12, even, even...), "stalled []", ""},
		"groups that share a name":     {inGroup(3, "1", 9, odd, 1, 3, 7) + inGroup(3, "1", 12, even, even...), "missing_rank [5]", ""},
		"groups with no name":          {inGroup(2, "", 9, odd, odd...) + inGroup(2, "", 10, even, even...), "stalled []", ""},
		"groups with no ranks":         {inGroup(1, "", 9, odd, 1, 3, 7) + inGroup(1, "", 9, even, 0, 2, 6), "stalled []", "srun --label"},
		"a mismatch by global rank":    {inGroup(6, "7", 9, odd, 1, 3, 7) + strings.ReplaceAll(inGroup(6, "7", 9, odd, 5), "4096", "8"), "size_mismatch [5]", ""},
		"those outside are not silent": {"[rank4]: a\n[rank5]: a\n[rank6]: a\n[rank7]: a\n" + inGroup(6, "1", 9, []int{0, 1, 2, 3}, 0, 1, 2, 3), "stalled []", ""},
		"one went to another group":    {waiting(0, 1, 2) + inGroup(6, "7", 9, []int{1, 3}, 3), "deadlock [3]", "never came to"},

		"a handled error is no failure":     {"[rank1]:W0321 11:00:00.1 x.py:1] " + strings.ReplaceAll(raised(1, "ValueError: x"), "[rank1]: ", "") + waiting(0, 2, 3), "missing_rank [1]", ""},
		"an error that was survived":        {strings.ReplaceAll(raised(1, outOfMemory), "[rank1]: ", "1: ") + waiting(0, 2) + timedOut(6, gather, 1), "op_mismatch [1]", "An earlier error"},
		"an error after the timeouts":       {waiting(0, 1, 3) + signalled(2, 40, 40) + raised(2, "RuntimeError: CUDA error: unspecified launch failure"), "missing_rank [2]", ""},
		"an error of the shutdown":          {waiting(0, 1, 3) + raised(2, "RuntimeError: DataLoader worker (pid 5) is killed by signal: Terminated."), "missing_rank [2]", ""},
		"files joined in any order":         {waiting(0, 1, 3) + raised(2, outOfMemory), "failure [2]", "ran out of memory"},
		"witnesses print first":             {raised(0, peerClosed) + raised(2, peerClosed) + raised(1, "mylib.Halt: no data"), "failure [1]", "step (/job/train.py:7)"},
		"only witnesses":                    {raised(0, peerClosed) + raised(1, peerClosed), "failure []", "witnesses"},
		"killed without a word":             {rootCause("11:50:01", 5, -9) + waiting(0, 1, 2, 3), "failure [5]", "SIGKILL"},
		"killed after the timeouts":         {waiting(0, 1, 3) + rootCause("12:00:31", 2, -9), "missing_rank [2]", ""},
		"the watchdog's abort":              {waiting(0, 1, 3) + stopped("12:00:02", 0, -6) + rootCause("12:00:02", 0, -6), "missing_rank [2]", ""},
		"an old traceback and its exit":     {join(traceback(0, 0, "KeyError: 'lr'")) + rootCause("11:50:01", 6, 1) + timedOut(0, nil, 0, 1, 2, 3), "failure [6]", "KeyError"},
		"an abort long before":              {rootCause("11:50:01", 5, -6) + waiting(0, 1, 2, 3), "failure [5]", "SIGABRT"},
		"NCCL loses a connection":           {raised(2, remoteError) + waiting(0, 1, 3), "failure [2]", "network error"},
		"it loses one to a silent rank":     {raised(2, remoteError) + waiting(0, 3), "missing_rank [1]", ""},
		"an idle rank finds its peers gone": {waiting(0, 1, 3) + signalled(2, 40, 40) + raised(2, remoteError), "missing_rank [2]", "never joined"},
		"it loses one afterwards":           {waiting(0, 1, 3) + raised(2, remoteError), "stalled []", ""},
		"Slurm tells of a kill at the end":  {waiting(0, 1, 3) + "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0.\n", "failure [2]", "ran out of memory"},
		"srun names the task":               {waiting(0, 1, 3) + "srun: error: h: task 2: Out Of Memory\n", "failure [2]", "Rank 2 ran out of memory"},
		"a traceback that the job outlived": {join(traceback(0, 0, "OSError: 503")) + strings.Repeat("step\n", 20) + waiting(0, 1, 3), "missing_rank [2]", "An earlier error"},
		"the device fails": {
			usual(2).head(6) + usual(2).groupTag(6) + "Process group watchdog thread terminated with exception: CUDA error: uncorrectable ECC error encountered\n" + waiting(0, 1, 3),
			"failure [2]", "Xid",
		},
		"a link fails": {
			usual(2).head(6) + usual(2).groupTag(6) + "Process group watchdog thread terminated with exception: NCCL error: remote process exited or there was a network error\n" +
				"ncclRemoteError: A call failed possibly due to a network error or a remote process exiting prematurely.\nLast error:\n" + linkError + "\n" + waiting(0, 1, 3),
			"failure [2]", "either end",
		},
		"NCCL names the process": {
			"h:77:77 [1] NCCL INFO comm 0x1 rank 1 nranks 4 cudaDev 1\nh:77:90 [1] transport/net_ib.cc:1295 NCCL WARN " + linkError + "\n" + waiting(0, 1, 2, 3),
			"failure [1]", "network error",
		},
		"the stack of the collective": {
			waiting(0, 1, 3) + usual(0).head(6) + "Stack trace of the failed collective: \n#0 all_reduce from /e/site-packages/torch/distributed/c.py:28\n#1 step from /job/train.py:9\n",
			"missing_rank [2]", "step (/job/train.py:9)",
		},
		"a blocking wait": {
			strings.ReplaceAll(raised(0, "X")+raised(1, "X")+raised(3, "X"), ": X", ": RuntimeError: Work WorkNCCL(SeqNum=3, OpType=REDUCE, Timeout(ms)=9) timed out in blocking wait."),
			"missing_rank [2]", "reduce, sequence 3",
		},
		"the shapes of an old release": {
			strings.ReplaceAll(timedOut(0, nil, 0, 1), "Timeout(", "TensorShape=[3, 4], Timeout(") + strings.ReplaceAll(timedOut(0, nil, 2), "Timeout(", "TensorShape=[5], Timeout("),
			"size_mismatch [2]", "all_reduce of 12 elements",
		},
		"torchrun's role is called rank": {
			teed("[rank1]:", waiting(5)) + teed("[rank0]:", waiting(4)),
			"missing_dump []", "no output of ranks 0-3",
		},

		"a crash, then a hang":       {raised(1, outOfMemory) + stopped("11:30:00", 1, 1) + waiting(0, 2, 3), "missing_rank [1]", ""},
		"the same, with no launcher": {raised(1, outOfMemory) + timedOut(6, func(r *report) { r.at = noon.Add(-time.Hour) }, 0, 2, 3) + waiting(0, 1, 3), "missing_rank [2]", ""},
		"a crash on another host":    {raised(5, outOfMemory) + stopped("11:50:02", 1, 1) + waiting(0, 1, 2, 3), "failure [5]", ""},
		"an old release restarts":    {timedOut(0, nil, 0, 1, 3) + "ERROR:torch.api:failed (exitcode: -6) local_rank: 0 (pid: 7)\n" + timedOut(0, nil, 2, 0, 3), "missing_rank [1]", ""},
		"over the new year": {
			timedOut(6, func(r *report) { r.at = time.Date(2025, 12, 31, 23, 50, 0, 0, time.UTC) }, 0, 1, 3) +
				timedOut(6, func(r *report) { r.at = time.Date(2026, 1, 1, 0, 20, 0, 0, time.UTC) }, 0, 2, 3), "missing_rank [1]", "",
		},
	} {
		r := analyzeFiles(t, map[string]string{"job.err": tc.text})
		assert.Equal(t, tc.want, verdicts(r), name)
		assert.Contains(t, fmt.Sprint(r.Findings), tc.says, name)
	}
}

func TestSeveralFiles(t *testing.T) {
	odd := []int{1, 3, 5, 7}
	yesterday := func(r *report) { r.at = noon.AddDate(0, 0, -1) }
	for name, tc := range map[string]struct {
		files map[string]string
		want  string
		runs  int
	}{
		"an empty file is a silent rank": {map[string]string{"rank0.err": waiting(0), "rank1.err": waiting(1), "rank2.err": ""}, "missing_rank [2]", 1},
		"an absent file":                 {map[string]string{"rank0.err": waiting(0), "rank1.err": waiting(1), "rank3.err": waiting(3)}, "missing_dump [2]", 1},
		"an absent pod":                  {map[string]string{"a.log": waiting(0), "b.log": waiting(1), "d.log": waiting(3)}, "missing_dump [2]", 1},
		"an absent host":                 {map[string]string{"rank2.err": waiting(2), "rank3.err": waiting(3), "rank4.err": waiting(4)}, "missing_dump []", 1},
		"names give an old release's ranks": {
			map[string]string{"1/rank.1/stderr": inGroup(0, "", 9, odd, 1), "1/rank.3/stderr": inGroup(0, "", 9, odd, 3), "1/rank.5/stderr": "", "1/rank.7/stderr": inGroup(0, "", 9, odd, 7)},
			"missing_rank [5]", 1,
		},
		"two ranks within a host": {map[string]string{"a.log": waiting(0, 1, 4, 5, 6, 7), "b.log": waiting(8, 9, 10, 11, 12, 13, 14, 15)}, "missing_rank [2 3]", 1},
		"a copy by --tee":         {map[string]string{"all.log": waiting(0, 1, 3), "attempt_0/0/stderr.log": waiting(0)}, "missing_rank [2]", 1},
		"two jobs":                {map[string]string{"slurm-9.out": timedOut(6, yesterday, 1, 2, 3), "slurm-10.out": waiting(0, 1, 3)}, "missing_rank [2]", 2},
		"a job that went well":    {map[string]string{"slurm-9.out": "[rank0]: ok\n[rank4]: ok\n", "slurm-10.out": waiting(0, 1, 2, 3)}, "stalled []", 1},
		"torchrun's attempts": {
			map[string]string{
				"attempt_9/0/stderr.log": raised(0, outOfMemory), "attempt_9/1/stderr.log": "",
				"attempt_10/0/stderr.log": "", "attempt_10/1/stderr.log": waiting(1),
			}, "missing_rank [0]", 2,
		},
	} {
		runs := readRuns(t, tc.files)
		require.Len(t, runs, tc.runs, name)
		assert.Equal(t, tc.want, verdicts(Analyze(runs[0])), name)
	}
}

// A line may be cut anywhere, and what is left of a number must not be taken for the number.
func TestACutLineBlamesNobodyWrongly(t *testing.T) {
	line := usual(1).lines(6)[0]
	for n := len(usual(1).head(6)); n < len(line); n += 3 {
		r := analyzeFiles(t, map[string]string{"job.err": waiting(0) + line[:n] + waiting(3) + join(usual(1).lines(6)[1:2])})
		assert.Equal(t, "missing_rank [2]", verdicts(r), line[:n])
	}
}

func FuzzAnalyze(f *testing.F) {
	f.Add(waiting(0, 1)+signalled(2, 40, 40)+stopped("12:00:02", 0, -6), inGroup(3, "1", 9, []int{1, 3}, 3)+rootCause("11:50:01", 5, -9))
	f.Add(timedOut(0, nil, 0, 3), raised(1, peerClosed)+"2: "+linkError+"\nsrun: error: h: task 2: Killed\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, run := range readRuns(t, map[string]string{"rank0.err": first, "rank1.err": second}) {
			for _, found := range Analyze(run).Findings {
				assert.NotEmpty(t, found.Summary)
				assert.Empty(t, found.Ranks.Intersect(found.Victims))
			}
		}
	})
}

func TestAnErrorThatQuotesMuchIsStillFound(t *testing.T) {
	failure := "[rank2]: Traceback (most recent call last):\n[rank2]:   File \"train.py\", line 3, in step\n" +
		"[rank2]: ValueError: bad batch " + strings.Repeat("17, ", 10_000) + "\n"
	assert.Equal(t, "failure [2]", verdicts(analyzeFiles(t, map[string]string{"job.err": failure + waiting(0, 1, 3)})))
}

func TestFilesShareOneAllowanceOfEvents(t *testing.T) {
	allowance := input.NewAllowance(2, 64, 32)
	read := func() *errlog.Log {
		log, err := errlog.Read("job.err", textfile.Decode(strings.NewReader(waiting(0, 1, 2, 3))), allowance)
		require.NoError(t, err)
		return log
	}
	runs, _ := errlog.Runs([]*errlog.Log{read(), read()})
	assert.False(t, allowance.Spend(0))
	assert.NotContains(t, runs[0].Heard, 3)
}
