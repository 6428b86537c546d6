package traceset

import (
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

const extractSuffix = ".extract.json.gz"

// Share keeps the task's files. Tasks need not talk: each lists the same files
// and takes every Count-th, less the extracts that the others may have written
// there already.
func (s *Set) Share(task nccl.Process) {
	traces := slices.DeleteFunc(s.Files, func(f File) bool { return strings.HasSuffix(f.Path, extractSuffix) })
	var mine []File
	for i := task.Rank; i < len(traces); i += task.Count {
		mine = append(mine, traces[i])
	}
	s.Files = mine
	if task.Rank > 0 {
		s.Problems = nil // of the search, which the first task reports
	}
}

// A Writer makes a file of what fill writes.
type Writer interface {
	Write(path string, fill func(io.Writer) error) error
}

// Extract writes an extract of each trace into dir, and returns their paths.
// Extracting a file again replaces its extract.
func (s *Set) Extract(outputs Writer, dir string, o Options) ([]string, error) {
	paths := make([]string, len(s.Files))
	problems := make([][]diag.Problem, len(s.Files))
	limit := &kineto.Limit{Kernels: o.maxKernels(), EachFile: true}
	err := s.each(o, limit, func(i int, t *kineto.Trace) error {
		path := filepath.Join(dir, extractName(s.Files[i].Path, t.Rank))
		err := outputs.Write(path, func(w io.Writer) error { return kineto.WriteExtract(w, t) })
		if err == nil {
			paths[i] = path
			problems[i] = t.Problems
		}
		return err
	})
	s.Problems = append(s.Problems, slices.Concat(problems...)...)
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" }), err
}

// extractName tells apart files of one name in different folders, or in the
// same folder on different nodes.
func extractName(path string, rank int) string {
	const longest = 160
	absolute, _ := filepath.Abs(path) // fails only with no working directory
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %s", rank, absolute, filepath.Base(path)))
	name := jsonName.ReplaceAllString(filepath.Base(path), "")
	name = strings.ToValidUTF8(strings.TrimLeft(name[:min(len(name), longest)], "."), "")
	return fmt.Sprintf("%s_%x%s", name, sum[:6], extractSuffix)
}
