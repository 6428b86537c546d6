package doctor

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A release is an NCCL that the job may use.
type release struct {
	nccl.Version
	path string
}

// loadsPaths is false for the releases that take only a plugin's file name or short name.
func (r release) loadsPaths() bool { return r.Before(2, 27) || !r.Before(2, 27, 5) }

func (r release) tunerABI() int {
	for i, minor := range []int{22, 24, 28, 30} {
		if r.Before(2, minor) {
			return 2 + i
		}
	}
	return 6
}

func (e *examination) checkNCCL(given string) []release {
	releases := e.findNCCL(given)
	if releases == nil && given != "" {
		e.problem("nccl", "--nccl %s is no NCCL library and no version", given).
			cure("give the path of libnccl.so.2, or a version such as 2.27.3")
	} else if releases == nil {
		e.note("nccl", "no libnccl.so.2 is found, so nothing that depends on its release is checked").
			cure("name the job's with --nccl")
	}
	name := e.env.Get(launch.TunerVariable)
	var versions []string
	for _, r := range releases {
		versions = append(versions, r.String())
		which := strings.TrimSuffix("NCCL "+r.String()+" at "+r.path, " at ")
		switch {
		case r.Before(2, 21):
			e.problem("nccl", "%s is too old to load this tuner", which).cure("upgrade to NCCL 2.22 or later")
		case !r.loadsPaths() && strings.Contains(name, "/"):
			e.problem("nccl", "%s cannot load a path in %s", which, launch.TunerVariable).
				cure("give the bare file name, and put its folder in LD_LIBRARY_PATH, as `nccltune run` does")
		case r.Before(2, 22):
			e.note("nccl", "%s shows a tuner no costs, so rules for LL128 or a default pair never apply", which)
		case r.Before(2, 27) && e.profiles():
			e.note("nccl", "%s gives no GPU timings, which need 2.27", which)
		default:
			e.ok("nccl", "%s", which)
		}
	}
	e.NCCL = strings.Join(versions, ", ")
	return releases
}

// FindNCCL returns the library that a job would load, or the given one, with its version.
// The path is empty if there is none.
func FindNCCL(env launch.Environment, given string) (path, version string) {
	found := (&examination{env: env}).findNCCL(given)
	if len(found) == 0 || found[0].path == "" {
		return "", ""
	}
	path, _ = filepath.Abs(found[0].path) // which fails only with no working directory
	return path, found[0].String()
}

// findNCCL has at most two: that of the Python on PATH, which PyTorch prefers,
// and that of the loader's path.
func (e *examination) findNCCL(given string) (found []release) {
	v := nccl.ParseVersion(given)
	if v != nil && strings.HasPrefix(given, v.String()) && !strings.Contains(given, "/") {
		return []release{{v, ""}}
	}
	places := [][]string{{given}}
	if given == "" {
		places = [][]string{e.pythonLibraries(), e.systemLibraries()}
	}
	for _, paths := range places {
		for _, path := range paths {
			if v := versionOf(path); v != nil {
				if len(found) == 0 || !slices.Equal(found[0].Version, v) {
					found = append(found, release{v, path})
				}
				break
			}
		}
	}
	return found
}

func (e *examination) pythonLibraries() (paths []string) {
	for _, bin := range filepath.SplitList(e.env.Get("PATH")) {
		if _, err := os.Stat(filepath.Join(bin, "python3")); err != nil {
			continue
		}
		for _, prefix := range []string{filepath.Dir(bin), filepath.Join(e.env.Get("HOME"), ".local"), "/usr/local"} {
			matches, _ := filepath.Glob(filepath.Join(prefix, "lib/python3*/*-packages/nvidia/nccl/lib/libnccl.so.2"))
			paths = append(paths, matches...)
		}
		return append(paths, filepath.Join(filepath.Dir(bin), "lib/libnccl.so.2"))
	}
	return nil
}

func (e *examination) systemLibraries() (paths []string) {
	for preloaded := range strings.FieldsSeq(strings.ReplaceAll(e.env.Get("LD_PRELOAD"), ":", " ")) {
		if strings.HasPrefix(filepath.Base(preloaded), "libnccl.so") {
			paths = append(paths, preloaded)
		}
	}
	system := []string{
		"/usr/local/cuda/lib64", "/usr/local/lib",
		"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64",
	}
	for _, folder := range append(filepath.SplitList(e.env.Get(launch.PathVariable)), system...) {
		paths = append(paths, filepath.Join(folder, "libnccl.so.2"))
	}
	return paths
}

// versionOf reads the file's real name, or else the line that NCCL prints of itself.
func versionOf(path string) nccl.Version {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	if v := nccl.ParseVersion(filepath.Base(target)); len(v) == 3 {
		return v
	}
	f, err := elf.Open(target)
	if err != nil {
		return nil
	}
	defer f.Close()
	for _, after := range bytes.Split(constants(f), []byte("NCCL version "))[1:] {
		head := string(after[:min(len(after), 16)])
		if v := nccl.ParseVersion(head); len(v) == 3 && strings.HasPrefix(head, v.String()) {
			return v
		}
	}
	return nil
}

// constants is where a library has its texts, as far as that can be read.
func constants(f *elf.File) []byte {
	section := f.Section(".rodata")
	if section == nil {
		return nil
	}
	const most = 64 << 20
	text, _ := io.ReadAll(io.LimitReader(section.Open(), most))
	return text
}
