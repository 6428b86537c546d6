package runner

import (
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Step is one measurement within a launch of the built-in benchmark.
type Step struct {
	Collective nccl.Collective `json:"collective"`
	// Bytes are as a tuner counts them, and a whole number of elements for each rank.
	Bytes uint64 `json:"bytes"`
	// Datatype is nccl-tests' name for it, or empty for the plan's.
	Datatype string `json:"dtype,omitempty"`
	// Setting is forced through the plugin. nccl.DefaultSetting forces nothing.
	Setting nccl.Setting `json:"setting"`
	// Baseline leaves the trial's Candidates out too, so that the step runs as it did for the user before.
	Baseline bool `json:"baseline,omitempty"`
	// Calls is how many are timed, after one that is not. With 0 the step only finds what would run.
	Calls   int  `json:"calls"`
	InPlace bool `json:"in_place,omitempty"`
	// Check adds a call whose results are checked.
	Check bool `json:"check,omitempty"`
}

// Measured is what came of a step.
type Measured struct {
	// Micros is the mean time of a call. It is 0 if the step was not timed: it had no calls, it does
	// not fit the GPU's memory, or NCCL does not offer its pair.
	Micros float64 `json:"time_us,omitempty"`
	// Ran is what NCCL ran. It is nccl.DefaultSetting where that cannot be seen, as in a launch that
	// switches nothing, and its Channels are 0 before NCCL 2.27.
	Ran nccl.Setting `json:"ran"`
	// Applied says that the plugin applied all of the step's Setting.
	Applied bool `json:"applied,omitempty"`
	// Offered lists the pairs that NCCL offered, where Ran can be seen.
	Offered []nccl.Pair `json:"offered,omitempty"`
	// TooLarge says that the buffers do not fit.
	TooLarge bool `json:"too_large,omitempty"`
	// Wrong counts the elements that failed the check.
	Wrong int `json:"wrong,omitempty"`
}

// String reads "allreduce of 4 MiB".
func (s Step) String() string { return fmt.Sprintf("%s of %s", s.Collective, nccl.FormatSize(s.Bytes)) }

// CallsFor is how many calls a step of some size times: 20 as in nccl-tests, and fewer where each is long.
func CallsFor(bytes uint64) int {
	const most, least, enoughBytes = 20, 5, 512 << 20
	return int(min(max(enoughBytes/bytes, least), most))
}

// Timing is what was measured of a step, for a shape that the caller fills in.
func (s Step) Timing(m Measured) Timing {
	t := Timing{Micros: m.Micros, Placement: measure.PlacementOf(s.InPlace), Datatype: s.Datatype, Wrong: m.Wrong}
	t.Collective = s.Collective
	t.Bytes = s.Bytes
	if !s.Check {
		t.Wrong = measure.Unchecked
	}
	return t
}

// AllCalls counts those that are not timed too.
func (s Step) AllCalls() int {
	if s.Check {
		return s.Calls + 2
	}
	return s.Calls + 1
}

// Seconds is how long the step takes if a call takes some microseconds.
func (s Step) Seconds(micros float64) float64 { return float64(s.AllCalls()) * micros / 1e6 }

// SecondsInCalls is the part of a launch that its measured steps account for.
func (t Trial) SecondsInCalls(outcome Outcome) (seconds float64) {
	for i, m := range outcome.Measured {
		seconds += t.Steps[i].Seconds(m.Micros)
	}
	return seconds
}

// ShowsBrokenCluster reports whether an outcome is a failure that no candidate can have caused.
// A trial with steps must also have measured nothing: one that got further can be taken up again.
func (t Trial) ShowsBrokenCluster(outcome Outcome) bool {
	if t.NoTuner && t.LogsSetup { // a round of the search for variables is never taken up again
		return !t.TriesVariables && (outcome.Failed() || outcome.HasWrongStep())
	}
	if !outcome.Failed() || len(t.Steps) == 0 {
		return outcome.Failed() && t.ChangesNothing()
	}
	forcesNothing := t.Steps[0].Baseline || t.Steps[0].Setting == nccl.DefaultSetting && len(t.Candidates) == 0
	return len(outcome.Measured) == 0 && !t.TriesVariables && (!outcome.InStep || forcesNothing)
}

// HasWrongStep reports whether any step computed wrong results.
func (o *Outcome) HasWrongStep() bool {
	return slices.ContainsFunc(o.Measured, func(m Measured) bool { return m.Wrong > 0 })
}

// Describe names what a trial launches.
func (t Trial) Describe() string {
	if len(t.Steps) > 0 {
		return "the benchmark on " + t.Hosts.String()
	}
	return t.Target.String()
}
