// Package output writes files the way every command does: an output appears
// whole or not at all, and replaces neither an input nor another output.
package output

import (
	"io"
	"os"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Writer writes the outputs of one command. There is no other way to write a
// file, so a command cannot leave out saying what it has read. It is safe for
// concurrent use.
type Writer struct {
	inputs map[input.Identity]bool

	mu       sync.Mutex
	outputs  map[string]bool // by resolved path, since each gets a new inode
	reserved map[string]bool // paths that are not written yet
}

// NewWriter protects the inputs: every file that was read, with those that were
// found in a folder or named by a manifest. An empty path is ignored.
func NewWriter(inputs ...string) *Writer {
	w := &Writer{
		inputs:   map[input.Identity]bool{},
		outputs:  map[string]bool{},
		reserved: map[string]bool{},
	}
	for _, path := range inputs {
		if path == input.Stdin {
			path = "/dev/stdin" // which the shell may have opened on a file
		}
		if path != "" {
			w.inputs[input.Identify(path)] = true
		}
	}
	return w
}

// Reserve refuses now what Write would refuse later. A command with several
// outputs, or with long work ahead, calls it first. An empty path is ignored.
func (w *Writer) Reserve(paths ...string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, path := range paths {
		if path == "" {
			continue
		}
		if err := w.claim(path); err != nil {
			return err
		}
		w.reserved[path] = true
	}
	return nil
}

func (w *Writer) claim(path string) error {
	if isDeviceOrPipe(path) {
		return nil
	}
	target := input.Resolve(path)
	switch {
	case w.inputs[input.Identify(path)], w.inputs[input.Identify(target)]:
		return diag.Problem{File: path, Cause: "the output would replace an input", Cure: "name another output"}
	case w.outputs[target]:
		return diag.Problem{File: path, Cause: "two outputs would be written to this file", Cure: "name another output"}
	}
	w.outputs[target] = true
	return nil
}

func isDeviceOrPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

// Write fills a temporary file beside path and renames it into place, creating
// the folder if need be. An existing file keeps its permissions, and a link is
// followed. A device, a pipe or an open descriptor is written directly.
func (w *Writer) Write(path string, fill func(io.Writer) error) error {
	batch := w.NewBatch()
	_ = batch.Write(path, fill) // Finish gives the error
	return batch.Finish()
}

func (w *Writer) begin(path string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.reserved[path] {
		return w.claim(path)
	}
	delete(w.reserved, path)
	return nil
}

// WriteText is Write for text that is ready.
func (w *Writer) WriteText(path, text string) error {
	return w.Write(path, Text(text))
}

// Text fills a file with text that is ready.
func Text(text string) func(io.Writer) error {
	return func(out io.Writer) error {
		_, err := io.WriteString(out, text)
		return err
	}
}
