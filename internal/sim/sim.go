// Package sim is nccl-sim: a benchmark, or a training job, on a cluster that does
// not exist. It plays NCCL's part towards the real tuner plugin, which it loads
// in the C host, and takes its times from a simulated cluster or from a replay
// of real measurements. Whatever it prints says that it is simulated.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/nccltune/nccltune/internal/costmodel"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A run is one process of a launch.
type run struct {
	options
	getenv func(string) string
	out    io.Writer

	machine   costmodel.Machine // of one communicator
	world     int               // ranks in all communicators
	split     int               // how many communicators there are
	firstRank int
	ownRanks  int
	id        uint64 // of the launch, the same in all its processes
	random    *rand.Rand
	truth     truth
	plugin    *plugin
	script    benchfile.Script // with --launch
	seconds   float64          // simulated

	busBandwidth float64 // summed over the results
	results      int
}

// Main returns the exit status. argv starts with the program's name.
func Main(argv []string, getenv func(string) string, stdout, stderr io.Writer) int {
	o, err := parseOptions(argv, stdout)
	if err == nil {
		r := &run{options: o, getenv: getenv, out: stdout}
		err = r.run()
	}
	switch {
	case err == nil || errors.Is(err, pflag.ErrHelp):
		return 0
	case errors.Is(err, errWrong):
		return 1
	}
	fmt.Fprintln(stderr, "nccl-sim:", err)
	return 2
}

func (r *run) run() (err error) {
	if r.folder != "" {
		if err := r.readScript(); err != nil {
			return err
		}
	}
	if err := errors.Join(r.place(), r.seed()); err != nil {
		return err
	}
	if r.firstRank != 0 {
		r.out = io.Discard
	}
	r.truth = noisy{Cluster{r.machine, r.cluster}, r.random, r.runNoise * r.random.NormFloat64(), r.sampleNoise}
	if r.replay != "" {
		if r.truth, err = readReplay(r.replay, r.collective, r.machine.Ranks(), r.random); err != nil {
			return err
		}
	}
	if r.plugin, err = r.loadPlugin(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.plugin.close(), r.account()) }()
	if r.job {
		return r.train()
	}
	if r.folder != "" {
		return r.playSteps()
	}
	return r.benchmark()
}

// place works out the shape from the launcher's variables and the flags.
func (r *run) place() error {
	process, _ := nccl.LaunchedProcess(r.getenv)
	r.ownRanks = r.gpus * r.threads
	r.world = max(process.Count, 1) * r.ownRanks
	r.firstRank = process.Rank * r.ownRanks
	r.split = 1
	r.perNode = min(r.perNode, r.world)
	if split := r.getenv("NCCL_TESTS_SPLIT"); split != "" {
		modulus, isModulus := strings.CutPrefix(strings.ToUpper(split), "MOD")
		r.split, _ = strconv.Atoi(strings.TrimSpace(modulus))
		if !isModulus || r.split < 1 || r.perNode%r.split != 0 {
			return errors.New(`of NCCL_TESTS_SPLIT, only "MOD N" with N dividing the GPUs of a node is simulated`)
		}
	}
	perDomain := min(r.perNode*r.hostsPerDomain, r.world)
	r.machine = costmodel.Machine{Nodes: r.world / perDomain, PerNode: perDomain / r.split}
	if r.world%perDomain != 0 || r.world%r.perNode != 0 || r.machine.Ranks() < 2 {
		return fmt.Errorf("%d ranks do not make a communicator on whole nodes of %d; set -g or --gpus-per-node",
			r.world, perDomain)
	}
	return nil
}

func (r *run) seed() error {
	h := fnv.New64a()
	switch {
	case r.world > r.ownRanks: // what all the processes of a launch share
		job := cmp.Or(r.getenv("PMIX_NAMESPACE"), r.getenv("OMPI_MCA_ess_base_jobid"), r.getenv("TORCHELASTIC_RUN_ID"))
		fmt.Fprint(h, job, r.getenv("SLURM_JOB_ID"), r.getenv("SLURM_STEP_ID"),
			r.getenv("OMPI_MCA_orte_precondition_transports"))
	case r.ledger != "":
		launches, err := os.ReadFile(r.ledger)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		fmt.Fprintf(h, "%s", launches)
	default:
		fmt.Fprint(h, rand.Uint64())
	}
	r.id = h.Sum64()
	r.random = rand.New(rand.NewPCG(r.id, r.cluster))
	return nil
}

func (r *run) account() error {
	if r.ledger == "" || r.firstRank != 0 {
		return nil
	}
	f, err := os.OpenFile(r.ledger, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%.9f\n", r.seconds)
	return errors.Join(err, f.Close())
}

// A choice is how a call runs.
type choice struct {
	nccl.Setting
	untouched bool
	wrong     bool
	// These are what the tuner asked for.
	forcedPair     bool
	forcedChannels int
}

// A testFailure is in nccl-tests' words.
type testFailure string

func (f testFailure) Error() string { return "Test " + string(f) }

// choose does what NCCL does for one call: price the pairs, ask the tuner, and take the cheapest.
func (r *run) choose(c nccl.Collective, size uint64) (choice, error) {
	costs := r.truth.costs(c, size)
	for _, p := range c.Pairs() {
		withheld := slices.ContainsFunc(r.withheld, func(w nccl.Pair) bool { return w.Covers(p) })
		if withheld || !nccl.UserAllows(r.getenv, c, p) {
			costs[p.Algorithm][p.Protocol] = nccl.NotOffered
		}
	}
	own, offered := costs.Cheapest(nccl.DefaultPair)
	if !offered {
		return choice{}, testFailure("NCCL failure common.cu:1 'invalid usage'")
	}
	answer, err := r.plugin.ask(c, size, costs, r.graphs > 0)
	if err != nil {
		return choice{}, err
	}
	pair, _ := answer.Costs.Cheapest(nccl.DefaultPair)
	chosen := choice{forcedPair: answer.Costs != costs, forcedChannels: answer.Channels}
	for _, f := range r.faults {
		switch {
		case answer.Costs == costs || !f.pair.Covers(pair):
		case f.kind == "crash":
			return chosen, testFailure("CUDA failure common.cu:1 'an illegal memory access was encountered (simulated)'")
		case f.kind == "hang":
			time.Sleep(24 * time.Hour)
		case f.kind == "wrong":
			chosen.wrong = true
		default:
			pair = own
		}
	}
	chosen.Setting = nccl.Setting{Pair: pair, Channels: r.truth.channels(pair, size, answer.Channels)}
	chosen.untouched = chosen.Setting == nccl.Setting{Pair: own, Channels: r.truth.channels(own, size, 0)}
	r.debug("TUNING", fmt.Sprintf("%s: %d Bytes -> Algo %s proto %s channel{Lo..Hi}={0..%d}",
		host.FunctionName(c), size/c.TunerBytes(1, r.machine.Ranks()),
		strings.ToUpper(pair.Algorithm.String()), strings.ToUpper(pair.Protocol.String()), chosen.Channels-1))
	return chosen, nil
}

// debug prints a line of NCCL's log, if the variables ask for it.
func (r *run) debug(subsystem, message string) {
	subsystems := cmp.Or(strings.ToUpper(r.getenv("NCCL_DEBUG_SUBSYS")), "INIT")
	wanted := subsystems == "ALL" || strings.Contains(subsystems, subsystem)
	if wanted && strings.EqualFold(r.getenv("NCCL_DEBUG"), "INFO") {
		fmt.Fprintf(r.out, "%s:1:1 [0] NCCL INFO %s\n", hostName(0), message)
	}
}

func hostName(node int) string { return fmt.Sprintf("simulated-%d", node) }
