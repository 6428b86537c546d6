//go:build realnccl

package realnccl

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// size is a whole number of elements for every rank, and seldom a power of two.
func (g generator) size() int { return 48 * (1 + g.IntN(2<<g.IntN(20))) }

func (g generator) call() string {
	return fmt.Sprintf("%s:%d:%d", g.pick("ar", "ar", "ag", "rs", "bc", "bc", "rd", "ring", "a2a"), g.size(), g.IntN(4))
}

func (g generator) calls(most int) string {
	var calls []string
	for range 1 + g.IntN(most) {
		calls = append(calls, g.call())
	}
	return strings.Join(calls, " ")
}

func (g generator) job() string {
	shape := g.pick("0 2", "1 2", "1 3", "2 1", "2 2", "3 1", "--nonblocking 1 2")
	steps := []string{shape, "check"}
	captured := false
	for range 12 {
		switch kind := g.IntN(12); {
		case kind < 2:
			steps = append(steps, "[", g.calls(5), "]")
		case kind == 2:
			steps = append(steps, fmt.Sprintf("[ bc:%d:0 bc:%d:1 ]", g.size(), g.size()))
		case kind == 3:
			steps = append(steps, "{", g.calls(3), "} replay")
			captured = true
		case kind == 4 && captured:
			steps = append(steps, "replay")
		case kind == 5 && shape == "2 2":
			steps = append(steps, g.pick("world split:2", "world"))
		case kind == 6:
			steps = append(steps, "sync @1{ sleep:1 }")
		default:
			steps = append(steps, g.call())
		}
	}
	return strings.Join(steps, " ")
}

// rules returns any rules at all for some collectives, and the collectives that they can reach.
func (g generator) rules() (text string, reached []string) {
	for range 3 {
		collective := nccl.Collective(g.IntN(nccl.NumTunable))
		reached = append(reached, collective.String())
		if collective == nccl.AllGather {
			reached = append(reached, nccl.Broadcast.String()) // as NCCL shows a group of them
		}
		for range 1 + g.IntN(3) {
			pair := collective.Pairs()[g.IntN(len(collective.Pairs()))]
			least := g.pick("0", "0", strconv.Itoa(g.size()))
			channels := g.pick("-1", "1", "2", "5", "32", "64")
			text += fmt.Sprintf("%s,%s,-1,%s,%s,%s,-1,-1\n", collective, least, pair.Algorithm, pair.Protocol, channels)
		}
	}
	return text, reached
}

// untouched lists the operations of the kernels that no rule can reach.
func untouched(truth []row, reached []string) []string {
	touched := map[string]bool{}
	for _, r := range truth {
		if slices.Contains(reached, r["collective"]) {
			touched[r.join("comm", "kernel")] = true
		}
	}
	rows := slices.DeleteFunc(slices.Clone(truth), func(r row) bool { return touched[r.join("comm", "kernel")] })
	return slices.Sorted(slices.Values(cells(rows, "ranks", "comm_rank", "collective", "bytes", "algorithm", "protocol", "channels")))
}

// NCCLTUNE_JOBS sets how many jobs each release gets. A failure names its seed.
func TestRandomJobsUnderRandomRules(t *testing.T) {
	jobs, err := strconv.Atoi(os.Getenv("NCCLTUNE_JOBS"))
	if err != nil {
		jobs = 6
	}
	eachRelease(t, func(t *testing.T, r release) {
		for seed := range jobs {
			t.Run(strconv.Itoa(seed), func(t *testing.T) {
				g := generator{rand.New(rand.NewPCG(uint64(r.minor), uint64(seed)))}
				steps := g.job()
				rules, reached := g.rules()
				t.Log(steps, "\n", rules)

				// By hand, NCCL keeps its AllGatherV, and with it the faults that `run` turns off.
				alone := r.run(t, noisy, job(t, steps))
				byHand := recordingByHand(t, rules, t.TempDir())
				tuned := r.run(t, byHand, job(t, steps))
				assert.Equal(t, untouched(alone.truth, reached), untouched(tuned.truth, reached))

				dir := t.TempDir()
				o := r.run(t, noisy, recorded(t, dir, steps, "--config", file(t, "rules.conf", rules)))
				if r.hasTimings() {
					rows := checkTimings(t, dir, o)
					t.Log(timed(rows))
				}
			})
		}
	})
}
