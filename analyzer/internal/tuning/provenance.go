package tuning

import (
	"context"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/view"
	"github.com/nccltune/nccltune/internal/format/nccltests"
)

// A witness notes the launches that a result rests on, fresh or from the journal.
type witness struct {
	runner.Runner
	logs []string
	// hosts are those that outcomes name, and tableLogs the logs of nccl-tests, which name more.
	hosts, tableLogs []string
}

func (w *witness) Run(ctx context.Context, trial runner.Trial) (runner.Outcome, error) {
	outcome, err := w.Runner.Run(ctx, trial)
	w.logs = append(w.logs, outcome.Folder.Log())
	w.hosts = append(w.hosts, outcome.HostNames...)
	if !trial.Job && len(trial.Steps) == 0 {
		w.tableLogs = append(w.tableLogs, outcome.Folder.Log())
	}
	return outcome, err
}

var assignment = regexp.MustCompile(`^NCCL_\w+=`)

// provenance goes by the launches' logs, so that a resumed tuning gives their dates and hosts, and not today's.
func (s *Session) provenance() view.Provenance {
	from := view.Provenance{Written: time.Now(), Hosts: slices.Clone(s.witness.hosts), AllVariables: true}
	for _, path := range s.witness.logs {
		info, err := os.Stat(path)
		if err != nil { // the user may have cleared the folder
			continue
		}
		if from.First.IsZero() || info.ModTime().Before(from.First) {
			from.First = info.ModTime()
		}
		if info.ModTime().After(from.Last) {
			from.Last = info.ModTime()
		}
	}
	for _, path := range s.witness.tableLogs {
		from.Hosts = append(from.Hosts, hostsInLog(path)...)
	}
	slices.Sort(from.Hosts)
	from.Hosts = slices.Compact(from.Hosts)
	if len(from.Hosts) == 0 {
		from.Hosts = s.presumedHosts()
	}
	words := slices.Concat(s.Env.WithConfFiles(), s.Plan.Launcher, s.Plan.Benchmark, s.Plan.Job.Command)
	words = slices.DeleteFunc(words, func(word string) bool { return !assignment.MatchString(word) })
	from.Variables = slices.Compact(plan.Variables(words))
	return from
}

func hostsInLog(path string) (hosts []string) {
	log, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer log.Close()
	tests, _, _ := nccltests.Read(path, log) // the launch has been judged already
	for _, test := range tests {
		hosts = append(hosts, test.Hosts...)
	}
	return hosts
}

// presumedHosts is for launches whose output names none.
func (s *Session) presumedHosts() []string {
	if nodes := s.Env.Get("SLURM_JOB_NODELIST"); nodes != "" {
		return []string{"of the Slurm allocation " + nodes}
	}
	if name, err := os.Hostname(); err == nil {
		return []string{"launched from " + name}
	}
	return nil
}
