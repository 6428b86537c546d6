// Package files forwards to input and output, for callers that have not moved yet.
package files

import (
	"io"

	"github.com/nccltune/nccltune/analyzer/internal/input"
	"github.com/nccltune/nccltune/analyzer/internal/output"
)

// Open is input.Open.
//
// Deprecated: use input.Open.
func Open(path string) (io.ReadCloser, error) { return input.Open(path) }

// Write protects no input.
//
// Deprecated: use output.NewWriter(inputs...).Write.
func Write(path string, fill func(io.Writer) error) error {
	return output.NewWriter().Write(path, fill)
}

// WriteText protects no input.
//
// Deprecated: use output.NewWriter(inputs...).WriteText.
func WriteText(path, text string) error { return output.NewWriter().WriteText(path, text) }

// Spare is an error if path is one of the inputs.
//
// Deprecated: use output.NewWriter(inputs...).Reserve, with measure.Set.Files and workload.Workload.Files.
func Spare(path string, inputs ...string) error { return output.NewWriter(inputs...).Reserve(path) }
