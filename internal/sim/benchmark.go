package sim

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
)

var errWrong = errors.New("wrong results")

// benchmark prints nccl-tests' table.
func (r *run) benchmark() error {
	r.printHeading()
	wrong := 0
	for size := r.first; size <= r.last; {
		isWrong, err := r.row(size)
		if err != nil {
			fmt.Fprintf(r.out, "%s: %s\n", hostName(0), err)
			return err
		}
		if isWrong {
			wrong++
		}
		if r.factor > 1 {
			size *= uint64(r.factor)
		} else {
			size += r.step
		}
	}
	const footer = "# Out of bounds values : %d %s\n# Avg bus bandwidth    : %g\n#\n# Collective test concluded: %s\n"
	average := r.busBandwidth / float64(max(r.results, 1))
	if wrong > 0 {
		fmt.Fprintf(r.out, footer, wrong, "FAILED", average, r.collective.Benchmark())
		return errWrong
	}
	fmt.Fprintf(r.out, footer, 0, "OK", average, r.collective.Benchmark())
	return nil
}

func (r *run) printHeading() {
	step := fmt.Sprintf("%d(factor)", r.factor)
	if r.factor == 1 {
		step = fmt.Sprintf("%d(bytes)", r.step)
	}
	fmt.Fprintln(r.out, "# nccl-sim: these figures are SIMULATED; no GPU was involved")
	fmt.Fprintln(r.out, "# Collective test starting:", r.collective.Benchmark())
	fmt.Fprintf(r.out, "# nThread %d nGpus %d minBytes %d maxBytes %d step: %s ",
		r.threads, r.gpus, r.first, r.last, step)
	fmt.Fprintf(r.out, "warmup iters: %d iters: %d agg iters: 1 validation: %d graph: %d\n#\n# Using devices\n",
		r.warmups, r.iterations, r.check, r.graphs)
	for rank := range r.world {
		fmt.Fprintf(r.out, "#  Rank %2d Group %2d Pid %6d on %s device %2d [0000:00:00] %s\n",
			rank, rank%r.split, 1, hostName(rank/r.perNode), rank%r.perNode, r.gpuName())
	}
	for _, name := range []string{nccl.AlgorithmVariable, nccl.ProtocolVariable} {
		if value := r.getenv(name); value != "" {
			r.debug("INIT", name+" set by environment to "+value)
		}
	}
	const columns = "#%11s  %12s  %8s  %6s  %6s  %7s  %6s  %6s  %6s  %7[6]s  %6s  %6s  %6s\n"
	fmt.Fprintf(r.out, "#\n#%74s%31s\n", "out-of-place", "in-place")
	fmt.Fprintf(r.out, columns, "size", "count", "type", "redop", "root", "time", "algbw", "busbw", "#wrong")
	fmt.Fprintf(r.out, columns, "(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)", "")
}

func (r *run) gpuName() string {
	if r.replay != "" {
		return nccltests.SimulatedGPU + " by replay"
	}
	return fmt.Sprintf("%s H100 of cluster %d", nccltests.SimulatedGPU, r.cluster)
}

func (r *run) row(size uint64) (wrong bool, err error) {
	c := r.collective
	element := nccltests.TypeSize(r.datatype)
	shares := c.TunerBytes(1, r.machine.Ranks())
	share := size / element * element
	if shares > 1 {
		share = size / shares &^ 15
	}
	reduction := "sum"
	if c == nccl.Broadcast || c == nccl.AllGather {
		reduction = "none"
	}
	root := -1
	if c == nccl.Broadcast || c == nccl.Reduce {
		root = 0
	}
	size = share * shares
	fmt.Fprintf(r.out, "%12d  %12d  %8s  %6s  %6d", size, share/element, r.datatype, reduction, root)
	for range 2 {
		var chosen choice
		micros := 0.2 // no call is made
		if size > 0 {
			if chosen, err = r.choose(c, size); err != nil {
				return false, err
			}
			micros = r.truth.sample(c, size, chosen.Setting, chosen.untouched)
			r.seconds += float64(r.warmups+r.iterations+r.check) * micros / 1e6
			if err := r.plugin.play(c, size, chosen.Setting, micros); err != nil {
				return false, err
			}
		}
		check := "N/A"
		wrong = chosen.wrong && r.check > 0
		if wrong {
			check = "1"
		} else if r.check > 0 {
			check = "0"
		}
		bandwidth := float64(size) / micros / 1000
		bus := bandwidth * c.BusFactor(r.machine.Ranks())
		r.busBandwidth += bus
		r.results++
		fmt.Fprintf(r.out, "  %7s  %6s  %6s  %6s", fit(micros, 7), fit(bandwidth, 6), fit(bus, 6), check)
	}
	_, err = fmt.Fprintln(r.out)
	return wrong, err
}

// fit drops decimals as a number grows, as nccl-tests does.
func fit(v float64, width int) (s string) {
	for decimals := 2; decimals >= 0; decimals-- {
		if s = strconv.FormatFloat(v, 'f', decimals, 64); len(s) <= width {
			break
		}
	}
	return s
}
