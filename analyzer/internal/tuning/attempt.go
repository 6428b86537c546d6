package tuning

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/files"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/rules"
)

func (s *Session) folder(number int) string {
	return filepath.Join(s.Dir, "launches", fmt.Sprintf("%04d", number))
}

func (s *Session) log(o outcome) string { return filepath.Join(s.folder(o.Number), outputName) }

// launch makes a request. Only one with rules may fail, and then only if the
// cluster still works without them and the failure comes again: otherwise it is
// not the rules' fault. Wrong results are never given a second chance.
func (s *Session) launch(r request) (outcome, error) {
	o, err := s.attempt(r)
	if err != nil || o.Failure == "" {
		return o, err
	}
	failed := s.lastKey
	_, err = s.attempt(request{target: r.target, phase: "checking the cluster", rules: harmless, observed: true})
	switch {
	case errors.Is(err, errBudget) && o.isWrong():
		return o, nil
	case errors.Is(err, errBudget) || s.ctx.Err() != nil:
		return o, err
	case err != nil:
		return o, errors.Join(err, s.journal.append(entry{Key: failed}))
	case r.shared || o.isWrong():
		return o, nil
	}
	return s.attempt(r)
}

// key is what the journal knows a request by.
func (s *Session) key(r request) string {
	key := fmt.Sprintf("%t %s %s %d %d %d %s %t %t", r.job, r.Placement, r.collective, r.first, r.last, r.factor, rules.Digest(r.rules), r.alone, r.observed)
	if r.job {
		key += " of " + s.Plan.Job.digest(r.observed)
	}
	if r.trial != "" {
		key += " for " + r.trial
	}
	return key
}

// attempt launches once, or finds the launch in the journal.
func (s *Session) attempt(r request) (o outcome, err error) {
	if s.room(1) == 0 {
		return o, errBudget
	}
	key := s.key(r)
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
	return o, nil
}

// shapeTimings gives a benchmark's rows the shape that the tuner was last seen to have.
func (s *Session) shapeTimings(r request, o outcome) {
	if i := slices.IndexFunc(o.Seen, func(seen measure.Observation) bool { return seen.Collective == r.collective }); i >= 0 {
		seen := o.Seen[i].Shape
		_, told := s.shapes[r.Placement]
		switch whole := seen.Nodes == r.Nodes && seen.Ranks == r.Nodes*r.PerNode; {
		case told:
		case whole && s.Plan.Split != "":
			s.Warn(diag.Problem{Cause: fmt.Sprintf("the split left %s in one group, and the rules will be for that", r.Placement), Cure: "a split needs a launcher, and an nccl-tests that knows NCCL_TESTS_SPLIT"})
		case !whole && s.Plan.Split == "":
			s.Warn(diag.Problem{Cause: fmt.Sprintf("the launch for %s ran on %s, and the rules will be for that", r.Placement, seen.Over(rules.All).Shape()), Cure: "check the launcher"})
		}
		s.shapes[r.Placement] = seen
	}
	for i := range o.Timings {
		o.Timings[i].Shape = measure.NewShape(r.collective, s.shapes[r.Placement].Nodes, s.shapes[r.Placement].Ranks)
	}
}

// suspectSlowness is how many times longer than any other a launch runs before it looks hung.
const suspectSlowness = 3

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
		if s.longest > 0 && o.Seconds > suspectSlowness*s.longest {
			s.Warn(diag.Problem{File: s.log(o), Cause: fmt.Sprintf("the budget ended in a launch that had run for %s, and may have hung; no other took over %s", roundSeconds(o.Seconds), roundSeconds(s.longest)),
				Cure: "give a --timeout well below the budget, so that a candidate that hangs is skipped"})
		}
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
	ranks, perProcess := 0, 1
	if r.observed && !r.job {
		ranks, perProcess = layout(s.log(o))
	}
	switch asked := slices.ContainsFunc(o.Seen, func(seen measure.Observation) bool { return seen.Asked }); {
	case o.Failure != "" && r.changesNothing():
		p.Cause, p.Cure = fmt.Sprintf("with no rules, %s %s%s", r.target, o.Failure, lastWords(s.log(o))), "mend that, check that every node sees "+s.Dir+", and the same command will resume"
	case o.Failure != "":
		return nil
	case r.observed && !r.job && !asked && ranks == 1:
		p.Cause, p.Cure = "the benchmark ran as one rank, and NCCL asks no tuner then", "build nccl-tests with MPI=1, against the MPI that the launcher starts"
	case r.observed && !r.alone && !asked:
		p.Cause = "the plugin recorded no call, so NCCL did not load it or its node cannot write to " + s.Dir
		p.Cure = "run `nccltune doctor` through the same launcher, and keep --dir on a file system that every node shares"
	case r.observed && !r.job && len(s.Plan.Launcher) > 0 && recorders(s.folder(o.Number)) < max(o.Seen[0].Nodes, ranks/perProcess):
		p.Cause, p.Cure = "the plugin recorded on only some of the ranks, and those without it would hang the others", "run `nccltune doctor` through the same launcher, or put {env} in it"
	case r.observed && r.job && s.Plan.Job.Sweep && len(o.Timings) == 0:
		p.Cause, p.Cure = "the profiler timed no collective twice", "tuning on a job needs NCCL 2.27 or later, and a few steps"
	case r.job && s.Plan.Job.Metric != "" && o.Metric == 0:
		p.Cause, p.Cure = "the job's output has no number that matches "+diag.Quote(s.Plan.Job.Metric), "correct the metric"
	default:
		return nil
	}
	return p
}

// recorders counts the processes that loaded the tuner.
func recorders(folder string) int {
	found, _ := calllog.Find(filepath.Join(folder, recordName))
	return len(found.Calls)
}

var (
	headingLine = regexp.MustCompile(`# nThread (\d+) nGpus (\d+)`)
	rankLine    = regexp.MustCompile(`# +Rank +(\d+) `)
)

// layout reads from a benchmark's heading how many ranks it has, in all groups
// of a split, and how many of them each process drives.
func layout(path string) (ranks, perProcess int) {
	f, err := os.Open(path)
	if err != nil {
		return 0, 1
	}
	defer f.Close()
	number := func(digits string) int {
		n, _ := strconv.ParseInt(digits, 10, 32) // the nearest that fits
		return int(n)
	}
	for lines := textfile.NewLines(path, f, maxEntry); lines.Scan(); {
		if m := headingLine.FindStringSubmatch(lines.Text()); m != nil {
			perProcess = number(m[1]) * number(m[2])
		} else if m := rankLine.FindStringSubmatch(lines.Text()); m != nil {
			ranks = max(ranks, number(m[1])+1)
		}
	}
	if perProcess == 0 {
		return 0, 1
	}
	return ranks, perProcess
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
