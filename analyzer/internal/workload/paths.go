package workload

import (
	"bufio"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/rules"
)

const rulesPrefix = "rules_"

// RulesCopy is where a folder of recordings keeps the rules with a digest.
func RulesCopy(folder, digest string) string {
	return filepath.Join(folder, rulesPrefix+digest+".conf")
}

type file struct {
	path  string
	size  int64
	named bool // by the user, and not found in a folder
}

// list goes into folders, and names no file twice. It takes the copies of rules
// that it meets.
func (r *reading) list(paths []string) (found []file, err error) {
	if c := r.options.Config; c != nil {
		r.configs[c.Digest()] = c
	}
	seen := map[string]bool{}
	add := func(path string, info fs.FileInfo, named bool) {
		identity, _ := filepath.Abs(path)
		if target, err := filepath.EvalSymlinks(identity); err == nil {
			identity = target
		}
		r.result.Files = append(r.result.Files, path)
		if !seen[identity] && !r.takeRules(path) {
			found = append(found, file{path, info.Size(), named})
			r.result.Simulated = r.result.Simulated || calllog.IsSimulated(filepath.Dir(path))
		}
		seen[identity] = true
	}
	for _, path := range paths {
		if path == "-" && r.options.Stdin != nil {
			found = append(found, file{path, 0, true})
			continue
		}
		info, err := os.Stat(path)
		if err == nil && !info.IsDir() {
			add(path, info, true)
			continue
		}
		if err == nil {
			err = r.walk(path, add)
		}
		if err != nil {
			return nil, diag.At(path, 0, err)
		}
	}
	return r.withoutCompressedCopies(found), nil
}

func (r *reading) withoutCompressedCopies(found []file) []file {
	listed := map[string]bool{}
	for _, f := range found {
		listed[f.path] = true
	}
	var copies diag.Tally
	found = slices.DeleteFunc(found, func(f file) bool {
		plain, compressed := strings.CutSuffix(f.path, ".gz")
		if compressed && listed[plain] {
			copies.Add(diag.Problem{File: f.path, Cause: "skipped a file that is also there uncompressed", Cure: "rename it if it is of another run"})
		}
		return compressed && listed[plain]
	})
	r.warn(copies.Problems()...)
	return found
}

func (r *reading) walk(folder string, add func(string, fs.FileInfo, bool)) error {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		switch {
		case strings.HasPrefix(entry.Name(), "."):
			continue
		case entry.IsDir():
			err = r.walk(path, add)
		case err == nil && info.Mode().IsRegular():
			add(path, info, false)
		}
		if err != nil {
			r.warn(diag.At(path, 0, err))
		}
	}
	return err
}

func (r *reading) takeRules(path string) bool {
	if !strings.HasPrefix(filepath.Base(path), rulesPrefix) || filepath.Ext(path) != ".conf" {
		return false
	}
	config, err := rules.Load(path)
	if err == nil {
		r.configs[config.Digest()] = config // whose lines are those of the run
	}
	return err == nil
}

func (r *reading) open(path string) (*bufio.Reader, io.Closer, error) {
	source := io.NopCloser(r.options.Stdin)
	if path != "-" || r.options.Stdin == nil {
		f, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		source = f
	}
	plain, err := input.Decompress(counted{source, r.bar})
	if err != nil {
		_ = source.Close() // it was only read
		return nil, nil, err
	}
	return textfile.Decode(plain), source, nil
}

type counted struct {
	io.Reader
	bar *progress.Bar
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bar.Add(int64(n))
	return n, err
}
