// Package host drives nccltune-host, the C program that loads a tuner as NCCL
// does. It is how Go code gets answers from the real built library.
package host

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// NewestABI is the highest tuner version that the host knows.
const NewestABI = 6

// A Host is one process with at most one tuner. It is not safe for concurrent use.
type Host struct {
	// Log collects what the tuner has told NCCL's logger.
	Log []LogLine

	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Scanner
	stderr bytes.Buffer
}

// A LogLine is one call of the logger.
type LogLine struct {
	Warning bool
	Text    string
}

// Start runs the host program, with env added to this process's environment.
func Start(program string, env ...string) (*Host, error) {
	h := &Host{cmd: exec.Command(program)}
	h.cmd.Env = append(os.Environ(), env...)
	h.cmd.Stderr = &h.stderr
	in, err := h.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := h.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	h.in = in
	h.out = bufio.NewScanner(out)
	return h, h.cmd.Start()
}

// Close lets the process exit, without finalizing its communicators.
func (h *Host) Close() error {
	if h.cmd.ProcessState != nil {
		return nil
	}
	_ = h.in.Close()
	for h.out.Scan() {
		h.take(h.out.Text())
	}
	if err := h.cmd.Wait(); err != nil {
		return fmt.Errorf("the host process ended with %w: %s", err, strings.TrimSpace(h.stderr.String()))
	}
	return nil
}

func (h *Host) take(line string) {
	if rest, ok := strings.CutPrefix(line, "log "); ok {
		level, text, _ := strings.Cut(rest, " ")
		h.Log = append(h.Log, LogLine{level == "2", text})
	}
}

// ask sends a command and returns what follows its "ok".
func (h *Host) ask(command string) (string, error) {
	if strings.Contains(command, "\n") {
		return "", fmt.Errorf("a line break cannot be passed to the host: %q", command)
	}
	_, _ = io.WriteString(h.in, command+"\n") // a dead host shows below
	for h.out.Scan() {
		switch word, rest, _ := strings.Cut(h.out.Text(), " "); word {
		case "ok":
			return rest, nil
		case "error":
			return "", errors.New(rest)
		default:
			h.take(h.out.Text())
		}
	}
	return "", errors.Join(errors.New("the host process did not answer"), h.Close())
}

// Setenv sets a variable in the running host, as NCCL does for nccl.conf.
func (h *Host) Setenv(name, value string) error {
	_, err := h.ask("setenv " + name + "=" + value)
	return err
}

// Load opens a tuner at the highest ABI version it has, up to newest.
func (h *Host) Load(library string, newest int) (abi int, name string, err error) {
	reply, err := h.ask(fmt.Sprintf("load %d %s", newest, library))
	if err != nil {
		return 0, "", err
	}
	number, name, _ := strings.Cut(reply, " ")
	abi, err = strconv.Atoi(number)
	return abi, name, err
}

// LibraryPath is the file that the loader found for the tuner's name.
func (h *Host) LibraryPath() (string, error) { return h.ask("where -") }

// A Result is an ncclResult_t other than success.
type Result int

func (r Result) Error() string { return fmt.Sprintf("the tuner returned NCCL error %d", int(r)) }

// numbers parses a reply that starts with an ncclResult_t and has n more fields.
func (h *Host) numbers(command string, n int) ([]float64, error) {
	reply, err := h.ask(command)
	if err != nil {
		return nil, err
	}
	var values []float64
	for field := range strings.FieldsSeq(reply) {
		v, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	if len(values) != n+1 {
		return nil, fmt.Errorf("the host answered %q, so it is from another release", reply)
	}
	if values[0] != 0 {
		return nil, Result(values[0])
	}
	return values[1:], nil
}

// A Communicator is one rank's view of one.
type Communicator struct {
	host   *Host
	handle int
}

// Init creates a communicator.
func (h *Host) Init(id uint64, nodes, ranks int) (Communicator, error) {
	v, err := h.numbers(fmt.Sprintf("init %d %d %d", id, nodes, ranks), 1)
	if err != nil {
		return Communicator{}, err
	}
	return Communicator{h, int(v[0])}, nil
}

// Finalize destroys the communicator.
func (c Communicator) Finalize() error {
	_, err := c.host.numbers(fmt.Sprintf("finalize %d", c.handle), 0)
	return err
}

// A Query is one call of getCollInfo.
type Query struct {
	Collective nccl.Collective
	Bytes      uint64
	PipeOps    int
	RegBuff    int
	Costs      nccl.Costs
}

// An Answer is what the tuner left behind.
type Answer struct {
	Costs    nccl.Costs
	Channels int
}

// Ask calls getCollInfo.
func (c Communicator) Ask(q Query) (a Answer, err error) {
	command := fmt.Appendf(nil, "call %d %d %d %d %d", c.handle, q.Collective, q.Bytes, q.PipeOps, q.RegBuff)
	for _, row := range q.Costs {
		for _, cost := range row {
			command = strconv.AppendFloat(append(command, ' '), float64(cost), 'g', -1, 32)
		}
	}
	v, err := c.host.numbers(string(command), 1+nccl.NumAlgorithms*nccl.NumProtocols)
	if err != nil {
		return a, err
	}
	a.Channels = int(v[0])
	for cell, cost := range v[1:] {
		a.Costs[cell/nccl.NumProtocols][cell%nccl.NumProtocols] = float32(cost)
	}
	return a, nil
}
