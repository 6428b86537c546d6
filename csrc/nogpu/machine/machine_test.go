package machine

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

func loadText(t *testing.T, text string) (*Machine, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.toml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func TestBuiltInMachinesDescribeTheirNodes(t *testing.T) {
	require.Equal(t, []string{"gb200", "h100", "pcie"}, BuiltIn())
	for _, name := range BuiltIn() {
		m, err := Load(name)
		require.NoError(t, err)
		topology := m.Topology()
		require.NoError(t, xml.Unmarshal([]byte(topology), new(struct{})))
		assert.Equal(t, m.GPUs, strings.Count(topology, "<gpu "), name)
		assert.Equal(t, m.NICs, strings.Count(topology, "<net "), name)
	}
}

func TestAFileChangesOnlyWhatItNames(t *testing.T) {
	m, err := loadText(t, "\ufeffbase = 'pcie'\r\n[link]\r\nshm = { gbps = 1.0 }\r\n[[slow]]\r\nnode = 'node1'\r\ntimes = 3\r\n")
	require.NoError(t, err)
	assert.Equal(t, 4, m.GPUs)
	assert.Equal(t, link{LatencyUS: 3, GBps: 1, ChannelGBps: 6}, m.Links.SharedMemory)

	o := Operation{
		Collective: nccl.Broadcast, Setting: nccl.Setting{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL128}, Channels: 2},
		Bytes: 1 << 20, Nodes: 1, Hosts: []string{"node1", "node1"}, Hops: []Hop{{"node1", "node1", SharedMemory}}, Share: 1,
	}
	us, medium := m.Duration(o)
	assert.Equal(t, SharedMemory, medium)
	const ownAndInherited = 3 * 2
	assert.InDelta(t, ownAndInherited*(4+2*0.05+3+1048.576/0.95), us, 1e-6)
}

func TestBadFilesNameTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"\nnosie = 0.1":                  `m.toml:2: unknown key "nosie"`,
		"base = 'a100'":                  `m.toml:1: unknown base "a100"; use one of gb200, h100, pcie`,
		"gpus = 17":                      "gpus must be from 1 to 16",
		"[[fault]]\npair = 'rign/ll'":    `unknown algorithm "rign"`,
		"[[fault]]\neffect = 'explode'":  "hang, crash or corrupt",
		"[[slow]]\nlink = ['a']":         "a link two hosts",
		"[link]\nnet = { gbps = 0.0 }\n": "must be above 0",
	} {
		_, err := loadText(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAMistypedNameListsTheMachines(t *testing.T) {
	_, err := Load("pci")
	assert.EqualError(t, err, "pci: there is no such machine; name a machine file, or one of gb200, h100, pcie")
}

func FuzzLoad(f *testing.F) {
	f.Add("base = 'pcie'\ngpus = 3\nnics = 1\nname = 'A <b>'\nmemory = '4GiB'\n[link]\nshm = { gbps = 1.0 }\n")
	f.Add("[[slow]]\nlink = ['a', 'b']\ntimes = 3\n[[fault]]\npair = 'ring/ll'\neffect = 'hang'\n")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := loadText(t, text)
		if err != nil {
			assert.ErrorContains(t, err, "m.toml")
			return
		}
		topology := m.Topology()
		require.NoError(t, xml.Unmarshal([]byte(topology), new(struct{})))
		assert.Equal(t, m.GPUs, strings.Count(topology, "<gpu "))
	})
}
