package tuning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/job/doctor"
	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/stats"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/benchfile"
	"github.com/nccltune/nccltune/internal/host"
)

// Needs says what Discover must find.
type Needs struct {
	// Shape is false where rules give the shapes.
	Shape bool
	// GPUs is false where nothing will be launched.
	GPUs bool
	// BadNodes says that some nodes may not work, so that no one node can tell the shape.
	BadNodes bool
}

// Discover finds what a plan leaves out and the built-in benchmark needs: its files, the job's
// libnccl, and the launcher and shape of a Slurm allocation or of this node.
func (s *Session) Discover(ctx context.Context, needs Needs) error {
	p := &s.Plan
	if len(p.Benchmark) > 0 || p.Job.Sweep {
		return s.reviewLaunchers()
	}
	var programErr, switcherErr error
	s.builtIn.Program, programErr = host.Locate(host.Benchmark)
	s.builtIn.Switcher, switcherErr = host.Locate(host.Switcher)
	_, datatypeErr := benchfile.ParseDatatype(p.Datatype)
	_, splitErr := benchfile.Groups(p.Split, 1)
	if err := cmp.Or(programErr, switcherErr, datatypeErr, splitErr); err != nil {
		return err
	}
	needs.Shape = needs.Shape && len(p.Shapes) == 0 && len(p.Workload) == 0 && len(p.Job.Command) == 0
	if err := s.findHosts(ctx, needs); err != nil {
		return err
	}
	if err := s.reviewLaunchers(); err != nil {
		return err
	}
	return s.findNCCL(needs)
}

func (s *Session) findHosts(ctx context.Context, needs Needs) error {
	p := &s.Plan
	nodes, _ := strconv.Atoi(cmp.Or(s.Env.Get("SLURM_JOB_NUM_NODES"), s.Env.Get("SLURM_NNODES")))
	allocated := s.Env.Get("SLURM_JOB_ID") != "" && nodes > 0
	var local int
	var noGPU error
	if len(p.Launcher) == 0 && (!allocated || nodes == 1) {
		local, noGPU = s.countGPUs(ctx)
	}
	// After salloc, this may be a login node.
	if allocated && len(p.Launcher) == 0 && (nodes > 1 || noGPU != nil) {
		p.Launcher = []string{"srun"}
	}
	switch {
	case len(p.Launcher) == 0:
		return s.useThisNode(local, noGPU, needs)
	case !needs.Shape || !allocated:
		return nil
	}
	srun := []string{"srun", "--nodes=1", "--ntasks=1"}
	if needs.BadNodes { // which may have no GPU, or hang when asked
		wait := int(min(p.Timeout/2, 30*time.Second).Seconds()) + 1
		srun = []string{
			"srun", fmt.Sprint("--nodes=", nodes), fmt.Sprint("--ntasks=", nodes), "--ntasks-per-node=1",
			"--no-kill", "--kill-on-bad-exit=0", fmt.Sprint("--wait=", wait),
		}
	}
	gpus, err := s.countGPUs(ctx, srun...)
	if err != nil {
		return err
	}
	return s.useShape(runner.Hosts{Count: nodes, GPUs: gpus}, "this Slurm allocation")
}

func (s *Session) useThisNode(gpus int, noGPU error, needs Needs) error {
	if noGPU != nil && (needs.GPUs || needs.Shape) {
		return noGPU
	}
	if needs.Shape {
		return s.useShape(runner.Hosts{Count: 1, GPUs: gpus}, "this node")
	}
	for _, shape := range s.Plan.Shapes {
		if noGPU == nil && shape.GPUs > gpus {
			return fmt.Errorf("the shape %s needs more GPUs than this node's %d; correct --shapes", shape, gpus)
		}
	}
	return nil
}

func (s *Session) useShape(hosts runner.Hosts, where string) error {
	if hosts.Ranks() < 2 {
		return errors.New(where + " has one GPU, and NCCL communicates only among two or more; " +
			"use a larger allocation, or give --launcher and --shapes")
	}
	s.Plan.Shapes = []runner.Hosts{hosts}
	s.Note(fmt.Sprintf("using %s: %s of %s", where, diag.Count(hosts.Count, "node"), diag.Count(hosts.GPUs, "GPU")))
	return nil
}

var gpuCount = regexp.MustCompile(`(?m)^gpus (\d{1,4})$`)

// countGPUs asks the driver, on this node or through a launcher. Of several answers it takes the usual one.
func (s *Session) countGPUs(ctx context.Context, launcher ...string) (int, error) {
	limited, cancel := context.WithTimeout(ctx, s.Plan.Timeout)
	defer cancel()
	probe := launch.Command{Argv: launcher, Env: s.Env}.Starting(s.builtIn.Program, "--gpus")
	cmd := exec.CommandContext(limited, probe.Argv[0], probe.Argv[1:]...)
	cmd.Env = probe.Env
	output, err := cmd.CombinedOutput()
	var counts []int
	for _, match := range gpuCount.FindAllSubmatch(output, -1) {
		count, _ := strconv.Atoi(string(match[1])) // the pattern allows only digits
		counts = append(counts, count)
	}
	if len(counts) > 0 {
		return stats.Quantile(append(counts, slices.Max(counts)), 0.5), nil // the upper median
	}
	cause, _, _ := strings.Cut(strings.TrimPrefix(string(output), host.Benchmark+": "), "\n")
	return 0, diag.Problem{
		Cause: "no GPU is found (" + cmp.Or(cause, fmt.Sprint(err)) + ")",
		Cure:  "run this on a GPU node or in a Slurm allocation with GPUs, or give --launcher and --shapes",
	}
}

func (s *Session) findNCCL(needs Needs) error {
	path, version := doctor.FindNCCL(s.Env, s.Plan.NCCL)
	switch {
	case path != "":
		s.Note("using NCCL " + version + " at " + path)
		s.builtIn.NCCL = path
		s.ncclRelease = version
	case len(s.Plan.Launcher) > 0 || !needs.GPUs: // the ranks may have what this node lacks, as in a container
		s.builtIn.NCCL = cmp.Or(s.Plan.NCCL, "libnccl.so.2")
	case s.Plan.NCCL != "":
		const cure = "give --nccl the path of libnccl.so.2"
		return diag.Problem{File: s.Plan.NCCL, Cause: "this is no NCCL library", Cure: cure}
	default:
		return diag.Problem{
			Cause: "no libnccl.so.2 is found beside the python3 on PATH, or on the loader's path",
			Cure:  "activate your job's environment, or name its library with --nccl",
		}
	}
	return nil
}
