package launch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/rules"
)

// A Request is what the user asked of the plugin. An empty path takes its default.
type Request struct {
	Config, Record, Library string
	ByPath, NoTimings       bool
	// Baseline is the choice that doctor.FindBaseline takes.
	Baseline string
}

// FindLibrary gives the library that was named, or else the one that came with nccltune.
func (r Request) FindLibrary() (string, error) {
	if r.Library != "" {
		return absolute(r.Library), nil
	}
	return host.Locate(host.Library)
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

// A Setup is how the plugin is set up for one command, and what the user is told of that.
type Setup struct {
	Plugin
	Notes    []string
	Warnings []diag.Problem
}

// Resolve settles the paths for a command. It reads neither the library nor the rules.
func (r Request) Resolve(c Command) (Setup, error) {
	library, err := r.FindLibrary()
	if err != nil {
		return Setup{}, err
	}
	s := Setup{Plugin: Plugin{
		Library: library,
		ByPath:  r.ByPath,
		Config:  absolute(cmp.Or(r.Config, c.Env.Get(ConfigVariable))),
		Record:  absolute(cmp.Or(r.Record, c.Env.Get(RecordVariable))),
	}}
	if _, err := os.Lstat(rules.DefaultPath); err == nil && s.Config == "" {
		s.Config = absolute(rules.DefaultPath)
	}
	if s.Record != "" && !r.NoTimings {
		s.addProfiler(c)
	}
	if reason := s.reasonForPath(c); reason != "" && !s.ByPath {
		s.ByPath = true
		s.Notes = append(s.Notes, "the library is named by its path, which NCCL 2.27.0 to 2.27.4 cannot load, "+reason)
	}
	s.ReviewLauncher(c)
	for _, v := range s.Variables(c.Env) {
		value, ok := Assigned(withScripts(c.Argv), v.Name)
		keepsOurs := value == v.Value || FirstValue(value) == v.Value || refersTo(value, v.Name)
		if ok && !keepsOurs && v.Name != PathVariable {
			cause := "the command sets " + v.Name + " itself, which overrides what nccltune sets"
			s.Warnings = append(s.Warnings, diag.Problem{Cause: cause, Cure: "take it out of the command"})
		}
	}
	return s, nil
}

func (s *Setup) addProfiler(c Command) {
	if other := c.Env.Get(ProfilerVariable); other != "" && filepath.Base(other) != filepath.Base(s.Library) {
		cause := "no timings are recorded, since " + ProfilerVariable + " is " + diag.Quote(other)
		s.Warnings = append(s.Warnings, diag.Problem{Cause: cause, Cure: "unset it to have them"})
		return
	}
	s.Profile = true
	value := c.Env.WithConfFiles().Get(AllGatherVVariable)
	if own, ok := Assigned(c.Argv, AllGatherVVariable); ok {
		s.commandSetsAllGatherV = true
		value = own
	}
	if s.DisablesAllGatherV(c.Env) {
		s.Notes = append(s.Notes, AllGatherVNote)
	} else if !strings.HasPrefix(value, "0") {
		const cause = "NCCL 2.29.2 and later will give no GPU times, since " + AllGatherVVariable + " is not 0"
		s.Warnings = append(s.Warnings, diag.Problem{Cause: cause, Cure: "unset it to have them"})
	}
}

// reasonForPath says why the library's folder cannot go on the ranks' LD_LIBRARY_PATH, or is empty.
func (p Plugin) reasonForPath(c Command) string {
	folder := filepath.Dir(p.Library)
	isFirst := strings.HasPrefix(c.Env.Get(PathVariable)+":", folder+":")
	entries, _ := os.ReadDir(folder) // a missing library is reported elsewhere
	for _, e := range entries {
		isLibrary := strings.HasPrefix(e.Name(), "lib") && strings.Contains(e.Name(), ".so")
		isOurs := strings.HasPrefix(e.Name(), "libnccl-tuner") || e.Name() == host.Switcher ||
			e.Name() == filepath.Base(p.Library)
		if isLibrary && !isOurs && !isFirst {
			return "so that the job does not also pick up " + filepath.Join(folder, e.Name())
		}
	}
	if _, ok := Assigned(withScripts(c.Argv), PathVariable); !ok {
		return ""
	}
	wrapped := Identify(c.Argv).Wrap(c, p.Variables(c.Env))
	value, _ := Assigned(withScripts(wrapped.Argv), PathVariable)
	if refersTo(value, PathVariable) || slices.Contains(strings.Split(value, ":"), folder) {
		return ""
	}
	return "since the command replaces " + PathVariable
}

// Apply gives every rank of a command all that it needs, and what lets `doctor` check it there.
func (p Plugin) Apply(c Command) Command {
	c = c.Overriding(p.Tuned)
	tunedEnv := c.Env.With(p.Tuned...)
	variables := c.WithInherited(append(p.Variables(tunedEnv), p.Tuned...))
	if digest := FileDigest(p.Library); digest != "" {
		variables = append(variables, Variable{Name: LibraryDigestVariable, Value: digest})
	}
	return Identify(c.Argv).Wrap(c, variables)
}

// FileDigest identifies a file's content. It is empty if the file cannot be read.
func FileDigest(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}
