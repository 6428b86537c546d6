package sim

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

const usage = `nccl-sim stands in for nccl-tests, or for a job, where there is no GPU. Its
decisions come from the real tuner plugin; its times are SIMULATED.

  nccl-sim --collective all_reduce --cluster 7 -b 1K -e 1G -f 2 -g 8

It takes nccl-tests' flags (-b -e -f -i -g -t -n -w -c -d -G and others), and:

`

type options struct {
	collective             nccl.Collective
	first, last, step      uint64
	factor                 int
	gpus, threads, perNode int
	iterations, warmups    int
	check, graphs          int
	datatype               string

	cluster               uint64
	hostsPerDomain        int
	replay, ledger        string
	runNoise, sampleNoise float64
	withheld              []nccl.Pair
	faults                []fault
	job, extraCalls       bool
	steps                 int
	// launch asks for the built-in benchmark, whose script is in folder.
	launch bool
	folder string
}

type fault struct {
	kind string
	pair nccl.Pair
}

func into[T uint64 | nccl.Collective](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*target, err = parse(text)
		return err
	}
}

// parseOptions returns pflag.ErrHelp once it has written the help.
func parseOptions(argv []string, help io.Writer) (options, error) {
	o := options{collective: nccl.AllReduce, first: 32 << 20, last: 32 << 20, step: 1 << 20}
	if c, err := nccl.ParseCollective(filepath.Base(argv[0])); err == nil {
		o.collective = c
	}
	f := pflag.NewFlagSet("nccl-sim", pflag.ContinueOnError)
	f.SortFlags = false
	f.Usage = func() { fmt.Fprint(help, usage+f.FlagUsagesWrapped(100)) }
	o.addBenchmarkFlags(f)
	f.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	o.addOwnFlags(f)
	if err := f.Parse(argv[1:]); err != nil {
		return o, fmt.Errorf("%w; see --help", err)
	}
	if o.launch && (f.NArg() != 2 || o.job || o.replay != "") {
		return o, errors.New("--launch is for `nccltune tune --launcher`, and takes neither --job nor --replay")
	}
	if o.launch {
		o.folder = f.Arg(1)
	} else if f.NArg() > 0 {
		return o, fmt.Errorf("unknown flag %s; see --help", diag.Quote(f.Arg(0)))
	}
	return o, o.validate()
}

func (o *options) addBenchmarkFlags(f *pflag.FlagSet) {
	f.FuncP("minbytes", "b", "", into(&o.first, nccl.ParseSize))
	f.FuncP("maxbytes", "e", "", into(&o.last, nccl.ParseSize))
	f.FuncP("stepbytes", "i", "", into(&o.step, nccl.ParseSize))
	f.IntVarP(&o.factor, "stepfactor", "f", 1, "")
	f.IntVarP(&o.gpus, "ngpus", "g", 1, "")
	f.IntVarP(&o.threads, "nthreads", "t", 1, "")
	f.IntVarP(&o.iterations, "iters", "n", 20, "")
	f.IntVarP(&o.warmups, "warmup_iters", "w", 1, "")
	f.IntVarP(&o.check, "check", "c", 1, "")
	f.IntVarP(&o.graphs, "cudagraph", "G", 0, "")
	f.StringVarP(&o.datatype, "datatype", "d", "float", "")
	ignored := map[string]string{
		"op": "o", "root": "r", "average": "a", "blocking": "z",
		"parallel_init": "p", "timeout": "T", "local_register": "R",
	}
	for name, letter := range ignored {
		f.StringP(name, letter, "", "")
	}
}

func (o *options) addOwnFlags(f *pflag.FlagSet) {
	f.Func("collective", "its `name` (default: from the program's name, else all_reduce)",
		into(&o.collective, nccl.ParseCollective))
	f.IntVar(&o.perNode, "gpus-per-node", 8, "GPUs of each host")
	f.IntVar(&o.hostsPerDomain, "hosts-per-domain", 1, "hosts that multi-node NVLink joins into one of NCCL's nodes")
	f.Uint64Var(&o.cluster, "cluster", 1,
		"the `seed` of a cluster that departs from NCCL's model; on 0, nothing can be gained")
	f.StringVar(&o.replay, "replay", "", "take the times from this `CSV`, the output of nccltune import")
	f.Float64Var(&o.runNoise, "run-noise", 0.03, "log-normal noise of a whole run")
	f.Float64Var(&o.sampleNoise, "sample-noise", 0.04, "and of each sample")
	f.Func("withhold", "do not offer these `pairs`, such as ll128,nvls", o.withhold)
	f.Func("fault", "`KIND:PAIR`: crash, hang, wrong or ignore when a tuner forces PAIR; may be repeated", o.addFault)
	f.BoolVar(&o.extraCalls, "extra-calls", false, "ask the tuner three times for a call, as NCCL 2.32 can")
	f.StringVar(&o.ledger, "ledger", "", "add each launch's simulated seconds to this `file`, "+
		"and draw the noise from what it holds, so that a series of launches repeats")
	f.BoolVar(&o.launch, "launch", false,
		"act as the launcher of nccltune's built-in benchmark, and simulate all its ranks in place of starting them")
	f.BoolVar(&o.job, "job", false, "act as a training job: send profiler events, print step times")
	f.IntVar(&o.steps, "steps", 20, "of the job")
}

func (o *options) withhold(list string) error {
	for item := range strings.SplitSeq(list, ",") {
		p, err := nccl.ParsePair(item)
		if err != nil {
			return err
		}
		o.withheld = append(o.withheld, p)
	}
	return nil
}

func (o *options) addFault(text string) error {
	kind, name, _ := strings.Cut(text, ":")
	if !slices.Contains([]string{"crash", "hang", "wrong", "ignore"}, kind) {
		return fmt.Errorf("%s is not crash, hang, wrong or ignore", diag.Quote(kind))
	}
	p, err := nccl.ParsePair(name)
	o.faults = append(o.faults, fault{kind, p})
	return err
}

func (o *options) validate() error {
	const mostSizes = 100_000
	const mostCount = 1 << 20
	counts := []int{o.factor, o.gpus, o.threads, o.iterations, o.perNode, o.hostsPerDomain, o.steps}
	switch {
	case slices.Min(counts) < 1 || slices.Max(counts) > mostCount:
		return fmt.Errorf("-f, -g, -t, -n, --gpus-per-node, --hosts-per-domain and --steps must be from 1 to %d",
			mostCount)
	case min(o.warmups, o.check, o.graphs) < 0:
		return errors.New("-w, -c and -G must be at least 0")
	case !(min(o.runNoise, o.sampleNoise) >= 0 && max(o.runNoise, o.sampleNoise) <= 1):
		return errors.New("--run-noise and --sample-noise must be from 0 to 1")
	case !o.collective.Tunable():
		return fmt.Errorf("%s is not simulated, since no tuner sees it", o.collective)
	case o.job && o.replay != "":
		return errors.New("a job cannot be replayed")
	case o.first > o.last || o.last > math.MaxInt64>>20:
		return errors.New("-b must be at most -e, and -e at most 8T")
	case o.factor == 1 && (o.step == 0 || (o.last-o.first)/o.step > mostSizes) || o.factor > 1 && o.first == 0:
		return fmt.Errorf("that is more than %d sizes; use -f 2, from a size above 0", mostSizes)
	}
	return nil
}
