package tuning

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Session is one use of a plan. Its exported fields are the outside world.
type Session struct {
	Plan    Plan
	Library string
	Env     launch.Environment
	// Dir is absolute, and holds the journal and each launch's files.
	Dir     string
	Restart bool
	// Progress and Warn may not be nil.
	Progress func(Progress)
	Warn     func(diag.Problem)

	ctx     context.Context
	journal *journal
	asked   map[string]int // how often each request has been made
	lastKey string
	// most is the budget in launches, or what the loop could use.
	most, launches, resumed int
	seconds, longest        float64
	// shapes are the communicators of the benchmarks, as the tuner saw them.
	shapes  map[Placement]measure.Shape
	samples []measure.Sample
}

// Progress is reported before each launch.
type Progress struct {
	What           string
	Launches, Most int
	// Left is 0 until it can be told.
	Left time.Duration
}

const (
	journalName = "journal.jsonl"
	// staleName is left by a verification that found rules stale: the cluster
	// is no longer the one that the journal measured.
	staleName = "stale"
)

func (s *Session) open(ctx context.Context) (err error) {
	s.ctx, s.asked, s.shapes = ctx, map[string]int{}, map[Placement]measure.Shape{}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return diag.At(s.Dir, 0, err)
	}
	if s.journal, err = openJournal(filepath.Join(s.Dir, journalName), entry{Version: journalVersion, Plan: s.Plan.digest(s.Env), Scope: s.Plan.scope()}, s.Restart); err != nil {
		return err
	}
	mark := filepath.Join(s.Dir, staleName)
	if _, err := os.Stat(mark); err == nil && len(s.journal.entries) > 0 {
		return errors.Join(diag.Problem{File: s.Dir, Cause: "`tune verify` has found stale rules since these launches were measured", Cure: "use --restart to measure afresh"}, s.journal.file.Close())
	}
	_ = os.Remove(mark) // there is usually none
	if s.journal.rescoped {
		s.Warn(diag.Problem{File: s.Dir, Cause: "the plan has changed, and the launches that it still asks for are reused", Cure: "use --restart to measure everything afresh"})
	}
	for _, name := range []string{"NCCL_ALGO", "NCCL_PROTO"} {
		if s.Env.Get(name) != "" {
			s.Warn(diag.Problem{Cause: name + " is set, so only what it allows is tried", Cure: "unset it, unless the job sets it too"})
		}
	}
	if other := s.Env.Get(launch.TunerVariable); other != "" && other != "none" && filepath.Base(other) != filepath.Base(s.Library) {
		s.Warn(diag.Problem{Cause: "NCCL loads one tuner, so these rules replace " + other + " but are compared with plain NCCL", Cure: "compare the two on your job before you switch"})
	}
	return nil
}
