package workload

// HasFindings reports ranks that disagree, dropped rows, idle rules or a straggler.
func (w *Workload) HasFindings() bool {
	return len(w.Disagreements) > 0 || w.Dropped() > 0 || w.IdleRules() > 0 || w.Straggler != nil || w.LateHost != nil
}

// IdleRules counts the rules that decide no call.
func (w *Workload) IdleRules() (n int) {
	for _, u := range w.Rules {
		if u.Calls == 0 {
			n++
		}
	}
	return n
}

// A RuleUse is what became of one rule.
type RuleUse struct {
	Digest string
	Line   int
	// Rule describes it; or, where its file is not at hand, what it applied.
	Rule  string
	Calls uint64
	// Status is "fired" or "never fired"; or, for rules that the job did not run
	// with, "would match" or "would not match".
	Status string
	// Why is set for a rule that never fired.
	Why string
}

// A Disagreement is ranks of one communicator doing different things, which can
// hang a job or corrupt its results.
type Disagreement struct {
	// Kind is "digest", "decision" (by the tuner) or "execution".
	Kind    string
	Subject string
	// Sides has the one with the fewest ranks first.
	Sides []Side
}

// A Side is the ranks that agree with each other.
type Side struct {
	What  string
	Ranks []string
}

// Lateness is who kept the others waiting. It is empty if nobody did.
type Lateness struct {
	// Arrivals has the rank that delayed the others most first.
	Arrivals []Arrival
	// Straggler is the rank that stands out, if one does. If none does, LateHost
	// may have the ranks of a host that does.
	Straggler *Arrival
	LateHost  []Arrival
}

// An Arrival is how one rank kept the others waiting.
type Arrival struct {
	// Rank is the launcher's if that is known, and otherwise the rank in its largest communicator.
	Rank int
	Host string
	// Collectives counts those it was timed in, and Last those it entered last.
	Collectives, Last uint64
	// DelayMicros is how long the others waited for it then, on average over them.
	DelayMicros float64
	// GPUMicros is its own time in kernels, waiting included.
	GPUMicros float64
}
