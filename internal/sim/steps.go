package sim

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/nccl"
)

// readScript takes the place of the flags that give nccl-tests its ranks.
func (r *run) readScript() error {
	path := filepath.Join(r.folder, benchfile.ScriptName)
	f, err := os.Open(path)
	if err != nil {
		return diag.At(path, 0, err)
	}
	defer f.Close()
	if r.script, err = benchfile.ReadScript(f); err != nil {
		return diag.At(path, 0, err)
	}
	if len(r.script.Groups) > 0 {
		return errors.New("a split of the built-in benchmark is not simulated")
	}
	r.gpus = r.script.Ranks
	if r.script.Graphs {
		r.graphs = 1
	}
	return nil
}

// playSteps does all that the built-in benchmark's ranks would, and writes their results.
func (r *run) playSteps() error {
	tuners, err := r.initCandidates()
	if err != nil {
		return err
	}
	defer func() { r.plugin.tuner = tuners[benchfile.GivenRules] }()
	results, err := os.Create(filepath.Join(r.folder, benchfile.ResultsName))
	if err != nil {
		return err
	}
	defer results.Close()
	for rank := range r.world {
		fmt.Fprintln(results, "rank", hostName(rank/r.perNode), 1, rank%r.perNode, "0000:00:00", r.gpuName())
	}
	const modelledRelease = 23000
	fmt.Fprintln(results, "ready", modelledRelease, r.machine.Nodes, r.machine.Ranks())

	patience := max(r.script.StepTimeout, time.Second)
	watchdog := time.AfterFunc(patience, func() {
		_ = os.WriteFile(filepath.Join(r.folder, benchfile.HungName), nil, 0o666) // else it counts as a crash
		os.Exit(1)
	})
	defer watchdog.Stop()
	for _, step := range r.script.Steps {
		watchdog.Reset(patience)
		r.plugin.tuner = tuners[step.Candidate]
		if err := r.playStep(step, results); err != nil {
			return err
		}
	}
	return nil
}

// initCandidates gives each candidate a communicator of the plugin that has read its rules.
func (r *run) initCandidates() ([]*host.Communicator, error) {
	p := r.plugin
	tuners := make([]*host.Communicator, len(r.script.Candidates))
	tuners[benchfile.GivenRules] = p.tuner
	for i := benchfile.NoRules + 1; i < len(tuners); i++ {
		if p.tuner == nil {
			return nil, errors.New("the plugin did not load, so no candidate can be forced")
		}
		err := errors.Join(
			p.host.Setenv("NCCL_TUNER_CONFIG_FILE", filepath.Join(r.folder, benchfile.CandidateName(i))),
			p.host.Setenv("NCCL_TUNER_CONFIG_DIGEST", ""))
		if err != nil {
			return nil, err
		}
		c, err := p.host.Init(p.commID()+uint64(i), r.machine.Nodes, r.machine.Ranks())
		if err != nil {
			return nil, err
		}
		tuners[i] = &c
	}
	return tuners, nil
}

func (r *run) playStep(step benchfile.Step, results io.Writer) error {
	chosen, err := r.choose(step.Collective, step.Bytes)
	if err != nil {
		return err
	}
	asked := r.script.Candidates[step.Candidate]
	pairApplied := asked.Pair == nccl.DefaultPair || chosen.forcedPair && asked.Covers(chosen.Pair)
	applied := pairApplied && (asked.Channels == 0 || asked.Channels == chosen.forcedChannels)
	micros := 0.0
	if applied && step.Calls > 0 {
		micros = r.truth.sample(step.Collective, step.Bytes, chosen.Setting, chosen.untouched)
		r.seconds += float64(step.Calls+1) * micros / 1e6
	}
	wrong := 0
	if applied && step.Check && chosen.wrong {
		wrong = 1
	}
	const unknownOffer = 0
	const unknownCell = -1
	cell := int(chosen.Algorithm)*nccl.NumProtocols + int(chosen.Protocol)
	if r.script.Switcher == "" {
		cell = unknownCell
		chosen.Channels = 0
	}
	const line = "step %.4f %d %t %d %d %d\n"
	_, err = fmt.Fprintf(results, line, micros, wrong, applied, unknownOffer, cell, chosen.Channels)
	return err
}
