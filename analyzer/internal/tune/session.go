package tune

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/launch"
	"github.com/nccltune/nccltune/analyzer/internal/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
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

const journalName = "journal.jsonl"

func (s *Session) open(ctx context.Context) (err error) {
	s.ctx, s.asked, s.shapes = ctx, map[string]int{}, map[Placement]measure.Shape{}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return diag.At(s.Dir, 0, err)
	}
	if s.journal, err = openJournal(filepath.Join(s.Dir, journalName), &s.Plan, s.Restart); err != nil {
		return err
	}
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

// allow sets how many launches the loop could use, unless the budget says.
func (s *Session) allow(launches int) {
	if s.most = launches; s.Plan.Budget.Launches > 0 {
		s.most = s.Plan.Budget.Launches
	}
}

// spent is the share of the budget that is gone.
func (s *Session) spent() float64 {
	share := float64(s.launches) / float64(s.most)
	if limit := s.Plan.Budget.Time; limit > 0 {
		share = max(share, s.seconds/limit.Seconds())
	}
	return share
}

// room is how many more launches fit before a share of the budget is gone.
func (s *Session) room(until float64) int {
	n := math.Floor(until*float64(s.most)+1e-9) - float64(s.launches)
	if limit := s.Plan.Budget.Time; limit > 0 && s.launches > 0 {
		n = min(n, math.Floor((until*limit.Seconds()-s.seconds-s.longest)/(s.seconds/float64(s.launches)))+1)
	}
	return int(max(n, 0))
}

// A window is the part of the budget that some work may use.
type window struct{ from, to float64 }

// at is the share of the whole budget that is gone a fraction of the way through.
func (w window) at(fraction float64) float64 { return w.from + fraction*(w.to-w.from) }

// errBudget ends whatever is under way; what has been found so far stands.
var errBudget = errors.New("the budget ran out")

func (s *Session) folder(number int) string {
	return filepath.Join(s.Dir, "launches", fmt.Sprintf("%04d", number))
}

func (s *Session) log(o outcome) string { return filepath.Join(s.folder(o.Number), outputName) }

// launch makes a request, or finds it in the journal. Only a launch with rules
// may fail: without them a failure is the cluster's or the plan's, and an error.
func (s *Session) launch(r request) (o outcome, err error) {
	if s.room(1) == 0 {
		return o, errBudget
	}
	key := fmt.Sprintf("%t %s %s %d %d %d %s %t %t", r.job, r.Placement, r.collective, r.first, r.last, r.factor, rules.Digest(r.rules), r.alone, r.observed)
	s.asked[key]++
	s.lastKey = fmt.Sprint(key, " ", s.asked[key])
	o, found := s.journal.entries[s.lastKey]
	if found {
		s.resumed++
	} else if o, err = s.perform(r); err != nil {
		return o, err
	}
	if s.launches, s.seconds = s.launches+1, s.seconds+o.Seconds; o.Failure == "" {
		s.longest = max(s.longest, o.Seconds)
	}
	if !r.job {
		o.Timings = slices.Clone(o.Timings)
		s.shapeTimings(r, o)
	}
	if o.Failure == "" {
		return o, nil
	}
	// A failure is the rules' only if the cluster still works without them.
	failed := s.lastKey
	control := request{target: r.target, phase: "checking the cluster", observed: true}
	if _, err := s.launch(control); err != nil && !errors.Is(err, errBudget) && s.ctx.Err() == nil {
		return o, errors.Join(err, s.journal.append(entry{Key: failed}))
	}
	return o, s.ctx.Err()
}

// shapeTimings gives a benchmark's rows the shape that the tuner was last seen to have.
func (s *Session) shapeTimings(r request, o outcome) {
	if i := slices.IndexFunc(o.Seen, func(seen measure.Observation) bool { return seen.Collective == r.collective }); i >= 0 {
		s.shapes[r.Placement] = o.Seen[i].Shape
	}
	for i := range o.Timings {
		o.Timings[i].Shape = measure.NewShape(r.collective, s.shapes[r.Placement].Nodes, s.shapes[r.Placement].Ranks)
	}
}

func (s *Session) perform(r request) (o outcome, err error) {
	p := Progress{What: fmt.Sprintf("%s: %s", r.target, r.phase), Launches: s.launches, Most: s.most}
	if s.launches > 0 {
		p.Left = time.Duration(float64(s.room(1)) * s.seconds / float64(s.launches) * float64(time.Second))
	}
	s.Progress(p)

	s.journal.folders++
	o.Number = s.journal.folders
	folder := s.folder(o.Number)
	if err := prepare(folder, r); err != nil {
		return o, err
	}
	timeout := s.Plan.Timeout
	if limit := s.Plan.Budget.Time; limit > 0 {
		timeout = min(timeout, limit-time.Duration(s.seconds*float64(time.Second)))
	}
	start := time.Now()
	if o.Failure, err = execute(s.ctx, s.command(r, folder), s.log(o), timeout); err != nil {
		return o, err
	}
	o.Seconds = time.Since(start).Seconds()
	if timeout < s.Plan.Timeout && strings.HasPrefix(o.Failure, timedOut) {
		s.launches, s.seconds = s.launches+1, s.seconds+o.Seconds
		return o, errBudget
	}
	if err := errors.Join(o.read(r, s.Plan.Job, folder), s.judge(r, o)); err != nil {
		return o, err
	}
	return o, s.journal.append(entry{Key: s.lastKey, Outcome: &o})
}

// judge finds the outcomes that no other rules would mend. They stay out of
// the journal, so that the launch is made again once their cause is mended.
func (s *Session) judge(r request, o outcome) error {
	p := diag.Problem{File: s.log(o)}
	switch asked := slices.ContainsFunc(o.Seen, func(seen measure.Observation) bool { return seen.Asked }); {
	case o.Failure != "" && len(r.rules) == 0:
		p.Cause, p.Cure = fmt.Sprintf("with no rules, %s %s%s", r.target, o.Failure, lastWords(s.log(o))), "mend that, and the same command will resume"
	case o.Failure != "":
		return nil
	case r.observed && !r.alone && !asked:
		p.Cause = "the plugin recorded no call, so NCCL did not load it or its node cannot write to " + s.Dir
		p.Cure = "run `nccltune doctor` through the same launcher, and keep --dir on a file system that every node shares"
	case r.observed && r.job && s.Plan.Job.Sweep && len(o.Timings) == 0:
		p.Cause, p.Cure = "the profiler timed no collective twice", "tuning on a job needs NCCL 2.27 or later, and a few steps"
	case r.job && !r.observed && o.Metric == 0:
		p.Cause, p.Cure = "the job's output has no number that matches "+diag.Quote(s.Plan.Job.Metric), "correct the metric"
	default:
		return nil
	}
	return p
}

// lastWords quotes the end of a log, which is where a launcher says what it disliked.
func lastWords(path string) string {
	const most = 300
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-most, io.SeekEnd) // a short file stays at its start
	tail, _ := io.ReadAll(f)
	if words := strings.Fields(strings.ToValidUTF8(strings.ReplaceAll(string(tail), "--", ""), "")); len(words) > 0 {
		return " (its output ends: " + strings.Join(words, " ") + ")"
	}
	return ""
}

func prepare(folder string, r request) error {
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o777)); err != nil { // an interrupted launch's
		return err
	}
	if len(r.rules) == 0 {
		return nil
	}
	text, _, err := spell(r.rules)
	if err != nil {
		return err
	}
	return files.WriteText(filepath.Join(folder, rulesName), text)
}

// spell also gives the line that each rule starts on.
func spell(all []rules.Rule) (text string, lines []int, err error) {
	d := rules.NewDocument(rulesName)
	d.Replace(rules.Conditions{}, rules.Range{}, all)
	if text, err = d.Text(); err != nil {
		return "", nil, err
	}
	config, err := rules.Read(rulesName, strings.NewReader(text))
	if err != nil {
		return "", nil, err
	}
	for _, r := range config.Rules {
		lines = append(lines, r.Line)
	}
	return text, lines, nil
}
