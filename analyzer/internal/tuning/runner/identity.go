package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// An Identity tells what a journal's outcomes were measured under.
type Identity struct {
	// Setup covers what would make them mean something else. If it changes, the journal is refused.
	Setup string
	// FormerSetup may stand in for Setup in a journal that release 0.1.0 began.
	FormerSetup string
	// Settings has a digest of each variable of NCCL and its network, by name. If they change, the journal is
	// refused. Older releases stored none, and their journals take on those that they first resume under.
	Settings map[string]string
	// Scope covers what is to be measured. If it changes, what still applies is reused.
	Scope string
	// ObservedJob and Job tell the job's launches from another job's.
	ObservedJob, Job string
	// Datatype is set where older releases gave nccl-tests a name that it took for float.
	// It keeps their launches from being reused.
	Datatype string
	// OwnVaried has the user's own values of the variables that are varied. A launch
	// that leaves one of them alone measures something else once they change.
	OwnVaried string
	// Nodes names the machines, where they are known before a launch. It may change.
	Nodes string
}

// changeSince says why the outcomes under a journal's heading cannot be reused. It is empty if they can.
func (id Identity) changeSince(heading entry) string {
	if heading.Setup != id.Setup {
		return "its launcher, benchmark, datatype, graphs, split, --baseline or NCCL_ variables differ"
	}
	if heading.Settings == nil {
		return ""
	}
	both := maps.Clone(heading.Settings)
	maps.Copy(both, id.Settings)
	isSame := func(name string) bool { return heading.Settings[name] == id.Settings[name] }
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(both)), isSame)
	if len(changed) == 0 {
		return ""
	}
	const most = 4
	return "the environment or nccl.conf differs in " + diag.Some(changed, most)
}

// key must not change for a trial that a release has stored.
func (id Identity) key(t Trial) string {
	key := fmt.Sprintf("%t %s %s %d %d %d %s %t %t",
		t.Job, t.Hosts, t.Collective, t.First, t.Last, t.Factor, rules.Digest(t.Candidates), t.NoTuner, t.Observe)
	if t.Job && t.Observe {
		key += " of " + id.ObservedJob
	} else if t.Job {
		key += " of " + id.Job
	}
	if !t.Job && id.Datatype != "" {
		key += " in " + id.Datatype
	}
	if t.Comparison != "" {
		key += " for " + t.Comparison
	}
	if len(t.Variables) > 0 {
		key += fmt.Sprintf(" under %q", t.Variables)
	}
	if t.LogsSetup {
		key += " with its set-up"
	}
	if id.OwnVaried != "" {
		key += fmt.Sprintf(" from %q", id.OwnVaried)
	}
	if len(t.Steps) > 0 {
		key += " in steps " + digestOf(t.Steps)
	}
	return key
}

func digestOf(steps []Step) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(steps) // neither can fail
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
