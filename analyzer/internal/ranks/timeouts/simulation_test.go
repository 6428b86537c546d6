package timeouts

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// A report is one rank's timeout.
type report struct {
	rank, position int
	group, label   string
	seq, size      int
	op             string
	at             time.Time
}

var noon = time.Date(2025, time.March, 21, 12, 0, 0, 0, time.UTC)

func usual(rank int) report {
	return report{rank: rank, position: rank, group: "0", label: "default_pg", seq: 41, size: 4096, op: "ALLREDUCE", at: noon}
}

// releases are those of PyTorch that changed what the watchdog prints, by their minor number; 1.13 prints as 2.0 does.
var releases = []int{0, 1, 2, 3, 4, 5, 6, 13}

func (r report) head(release int) string {
	switch {
	case release < 2:
		return "[E ProcessGroupNCCL.cpp:475] "
	case release < 4:
		return fmt.Sprintf("[rank%d]:[E ProcessGroupNCCL.cpp:563] ", r.rank)
	}
	return fmt.Sprintf("[rank%d]:[E%s.408270257 ProcessGroupNCCL.cpp:616] ", r.rank, r.at.Format("102 15:04:05"))
}

func (r report) groupTag(release int) string {
	switch {
	case release < 3:
		return fmt.Sprintf("[Rank %d] ", r.position)
	case release == 3:
		return fmt.Sprintf("[PG %s Rank %d] ", r.group, r.position)
	case release == 4:
		return fmt.Sprintf("[PG %s (%s) Rank %d] ", r.group, r.label, r.position)
	}
	return fmt.Sprintf("[PG ID 1 PG GUID %s(%s) Rank %d] ", r.group, r.label, r.position)
}

func (r report) lines(release int) []string {
	sizes := fmt.Sprintf("NumelIn=%d, NumelOut=%[1]d, ", r.size)
	if release == 0 {
		sizes = ""
	}
	timeout := fmt.Sprintf("[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, %sTimeout(ms)=600000) ran for %d milliseconds before timing out.",
		r.position, r.seq, r.op, sizes, 600000+r.rank)
	head := r.head(release)
	lines := []string{head + timeout}
	status := "%s%d, last enqueued NCCL work: %d, last completed NCCL work: %d."
	words := "Timeout at NCCL work: "
	if release >= 6 {
		status = "%s%d PG status: last enqueued work: %d, last completed work: %d"
		words = " failure detected by watchdog at work sequence id: "
	} else if release >= 4 {
		words = "Exception (either an error or timeout) detected by watchdog at work: "
	}
	if release == 13 {
		status = strings.Replace(status, ", last completed", ", last started work: -1 (), last completed", 1)
	}
	if release >= 3 {
		lines = append(lines, head+r.groupTag(release)+fmt.Sprintf(status, words, r.seq, r.seq+2, r.seq-1))
	}
	if release > 0 {
		timeout = r.groupTag(release) + "Process group watchdog thread terminated with exception: " + timeout
	}
	return append(lines, head+"To avoid data inconsistency, we are taking the entire process down.",
		"terminate called after throwing an instance of 'c10::DistBackendError'", "  what():  "+timeout)
}

func traceback(rank, release int, exception string) []string {
	tag := ""
	if release >= 3 {
		tag = fmt.Sprintf("[rank%d]: ", rank)
	}
	return []string{tag + "Traceback (most recent call last):", tag + `  File "/job/train.py", line 7, in step`, tag + "    raise it", tag + exception}
}

const (
	hostSize = 4
	trials   = 64
)

// layouts put a rank's line into a file.
var layouts = map[string]func(rank int, line string) (file, text string){
	"merged": func(_ int, line string) (string, string) { return "slurm-4211.out", line },
	"srun":   func(rank int, line string) (string, string) { return "job.err", fmt.Sprintf("%2d: %s", rank, line) },
	"srun torchrun": func(rank int, line string) (string, string) {
		return "job.err", fmt.Sprintf("%d: %s", rank/hostSize, line)
	},
	"mpirun": func(rank int, line string) (string, string) {
		return "job.err", fmt.Sprintf("[1,%d]<stderr>:%s", rank, line)
	},
	"mpich": func(rank int, line string) (string, string) { return "job.err", fmt.Sprintf("[%d] %s", rank, line) },
	"ray": func(rank int, line string) (string, string) {
		return "job.err", fmt.Sprintf("\x1b[36m(Worker pid=%d)\x1b[0m %s", 900+rank, line)
	},
	"file for a rank": func(rank int, line string) (string, string) { return fmt.Sprintf("job-4211-%d.err", rank), line },
	"file for a host": func(rank int, line string) (string, string) {
		return fmt.Sprintf("node%d.log", rank/hostSize), fmt.Sprintf("[default%d]:%s", rank%hostSize, line)
	},
}

// output interleaves the ranks' lines, puts some after a progress bar, and tears some in two.
func output(random *rand.Rand, layout string, byRank map[int][]string, files map[string]string) {
	var turns []int
	for rank, lines := range byRank {
		turns = append(turns, slices.Repeat([]int{rank}, len(lines))...)
	}
	slices.Sort(turns)
	random.Shuffle(len(turns), func(a, b int) { turns[a], turns[b] = turns[b], turns[a] })
	next := map[int]int{}
	for _, rank := range turns {
		pieces := []string{byRank[rank][next[rank]]}
		next[rank]++
		if line := pieces[0]; strings.Contains(line, "ProcessGroupNCCL.cpp") {
			switch at := 75 + random.IntN(len(line)-75); random.IntN(8) {
			case 0:
				pieces = []string{" 12%|#2  | 24/200 [01:08<22:56, 2.88s/it]" + line}
			case 1:
				pieces = []string{line[:at], line[at:]}
			}
		}
		for _, piece := range pieces {
			file, text := layouts[layout](rank, piece)
			files[file] += text + "\n"
		}
	}
}

// simulate plants a fault in one rank of 12, and returns the verdict that is right.
func simulate(random *rand.Rand, release int, layout, fault string) (files map[string]string, want string) {
	const world = 3 * hostSize
	files = map[string]string{}
	odd := random.IntN(world - 1) // nothing shows that the last exists, if it is silent
	attempt := func(odd int, fault string, at time.Time) {
		before, timeouts := map[int][]string{}, map[int][]string{}
		for rank := range world {
			before[rank] = []string{"starting"}
			r := usual(rank)
			r.at = at
			switch isOdd := rank == odd; {
			case fault == "a host is left out" && rank/hostSize == odd%2:
				delete(before, rank)
				continue
			case !isOdd:
			case fault == "silent":
				continue
			case fault == "out of memory":
				before[rank] = traceback(rank, release, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB")
				continue
			case fault == "exception":
				before[rank] = traceback(rank, release, "KeyError: 'lr'")
				continue
			case fault == "operation":
				r.op = "BROADCAST"
			case fault == "size":
				r.size = 409
			case fault == "behind":
				r.seq--
			}
			timeouts[rank] = r.lines(release)
		}
		output(random, layout, before, files)
		output(random, layout, timeouts, files)
	}
	// A traceback has no time, so nothing would part it from the timeouts of an earlier attempt.
	if release >= 4 && fault != "out of memory" && fault != "exception" && random.IntN(2) == 0 {
		attempt((odd+5)%world, "silent", noon.Add(-20*time.Minute))
	}
	attempt(odd, fault, noon)
	kind := map[string]string{
		"silent": "missing_rank", "out of memory": "failure", "exception": "failure", "operation": "op_mismatch",
		"size": "size_mismatch", "behind": "stalled",
	}[fault]
	if kind == "" || fault == "size" && release == 0 {
		return files, "stalled []"
	}
	return files, fmt.Sprint(kind, " ", rankset.Of(odd).Key())
}

func TestPlantedFaultIsFoundInEveryReleaseAndLayout(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := slices.Sorted(maps.Keys(layouts))
	faults := []string{"none", "silent", "out of memory", "exception", "operation", "size", "behind"}
	for trial := range trials {
		release := releases[trial%len(releases)]
		layout := names[trial/len(releases)%len(names)]
		fault := faults[trial%len(faults)]
		files, want := simulate(random, release, layout, fault)
		require.Equal(t, want, verdicts(analyzeFiles(t, files)), "2.%d, %s, %s: %v", release, layout, fault, files)
	}
}

func TestAHostThatIsLeftOutIsNeverBlamed(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, layout := range slices.Sorted(maps.Keys(layouts)) {
		for _, release := range []int{0, 2, 3} {
			files, _ := simulate(random, release, layout, "a host is left out")
			require.Equal(t, "missing_dump []", verdicts(analyzeFiles(t, files)), "2.%d, %s: %v", release, layout, files)
		}
	}
}
