package output

import (
	"io"
	"os"
	"runtime"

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
	for _, f := range files {
		if err := w.begin(f.Path); err != nil {
			return err
		}
	}
	temps := make([]string, len(files))
	defer func() {
		for _, temp := range temps {
			os.Remove(temp) // which finds nothing after the renaming
		}
	}()
	var writers errgroup.Group
	writers.SetLimit(runtime.GOMAXPROCS(0))
	for i, f := range files {
		writers.Go(func() (err error) {
			if _, isDescriptor := descriptorOf(f.Path); isDescriptor || isDeviceOrPipe(f.Path) {
				err = write(f.Path, f.Fill)
			} else {
				temps[i], err = stage(input.Resolve(f.Path), f.Fill)
			}
			if err != nil {
				return diag.At(f.Path, 0, err)
			}
			return nil
		})
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	for i, f := range files {
		if temps[i] == "" {
			continue
		}
		if err := os.Rename(temps[i], input.Resolve(f.Path)); err != nil {
			return diag.At(f.Path, 0, err)
		}
	}
	return nil
}
