package rankdir

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/internal/diag"
)

// Events is where the trace events of all ranks go, in rank order, each after
// a comma. A rank that must wait its turn keeps them in memory, or past a few
// megabytes in a file in Scratch.
type Events struct {
	To      io.Writer // nil to discard them
	Scratch string
}

// ReadLogs reads the logs, by ascending rank, and calls done after each.
func (f *Folder) ReadLogs(events Events, done func()) error {
	var reader torchtrace.Reader
	logs := make([]*torchtrace.Log, len(f.logs))
	spools := make(chan *spool, workers()+1) // the extra one keeps the cores busy while a rank waits its turn
	for range cap(spools) {
		spools <- &spool{dir: events.Scratch}
	}
	group, ctx := errgroup.WithContext(context.Background())
	turn := make(chan struct{})
	close(turn)
	for i, log := range f.logs {
		s := <-spools
		mine := turn
		next := make(chan struct{})
		turn = next
		if ctx.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			defer func() {
				s.reset()
				spools <- s
			}()
			if events.To == nil {
				logs[i], err = readLog(&reader, log, nil)
			} else if logs[i], err = readLog(&reader, log, s); err == nil {
				select {
				case <-mine:
					err = s.drain(events.To)
					close(next)
				case <-ctx.Done():
				}
			}
			done()
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	f.Logs = logs
	usable := len(f.Dumps) + len(f.Output)
	for _, log := range logs {
		f.Problems = append(f.Problems, log.Problems...)
		if log.Records > 0 {
			usable++
		} else {
			f.note(log.File, "the log has no records, so this rank is not compared", "")
		}
	}
	if usable == 0 {
		return diag.Problem{
			File:  f.Path,
			Cause: "no log has any records",
			Cure:  "check that the job compiled something, and that the files were copied whole",
		}
	}
	return nil
}

func readLog(reader *torchtrace.Reader, log file, events io.Writer) (*torchtrace.Log, error) {
	in, err := input.Open(log.path)
	if err != nil {
		return &torchtrace.Log{Rank: log.rank, File: log.path, Problems: []diag.Problem{diag.At(log.path, 0, err)}}, nil
	}
	defer in.Close()
	return reader.Read(log.path, log.rank, in, events)
}

// A spool holds one rank's events.
type spool struct {
	dir    string
	memory bytes.Buffer
	disk   *os.File
}

func (s *spool) Write(p []byte) (int, error) {
	const inMemory = 4 << 20
	if s.memory.Len()+len(p) > inMemory {
		if s.disk == nil {
			disk, err := os.CreateTemp(s.dir, "events-*")
			if err != nil {
				return 0, diag.At(s.dir, 0, err)
			}
			s.disk = disk
		}
		if _, err := s.memory.WriteTo(s.disk); err != nil {
			return 0, diag.At(s.dir, 0, err)
		}
	}
	return s.memory.Write(p)
}

func (s *spool) drain(to io.Writer) (err error) {
	if s.disk != nil {
		if _, err = s.disk.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(to, s.disk)
		}
	}
	_, writeErr := s.memory.WriteTo(to)
	return errors.Join(err, writeErr)
}

func (s *spool) reset() {
	s.memory.Reset()
	if s.disk != nil {
		_ = s.disk.Close() // nothing in it is needed any more
		_ = os.Remove(s.disk.Name())
		s.disk = nil
	}
}
