package nogpu

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/csrc/nogpu/machine"
	"github.com/nccltune/nccltune/internal/format/nccltests"
)

// A runFolder holds all that a run leaves on disk, NCCL's shared memory included.
type runFolder struct {
	path      string
	variables []string // that put a process on the stand-in
}

// topologyFile is the same in every run, since a tuning resumes only under the same variables.
// cuda/shared_files.c finds it in the run's folder. By its name, diagnose knows that a log is simulated.
const topologyFile = "/dev/shm/nccl-nogpu-topology.xml"

func (f *runFolder) socket() string { return filepath.Join(f.path, "socket") }

func newRunFolder(library *library, m *machine.Machine) (*runFolder, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	standIn := filepath.Join(filepath.Dir(program), "nogpu", "lib", "libnvidia-ml.so.1")
	if _, err := os.Stat(standIn); err != nil {
		return nil, fmt.Errorf("%w; run make, and leave nccl-nogpu in the build folder", err)
	}
	path, err := os.MkdirTemp("", "nccl-nogpu-")
	if err != nil {
		return nil, err
	}
	f := &runFolder{path: path}
	f.setVariables(standIn, library, m)
	// They are searched from the last, and the many redirections are read only once.
	settings := strings.Join(slices.Concat(library.settings, describe(library, m)), "\n")
	err = errors.Join(
		os.WriteFile(filepath.Join(path, "settings"), []byte(settings+"\n"), 0o600),
		os.WriteFile(filepath.Join(path, filepath.Base(topologyFile)), []byte(m.Topology()), 0o600),
	)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	return f, nil
}

// describe writes the lines that cuda/settings.c reads.
func describe(library *library, m *machine.Machine) []string {
	number := map[bool]int{true: 1}
	lines := []string{
		"library " + library.path,
		// The name is how benchmarks' output is known to be simulated.
		"name " + nccltests.SimulatedGPU + " " + m.Name,
		fmt.Sprint("pid ", os.Getpid()),
		fmt.Sprint("gpus ", m.GPUs),
		fmt.Sprint("capability ", m.Capability),
		fmt.Sprint("memory ", m.Memory),
		fmt.Sprint("copy_limit ", m.CopyLimit),
		fmt.Sprint("nvswitch ", number[m.Interconnect == machine.NVSwitch]),
		fmt.Sprint("peer_access ", number[m.Interconnect != machine.HostOnly]),
		fmt.Sprint("hosts_per_nvlink_domain ", m.HostsPerNVLinkDomain),
	}
	for _, f := range m.Faults {
		if f.AtStart {
			lines = append(lines, fmt.Sprintf("%s_at_start %s", f.Effect, f.Node))
		}
	}
	return lines
}

func (f *runFolder) setVariables(standIn string, library *library, m *machine.Machine) {
	f.variables = []string{
		"NOGPU_RUN=" + f.path,
		fmt.Sprint("NOGPU_NICS=", m.NICs),
		fmt.Sprint("NOGPU_NIC_MBPS=", 1000*m.NICGigabits),
		// A sanitizer's runtime must stay first.
		"LD_PRELOAD=" + joinPaths(os.Getenv("LD_PRELOAD"), standIn),
		"LD_LIBRARY_PATH=" + joinPaths(filepath.Dir(standIn), filepath.Dir(library.path), os.Getenv("LD_LIBRARY_PATH")),
		"OMPI_MCA_btl_vader_backing_directory=" + f.path,

		// Every socket stays on loopback, and none has a fixed port.
		"NCCL_SOCKET_IFNAME=lo", "NCCL_SOCKET_FAMILY=AF_INET", "NCCL_IB_DISABLE=1", "NCCL_RAS_ENABLE=0",
		"OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_btl=self,vader", "HYDRA_IFACE=lo", "GLOO_SOCKET_IFNAME=lo",
	}
	f.setDefault("NCCL_TOPO_FILE", topologyFile)
	if m.NICs > 0 {
		f.setDefault("NCCL_NET_PLUGIN", "libnccl-net-nogpu.so")
	}
}

// setDefault leaves the user's value, unless an outer nccl-nogpu set it.
func (f *runFolder) setDefault(name, value string) {
	if os.Getenv(name) == "" || os.Getenv("NOGPU_RUN") != "" {
		f.variables = append(f.variables, name+"="+value)
	}
}

func joinPaths(paths ...string) string { return strings.Trim(strings.Join(paths, ":"), ":") }
