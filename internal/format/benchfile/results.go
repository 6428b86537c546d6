package benchfile

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Results are what rank 0 has written, as far as the launch got.
type Results struct {
	Ranks []Rank
	// NCCLVersion is empty unless the launch got as far as its first step.
	NCCLVersion string
	// Shape is that of rank 0's group. Its nodes are known only to a launch that switches.
	Shape nccl.Shape
	Steps []Result
}

// A Rank is a process and its GPU.
type Rank struct {
	Host, Bus, GPU string
	PID, Device    int
}

// A Result is one step's.
type Result struct {
	TooLarge bool
	Micros   float64
	Wrong    int
	Applied  bool
	Offered  []nccl.Pair
	Ran      nccl.Setting
}

// ParseResults leaves out a last line that was cut short.
func ParseResults(name, text string) (Results, error) {
	var r Results
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !strings.HasSuffix(line, "\n") {
			break
		}
		if err := r.add(strings.TrimSuffix(line, "\n")); err != nil {
			const cure = "use the nccltune-bench that came with this nccltune, on every node"
			return r, diag.Problem{File: name, Line: number, Cause: "the line cannot be read: " + err.Error(), Cure: cure}
		}
	}
	return r, nil
}

func (r *Results) add(line string) (err error) {
	kind, rest, _ := strings.Cut(line, " ")
	switch kind {
	case "rank":
		const wordsBeforeName = 4
		words := strings.SplitN(rest, " ", wordsBeforeName+1)
		rank := Rank{GPU: words[len(words)-1]}
		_, err = fmt.Sscan(rest, &rank.Host, &rank.PID, &rank.Device, &rank.Bus)
		r.Ranks = append(r.Ranks, rank)
	case "ready":
		var version int
		_, err = fmt.Sscan(rest, &version, &r.Shape.Nodes, &r.Shape.Ranks)
		r.NCCLVersion = fmt.Sprintf("%d.%d.%d", version/10000, version/100%100, version%100)
	case "too-large":
		r.Steps = append(r.Steps, Result{TooLarge: true, Ran: nccl.DefaultSetting})
	case "step":
		var step Result
		step, err = parseStep(rest)
		r.Steps = append(r.Steps, step)
	default:
		err = fmt.Errorf("it begins with %s", diag.Quote(kind))
	}
	return err
}

func parseStep(text string) (Result, error) {
	step := Result{Ran: nccl.DefaultSetting}
	var offered uint32
	var ran int
	_, err := fmt.Sscan(text, &step.Micros, &step.Wrong, &step.Applied, &offered, &ran, &step.Ran.Channels)
	for cell := range nccl.NumAlgorithms * nccl.NumProtocols {
		pair := nccl.Pair{
			Algorithm: nccl.Algorithm(cell / nccl.NumProtocols),
			Protocol:  nccl.Protocol(cell % nccl.NumProtocols),
		}
		if offered>>cell&1 != 0 {
			step.Offered = append(step.Offered, pair)
		}
		if cell == ran {
			step.Ran.Pair = pair
		}
	}
	return step, err
}
