package doctor

import (
	"cmp"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/baseline"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// checkBaseline reports the tuner that the job has beside nccltune, and sets the
// examination up to load it as `run` would.
func (e *examination) checkBaseline(choice string, env launch.Environment, givenNCCL string) {
	found, err := FindBaseline(choice, launch.Command{Env: env}, givenNCCL)
	if err != nil {
		p := diag.At("", 0, err)
		e.problem("baseline", "%s: %s", p.File, p.Cause).cure(p.Cure)
		return
	}
	for _, w := range found.Warnings {
		e.note("baseline", "%s", w.Cause).cure(w.Cure)
	}
	e.Baseline = found.Path
	e.BaselineDigest = found.Digest
	isSetUp := choice == "" && e.env.Get(launch.BaselineVariable) != ""
	switch {
	case found.Path == "":
	case isSetUp || choice != "":
		e.ok("baseline", "%s decides where no rule fires, digest %s", found.Path, found.Digest)
	case found.displaced:
		e.problem("baseline", "nccltune would displace the tuner %s, %s", found.Path, found.Source).
			cure("give `nccltune run` --baseline " + launch.Quote(found.Path+"+"+found.Digest) + ", or none")
		e.Baseline = ""
		e.BaselineDigest = ""
		return
	default:
		e.ok("baseline", "`nccltune run` will keep the tuner %s, %s, digest %s", found.Path, found.Source, found.Digest)
	}
	if isSetUp && found.Path != baseline.LinkedIn {
		return
	}
	if found.Path == baseline.LinkedIn { // only the job's program has it
		found.Baseline = launch.Baseline{}
	}
	e.env = e.env.With(launch.Variable{Name: launch.BaselineVariable, Value: found.Value()})
	if ofRules, ofBaseline := rules.SplitDigest(e.env.Get(launch.DigestVariable)); ofRules != "" {
		if found.Path != "" {
			ofBaseline = cmp.Or(ofBaseline, found.Digest)
		} else if ofBaseline == e.BaselineDigest {
			ofBaseline = ""
		}
		e.env = e.env.With(launch.Variable{Name: launch.DigestVariable, Value: rules.JoinDigests(ofRules, ofBaseline)})
	}
}
