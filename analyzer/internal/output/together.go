package output

import (
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
)

// A File is an output that is yet to be written.
type File struct {
	Path string
	Fill func(io.Writer) error
}

// WriteTogether is Write for files that are one result. It fills them in parallel,
// and replaces none until all are whole, so that a full disk leaves the old ones.
func (w *Writer) WriteTogether(files []File) error {
	batch := w.NewBatch()
	batch.WriteAll(files)
	return batch.Finish()
}

// A Batch is WriteTogether for files that become ready one by one. It is safe for concurrent use.
type Batch struct {
	writer *Writer

	mu      sync.Mutex
	staged  map[string]string // the temporary file for each path
	failure error
}

// NewBatch begins a batch, which must be finished.
func (w *Writer) NewBatch() *Batch { return &Batch{writer: w, staged: map[string]string{}} }

// WriteAll is Write for several files in parallel. Finish gives the error.
func (b *Batch) WriteAll(files []File) {
	var writers errgroup.Group
	writers.SetLimit(runtime.GOMAXPROCS(0))
	for _, f := range files {
		writers.Go(func() error { return b.Write(f.Path, f.Fill) })
	}
	_ = writers.Wait() // the batch has kept the first
}

// Write fills a temporary file for path. Once one has failed, it only gives that error.
func (b *Batch) Write(path string, fill func(io.Writer) error) error {
	b.mu.Lock()
	failure := b.failure
	b.mu.Unlock()
	if failure != nil {
		return failure
	}
	temp, err := b.stage(path, fill)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		err = diag.At(path, 0, err)
		b.failure = cmp.Or(b.failure, err)
	}
	if temp != "" {
		b.staged[path] = temp
	}
	return err
}

// stage makes no temporary file for what can only be written directly.
func (b *Batch) stage(path string, fill func(io.Writer) error) (temp string, err error) {
	if err := b.writer.begin(path); err != nil {
		return "", err
	}
	if descriptor, ok := descriptorOf(path); ok {
		return "", writeDescriptor(descriptor, path, fill)
	}
	if isDeviceOrPipe(path) {
		return "", writeDevice(path, fill)
	}
	return writeTemporary(input.Resolve(path), fill)
}

// Finish puts all the files in place. If one could not be written, it gives that error and replaces none.
func (b *Batch) Finish() error {
	for path, temp := range b.staged {
		if b.failure != nil {
			_ = os.Remove(temp) // the failure is what the user must hear of
		} else if err := os.Rename(temp, input.Resolve(path)); err != nil {
			b.failure = diag.At(path, 0, errors.Join(err, os.Remove(temp)))
		}
	}
	return b.failure
}
