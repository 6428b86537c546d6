package process

import (
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const longestLine = 64 << 20

// read fills in what a launch left in its folder.
func (r *Runner) read(trial runner.Trial, outcome *runner.Outcome) error {
	if trial.LogsSetup {
		outcome.Setup = readSetup(trial.Folder.Log())
	}
	if len(trial.Steps) > 0 {
		return r.readSteps(trial, outcome)
	}
	if trial.Observe {
		outcome.Origin.Simulated = calllog.IsSimulated(trial.Folder.Recording())
		observe := measure.Observe
		if trial.LogsSetup {
			observe = measure.ObserveAll
		}
		outcome.Seen, _, _ = observe(trial.Folder.Recording()) // checkSetUp reports that there is none
	}
	log, err := os.Open(trial.Folder.Log())
	if err != nil {
		return err
	}
	defer log.Close()
	if !trial.Job {
		readBenchmark(log, trial.Collective, outcome)
		return nil
	}
	for _, seen := range outcome.Seen {
		if seen.Micros > 0 {
			timing := runner.Timing{Place: runner.PlaceOf(seen), Micros: seen.Micros, Wrong: measure.Unchecked}
			outcome.Timings = append(outcome.Timings, timing)
		}
	}
	if r.Plan.Job.Metric == plan.WallTime {
		outcome.Metric = outcome.Seconds
	} else if r.Plan.Job.Metric != "" {
		outcome.Metric = readMetric(log, regexp.MustCompile(r.Plan.Job.Metric)) // the plan has checked it
	}
	return nil
}

func readBenchmark(log io.Reader, collective nccl.Collective, outcome *runner.Outcome) {
	var set measure.Set
	labels := measure.Labels{
		Collective: &collective, Algorithm: new(nccl.DefaultAlgorithm), Protocol: new(nccl.DefaultProtocol),
	}
	err := set.ReadLog("output.log", log, labels)
	for _, s := range set.Samples {
		outcome.Origin = s.Origin
		outcome.Timings = append(outcome.Timings, runner.Timing{
			Place:  runner.Place{Shape: measure.Shape{Collective: s.Collective}, Bytes: s.Bytes}, // see runner.Shaper
			Micros: s.Values[measure.Latency], Placement: s.Placement, Datatype: s.Datatype, Wrong: s.Wrong,
		})
		for i := range outcome.Seen {
			if seen := &outcome.Seen[i]; seen.Bytes == s.Bytes && !seen.Ran.Exact() {
				seen.Ran = s.Ran
			}
		}
	}
	switch {
	case outcome.WrongWithin(rules.All):
		outcome.Fail(runner.WrongResults, "computed wrong results")
	case outcome.Failed():
	case err != nil:
		outcome.Fail(runner.NoResults, "printed something that cannot be read: "+err.Error())
	case len(outcome.Timings) == 0:
		outcome.Fail(runner.NoResults, "printed no results")
	}
}

// readMetric is the median of the numbers that a pattern finds, which leaves warm-up steps out.
func readMetric(log io.Reader, pattern *regexp.Regexp) float64 {
	var found []float64
	for lines := textfile.NewLines("", log, longestLine); lines.Scan(); {
		match := pattern.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		value, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(match[1]), ",", ""), 64)
		if err == nil && value > 0 && !math.IsInf(value, 0) {
			found = append(found, value)
		}
	}
	return stats.Median(found)
}

// logTail is the end of a log on one line. That is where a launcher says what it disliked.
func logTail(path string) string {
	const mostBytes = 300
	const searchedBytes = 256 << 10 // NCCL's own account of its end is passed over
	log, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer log.Close()
	_, _ = log.Seek(-searchedBytes, io.SeekEnd) // a short file stays at its start
	end, _ := io.ReadAll(log)
	lines := slices.DeleteFunc(strings.SplitAfter(string(end), "\n"), func(line string) bool {
		return strings.Contains(line, " NCCL INFO ")
	})
	tail := strings.Join(lines, "")
	withoutRulers := strings.ReplaceAll(tail[max(len(tail)-mostBytes, 0):], "--", "")
	return strings.Join(strings.Fields(strings.ToValidUTF8(withoutRulers, "")), " ")
}
