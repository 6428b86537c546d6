package doctor

import (
	"bytes"
	"debug/elf"
	"os/exec"
	"path/filepath"
	"regexp"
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
	if last = folders(elf.DT_RUNPATH); len(last) > 0 {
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

// contents is what a library is, as far as its file tells.
type contents struct {
	hasTuner, isOurs bool
	// readsRules says that it has a use of its own for NCCL_TUNER_CONFIG_FILE, as NVIDIA's example does.
	readsRules bool
	// predatesBaselines says that it is ours, of release 0.1.0, which can keep no other tuner.
	predatesBaselines bool
}

var tunerSymbol = regexp.MustCompile(`^ncclTunerPlugin_v[2-6]$`)

func inspect(path string) (c contents) {
	f, err := elf.Open(path)
	if err != nil {
		return c
	}
	defer f.Close()
	symbols, _ := f.DynamicSymbols() // an empty library has none
	c.hasTuner = slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		return s.Section != elf.SHN_UNDEF && tunerSymbol.MatchString(s.Name)
	})
	if c.hasTuner {
		text := constants(f)
		c.isOurs = bytes.Contains(text, []byte(logPrefix))
		c.readsRules = bytes.Contains(text, []byte(launch.ConfigVariable))
		c.predatesBaselines = c.isOurs && !bytes.Contains(text, []byte(launch.BaselineVariable))
	}
	return c
}
