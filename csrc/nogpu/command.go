// Package nogpu is nccl-nogpu, the test rig that runs a command on unmodified
// libnccl with no GPU. docs/stand-in.md says what is real in it, and what is not.
//
// Inside each process, the C library in cuda/ stands in for CUDA. It hands each
// of NCCL's kernels to this program, which plays the GPUs of the whole cluster.
package nogpu

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/nccltune/nccltune/csrc/nogpu/machine"
)

// Exit statuses of its own. Any other is the command's.
const (
	statusUnusable = 2
	// StatusFailed means that a kernel did what would hang or crash a GPU.
	StatusFailed = 70
)

type options struct {
	prefix, machine, truth string
	command                []string
}

// Main runs nccl-nogpu with the given arguments, less the program's name, and returns its exit status.
func Main(args []string, stderr io.Writer) int {
	o, err := parse(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil {
		return statusUnusable
	}
	status, err := run(o, stderr)
	if err != nil {
		fmt.Fprintln(stderr, "nccl-nogpu:", err)
		return statusUnusable
	}
	return status
}

func parse(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("nccl-nogpu", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.prefix, "nccl", "", "the `prefix` of an NCCL with debug information, such as conda-forge's")
	flags.StringVar(&o.machine, "machine", machine.Default,
		"a machine `file` in TOML, or one of "+strings.Join(machine.BuiltIn(), ", "))
	flags.StringVar(&o.truth, "truth", "", "write every operation of every rank to this CSV `file`")
	flags.Usage = func() {
		fmt.Fprint(stderr, "usage: nccl-nogpu --nccl PREFIX [--machine FILE.toml] [--truth FILE.csv] -- COMMAND...\n\n",
			"Runs a command and its children on stock NCCL with no GPU. All times are simulated.\n",
			"Put a launcher inside the command: NOGPU_RANKS_PER_NODE then shares its ranks out among nodes.\n\n")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.command = flags.Args()
	if o.prefix == "" || len(o.command) == 0 {
		flags.Usage()
		return o, errors.New("no NCCL or no command")
	}
	return o, nil
}

func run(o options, stderr io.Writer) (int, error) {
	hardware, err := machine.Load(o.machine)
	if err != nil {
		return 0, err
	}
	library, err := openLibrary(o.prefix)
	if err != nil {
		return 0, err
	}
	folder, err := newRunFolder(library, hardware)
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(folder.path)
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: folder.socket()})
	if err != nil {
		return 0, fmt.Errorf("%w; is TMPDIR too long?", err)
	}
	defer listener.Close()
	truth, err := createTruth(o.truth)
	if err != nil {
		return 0, err
	}

	// Kernels hand over to each other all the time, which costs least on one thread.
	runtime.GOMAXPROCS(1)
	gpus := newCluster(hardware, library.layout, truth, stderr)
	go gpus.serve(listener)
	status, err := execute(o.command, folder.variables)
	if gpus.failed.Load() {
		status = StatusFailed
	}
	return status, errors.Join(err, truth.close())
}

// execute runs a command to its end, and returns its status as a shell would.
func execute(command, variables []string) (int, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), variables...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // it may have ended already
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if wait, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
