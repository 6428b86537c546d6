package timeouts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// handled has the lines of an exception that a rank caught and logged.
func handled(rank int, clock, exception string) string {
	return teed(fmt.Sprintf("[rank%d]:E0321 %s.1 7 job.py:9] ", rank, clock), join(traceback(rank, 0, exception)))
}

func TestAWitnessIsNotBlamed(t *testing.T) {
	const (
		noKernel    = "OutOfMemoryError: out of resource: shared memory"
		noRoute     = "OSError: [Errno 101] Network is unreachable"
		download    = "requests.exceptions.ConnectionError: ConnectionResetError(104, 'Connection reset by peer')"
		pairClosed  = "RuntimeError: [pair.cc:547] Application timeout caused pair closure"
		barrier     = "RuntimeError: Rank 1 successfully reached monitoredBarrier, but received errors while waiting for send/recv from rank 0."
		otherModel  = "RuntimeError: DDP expects same model across all ranks, but Rank 3 has 10 params, while rank 0 has inconsistent 0 params."
		noExperts   = "RuntimeError: DeepEP error: CPU recv timeout"
		rankOneLink = "h:77:77 [1] NCCL INFO comm 0x1 rank 1 nranks 4 cudaDev 1\nh:77:90 [1] net_ib.cc:9 NCCL WARN " + linkError + "\n"
	)
	blocked := func(ranks ...int) (text string) {
		for _, rank := range ranks {
			text += usual(rank).head(6) + usual(rank).groupTag(6) + "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress.\n"
		}
		return text
	}
	gather := timedOut(6, func(r *report) { r.op = "GATHER" }, 0) + timedOut(6, func(r *report) { r.seq++ }, 1, 2)
	send := strings.ReplaceAll(inGroup(6, "9", 88, []int{0, 1, 2}, 1), "ALLREDUCE", "SEND")
	wholeGroup := strings.NewReplacer("ALLREDUCE", "_ALLGATHER_BASE", "Out=4096", "Out=16384").
		Replace(inGroup(6, "1", 9, []int{0, 1, 2, 3}, 0, 1, 2, 3))

	for name, tc := range map[string]struct{ text, want, says string }{
		"it caught an error, and waits by its counters": {handled(1, "11:49:00", noKernel) + waiting(0, 3) + signalled(1, 41, 40) + signalled(2, 40, 40), "missing_rank [2]", "An earlier error"},
		"it caught an error, then lost a peer":          {handled(1, "11:49:00", noKernel) + raised(2, "KeyError: 'lr'") + raised(1, peerClosed), "failure [2]", "KeyError"},
		"it caught an error hours before":               {handled(1, "08:00:00", noKernel) + waiting(0, 3, 4, 6), "stalled []", ""},
		"it caught an error just before, and stopped":   {handled(1, "11:49:58", outOfMemory) + waiting(0, 2, 3), "failure [1]", "out of memory"},
		"a device does not recover":                     {handled(1, "11:49:58", "RuntimeError: CUDA error: misaligned address") + waiting(0, 2) + signalled(1, 41, 40), "failure [1]", ""},
		"it could not reach a web site":                 {handled(0, "11:49:00", noRoute) + waiting(0, 1, 3), "missing_rank [2]", ""},
		"a download is its own failure":                 {raised(2, download) + waiting(0, 1, 3), "failure [2]", "raised an exception"},
		"Gloo closed its pair":                          {raised(1, pairClosed) + raised(2, pairClosed) + raised(3, pairClosed), "missing_rank [0]", ""},
		"it reached a monitored barrier":                {raised(1, barrier) + raised(2, barrier) + raised(3, barrier), "missing_rank [0]", ""},
		"it waited in DeepEP":                           {raised(0, noExperts) + raised(1, noExperts) + raised(3, noExperts), "missing_rank [2]", ""},
		"its link failed towards a silent rank":         {rankOneLink + waiting(0, 1, 3), "missing_rank [2]", "Got completion"},
		"its link failed towards a silent host":         {rankOneLink + waiting(0, 1), "failure []", "no output of ranks 2, 3"},
		"most watchdogs are blocked":                    {blocked(1, 2, 3), "failure []", "Rank 0 is silent"},
		"one watchdog is blocked":                       {blocked(1) + waiting(0, 2, 3), "failure [1]", ""},
		"a root may wait for a rank that is not seen":   {gather, "stalled []", "not here"},
		"a root has all its ranks here":                 {"world_size=3\n" + gather, "stalled [0]", ""},
		"it is outside a group that is whole":           {"[rank4]: serving\n" + wholeGroup, "stalled []", ""},
		"it may not be the peer of a send":              {send + "[rank0]: up\n[rank2]: up\n", "stalled []", ""},
		"DDP compared the models in vain":               {waiting(1, 2) + raised(3, otherModel), "stalled []", "PyTorch itself says"},
		"the others count transfers":                    {waiting(0) + signalled(1, 901, 900) + signalled(2, 901, 900), "stalled []", ""},
	} {
		r := analyzeFiles(t, map[string]string{"job.err": tc.text})
		assert.Equal(t, tc.want, verdicts(r), name)
		assert.Contains(t, fmt.Sprint(r.Findings), tc.says, name)
	}
}
