package traceset

import (
	"cmp"
	"errors"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/internal/diag"
)

// Options are how a Set is read. The zero value will do.
type Options struct {
	Workers    int              // 0 is one for each core
	Kernels    []*regexp.Regexp // more names of communication kernels
	RankInName *regexp.Regexp   // nil is DefaultRankInName
	MaxKernels int              // 0 is kineto.DefaultMaxKernels
	Progress   func(bytes int64)
}

func (o Options) maxKernels() int64 { return int64(cmp.Or(o.MaxKernels, kineto.DefaultMaxKernels)) }

// Size is the total that Options.Progress counts up to.
func (s *Set) Size() (bytes int64) {
	for _, f := range s.Files {
		bytes += f.Size
	}
	return bytes
}

// each calls use, from several goroutines, with the index and content of each
// file that is a trace. The first error ends it.
func (s *Set) each(o Options, limit *kineto.Limit, use func(int, *kineto.Trace) error) error {
	if o.Workers == 0 {
		o.Workers = runtime.GOMAXPROCS(0)
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	errs := make([]error, len(s.Files))
	for range min(o.Workers, len(s.Files)) {
		workers.Go(func() {
			reader := kineto.NewReader(o.Kernels...)
			reader.Limit = limit
			for i := int(next.Add(1)) - 1; i < len(s.Files); i = int(next.Add(1)) - 1 {
				t, err := read(reader, s.Files[i].Path)
				if err == nil {
					err = use(i, t)
				}
				errs[i] = err
				if s.Files[i].fatal(err) {
					next.Store(int64(len(s.Files)))
				}
				if o.Progress != nil {
					o.Progress(s.Files[i].Size)
				}
			}
		})
	}
	workers.Wait()
	var notTraces []string
	for i, err := range errs {
		switch f := s.Files[i]; {
		case f.fatal(err):
			return diag.At(f.Path, 0, err)
		case err != nil && f.Size == 0:
			s.warn(f.Path, "skipped: the file is empty", "")
		case err != nil:
			notTraces = append(notTraces, f.Path)
		}
	}
	s.skipped(notTraces, kineto.ErrNotTrace.Error(), "")
	return nil
}

func (f File) fatal(err error) bool {
	return err != nil && (f.Sure || !errors.Is(err, kineto.ErrNotTrace))
}

func read(r *kineto.Reader, path string) (*kineto.Trace, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := input.Decompress(f)
	if errors.Is(err, io.ErrUnexpectedEOF) { // a crash left not even gzip's header
		return nil, kineto.ErrNotTrace
	}
	if err != nil {
		return nil, err
	}
	return r.Read(path, text)
}

// Load returns one trace for each rank that has one. What was skipped,
// repaired or assumed is then in s.Problems.
func (s *Set) Load(o Options) ([]*kineto.Trace, error) {
	loaded := make([]*kineto.Trace, len(s.Files))
	err := s.each(o, &kineto.Limit{Kernels: o.maxKernels()}, func(i int, t *kineto.Trace) error {
		loaded[i] = t
		return nil
	})
	if err != nil {
		return nil, err
	}
	var candidates []candidate
	for i, t := range loaded {
		if t == nil {
			continue
		}
		s.Files[i].Kernels = t.KernelsInFile()
		c := candidate{t, s.Files[i].Path, s.Files[i].Rank}
		if c.named == kineto.Unknown {
			c.named = rankOf(t.Source, o.RankInName)
		}
		candidates = append(candidates, c)
		s.Problems = append(s.Problems, t.Problems...)
		for _, p := range o.Kernels {
			if !slices.Contains(t.Patterns, p.String()) {
				cause := "the extract was made without the kernel pattern " + diag.Quote(p.String())
				s.warn(c.path, cause, "pass it to `report extract`")
			}
		}
	}
	if len(candidates) == 0 {
		return nil, diag.Problem{File: s.Dir, Cause: "none of the files is a PyTorch profiler trace", Cure: exportCure}
	}
	return s.assignRanks(candidates)
}
