package health_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/health"
	"github.com/nccltune/nccltune/analyzer/internal/health/healthtest"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/analyzer/internal/health/view"
	"github.com/nccltune/nccltune/internal/nccl"
)

// diagnose takes the text of each file.
func diagnose(t *testing.T, files ...string) *health.Report {
	t.Helper()
	options := read.Options{Stdin: strings.NewReader(files[0])}
	path := "-"
	if len(files) > 1 {
		path = t.TempDir()
		for i, text := range files {
			require.NoError(t, os.WriteFile(filepath.Join(path, fmt.Sprintf("%03d.log", i)), []byte(text), 0o600))
		}
	}
	in, err := read.Paths([]string{path}, options)
	require.NoError(t, err)
	return health.Diagnose(in)
}

// found reads "no_gdr node1" for each finding.
func found(r *health.Report) (all []string) {
	for _, f := range r.Findings {
		all = append(all, strings.TrimSpace(string(f.Kind)+" "+strings.Join(f.Hosts, " ")))
	}
	return all
}

// An edit spoils a log.
type edit func(log string) string

// rewrite maps the messages of the hosts that match a pattern. It is told what stands before each.
func rewrite(hosts string, with func(head, message string) string) edit {
	chosen := regexp.MustCompile(`^` + hosts + `:`)
	return func(log string) string {
		lines := strings.Split(log, "\n")
		for i, line := range lines {
			if head, message, found := strings.Cut(line, " INFO "); found && chosen.MatchString(head) {
				lines[i] = head + " INFO " + with(head+" INFO ", message)
			}
		}
		return strings.Join(lines, "\n")
	}
}

func change(hosts, pattern, replacement string) edit {
	old := regexp.MustCompile(pattern)
	return rewrite(hosts, func(_, message string) string { return old.ReplaceAllString(message, replacement) })
}

// say adds a message to each process of the hosts.
func say(hosts, added string) edit {
	return rewrite(hosts, func(head, message string) string {
		if strings.HasPrefix(message, "cudaDriverVersion") {
			return message + "\n" + head + added
		}
		return message
	})
}

func set(hosts, name, value string) edit { return say(hosts, name+" set by environment to "+value) }

func drop(pattern string) edit { return change(all, pattern+`.*`, "") }

func script(line string) edit { return func(log string) string { return line + "\n" + log } }

func onGPU(name string) edit {
	return script("#  Rank  0 Group  0 Pid 1 on node0 device  0 [0x1b] " + name)
}

const all = `node\d`

var (
	oneNode    = healthtest.Job{Hosts: 1, GPUs: 8}
	threeNodes = healthtest.Job{Hosts: 3, GPUs: 2}
	withGraph  = healthtest.Job{Hosts: 3, GPUs: 2, Graph: true}

	toSockets = []edit{
		change(all, `NET/IB : Using.*`, "NET/IB : No device found."), change(all, `Using network IB`, "Using network Socket"),
		change(all, `NET/IB/\d/GDRDMA`, "NET/Socket/0"),
	}
	toSHM  = change(all, `P2P/CUMEM`, "SHM/direct/direct")
	noNVLS = change(all, `support is available`, "support is not available")
)

const everyHost = " node0 node1 node2"

type scenario struct {
	name  string
	job   healthtest.Job
	edits []edit
	// want is the findings, and cure a part of the first one's.
	want []string
	cure string
}

func (s scenario) log() string {
	log := s.job.Log()
	for _, spoil := range s.edits {
		log = spoil(log)
	}
	return log
}

func fault(name string, job healthtest.Job, want, cure string, edits ...edit) scenario {
	return scenario{name, job, edits, []string{want}, cure}
}

func sound(name string, job healthtest.Job, edits ...edit) scenario {
	return scenario{name: name, job: job, edits: edits}
}

var networkScenarios = []scenario{
	sound("three nodes", withGraph),
	sound("sockets on one node", oneNode, toSockets...),
	fault("sockets", threeNodes, "socket_fallback"+everyHost, "/dev/infiniband", toSockets...),
	fault("sockets by a variable", threeNodes, "socket_fallback"+everyHost, "Unset NCCL_IB_DISABLE",
		append(toSockets, set(all, "NCCL_IB_DISABLE", "1."))...),
	fault("sockets on Slingshot", threeNodes, "socket_fallback"+everyHost, "Slingshot interfaces",
		append(toSockets, say(all, "NET/Socket : Using [0]hsn0:10.0.0.1<0>"))...),
	fault("sockets before a first call", threeNodes, "socket_fallback"+everyHost, "ibv_devinfo",
		append(toSockets, drop("Channel"))...),
	fault("FastSocket", threeNodes, "socket_fallback"+everyHost, "TCP too",
		change(all, `Using network IB`, "Using network FastSocket"), change(all, `NET/IB/\d/GDRDMA`, "NET/FastSocket/0")),
	fault("libfabric over TCP", threeNodes, "socket_fallback"+everyHost, "FI_PROVIDER",
		say(all, "NET/OFI Selected Provider is tcp (found 2 nics)"), change(all, "/GDRDMA", "")),

	fault("no GPUDirect on a host", threeNodes, "no_gdr node1", "nvidia-peermem", change("node1", "/GDRDMA", "")),
	fault("no GPUDirect on a NIC", threeNodes, "no_gdr node2", "too far",
		change("node2", "IB/1/GDRDMA", "IB/1"), say("node2", "GPU Direct RDMA Disabled for GPU 1 / HCA 1 (distance 6 > 4)")),
	sound("no GPUDirect on sends", threeNodes, change(all, `\[send\] via NET/IB/(\d)/GDRDMA`, "[send] via NET/IB/${1}")),
	sound("no GPUDirect on a GeForce", threeNodes, change(all, "/GDRDMA", ""), onGPU("NVIDIA GeForce RTX 4090")),

	fault("a NIC missing", threeNodes, "missing_nic node2", "ibstat", change("node2", ` \[1\]mlx5_1:1/IB`, "")),
	sound("a NIC more", threeNodes, change("node2", ` \[RO\]`, " [2]mlx5_9:1/RoCE [RO]")),
	sound("NICs of other names", threeNodes, change("node2", `mlx5_1`, "mlx5_7")),
	fault("RoCE among InfiniBand", threeNodes, "mixed_nics"+everyHost, "NCCL_IB_HCA", change(all, `mlx5_1:1/IB`, "mlx5_1:1/RoCE")),
	fault("a slow NIC", withGraph, "hosts_differ node1", "alike", change("node1", `NET\[50.0\] - NET/0-1`, "NET[25.0] - NET/0-1")),

	fault("a network plugin missing", threeNodes, "missing_plugin"+everyHost, "ldd", set(all, "NCCL_NET_PLUGIN", "ofi")),
	sound("no network plugin wanted", threeNodes, set(all, "NCCL_NET_PLUGIN", "none")),
	fault("a tuner missing", oneNode, "missing_plugin node0", "ldd", change(all, "libnccl-tuner.so", "libmine.so")),

	fault("one CPU", threeNodes, "cpu_binding node0", "--bind-to none", change("node0", "to 0-31", "to 5")),
	fault("the wrong socket", threeNodes, "cpu_binding node1", "--cpu-bind=none", change("node1", "Setting affinity.*",
		"ncclTopoGetCpuAffinity: Affinity for GPU 0 is empty, ignoring. (GPU affinity = 32-63 ; CPU affinity = 0-7).")),
	sound("one CPU on one node", oneNode, change(all, "to 0-31", "to 5")),
}

var nvlinkScenarios = []scenario{
	sound("one node", healthtest.Job{Hosts: 1, GPUs: 8, Graph: true}),
	fault("shared memory on NVSwitches", oneNode, "shm_fallback node0", "fabric manager", toSHM),
	fault("shared memory by a variable", oneNode, "shm_fallback node0", "Unset NCCL_P2P_DISABLE",
		toSHM, noNVLS, set(all, "NCCL_P2P_LEVEL", "LOC")),
	sound("shared memory on PCIe", oneNode, toSHM, noNVLS),
	sound("shared memory with NVLS forced", oneNode, toSHM, set(all, "NCCL_NVLS_ENABLE", "1.")),

	fault("NVLS turned off", oneNode, "nvls_off node0", "SGLang", drop("NVLS multicast"), set(all, "NCCL_NVLS_ENABLE", "0.")),
	sound("NVLS turned off on A100s", oneNode,
		drop("NVLS multicast"), set(all, "NCCL_NVLS_ENABLE", "0."), change(all, "CUMEM", "CUMEM/read")),
	fault("NVLS missing on a host", healthtest.Job{Hosts: 2, GPUs: 8}, "nvls_off node1", "fabric manager",
		change("node1", `support is available`, "support is not available")),
	sound("no NVLS anywhere", oneNode, noNVLS),
	fault("no NVLS on H800s", oneNode, "nvls_off node0", "fabric manager", noNVLS, onGPU("NVIDIA H800")),
	fault("no NVLS on H20s", oneNode, "nvls_off node0", "fabric manager", noNVLS, onGPU("NVIDIA H20")),
	sound("no NVLS on PCIe cards", oneNode, noNVLS, onGPU("NVIDIA H800 PCIe")),

	fault("an NVLink domain unused", threeNodes, "mnnvl_off"+everyHost, "NCCL_CUMEM_ENABLE", set(all, "NCCL_CUMEM_ENABLE", "0."),
		say(all, "MNNVL busId 0x1 fabric UUID a1.b2 cliqueId 0x7ffe state 3 healthMask 0x0")),
	sound("no NVLink domain", threeNodes, say(all, "MNNVL busId 0x1 fabric UUID 0.0 cliqueId 0x0 state 3 healthMask 0x0")),

	fault("one ring", oneNode, "wrong_topology node0", "NCCL_TOPO_FILE", change(all, "16 coll", "2 coll")),
	sound("one ring on purpose", oneNode, change(all, "16 coll", "2 coll"), set(all, "NCCL_MAX_NCHANNELS", "2.")),
	fault("a GPU with fewer NVLinks", withGraph, "wrong_topology node0", "nvlink -s",
		func(log string) string { return strings.Replace(log, "NVL[370.8]", "NVL[247.2]", 1) }),
	fault("no topology file", oneNode, "wrong_topology node0", "Correct the path",
		set(all, "NCCL_TOPO_FILE", "/t.xml"), say(all, "Could not open XML topology file /t.xml : No such file or directory")),
}

var variableScenarios = []scenario{
	fault("a refused value", oneNode, "invalid_variable node0", "whole number",
		say(all, "Invalid value big for NCCL_BUFFSIZE, using default -2.")),
	fault("a size with a unit", oneNode, "invalid_variable node0", "4M as 4", set(all, "NCCL_BUFFSIZE", "8.")),
	fault("an unknown algorithm", oneNode, "invalid_variable node0", "Correct the name", set(all, "NCCL_ALGO", "Rnig")),
	sound("known algorithms", oneNode, set(all, "NCCL_ALGO", "ring,NVLSTree,collnetdirect"), set(all, "NCCL_PROTO", "^LL128")),
	fault("true for 1", oneNode, "invalid_variable", "Write 1", set(all, "NCCL_CROSS_NIC", "0."), script("NCCL_CROSS_NIC=true")),
	fault("an unknown level", oneNode, "invalid_variable", "PHB", script("+ export NCCL_NET_GDR_LEVEL=phb")),
	fault("a lost letter", oneNode, "misspelt_variable", "NCCL_NET_GDR_LEVEL", script("-e CCL_NET_GDR_LEVEL=PHB")),
	fault("a letter more", oneNode, "misspelt_variable", "NCCL_IB_DISABLE,", script("NCCL_IB_DISABLED=1")),
	fault("a lost word", oneNode, "misspelt_variable", "NCCL_NET_GDR_LEVEL", script("NCCL_GDR_LEVEL=SYS")),
	sound("other programs' variables", oneNode, script("NCCL_VERSION=2.27.3 NCCL_HOME=/n NCCL_ASYNC_ERROR_HANDLING=1 "+
		"NCCL_BLOCKING_WAIT=1 NCCL_TIMEOUT=9 NCCL_IB_HCA1=a NCCL_FASTRAK_IFNAME=e CCL_ALLREDUCE=ring NCCL_P2P_LEVEL=$L")),

	fault("mixed releases", threeNodes, "mixed_releases node2", "same image", change("node2", "2.27.3", "2.26.2")),
	fault("another release on one rank", threeNodes, "mixed_releases node1", "same image", change("node1:4001", "2.27.3", "2.26.2")),
	fault("a mismatch that NCCL saw", threeNodes, "mixed_releases node0", "same image",
		say("node0", "Mismatched NCCL version detected : rank 2 version 22602 rank 0 version 22703")),
	sound("two copies in each process", threeNodes, say("node1", "NCCL version 2.18.1+cuda12.1"),
		change("node[02]", "Using network IB", "NCCL version 2.18.1+cuda12.1")),
	fault("mixed drivers", threeNodes, "hosts_differ node0", "alike", change("node0", "12080", "12040")),
	fault("a variable that differs", threeNodes, "hosts_differ node1", "nccl.conf",
		set("node[02]", "NCCL_IB_TC", "106."), set("node1", "NCCL_IB_TC", "10.")),
	fault("a variable on one host", threeNodes, "hosts_differ node2", "mpirun -x", set("node2", "NCCL_CROSS_NIC", "1.")),
	fault("a variable on all but one", threeNodes, "hosts_differ node2", "mpirun -x", set("node[01]", "NCCL_CROSS_NIC", "1.")),
	sound("a variable that rank 0 reads", threeNodes, set("node0", "NCCL_ALGO", "Ring")),
	sound("a host's own variable", threeNodes, change("node1", "to eth0", "to ens3")),
}

func TestEachFaultIsFoundAndItsHarmlessTwinIsNot(t *testing.T) {
	for _, scenarios := range [][]scenario{networkScenarios, nvlinkScenarios, variableScenarios} {
		for _, s := range scenarios {
			t.Run(s.name, func(t *testing.T) {
				log := s.log()
				r := diagnose(t, log)
				require.Equal(t, s.want, found(r))
				if s.want == nil {
					return
				}
				f := r.Findings[0]
				assert.Contains(t, f.Cure, s.cure)
				assert.NotEmpty(t, f.Cost)
				assert.Contains(t, strings.Split(log, "\n")[f.Evidence[0].Line-1], f.Evidence[0].Text)
			})
		}
	}
}

func TestWhatMayBeTheHardwareIsOnlyANote(t *testing.T) {
	twoNodes := healthtest.Job{Hosts: 2, GPUs: 8}
	assert.Empty(t, diagnose(t, twoNodes.Log()).Notes)
	for note, spoil := range map[string]edit{
		"8 GPUs share 1 NIC":    change(all, ` \[[1-7]\]mlx5_\d:1/IB`, ""),
		"threads of one core":   change(all, "to 0-31", "to 0,64"),
		"NVLS is not available": noNVLS,
	} {
		r := diagnose(t, spoil(twoNodes.Log()))
		assert.Empty(t, found(r), note)
		require.Len(t, r.Notes, 1, note)
		assert.Contains(t, r.Notes[0], note)
	}
}

// Before NCCL 2.20 no line counts the nodes, and a rank in the middle of a ring never touches the network.
func TestOneRankOfAnOldReleaseIsNotTakenForOneNode(t *testing.T) {
	log := healthtest.Job{Hosts: 2, GPUs: 8, Graph: true}.RankLog(3)
	for _, spoil := range []edit{drop(`comm \S+ rank 3 nRanks`), drop("Channel.*NET"), change(all, "16 coll", "2 coll")} {
		log = spoil(log)
	}
	table := healthtest.Table{
		Collective: nccl.AllReduce, Hosts: []string{"node0", "node1"}, GPUs: 8, GPU: "A GPU",
		Last: 4 << 30, BusGBps: 360, Log: log,
	}
	r := diagnose(t, table.Text())
	assert.Empty(t, found(r))
	require.Len(t, r.Benchmarks, 1)
	assert.Equal(t, "allreduce on 2x8", r.Benchmarks[0].Title())
	require.Len(t, r.Benchmarks[0].References, 2)
	assert.Equal(t, "of a node's 8 NICs", r.Benchmarks[0].References[1].What)
}

func TestAnEnvironmentInAFileOfItsOwnIsChecked(t *testing.T) {
	const environment = "NCCL_IB_DISABLED=1\nNCCL_CROSS_NIC=true\n"
	log := set(all, "NCCL_CROSS_NIC", "0.")(oneNode.Log())
	assert.Equal(t, []string{"misspelt_variable", "invalid_variable"}, found(diagnose(t, environment, log)))

	other := healthtest.Job{Hosts: 1, GPUs: 8, ID: 1}.Log()
	assert.Equal(t, []string{"misspelt_variable"}, found(diagnose(t, environment, log, other)))

	_, err := read.Paths([]string{"-"}, read.Options{Stdin: strings.NewReader(environment)})
	assert.ErrorContains(t, err, "NCCL_DEBUG=INFO")
}

func TestTheVerdictOnAJobThatWarnedSaysSo(t *testing.T) {
	const warning = "node0:4000:4100 [0] misc/shmutils.cc:93 NCCL WARN Error while attaching to shared memory\n"
	assert.NotContains(t, diagnose(t, oneNode.Log()).Verdict(), "warnings")
	assert.Contains(t, diagnose(t, oneNode.Log()+warning).Verdict(), "NCCL printed warnings")
}

func TestAFileForEachRankIsOneJob(t *testing.T) {
	withoutIDs := change(all, ` commId \S+`, "")
	for _, vintage := range []edit{script(""), withoutIDs} {
		var files []string
		for rank := range 6 {
			files = append(files, vintage(change("node2", "2.27.3", "2.26.2")(threeNodes.RankLog(rank))))
		}
		r := diagnose(t, files...)
		assert.Equal(t, 1, r.Runs)
		require.Equal(t, []string{"mixed_releases node2"}, found(r))
		assert.Equal(t, "ranks 4, 5", r.Findings[0].Ranks.String())
	}
}

func TestSeparateRunsAreNotCompared(t *testing.T) {
	other := healthtest.Job{Hosts: 3, GPUs: 2, ID: 1}.Log()
	other = strings.ReplaceAll(change(all, "2.27.3", "2.26.2")(other), "node", "other")
	withoutIDs := change(`\w+`, ` commId \S+`, "")
	for _, files := range [][]string{
		{threeNodes.Log(), other},
		{threeNodes.Log() + other},
		{withoutIDs(threeNodes.Log()), withoutIDs(other)},
	} {
		r := diagnose(t, files...)
		assert.Equal(t, 2, r.Runs)
		assert.Empty(t, found(r))
	}
}

// tear interleaves the ranks' output in blocks, as the buffers of their standard output do, with a program's own lines.
func tear(random *rand.Rand, outputs []string) string {
	var log strings.Builder
	for len(outputs) > 0 {
		i := random.IntN(len(outputs))
		block := min(len(outputs[i]), 1024+random.IntN(3072))
		log.WriteString(outputs[i][:block])
		log.WriteString([]string{"", "", "\n", "step 7 of 100, loss 2.5\n"}[random.IntN(4)])
		if outputs[i] = outputs[i][block:]; outputs[i] == "" {
			outputs = append(outputs[:i], outputs[i+1:]...)
		}
	}
	return log.String()
}

func TestTornLogsOfSoundJobsGetNoFinding(t *testing.T) {
	saysTorn := false
	for _, job := range []healthtest.Job{{Hosts: 2, GPUs: 1, Graph: true}, withGraph, {Hosts: 1, GPUs: 6, Graph: true}} {
		var outputs []string
		for rank := range job.Hosts * job.GPUs {
			log := set(all, "NCCL_CROSS_NIC", "1.")(job.RankLog(rank))
			outputs = append(outputs, set(all, "NCCL_ALGO", "Ring,Tree")(log))
		}
		for seed := range uint64(seeds) {
			r := diagnose(t, tear(rand.New(rand.NewPCG(seed, 1)), slices.Clone(outputs)))
			require.Empty(t, r.Findings, "%+v, seed %d", job, seed)
			saysTorn = saysTorn || strings.Contains(strings.Join(r.Limits, " "), "torn lines")
		}
	}
	assert.True(t, saysTorn)
}

const seeds = 30

func TestAThousandRanksFitAScreen(t *testing.T) {
	var log strings.Builder
	job := healthtest.Job{Hosts: 128, GPUs: 8}
	for rank := range 1024 {
		own, _, _ := strings.Cut(job.RankLog(rank), "Channel 08")
		own = strings.Replace(own, "to eth0", fmt.Sprint("to eth", rank/8), 1)
		if rank/8%3 == 0 {
			own = strings.ReplaceAll(own, "/GDRDMA", "")
		}
		log.WriteString(own + "\n")
	}
	r := diagnose(t, log.String())
	require.Len(t, r.Findings, 1)
	assert.Equal(t, 43*8, r.Findings[0].RankCount)
	lines := strings.Split(view.View{Report: r}.Terminal(), "\n")
	assert.Less(t, len(lines), 40)
	for _, line := range lines {
		assert.LessOrEqual(t, len(line), 120, line)
	}
}
