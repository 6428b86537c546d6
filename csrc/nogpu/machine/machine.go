// Package machine describes the simulated hardware: what NCCL finds there, how
// long its operations take, and what goes wrong. Every figure is invented.
package machine

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/tomlfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// Default is the built-in machine that gives every key its default.
const Default = "h100"

//go:embed *.toml
var builtIn embed.FS

// A Machine is a cluster of identical nodes. h100.toml explains each key.
type Machine struct {
	Base string `toml:"base"`

	Name                 string `toml:"name"`
	Capability           int    `toml:"capability"`
	GPUs                 int    `toml:"gpus"`
	Memory               Size   `toml:"memory"`
	Interconnect         string `toml:"interconnect"`
	NICs                 int    `toml:"nics"`
	NICGigabits          int    `toml:"nic_gigabits"`
	HostsPerNVLinkDomain int    `toml:"hosts_per_nvlink_domain"`
	CopyLimit            Size   `toml:"copy_limit"`

	Links          links      `toml:"link"`
	Algorithms     algorithms `toml:"algorithm"`
	Protocols      protocols  `toml:"protocol"`
	LaunchUS       float64    `toml:"launch_us"`
	ChannelUS      float64    `toml:"channel_us"`
	SendEfficiency float64    `toml:"send_efficiency"`

	Seed      uint64     `toml:"seed"`
	Noise     float64    `toml:"noise"`
	RunNoise  float64    `toml:"run_noise"`
	Slowdowns []Slowdown `toml:"slow"`
	Faults    []Fault    `toml:"fault"`
}

// The values of Interconnect.
const (
	NVSwitch = "nvswitch"
	PCIe     = "pcie"
	HostOnly = "host"
)

// A Size is a number of bytes, which may be written as "4MiB".
type Size uint64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := nccl.ParseSize(string(text))
	*s = Size(bytes)
	return err
}

// BuiltIn lists the names of the built-in machines.
func BuiltIn() []string {
	files, _ := builtIn.ReadDir(".")
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".toml"))
	}
	return names
}

// Load reads a built-in machine or a file. Keys that it leaves out are those of its base.
func Load(name string) (*Machine, error) {
	m, err := load(name)
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, diag.At(name, 0, err)
	}
	return m, nil
}

func load(name string) (*Machine, error) {
	lines, err := readLines(name)
	if err != nil {
		return nil, err
	}
	own := Machine{Base: Default}
	if err := decode(lines, &own); err != nil || name == Default {
		return &own, err
	}
	if !slices.Contains(BuiltIn(), own.Base) {
		return nil, diag.Problem{
			Line:  tomlfile.KeyLine(lines, "base"),
			Cause: "unknown base " + diag.Quote(own.Base),
			Cure:  "use one of " + strings.Join(BuiltIn(), ", "),
		}
	}
	m, err := load(own.Base)
	if err != nil {
		return nil, err
	}
	inherited := m.Slowdowns
	m.Slowdowns = nil
	err = decode(lines, m)
	m.Slowdowns = append(inherited, m.Slowdowns...)
	return m, err
}

func readLines(name string) ([]string, error) {
	text, err := builtIn.ReadFile(name + ".toml")
	if err != nil {
		text, err = os.ReadFile(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		cure := "name a machine file, or one of " + strings.Join(BuiltIn(), ", ")
		return nil, diag.Problem{Cause: "there is no such machine", Cure: cure}
	}
	return strings.Split(string(text), "\n"), err
}

func decode(lines []string, m *Machine) error {
	return tomlfile.Decode(lines, m, "csrc/nogpu/machine/"+Default+".toml lists the keys")
}

func (m *Machine) check() error {
	const maxGPUs = 16
	checks := []struct {
		holds bool
		rule  string
	}{
		{m.GPUs >= 1 && m.GPUs <= maxGPUs, fmt.Sprintf("gpus must be from 1 to %d", maxGPUs)},
		{m.NICs >= 0 && m.NICs <= m.GPUs, "nics must be from 0 to the number of GPUs"},
		{m.Name != "" && !strings.Contains(m.Name, "\n"), "name must be one line of text"},
		{slices.Contains([]string{NVSwitch, PCIe, HostOnly}, m.Interconnect), "interconnect must be nvswitch, pcie or host"},
		{m.Noise >= 0 && m.RunNoise >= 0, "noise and run_noise must not be negative"},
		{m.hasBandwidth(), "every gbps, channel_gbps and efficiency must be above 0"},
		{!slices.ContainsFunc(m.Slowdowns, Slowdown.isInvalid), "each [[slow]] needs times above 0, and a link two hosts"},
		{!slices.ContainsFunc(m.Faults, Fault.isInvalid), "each [[fault]] needs an effect: hang, crash or corrupt; " +
			"and with at_start, a node and one of the first two"},
	}
	for _, c := range checks {
		if !c.holds {
			return diag.Problem{Cause: c.rule, Cure: "correct the value"}
		}
	}
	return nil
}
