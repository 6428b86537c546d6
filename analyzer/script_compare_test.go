package analyzer

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/nccltune/nccltune/analyzer/internal/traces/kineto/kinetotest"
	"github.com/nccltune/nccltune/internal/format/calllog"
)

func init() {
	fixtureCommands["steptraces"] = stepFixture(plainJob.writeTraces)
	fixtureCommands["steprecording"] = stepFixture(plainJob.writeRecording)
}

// A plainJob has two ranks and six steps. In each, both compute, rank 1 for longer, and then they
// all-reduce 4 MiB. The mean rank so waits half of late. Times are microseconds.
type plainJob struct {
	compute, late, transfer float64
	// launch makes its ids and its clock differ from those of other runs.
	launch    int
	firstStep int
}

const plainSteps = 6

func (j plainJob) step() float64 { return j.compute + j.late + j.transfer }

// stepFixture is `COMMAND FOLDER COMPUTE LATE TRANSFER`.
func stepFixture(write func(plainJob, string) error) scriptCommand {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		number := func(i int) float64 {
			n, err := strconv.ParseFloat(args[i], 64)
			ts.Check(err)
			return n
		}
		ts.Check(write(plainJob{compute: number(1), late: number(2), transfer: number(3)}, ts.MkAbs(args[0])))
	}
}

func writeBelow(folder, name, text string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600)
}

func (j plainJob) writeTraces(folder string) error {
	for rank, s := range kinetotest.Scripts(2) {
		for step := j.firstStep; step < j.firstStep+plainSteps; step++ {
			at := 1e6*float64(1+j.launch) + float64(step)*j.step()
			work := j.compute + float64(rank)*j.late
			s.Step(step, at, j.step())
			s.Run(kinetotest.Item{Name: "gemm", Launched: at, Start: at, Duration: work})
			s.AllReduce(at+10, at+work, at+j.step())
		}
		if err := writeBelow(folder, fmt.Sprintf("rank%d.json", rank), s.String()); err != nil {
			return err
		}
	}
	return nil
}

// writeRecording has a first step in which rank 0 waits a whole second.
func (j plainJob) writeRecording(folder string) error {
	for rank := range 2 {
		var text strings.Builder
		text.WriteString(calllog.LaunchTimingsHeader + "\n")
		for step := range plainSteps {
			start := float64(step) * j.step()
			micros := j.transfer + float64(1-rank)*j.late
			if step == 0 && rank == 0 {
				micros += 1e6
			}
			fmt.Fprintf(&text, "%.6f,1,node%d,%[2]d,%#x,%[2]d,2,2,allreduce,4194304,float32,ring,simple,4,%[4]d,%.3f,%.3f,%d,,0\n",
				float64(1000+100*j.launch)+start/1e6, rank, 0xa0+j.launch, step, micros, start, step+1)
		}
		name := fmt.Sprintf("timings_node%d_%d_1.csv", rank, 100+j.launch)
		if err := writeBelow(folder, name, text.String()); err != nil {
			return err
		}
	}
	return nil
}
