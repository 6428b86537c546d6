package sim

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

const usage = `nccl-sim stands in for nccl-tests, or for a job, where there is no GPU. Its
decisions come from the real tuner plugin; its times are SIMULATED.

  nccl-sim --collective all_reduce --cluster 7 -b 1K -e 1G -f 2 -g 8

It takes nccl-tests' flags (-b -e -f -i -g -t -n -w -c -d -G and others), and:

  --collective NAME   default: from the program's name, else all_reduce
  --gpus-per-node N   default 8
  --cluster SEED      a cluster that departs from NCCL's model (default 1);
                      0 is one that does not, so nothing can be gained
  --replay CSV        take the times from the output of nccltune import
  --run-noise X       log-normal noise of a whole run (default 0.03)
  --sample-noise X    and of each sample (default 0.04)
  --withhold PAIRS    do not offer these, such as ll128,nvls
  --fault KIND:PAIR   crash, hang, wrong or ignore when a tuner forces PAIR; may be repeated
  --ledger FILE       add each launch's simulated seconds to FILE, and draw the
                      noise from what it holds, so that a series of launches repeats
  --job               act as a training job: send profiler events, print step times
  --steps N           of the job (default 20)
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
	replay, ledger        string
	runNoise, sampleNoise float64
	withheld              []nccl.Pair
	faults                []fault
	job                   bool
	steps                 int
}

type fault struct {
	kind string
	pair nccl.Pair
}

var errHelp = errors.New("help")

func into[T int | uint64 | float64 | string | nccl.Collective](target *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*target, err = parse(s)
		return err
	}
}

func atLeast(least int) func(string) (int, error) {
	return func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > 1<<20 {
			return 0, fmt.Errorf("%s is not a whole number from %d", diag.Quote(s), least)
		}
		return n, nil
	}
}

func noise(s string) (float64, error) {
	x, err := strconv.ParseFloat(s, 64)
	if err != nil || !(x >= 0 && x <= 1) {
		return 0, fmt.Errorf("%s is not a number from 0 to 1", diag.Quote(s))
	}
	return x, nil
}

func text(s string) (string, error) { return s, nil }

// setters has an entry for each spelling of each flag that takes a value.
func (o *options) setters() map[string]func(string) error {
	all := map[string]func(string) error{}
	for names, set := range map[string]func(string) error{
		"-b --minbytes": into(&o.first, nccl.ParseSize), "-e --maxbytes": into(&o.last, nccl.ParseSize),
		"-i --stepbytes": into(&o.step, nccl.ParseSize), "-f --stepfactor": into(&o.factor, atLeast(1)),
		"-g --ngpus": into(&o.gpus, atLeast(1)), "-t --nthreads": into(&o.threads, atLeast(1)),
		"-n --iters": into(&o.iterations, atLeast(1)), "-w --warmup_iters": into(&o.warmups, atLeast(0)),
		"-c --check": into(&o.check, atLeast(0)), "-G --cudagraph": into(&o.graphs, atLeast(0)), "-d --datatype": into(&o.datatype, text),
		"-o --op -r --root -a --average -z --blocking -p --parallel_init -T --timeout -R --local_register": func(string) error { return nil },

		"--collective": into(&o.collective, nccl.ParseCollective), "--gpus-per-node": into(&o.perNode, atLeast(1)),
		"--cluster": into(&o.cluster, func(s string) (uint64, error) { return strconv.ParseUint(s, 10, 64) }),
		"--replay":  into(&o.replay, text), "--ledger": into(&o.ledger, text), "--steps": into(&o.steps, atLeast(1)),
		"--run-noise": into(&o.runNoise, noise), "--sample-noise": into(&o.sampleNoise, noise),
		"--withhold": o.withhold, "--fault": o.addFault,
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = set
		}
	}
	return all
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

func (o *options) addFault(s string) error {
	kind, name, _ := strings.Cut(s, ":")
	if !slices.Contains([]string{"crash", "hang", "wrong", "ignore"}, kind) {
		return fmt.Errorf("%s is not crash, hang, wrong or ignore", diag.Quote(kind))
	}
	p, err := nccl.ParsePair(name)
	o.faults = append(o.faults, fault{kind, p})
	return err
}

// parseOptions is written out because nccl-tests' "-b8" and "--minbytes=8" are
// beyond package flag, and this program should start in a millisecond.
func parseOptions(argv []string, help io.Writer) (options, error) {
	o := options{
		collective: nccl.AllReduce, first: 32 << 20, last: 32 << 20, step: 1 << 20, factor: 1, gpus: 1, threads: 1, perNode: 8,
		iterations: 20, warmups: 1, check: 1, datatype: "float", cluster: 1, runNoise: 0.03, sampleNoise: 0.04, steps: 20,
	}
	if c, err := nccl.ParseCollective(filepath.Base(argv[0])); err == nil {
		o.collective = c
	}
	setters := o.setters()
	for args := argv[1:]; len(args) > 0; args = args[1:] {
		name, value, joined := strings.Cut(args[0], "=")
		if len(name) > 2 && name[0] == '-' && name[1] != '-' {
			name, value, joined = args[0][:2], args[0][2:], true
		}
		switch set := setters[name]; {
		case name == "-h" || name == "--help":
			_, err := io.WriteString(help, usage)
			return o, cmp.Or(err, errHelp)
		case name == "--job":
			o.job = true
		case set == nil:
			return o, fmt.Errorf("unknown flag %s; see --help", diag.Quote(name))
		case !joined && len(args) == 1:
			return o, fmt.Errorf("%s needs a value", name)
		default:
			if !joined {
				args, value = args[1:], args[1]
			}
			if err := set(value); err != nil {
				return o, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return o, o.validate()
}

func (o *options) validate() error {
	const mostSizes = 100_000
	switch {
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
