package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/nccltune/nccltune/internal/diag"
)

// ErrBudget ends whatever is under way. What has been found so far stands.
var ErrBudget = errors.New("the budget ran out")

// IgnoreBudget drops ErrBudget, for work whose results so far stand.
func IgnoreBudget(err error) error {
	if errors.Is(err, ErrBudget) {
		return nil
	}
	return err
}

// A Limit has 0 for what is not limited.
type Limit struct {
	Launches int
	Time     time.Duration
}

// A Budget counts launches and their time, and refuses those past its limit.
type Budget struct {
	Runner
	Limit Limit
	Warn  func(diag.Problem)
	// Deadline, unless it is zero, is when the last launch must have ended.
	Deadline time.Time
	// Stored is the seconds of launches that a journal is about to answer at once.
	// They count against the limit, but bring the deadline no nearer.
	Stored float64

	// Most is the limit in launches or, without one, what Expect was told.
	Most, Launches int
	Seconds        float64
	longest        float64
	pressed        bool
}

// Expect says how many launches the work could use in all.
func (b *Budget) Expect(launches int) { b.Most = cmp.Or(b.Limit.Launches, launches) }

// Spent is the share of the budget that is gone.
func (b *Budget) Spent() float64 {
	share := float64(b.Launches) / float64(b.Most)
	return max(share, b.Seconds/b.mostSeconds())
}

// mostSeconds is the limit in time, or infinity.
func (b *Budget) mostSeconds() float64 {
	const instant = 1e-9
	most := math.Inf(1)
	if b.Limit.Time > 0 {
		most = b.Limit.Time.Seconds()
	}
	if !b.Deadline.IsZero() {
		most = min(most, max(b.Seconds, b.Stored)+max(time.Until(b.Deadline).Seconds(), instant))
	}
	return most
}

// SecondsLeft is the time before a share of the budget is gone, or infinity.
func (b *Budget) SecondsLeft(share float64) float64 {
	if math.IsInf(b.mostSeconds(), 1) {
		return math.Inf(1)
	}
	return share*b.mostSeconds() - b.Seconds
}

// LaunchesLeft is how many more fit before a share of the budget is gone.
func (b *Budget) LaunchesLeft(share float64) int {
	const roundoff = 1e-9
	left := math.Floor(share*float64(b.Most)+roundoff) - float64(b.Launches)
	return min(int(max(left, 0)), b.LaunchesInTime(share))
}

// LaunchesInTime is LaunchesLeft as far as time goes.
func (b *Budget) LaunchesInTime(share float64) int {
	const plenty = 1 << 30
	if b.Seconds == 0 {
		return plenty
	}
	spare := b.SecondsLeft(share) - b.longest
	left := int(min(max(math.Floor(spare/b.meanSeconds())+1, 0), plenty))
	const few = 2
	b.pressed = b.pressed || left < few && b.deadlineComesFirst()
	return left
}

func (b *Budget) deadlineComesFirst() bool {
	return !b.Deadline.IsZero() && (b.Limit.Time == 0 || b.mostSeconds() < b.Limit.Time.Seconds())
}

// IsPressedByDeadline reports whether some work had to end, or all but end, because of the deadline.
func (b *Budget) IsPressedByDeadline() bool { return b.pressed }

func (b *Budget) meanSeconds() float64 { return b.Seconds / float64(max(b.Launches, 1)) }

// TimeLeft is how long the launches that are left would take, and 0 before the first.
func (b *Budget) TimeLeft() time.Duration {
	return duration(float64(b.LaunchesLeft(1)) * b.meanSeconds())
}

// Run ends a trial that outlasts the limit in time.
func (b *Budget) Run(ctx context.Context, trial Trial) (Outcome, error) {
	if b.LaunchesLeft(1) == 0 {
		return Outcome{}, ErrBudget
	}
	if b.Limit.Time > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, b.Limit.Time-duration(b.Seconds))
		defer cancel()
	}
	if !b.Deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, b.Deadline)
		defer cancel()
	}
	outcome, err := b.Runner.Run(ctx, trial)
	b.Launches++
	b.Seconds += outcome.Seconds
	if errors.Is(err, context.DeadlineExceeded) {
		b.pressed = b.pressed || b.deadlineComesFirst()
		b.warnOfHang(outcome)
		return outcome, ErrBudget
	}
	if !outcome.Failed() {
		b.longest = max(b.longest, outcome.Seconds)
	}
	return outcome, err
}

func (b *Budget) warnOfHang(outcome Outcome) {
	const suspectRatio = 3
	if b.longest == 0 || outcome.Seconds <= suspectRatio*b.longest {
		return
	}
	b.Warn(diag.Problem{
		File: outcome.Folder.Log(),
		Cause: fmt.Sprintf("the budget ended in a launch that had run for %s, and may have hung; no other took over %s",
			FormatSeconds(outcome.Seconds), FormatSeconds(b.longest)),
		Cure: "give a --timeout well below the budget, so that a candidate that hangs is skipped",
	})
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// FormatSeconds reads "1m2.3s".
func FormatSeconds(seconds float64) string {
	return duration(seconds).Round(100 * time.Millisecond).String()
}
