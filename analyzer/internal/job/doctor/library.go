package doctor

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const useRun = "start the job with `nccltune run`"

// LibraryDigestVariable tells the examination of another node what to expect.
const LibraryDigestVariable = "NCCLTUNE_LIBRARY_DIGEST"

// Digest identifies a file's content.
func Digest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", diag.At(path, 0, err)
	}
	defer f.Close()
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return "", diag.At(path, 0, err)
	}
	return hex.EncodeToString(h.Sum(nil)[:8]), nil
}

// checkLibraryFile returns the names that NCCL would try to open, or nil if
// there is no point in trying.
func (e *examination) checkLibraryFile(fallback string) []string {
	name := e.env.Get(launch.TunerVariable)
	names := []string{name}
	switch {
	case name == "" && fallback == "":
		e.add(Problem, "library", "run `make` or `make install`, or give --library", host.Library+" is not found, and "+launch.TunerVariable+" is not set")
		return nil
	case name == "":
		e.add(Note, "library", useRun, launch.TunerVariable+" is not set, so a job started plainly from here would not load the plugin")
		names = []string{fallback}
	case strings.EqualFold(name, "none") || strings.HasPrefix("static_plugin", strings.ToLower(name)): //nolint:gocritic // NCCL takes any prefix
		e.add(Problem, "library", useRun, fmt.Sprintf("%s=%s tells NCCL to open no library", launch.TunerVariable, name))
		return nil
	case len(name) >= 255:
		e.add(Problem, "library", useRun, "NCCL cuts "+launch.TunerVariable+" off at 254 characters")
		return nil
	case !strings.Contains(name, "/") && (!strings.HasPrefix(name, "lib") || !strings.HasSuffix(name, ".so")):
		names = append(names, "libnccl-tuner-"+name+".so")
	}
	for _, name := range names {
		if e.Library = e.search(name); e.Library == "" {
			continue
		}
		if err := Loadable(e.Library); err != nil {
			p := diag.At(e.Library, 0, err)
			e.add(Problem, "library", p.Cure, p.File+": "+p.Cause)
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
		spell := func(m elf.Machine) string { return strings.ToLower(strings.TrimPrefix(m.String(), "EM_")) }
		return diag.Problem{File: path, Cause: fmt.Sprintf("wrong architecture: it is built for %s, and this machine is %s", spell(f.Machine), spell(want)), Cure: rebuild}
	}
	if needed, has := neededGlibc(f), systemGlibc(); has != nil && slices.Compare(needed, has) > 0 {
		return diag.Problem{File: path, Cause: fmt.Sprintf("it needs glibc %s, and this system has %s", needed, has), Cure: rebuild}
	}
	return nil
}

func neededGlibc(f *elf.File) (newest version) {
	needs, _ := f.DynamicVersionNeeds() // a library may need none
	for _, library := range needs {
		for _, need := range library.Needs {
			if number, ok := strings.CutPrefix(need.Dep, "GLIBC_"); ok && slices.Compare(parseVersion(number), newest) > 0 {
				newest = parseVersion(number)
			}
		}
	}
	return newest
}

func systemGlibc() version {
	out, _ := exec.Command("getconf", "GNU_LIBC_VERSION").Output() // the real loading has the last word
	return parseVersion(string(out))
}

// checkLoading does what NCCL does, in the C host, with recording off.
func (e *examination) checkLoading(names []string, releases []release, config *rules.Config) {
	program, err := host.Locate(host.Program)
	var h *host.Host
	if err == nil {
		h, err = host.Start(program, e.env.With(launch.Variable{Name: launch.RecordVariable}, launch.Variable{Name: "SU_ALGO"})...)
	}
	if err != nil {
		e.add(Problem, "loading", "", "the library cannot be tried: "+err.Error())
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
		e.add(Problem, "loading", loadingCure(err.Error()), "NCCL would run untuned, since the library does not load: "+firstLine(err))
		return
	}
	if path, err := h.LibraryPath(); err == nil {
		e.Library = path
	}
	if tuner != "nccltune" {
		e.add(Problem, "loading", useRun, fmt.Sprintf("NCCL would load %s, which is another tuner, %s", e.Library, diag.Quote(tuner)))
		return
	}
	if err := e.askOnce(h, config); err != nil {
		e.add(Problem, "loading", "", "the job would fail as it creates a communicator: "+firstLine(err))
		return
	}
	e.add(OK, "loading", "", fmt.Sprintf("%s loads as tuner v%d, and answers", e.Library, abi))
}

func (e *examination) askOnce(h *host.Host, config *rules.Config) error {
	c, err := h.Init(1, 1, 2)
	if err == nil {
		_, err = c.Ask(host.Query{Collective: nccl.AllReduce, Bytes: 1 << 20, PipeOps: 1, Costs: nccl.Offer(nccl.AllReduce.Pairs()...)})
	}
	if len(h.Log) == 0 {
		return err
	}
	last := h.Log[len(h.Log)-1].Text
	if errors.As(err, new(host.Result)) {
		return errors.New(strings.TrimPrefix(last, "TUNER/nccltune: "))
	}
	if err == nil && config != nil && !strings.Contains(last, "digest "+config.Digest()) {
		e.add(Problem, "loading", "use the library and nccltune of one release", "the library reads other rules than nccltune does: "+last)
	}
	return err
}

func firstLine(err error) string {
	lines := strings.Split(err.Error(), "\n")
	return strings.Join(lines[:min(len(lines), 2)], ": ")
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
	e.LibraryDigest, _ = Digest(e.Library) // it was just read
	if want := e.env.Get(LibraryDigestVariable); want != "" && want != e.LibraryDigest {
		e.add(Problem, "library", "install one build on every node", fmt.Sprintf("%s has digest %s here, and %s where the job is launched", e.Library, e.LibraryDigest, want))
	} else if theirs, err := Digest(own); err == nil && theirs != e.LibraryDigest {
		e.add(Note, "library", "", fmt.Sprintf("%s is not the build that came with this nccltune, %s", e.Library, own))
	}
}
