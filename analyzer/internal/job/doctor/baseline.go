package doctor

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/baseline"
	"github.com/nccltune/nccltune/internal/diag"
)

// AutoBaseline is the choice that searches even if NCCL_TUNER_BASELINE is set.
const AutoBaseline = "auto"

// A FoundBaseline is a job's baseline, and what the user is told of it.
type FoundBaseline struct {
	launch.Baseline
	// Source completes "the tuner PATH...".
	Source   string
	Warnings []diag.Problem

	// displaced says that the environment loads nccltune in its place.
	displaced bool
}

// Note is empty if there is no tuner.
func (f FoundBaseline) Note() string {
	if f.Path == "" {
		return ""
	}
	return "the baseline is the tuner " + f.Path + ", " + f.Source + ": it decides where no rule fires " +
		"(--baseline none turns it off)"
}

// KeptBy turns the baseline off, with a warning, if the library cannot chain to it.
// Such a library would fail the job over the baseline's digest.
func (f FoundBaseline) KeptBy(library string) FoundBaseline {
	if f.Path == "" || !inspect(library).predatesBaselines {
		return f
	}
	f.Warnings = append(f.Warnings, cannotKeep(library, f.Path))
	f.Baseline = launch.Baseline{Off: true}
	return f
}

func cannotKeep(library, tuner string) diag.Problem {
	return diag.Problem{
		Cause: library + " is of release 0.1.0, which cannot keep the tuner " + tuner + " and takes its place",
		Cure:  useOneRelease + ", or give --baseline none",
	}
}

// AddTo has a setup chain to the baseline.
func (f FoundBaseline) AddTo(s *launch.Setup) {
	f = f.KeptBy(s.Library)
	s.Baseline = f.Baseline
	s.Warnings = append(s.Warnings, f.Warnings...)
	if f.Path != "" {
		s.Notes = append(s.Notes, f.Note())
	}
}

type baselineSearch struct {
	FoundBaseline
	loader
	env launch.Environment
}

// FindBaseline finds the tuner that NCCL would load for a command if nccltune were
// not there. The choice is a library, PATH+DIGEST, "none", AutoBaseline, or empty for NCCL_TUNER_BASELINE
// and else the search. givenNCCL is as for Examine.
func FindBaseline(choice string, c launch.Command, givenNCCL string) (FoundBaseline, error) {
	env := withAssignments(c).WithConfFiles()
	var job release
	if releases := (&examination{env: env}).findNCCL(givenNCCL); len(releases) > 0 {
		job = releases[0]
	}
	s := &baselineSearch{loader: newLoader(env, job), env: env}
	s.Source = "given by --baseline"
	if choice == "" {
		choice = env.Get(launch.BaselineVariable)
		s.Source = "named in " + launch.BaselineVariable
	}
	switch {
	case choice == "" || choice == AutoBaseline:
		s.search()
	case strings.EqualFold(choice, baseline.None):
		s.Off = true
	default:
		if err := s.takeChosen(choice); err != nil {
			return FoundBaseline{}, err
		}
	}
	if _, assigned := launch.Assigned(c.Argv, launch.TunerVariable); assigned && s.Path != "" && choice == "" {
		s.warn("the command loads "+s.Path+" in place of nccltune", "give --baseline "+launch.Quote(s.Path)+" instead")
	}
	if s.Remote {
		return s.FoundBaseline, nil
	}
	var err error
	if s.Digest, err = baseline.Digest(s.Path); err != nil {
		return FoundBaseline{}, diag.At(s.Path, 0, err)
	}
	return s.FoundBaseline, nil
}

// withAssignments adds what a command such as `mpirun -x NAME=value` sets for its ranks.
func withAssignments(c launch.Command) launch.Environment {
	env := c.Env
	for _, name := range []string{launch.TunerVariable, launch.NetworkVariable, launch.PathVariable} {
		if value, ok := launch.Assigned(c.Argv, name); ok {
			value = launch.FirstValue(value)
			env = env.With(launch.Variable{Name: name, Value: os.Expand(value, c.Env.Get)})
		}
	}
	return env
}

func (s *baselineSearch) warn(cause, cure string) {
	s.Warnings = append(s.Warnings, diag.Problem{Cause: cause, Cure: cure})
}

// remoteChoice is the path that the ranks have a library at, and its digest.
var remoteChoice = regexp.MustCompile(`^(/.*)\+([0-9a-f]{16})$`)

func (s *baselineSearch) takeChosen(choice string) error {
	const cure = "name a tuner's library as the baseline, or give --baseline none"
	if choice == baseline.LinkedIn {
		s.Baseline = launch.Baseline{Path: choice, Name: choice}
		return nil
	}
	if match := remoteChoice.FindStringSubmatch(choice); match != nil {
		s.Baseline = launch.Baseline{Path: match[1], Digest: match[2], Remote: true}
		return nil
	}
	files := slices.Concat(s.files(choice), s.files("./"+choice), s.files("libnccl-tuner-"+choice+".so"))
	if len(files) == 0 {
		const cure = "correct it, or if only the ranks have it, give --baseline PATH+DIGEST"
		return diag.Problem{File: choice, Cause: "there is no such library for this machine", Cure: cure}
	}
	others := slices.DeleteFunc(files, func(path string) bool { return inspect(path).isOurs })
	if len(others) == 0 {
		return diag.Problem{File: choice, Cause: "this is nccltune itself", Cure: cure}
	}
	if !inspect(others[0]).hasTuner {
		return diag.Problem{File: others[0], Cause: "it exports no ncclTunerPlugin_v2 to _v6", Cure: cure}
	}
	s.take(others[0], "")
	return nil
}

// search follows NCCL: the library that NCCL_TUNER_PLUGIN names, or libnccl-tuner.so; and only
// if there is no such file, the network plugin. It passes over every copy of nccltune.
func (s *baselineSearch) search() {
	name := s.env.Get(launch.TunerVariable)
	isNone := strings.EqualFold(name, baseline.None)
	switch {
	case isNone && (s.release.Version == nil || !s.release.Before(2, 28)):
		s.Off = true
		if path, _ := s.networkPlugin(); s.release.Version == nil && inspect(path).hasTuner {
			s.warn(launch.TunerVariable+" is none, but NCCL before 2.28 would load the tuner in "+path+" all the same",
				"on such a release, give --baseline "+launch.Quote(path))
		}
		return
	case isLinkedIn(name) && s.release.loadsPaths():
		s.Baseline = launch.Baseline{Path: baseline.LinkedIn, Name: baseline.LinkedIn}
		s.Source = "which is in the job's own program"
		return
	}
	files := s.pluginFiles("tuner", name)
	if len(files) > 0 && inspect(files[0]).isOurs {
		s.displaced = true
		name = ""
		files = s.pluginFiles("tuner", "")
	}
	files = slices.DeleteFunc(files, func(path string) bool { return inspect(path).isOurs })
	switch {
	case len(files) > 0 && name == "":
		s.takeFound(files[0], name, "found on the loader's path")
	case len(files) > 0:
		s.takeFound(files[0], name, "named in "+launch.TunerVariable)
	default:
		if name != "" && !isNone && !strings.HasSuffix(name, "libnccl-tuner.so") {
			s.warn(launch.TunerVariable+" is "+diag.Quote(name)+", which NCCL would not find from here, "+
				"so it is not the baseline", "if only the ranks have it, give --baseline PATH+DIGEST")
		}
		path, value := s.networkPlugin()
		if c := inspect(path); c.hasTuner && !c.isOurs {
			s.takeFound(path, value, "which is in the network plugin")
		}
	}
}

// networkPlugin is the first of NCCL_NET_PLUGIN's list that is there, and the item that names it.
func (s *baselineSearch) networkPlugin() (path, value string) {
	for value := range strings.SplitSeq(s.env.Get(launch.NetworkVariable), ",") {
		if files := s.pluginFiles("net", value); len(files) > 0 {
			return files[0], value
		}
	}
	return "", ""
}

// takeFound takes the library that NCCL ends its search with, which may have no tuner.
func (s *baselineSearch) takeFound(path, value, source string) {
	switch c := inspect(path); {
	case !c.hasTuner:
		s.Off = true
	case c.readsRules:
		s.Off = true
		s.warn("the tuner "+path+" reads "+launch.ConfigVariable+" too, so nccltune replaces it, "+
			"and the baseline is plain NCCL", "give --baseline none to say that you mean this")
	default:
		s.Source = source
		s.take(path, value)
	}
}

// take needs the value that the user's own variable names the library by, if one does.
func (s *baselineSearch) take(path, value string) {
	s.Path = path
	name := filepath.Base(path)
	found := s.files(name)
	switch {
	case isLibraryName(name) && len(found) > 0 && found[0] == path:
		s.Name = name
	case s.release.loadsPaths() && (s.release.Version != nil || strings.Contains(value, "/")):
		s.Name = path
	}
}
