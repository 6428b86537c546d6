package sim

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A plugin is whatever NCCL's variables name: a tuner, a profiler, both or neither.
type plugin struct {
	run       *run
	host      *host.Host
	tuner     *host.Communicator
	profilers []host.Profiler // one for each rank that is played
	sequence  [nccl.NumTunable]uint64
}

// mostPlayed bounds the ranks of one process that send profiler events.
const mostPlayed = 4

func (r *run) loadPlugin() (*plugin, error) {
	p := &plugin{run: r}
	tuner := r.getenv("NCCL_TUNER_PLUGIN")
	profiler := r.getenv("NCCL_PROFILER_PLUGIN")
	wanted := func(name string) bool { return name != "" && !strings.EqualFold(name, "none") }
	if !wanted(tuner) && !wanted(profiler) {
		return p, nil
	}
	if folder := r.getenv("NCCL_TUNER_LOG_DIR"); folder != "" && os.MkdirAll(folder, 0o777) == nil {
		// A folder that cannot be written gets no recording either.
		const text = "Recorded from nccl-sim: no GPU was involved.\n"
		_ = os.WriteFile(filepath.Join(folder, calllog.SimulatedMark), []byte(text), 0o666)
	}
	program, err := host.Locate(host.Program)
	if err != nil {
		return nil, err
	}
	if p.host, err = host.Start(program); err != nil {
		return nil, err
	}
	// As in NCCL, a library that does not load is only a line in the log.
	if wanted(profiler) {
		if _, err := p.host.LoadProfiler(profiler, host.NewestProfilerABI); err != nil {
			r.debug("INIT", "PROFILER/Plugin: Could not find: "+err.Error())
		} else if err := p.initProfilers(); err != nil {
			return nil, errors.Join(err, p.host.Close())
		}
	}
	if wanted(tuner) {
		if _, _, err := p.host.Load(tuner, host.NewestABI); err != nil {
			r.debug("INIT", "TUNER/Plugin: Could not find: "+err.Error())
		} else if err := p.initTuner(); err != nil {
			return nil, errors.Join(err, p.host.Close())
		}
	}
	return p, nil
}

func (p *plugin) initTuner() error {
	c, err := p.host.Init(p.commID(), p.run.machine.Nodes, p.run.machine.Ranks())
	p.printLog()
	p.tuner = &c
	return err
}

func (p *plugin) commID() uint64 { return p.run.id + uint64(p.run.firstRank%p.run.split) }

func (p *plugin) initProfilers() error {
	r := p.run
	for i := range min(r.ownRanks, mostPlayed, r.machine.Ranks()) {
		profiler, err := p.host.InitProfiler(p.commID(), r.machine.Nodes, r.machine.Ranks(), r.firstRank/r.split+i)
		if err != nil {
			return err
		}
		p.profilers = append(p.profilers, profiler)
	}
	return nil
}

func (p *plugin) printLog() {
	for _, line := range p.host.Log {
		if !line.Warning {
			p.run.debug("INIT", line.Text)
		} else if p.run.getenv("NCCL_DEBUG") != "" {
			fmt.Fprintf(p.run.out, "\n%s:1:1 [0] nccltune:0 NCCL WARN %s\n", hostName(0), line.Text)
		}
	}
	p.host.Log = nil
}

func (p *plugin) ask(c nccl.Collective, bytes uint64, costs nccl.Costs, registered bool) (host.Answer, error) {
	if p.tuner == nil {
		return host.Answer{Costs: costs}, nil
	}
	q := host.Query{Collective: c, Bytes: bytes, PipeOps: 1, Costs: costs}
	if registered {
		q.RegBuff = 1
	}
	if p.run.extraCalls { // with numPipeOps 0 and one rank's share, first with nothing on offer
		for _, offer := range []nccl.Costs{nccl.Offer(), costs} {
			share := bytes / c.TunerBytes(1, p.run.machine.Ranks())
			if _, err := p.tuner.Ask(host.Query{Collective: c, Bytes: share, Costs: offer}); err != nil {
				return host.Answer{}, err
			}
		}
	}
	return p.tuner.Ask(q)
}

// play sends the events of a call on each rank. All but the last to arrive wait for it.
func (p *plugin) play(c nccl.Collective, bytes uint64, s nccl.Setting, micros float64) error {
	r := p.run
	duration := func(us float64) time.Duration { return time.Duration(us * float64(time.Microsecond)) }
	// Every process draws alike, so that they stay in step.
	last := r.random.IntN(min(r.machine.Ranks(), mostPlayed))
	lateness := 50 * r.random.ExpFloat64()
	for i, profiler := range p.profilers {
		o := host.Operation{
			Collective: c, Sequence: p.sequence[c], Bytes: bytes, Setting: s,
			Start: duration(1e6 * r.seconds), Duration: duration(micros + lateness),
		}
		if r.firstRank/r.split+i == last {
			o.Start += duration(lateness)
			o.Duration = duration(micros)
		}
		if err := profiler.Play(o); err != nil {
			return err
		}
	}
	p.sequence[c]++
	return nil
}

func (p *plugin) close() (err error) {
	if p.host == nil {
		return nil
	}
	if p.tuner != nil {
		err = p.tuner.Finalize()
	}
	for _, profiler := range slices.Backward(p.profilers) {
		err = errors.Join(err, profiler.Finalize())
	}
	p.printLog()
	return errors.Join(err, p.host.Close())
}
