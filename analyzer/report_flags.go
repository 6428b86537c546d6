package analyzer

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/analyzer/internal/output/progress"
	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto"
	"github.com/nccltune/nccltune/analyzer/internal/traces/traceset"
	report "github.com/nccltune/nccltune/analyzer/internal/traces/view"
	"github.com/nccltune/nccltune/internal/diag"
)

// traceInputs are the flags that say where traces are and how to read them.
type traceInputs struct {
	dir, pattern, glob string
	worldSize          int
	options            traceset.Options
}

func (in *traceInputs) addSearchFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&in.dir, "trace_dir", "", "read rank<N>_trace.json[.gz] in this `folder`")
	f.StringVar(&in.pattern, "trace_pattern", "", "read the `path` whose one * is a rank")
	f.StringVar(&in.glob, "trace_glob", "", "read the files that match this `glob`, where ** is any number of folders")
	f.Func("rank_regex", "the `regexp` whose group is the rank in a path, for traces that record none (default: "+
		traceset.DefaultRankInName.String()+")", func(s string) (err error) {
		in.options.RankInName, err = regexp.Compile(s)
		if err == nil && in.options.RankInName.NumSubexp() == 0 {
			err = errors.New("it needs a group around the rank's digits")
		}
		return err
	})
	f.Var(rankCount(&in.worldSize), "world_size", "ranks in the job (default: as the traces say)")
}

func (in *traceInputs) addReadFlags(cmd *cobra.Command) {
	cmd.Flags().Func("kernel_pattern",
		"also count kernels whose name matches this `regexp` as communication; may be repeated", func(s string) error {
			re, err := regexp.Compile(s)
			in.options.Kernels = append(in.options.Kernels, re)
			return err
		})
	cmd.Flags().Var(parsed(&in.options.Workers, "int", parseCount, ""), "max_workers",
		"files to read at once (default: one for each core)")
	cmd.Flags().Var(parsed(&in.options.MaxKernels, "int", parseCount, ""), "max_kernels",
		fmt.Sprintf("refuse more communication kernels than this (default: %d)", kineto.DefaultMaxKernels))
}

func rankCount(target *int) pflag.Value {
	return parsed(target, "int", func(text string) (int, error) {
		n, err := parseCount(text)
		if n > kineto.MaxRanks {
			err = fmt.Errorf("the most is %d", kineto.MaxRanks)
		}
		return n, err
	}, "")
}

func (in *traceInputs) find(cmd *cobra.Command, paths []string) (*traceset.Set, error) {
	given := slices.DeleteFunc([]string{in.dir, in.pattern, in.glob}, func(s string) bool { return s == "" })
	switch {
	case len(given) == 1 && len(paths) > 0:
		return nil, usageError(cmd,
			fmt.Errorf("%s is one input too many; quote a pattern against the shell", diag.Quote(paths[0])))
	case len(given)+min(len(paths), 1) != 1:
		return nil, usageError(cmd,
			errors.New("give a folder or files, or one of --trace_dir, --trace_pattern and --trace_glob"))
	case in.dir != "":
		return traceset.InDir(in.dir, in.worldSize)
	case in.pattern != "":
		return traceset.ByPattern(in.pattern, in.worldSize)
	case in.glob != "":
		return traceset.ByGlob(in.glob, in.options.RankInName, in.worldSize)
	}
	return traceset.InPaths(paths...)
}

// reading runs read under a progress bar, and then reports the set's problems.
func (in *traceInputs) reading(cmd *cobra.Command, set *traceset.Set, read func(traceset.Options) error) error {
	const most = 20 // a fault in one trace is often in a thousand
	bar := progress.New(cmd.ErrOrStderr(), "reading traces", set.Size())
	options := in.options
	options.Progress = bar.Add
	err := read(options)
	bar.Done()
	warn(cmd, diag.Limit(set.Problems, most, "which the report lists in its sheet notes")...)
	return err
}

func (in *traceInputs) load(cmd *cobra.Command, set *traceset.Set) (traces []*kineto.Trace, err error) {
	err = in.reading(cmd, set, func(o traceset.Options) error {
		traces, err = set.Load(o)
		return err
	})
	return traces, err
}

// metricsFlag takes several words after one flag, as TraceLens' parser does.
// pflag gives it the first, and leaves the rest among the arguments.
type metricsFlag struct {
	flags *pflag.FlagSet
	words []string
	after int // arguments came before the flag
}

func (m *metricsFlag) String() string { return "" }
func (m *metricsFlag) Type() string   { return "names" }

func (m *metricsFlag) Set(s string) error {
	m.words = append(m.words, strings.Fields(strings.ReplaceAll(s, ",", " "))...)
	m.after = m.flags.NArg()
	return nil
}

// take returns the metrics, and the arguments that are not metrics.
func (m *metricsFlag) take(args []string) (metrics []report.Metric, rest []string, err error) {
	if len(m.words) == 0 {
		return report.DefaultMetrics, args, nil
	}
	end := m.after
	for ; end < len(args); end++ {
		// A bare word that names no file is a metric, if perhaps a misspelt one.
		_, err := os.Stat(args[end])
		if !report.Metric(args[end]).Known() && (err == nil || strings.ContainsAny(args[end], "./")) {
			break
		}
	}
	for _, word := range slices.Concat(m.words, args[m.after:end]) {
		metric := report.Metric(strings.ToLower(word))
		if !metric.Known() {
			const text = "unknown aggregation %s: use any of %v"
			return nil, nil, fmt.Errorf(text, diag.Quote(word), report.KnownMetrics())
		}
		if !slices.Contains(metrics, metric) {
			metrics = append(metrics, metric)
		}
	}
	return metrics, slices.Concat(args[:m.after], args[end:]), nil
}
