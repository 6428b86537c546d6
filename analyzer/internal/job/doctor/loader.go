package doctor

import (
	"debug/elf"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
)

// A loader finds a plugin's file as an NCCL would, without loading it.
type loader struct {
	release release // its version is nil if it is not known
	folders []string
}

func newLoader(env launch.Environment, r release) loader {
	first, last := ownFolders(r.path)
	return loader{r, slices.Concat(first, filepath.SplitList(env.Get(launch.PathVariable)), last)}
}

// ownFolders are those that a library has searched before LD_LIBRARY_PATH, and after it.
func ownFolders(library string) (first, last []string) {
	f, err := elf.Open(library)
	if err != nil {
		return nil, nil
	}
	defer f.Close()
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(library), "${ORIGIN}", filepath.Dir(library))
	folders := func(tag elf.DynTag) []string {
		lists, _ := f.DynString(tag) // most have none
		return filepath.SplitList(origin.Replace(strings.Join(lists, ":")))
	}
	last = folders(elf.DT_RUNPATH)
	if len(last) > 0 {
		return nil, last
	}
	return folders(elf.DT_RPATH), nil
}

// systemCache lists the libraries in the system's folders, as "NAME (KIND) => PATH".
var systemCache = sync.OnceValue(func() string {
	out, _ := exec.Command("/sbin/ldconfig", "-p").Output() // not every system has one
	return string(out)
})

// files lists the libraries that go by a name, in the order of the search.
func (l loader) files(name string) []string {
	paths := []string{name}
	if !strings.Contains(name, "/") {
		paths = nil
		for _, folder := range l.folders {
			paths = append(paths, filepath.Join(folder, name))
		}
		for line := range strings.Lines(systemCache()) {
			if _, path, _ := strings.Cut(strings.TrimSpace(line), " => "); filepath.Base(path) == name {
				paths = append(paths, path)
			}
		}
	}
	var files []string
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil && Loadable(path) == nil {
			files = append(files, path)
		}
	}
	return files
}

// pluginFiles lists the libraries that a value of a variable such as NCCL_NET_PLUGIN can mean.
func (l loader) pluginFiles(kind, value string) []string {
	prefix := "libnccl-" + kind
	switch {
	case value == "":
		return l.files(prefix + ".so")
	case isLibraryName(value):
		return l.files(value)
	case !l.release.loadsPaths():
		return l.files(prefix + "-" + value + ".so")
	}
	return append(l.files(value), l.files(prefix+"-"+value+".so")...)
}

func isLibraryName(name string) bool {
	return strings.HasPrefix(name, "lib") && strings.HasSuffix(name, ".so") && !strings.Contains(name, "/")
}

func isLinkedIn(name string) bool {
	return name != "" && strings.HasPrefix("static_plugin", strings.ToLower(name)) //nolint:gocritic // any prefix does
}
