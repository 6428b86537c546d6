package doctor

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const (
	useRun        = "start the job with `nccltune run`"
	useOneRelease = "use the library and nccltune of one release"
)

// logPrefix starts the lines that the library logs, in every release.
const logPrefix = "TUNER/nccltune: "

// checkLibraryFile returns the names that NCCL would try to open, or nil if
// there is no point in trying.
func (e *examination) checkLibraryFile(fallback string) []string {
	name := e.env.Get(launch.TunerVariable)
	names := []string{name}
	switch {
	case name == "" && fallback == "":
		e.problem("library", "%s is not found, and %s is not set", host.Library, launch.TunerVariable).
			cure("run `make` or `make install`, or give --library")
		return nil
	case name == "":
		e.note("library", "%s is not set, so a job started plainly from here would not load the plugin",
			launch.TunerVariable).cure(useRun)
		names = []string{fallback}
	case strings.EqualFold(name, "none"), isLinkedIn(name):
		e.problem("library", "%s=%s tells NCCL to open no library", launch.TunerVariable, name).cure(useRun)
		return nil
	case len(name) >= 255:
		e.problem("library", "NCCL cuts %s off at 254 characters", launch.TunerVariable).cure(useRun)
		return nil
	case !strings.Contains(name, "/") && !isLibraryName(name):
		names = append(names, "libnccl-tuner-"+name+".so")
	}
	for _, name := range names {
		e.Library = e.search(name)
		if e.Library == "" {
			continue
		}
		if err := Loadable(e.Library); err != nil {
			p := diag.At(e.Library, 0, err)
			e.problem("library", "%s: %s", p.File, p.Cause).cure(p.Cure)
			return nil
		}
		break
	}
	return names
}

// search is empty for a name that only the system's own folders could have.
func (e *examination) search(name string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, folder := range filepath.SplitList(e.env.Get(launch.PathVariable)) {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			return filepath.Join(folder, name)
		}
	}
	return ""
}

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64}

// Loadable says why this machine cannot load a library, which the loader often
// does not: it calls one for another processor missing.
func Loadable(path string) error {
	const rebuild = "build the library on this system, or take the release for it"
	if info, err := os.Stat(path); err != nil {
		return diag.At(path, 0, err)
	} else if !info.Mode().IsRegular() {
		return diag.Problem{File: path, Cause: "this is not a regular file", Cure: "name the library itself"}
	}
	f, err := elf.Open(path)
	if errors.Is(err, os.ErrPermission) {
		return diag.At(path, 0, err)
	} else if err != nil {
		return diag.Problem{File: path, Cause: "this is not a shared library, or is cut short", Cure: "copy it again"}
	}
	defer f.Close()
	if want, known := machines[runtime.GOARCH]; known && f.Machine != want {
		name := func(m elf.Machine) string { return strings.ToLower(strings.TrimPrefix(m.String(), "EM_")) }
		cause := "wrong architecture: it is built for " + name(f.Machine) + ", and this machine is " + name(want)
		return diag.Problem{File: path, Cause: cause, Cure: rebuild}
	}
	if has := systemGlibc(); has != nil && has.Before(neededGlibc(f)...) {
		cause := fmt.Sprintf("it needs glibc %s, and this system has %s", neededGlibc(f), has)
		return diag.Problem{File: path, Cause: cause, Cure: rebuild}
	}
	return nil
}

func neededGlibc(f *elf.File) (newest nccl.Version) {
	needs, _ := f.DynamicVersionNeeds() // a library may need none
	for _, library := range needs {
		for _, need := range library.Needs {
			if number, ok := strings.CutPrefix(need.Dep, "GLIBC_"); ok && newest.Before(nccl.ParseVersion(number)...) {
				newest = nccl.ParseVersion(number)
			}
		}
	}
	return newest
}

func systemGlibc() nccl.Version {
	out, _ := exec.Command("getconf", "GNU_LIBC_VERSION").Output() // the real loading has the last word
	return nccl.ParseVersion(string(out))
}

// checkLoading does what NCCL does, in the C host, with recording off.
func (e *examination) checkLoading(names []string, releases []release, config *rules.Config) {
	program, err := host.Locate(host.Program)
	var h *host.Host
	if err == nil {
		h, err = host.Start(program, slices.Concat(e.env, []string{launch.RecordVariable + "=", "SU_ALGO="})...)
	}
	if err != nil {
		e.problem("loading", "the library cannot be tried: %v", err)
		return
	}
	defer h.Close()
	newest := host.NewestABI
	if len(releases) > 0 {
		newest = releases[0].tunerABI()
	}
	var abi int
	var tuner string
	for _, name := range names {
		if abi, tuner, err = h.Load(name, newest); err == nil {
			break
		}
	}
	if err != nil {
		e.problem("loading", "NCCL would run untuned, since the library does not load: %s", firstLines(err)).
			cure(loadingCure(err.Error()))
		return
	}
	if path, err := h.LibraryPath(); err == nil {
		e.Library = path
	}
	if tuner != "nccltune" {
		e.problem("loading",
			"NCCL would load %s, which is another tuner, %s", e.Library, diag.Quote(tuner)).cure(useRun)
		return
	}
	if e.Baseline != "" && inspect(e.Library).predatesBaselines {
		p := cannotKeep(e.Library, e.Baseline)
		e.problem("loading", "%s", p.Cause).cure(p.Cure)
		return
	}
	said, err := askOnce(h)
	switch {
	case err != nil:
		e.problem("loading", "the job would fail as it creates a communicator: %s", firstLines(err))
	case strings.HasPrefix(said, "no rules are loaded: "):
		e.problem("loading", "NCCL would run untuned: %s", said)
	case said != "" && config != nil && !strings.Contains(said, "digest "+config.Digest()):
		e.problem("loading", "the library reads other rules than nccltune does: %s", said).
			cure(useOneRelease)
	default:
		e.ok("loading", "%s loads as tuner v%d, and answers", e.Library, abi)
	}
}

// askOnce makes a communicator and one call, and returns the last that the library logged.
func askOnce(h *host.Host) (said string, err error) {
	c, err := h.Init(1, 1, 2)
	if err == nil {
		offered := nccl.Offer(nccl.AllReduce.Pairs()...)
		_, err = c.Ask(host.Query{Collective: nccl.AllReduce, Bytes: 1 << 20, PipeOps: 1, Costs: offered})
	}
	for _, line := range h.Log {
		if text, isOurs := strings.CutPrefix(line.Text, logPrefix); isOurs {
			said = text
		}
	}
	if said != "" && errors.As(err, new(host.Result)) {
		err = errors.New(said)
	}
	return said, err
}

func firstLines(err error) string {
	lines := strings.Split(err.Error(), "\n")
	return strings.Join(lists.First(lines, 2), ": ")
}

func loadingCure(failure string) string {
	switch {
	case strings.Contains(failure, "No such file"):
		return "put its folder in LD_LIBRARY_PATH, or " + useRun
	case strings.Contains(failure, "static TLS"):
		return "set GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096"
	case strings.Contains(failure, "failed to map segment"):
		return "move it off a file system mounted noexec, or raise `ulimit -v`"
	}
	return ""
}

func (e *examination) checkLibraryDigest(own string) {
	if e.Library == "" || Loadable(e.Library) != nil {
		return
	}
	e.LibraryDigest = launch.FileDigest(e.Library)
	if want := e.env.Get(launch.LibraryDigestVariable); want != "" && want != e.LibraryDigest {
		e.problem("library",
			"%s has digest %s here, and %s where the job is launched", e.Library, e.LibraryDigest, want).
			cure("install one build on every node")
	} else if ours := launch.FileDigest(own); ours != "" && ours != e.LibraryDigest {
		e.note("library", "%s is not the build that came with this nccltune, %s", e.Library, own)
	}
}
