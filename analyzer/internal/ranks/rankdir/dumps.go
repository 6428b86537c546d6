package rankdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/rankset"
	"github.com/nccltune/nccltune/internal/diag"
)

type dumpFile struct {
	file
	*flightrec.Dump
	err error
}

// readDumps tells dumps by their content, since their prefix is the user's.
func (f *Folder) readDumps(candidates []file) error {
	read, err := f.readCandidates(candidates)
	if err != nil {
		return err
	}
	dumps := slices.DeleteFunc(slices.Clone(read), func(d *dumpFile) bool { return d.err != nil })
	rankOf := chooseNaming(dumps)
	forms := map[string]bool{}
	for _, d := range dumps {
		forms[nameForm(d.path)] = true
		d.rank = rankOf(d.path)
		if d.rank < 0 {
			f.note(d.path, "skipped a dump whose name has no rank in it", "end its name with the rank, as PyTorch does")
		}
	}
	for _, d := range read {
		if d.err != nil {
			f.noteUnread(d, forms[nameForm(d.path)], rankOf(d.path))
		}
	}
	f.chooseDumps(slices.DeleteFunc(dumps, func(d *dumpFile) bool { return d.rank < 0 }))
	return nil
}

// A real entry takes more than bytesPerEntry even in gzip, since it has a time in nanoseconds.
const (
	entriesAllowed = 4_000_000
	bytesPerEntry  = 3
)

// readCandidates stops at the first that is past a limit.
func (f *Folder) readCandidates(candidates []file) ([]*dumpFile, error) {
	var reader flightrec.Reader
	entries := input.NewAllowance(entriesAllowed, sizeOf(candidates), bytesPerEntry)
	read := make([]*dumpFile, len(candidates))
	group, refused := errgroup.WithContext(context.Background())
	group.SetLimit(workers())
	for i, candidate := range candidates {
		group.Go(func() error {
			if err := refused.Err(); err != nil {
				return err
			}
			d := readDump(&reader, candidate)
			read[i] = d
			const cure = "lower TORCH_FR_BUFFER_SIZE or, if this is no dump, move it out of the folder"
			if errors.Is(d.err, flightrec.ErrLimit) {
				return diag.Problem{File: d.path, Cause: d.err.Error(), Cure: cure}
			}
			if d.err == nil && !entries.Spend(len(d.Entries)) {
				return f.expandsTooMuch("entries", entriesAllowed, bytesPerEntry)
			}
			return nil
		})
	}
	return read, group.Wait()
}

func readDump(reader *flightrec.Reader, candidate file) *dumpFile {
	d := &dumpFile{file: candidate}
	in, err := input.Open(candidate.path)
	d.err = err
	if err == nil {
		defer in.Close()
		d.Dump, d.err = reader.Read(in)
	}
	return d
}

func (f *Folder) noteUnread(d *dumpFile, namedAsDump bool, rank int) {
	if namedAsDump && rank >= 0 {
		f.Lost = f.Lost.Union(rankset.Set{rank})
	}
	switch {
	case namedAsDump && d.size == 0:
		f.note(d.path, "the dump is empty", "the process may have been killed as it began to write")
	case !namedAsDump && errors.Is(d.err, flightrec.ErrNotDump):
		f.texts = append(f.texts, d.file)
	default:
		problem := diag.At(d.path, 0, d.err)
		f.note(d.path, "skipped: "+problem.Cause, problem.Cure)
	}
}

// chooseDumps gives each rank its dump of the newest run.
func (f *Folder) chooseDumps(dumps []*dumpFile) {
	if len(dumps) == 0 {
		return
	}
	// A dump with no entries has no time, and is as new as those named like it.
	family := func(d *dumpFile) string { return filepath.Dir(d.path) + "/" + namePrefix(d.path) }
	newest := map[string]time.Time{}
	for _, d := range dumps {
		d.when = d.LastActive()
		if d.when.After(newest[family(d)]) {
			newest[family(d)] = d.when
		}
	}
	for _, d := range dumps {
		if d.when.IsZero() {
			d.when = newest[family(d)]
		}
	}
	slices.SortStableFunc(dumps, func(a, b *dumpFile) int {
		return cmp.Or(a.rank-b.rank, b.when.Compare(a.when), detail(b)-detail(a), b.modified.Compare(a.modified))
	})
	var chosen []*dumpFile
	var older, copies []string
	for _, d := range dumps {
		switch n := len(chosen); {
		case n == 0 || chosen[n-1].rank != d.rank:
			chosen = append(chosen, d)
		case chosen[n-1].when.Equal(d.when):
			copies = append(copies, d.path)
		default:
			older = append(older, d.path)
		}
	}
	current, ahead := newestRun(chosen)
	for _, d := range chosen {
		d.Rank = d.rank
		d.File = d.path
		if current[d] {
			f.Dumps = append(f.Dumps, d.Dump)
		} else {
			older = append(older, d.path)
		}
	}
	if len(ahead) > 0 {
		f.note(f.Path, fmt.Sprintf("%s ended long after most other ranks: a clock is wrong, "+
			"or the other dumps are of an earlier run", ahead), "give each run a folder of its own")
	}
	if len(copies) > 0 {
		f.note(f.Path, fmt.Sprintf("skipped %s that another file repeats: %s",
			diag.Count(len(copies), "dump"), f.names(copies)), "")
	}
	if len(older) > 0 {
		f.note(f.Path, fmt.Sprintf("the folder holds several runs: using the newest, and not %s: %s",
			diag.Count(len(older), "older dump"), f.names(older)),
			"give each run a folder of its own")
	}
}

// detail prefers a pickle to the same dump in JSON, which has no stacks.
func detail(d *dumpFile) int {
	if d.Pickle {
		return 1
	}
	return 0
}
