// Package traceset finds the trace files of a job, reads them in parallel, and
// decides which rank each one is.
package traceset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A Set is files that may be traces.
type Set struct {
	Files    []File
	Dir      string // the folder that was searched, or the deepest above all Files
	Problems []diag.Problem
}

// A File of a Set.
type File struct {
	Path string
	Size int64
	Rank int  // that the search went by, or kineto.Unknown
	Sure bool // the user named it, so it is an error if it is no trace

	Kernels int // that Load found in it
}

// Paths are those of the files.
func (s *Set) Paths() (paths []string) {
	for _, f := range s.Files {
		paths = append(paths, f.Path)
	}
	return paths
}

// InPaths takes files as they are, and searches folders at any depth for
// traces and extracts of any name.
func InPaths(paths ...string) (*Set, error) {
	s := &Set{}
	var walker input.Walker
	var dirs []string
	for _, path := range paths {
		files, err := walker.Files(path)
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			s.consider(f)
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			path = filepath.Dir(path)
		}
		dirs = append(dirs, path)
	}
	s.Problems = append(s.Problems, walker.Problems...)
	s.Dir = commonDir(dirs)
	return s.orError(strings.Join(paths, ", "), exportCure)
}

const exportCure = "export one for each rank with torch.profiler's export_chrome_trace"

func (s *Set) orError(where, cure string) (*Set, error) {
	if len(s.Files) == 0 {
		return nil, diag.Problem{File: where, Cause: "found no trace files", Cure: cure}
	}
	return s, nil
}

func (s *Set) consider(f input.File) {
	if f.Named || jsonName.MatchString(f.Path) || looksLikeTrace(f.Path) {
		s.Files = append(s.Files, File{Path: f.Path, Size: f.Size(), Rank: kineto.Unknown, Sure: f.Named})
	} else if archiveName.MatchString(f.Path) {
		s.skipped([]string{f.Path}, "an archive, or compressed other than by gzip", "unpack it if it holds traces")
	}
}

var (
	jsonName    = regexp.MustCompile(`(?i)\.json(\.gz)?$`)
	archiveName = regexp.MustCompile(`(?i)\.(zip|tar|tgz|tar\.gz|zst|xz|bz2)$`)
)

func looksLikeTrace(path string) bool {
	f, err := input.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(textfile.Decode(f), 16<<10)) // a short read decides as well
	return kineto.Recognize(head)
}

var rankFile = regexp.MustCompile(`^rank(\d{1,7})_trace\.json(\.gz)?$`)

// InDir is TraceLens' directory mode: the files rank<N>_trace.json[.gz] of
// dir, below worldSize unless that is 0. Without any, it is InPaths.
func InDir(dir string, worldSize int) (*Set, error) {
	all, err := InPaths(dir)
	if err != nil {
		return nil, err
	}
	s := &Set{Dir: all.Dir, Problems: all.Problems}
	var others []string
	for _, f := range all.Files {
		m := rankFile.FindStringSubmatch(filepath.Base(f.Path))
		if m != nil && filepath.Dir(f.Path) == filepath.Clean(dir) {
			f.Rank, _ = strconv.Atoi(m[1]) // seven digits
			s.Files = append(s.Files, f)
		} else {
			others = append(others, f.Path)
		}
	}
	if len(s.Files) == 0 {
		return all, nil
	}
	s.skipped(others, "not named rank<N>_trace.json", "give the folder without --trace_dir to read every trace in it")
	return s.below(worldSize).orError(dir, "check --world_size")
}

// ByPattern takes the files whose path is pattern with a number for its one *.
func ByPattern(pattern string, worldSize int) (*Set, error) {
	if strings.Count(pattern, "*") != 1 {
		return nil, diag.Problem{
			Cause: "the pattern " + diag.Quote(pattern) + " must hold exactly one *, for the rank",
			Cure:  "quote it against the shell, or use --trace_glob",
		}
	}
	before, after, _ := strings.Cut(filepath.Clean(pattern), "*")
	escape := strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`).Replace
	paths, err := filepath.Glob(escape(before) + "*" + escape(after))
	if err != nil {
		return nil, diag.At(pattern, 0, err)
	}
	s := &Set{Dir: filepath.Dir(before + "0")}
	for _, path := range paths {
		rank, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(path, before), after), 10, 20)
		if info, statErr := os.Stat(path); err == nil && statErr == nil && !info.IsDir() {
			s.Files = append(s.Files, File{Path: path, Size: info.Size(), Rank: int(rank)})
		}
	}
	s.below(worldSize)
	if len(s.Files) == 1 && worldSize <= 1 {
		s.Dir = filepath.Dir(s.Files[0].Path)
	}
	return s.orError(pattern, "the * stands for the rank's number alone")
}

// ByGlob takes the files that match, where ** is any number of folders.
func ByGlob(glob string, rankInName *regexp.Regexp, worldSize int) (*Set, error) {
	paths, err := doublestar.FilepathGlob(glob, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	if errors.Is(err, doublestar.ErrBadPattern) {
		return nil, diag.Problem{
			Cause: "the glob " + diag.Quote(glob) + " is malformed", Cure: "close or escape its brackets",
		}
	}
	if err != nil {
		return nil, diag.At(glob, 0, err)
	}
	slices.Sort(paths)
	s := &Set{}
	var walker input.Walker
	var dirs []string
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && walker.FirstVisit(path) {
			s.Files = append(s.Files, File{Path: path, Size: info.Size(), Rank: rankOf(path, rankInName)})
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	s.Dir = commonDir(dirs)
	return s.below(worldSize).orError(glob, "check the glob, and quote it against the shell")
}

// below drops the files of ranks that the user has left out.
func (s *Set) below(worldSize int) *Set {
	var dropped []string
	s.Files = slices.DeleteFunc(s.Files, func(f File) bool {
		if worldSize > 0 && f.Rank >= worldSize {
			dropped = append(dropped, f.Path)
			return true
		}
		return false
	})
	s.skipped(dropped, fmt.Sprintf("the rank in the name is not below --world_size %d", worldSize), "")
	return s
}

func (s *Set) skipped(paths []string, why, cure string) {
	if len(paths) == 0 {
		return
	}
	with := ""
	if len(paths) > 1 {
		with = ", with " + diag.Count(len(paths)-1, "other file")
	}
	s.warn(paths[0], "skipped"+with+": "+why, cure)
}

func (s *Set) warn(path, cause, cure string) {
	s.Problems = append(s.Problems, diag.Problem{File: path, Cause: cause, Cure: cure})
}

func commonDir(dirs []string) string {
	if len(dirs) == 0 {
		return "."
	}
	absolute := func(dir string) string {
		path, _ := filepath.Abs(dir) // fails only with no working directory
		return cmp.Or(path, dir)
	}
	common := filepath.Clean(dirs[0])
	for _, dir := range dirs[1:] {
		for {
			rel, err := filepath.Rel(absolute(common), absolute(dir))
			if err != nil || filepath.IsLocal(rel) {
				break
			}
			common = filepath.Join(common, "..")
		}
	}
	return common
}
