package analyzer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/internal/diag"
)

// parsedFlag is a flag whose text a function reads.
type parsedFlag[T any] struct {
	target     *T
	parse      func(string) (T, error)
	kind, text string
}

func (f *parsedFlag[T]) String() string { return f.text }
func (f *parsedFlag[T]) Type() string   { return f.kind }

func (f *parsedFlag[T]) Set(text string) (err error) {
	f.text = text
	*f.target, err = f.parse(text)
	return err
}

// parsed makes a flag of a kind that help names. Its default, if any, is text
// that the user could have typed.
func parsed[T any](target *T, kind string, parse func(string) (T, error), byDefault string) pflag.Value {
	f := &parsedFlag[T]{target: target, parse: parse, kind: kind}
	if byDefault != "" {
		if err := f.Set(byDefault); err != nil {
			panic(err)
		}
	}
	return f
}

// optional makes a parser for a flag whose absence is nil.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		v, err := parse(text)
		return &v, err
	}
}

// commaList makes a parser for a list.
func commaList[T any](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(text string) (all []T, err error) {
		for item := range strings.SplitSeq(text, ",") {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			all = append(all, v)
		}
		return all, nil
	}
}

func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%s is not a whole number from 1", diag.Quote(text))
	}
	return int(n), nil
}

// parseChannels gives 0 for NCCL's own count.
func parseChannels(text string) (int, error) {
	if text == "-1" || text == "0" || strings.EqualFold(text, "default") {
		return 0, nil
	}
	return parseCount(text)
}
