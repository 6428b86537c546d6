//go:build realnccl

package realnccl

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// The nodes share this host, and the stand-in tells them apart by their names.
const slurmNodes = 3

const slurmConf = `ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={dir}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={dir}
SlurmdSpoolDir={dir}/%n
SlurmctldPidFile={dir}/controller.pid
SlurmdPidFile={dir}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
`

// A slurm is a private cluster of real daemons, on loopback, with its own key, folder and ports.
type slurm struct {
	dir string
	// env leads Slurm's commands to it.
	env []string
}

// startSlurm runs the daemons as the present user, until the test ends.
func startSlurm(t *testing.T) slurm {
	t.Helper()
	for _, daemon := range []string{"munged", "slurmctld", "slurmd"} {
		if _, err := os.Stat("/usr/sbin/" + daemon); err != nil {
			corpus.Missing(t, "Debian's slurm-wlm and munge are not installed")
		}
	}
	dir := t.TempDir()
	s := slurm{dir: dir, env: []string{
		"SLURM_CONF=" + filepath.Join(dir, "slurm.conf"), "LD_PRELOAD=" + hosttest.Path(t, "test/libloopback.so"),
	}}
	s.writeConf(t)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "key"), []byte(rand.Text()+rand.Text()), 0o600))

	s.startDaemon(t, "munged", "--foreground", "--force", "--key-file="+dir+"/key", "--socket="+dir+"/munge.socket",
		"--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/munge.seed")
	s.await(t, "MUNGE:", "munge", "--no-input", "--socket="+dir+"/munge.socket")
	s.startDaemon(t, "slurmctld", "-D")
	for i := range slurmNodes {
		s.startDaemon(t, "slurmd", "-D", "-N", fmt.Sprint("node", i))
	}
	s.await(t, fmt.Sprint(slurmNodes, " idle\n"), "sinfo", "--noheader", "--format=%D %T")
	t.Cleanup(func() { // or a failed test would leave its steps running
		assert.NoError(t, s.command("scancel", "--partition=all").Run())
		s.await(t, fmt.Sprint(slurmNodes, " idle\n"), "sinfo", "--noheader", "--format=%D %T")
	})
	return s
}

func (s slurm) writeConf(t *testing.T) {
	t.Helper()
	me, err := user.Current()
	require.NoError(t, err)
	name, err := os.Hostname()
	require.NoError(t, err)
	host, _, _ := strings.Cut(name, ".")
	ports := freePorts(t, slurmNodes+1)
	text := fmt.Sprintf("SlurmctldPort=%d\n", ports[slurmNodes])
	for i, port := range ports[:slurmNodes] {
		text += fmt.Sprintf("NodeName=node%d NodeHostname={host} NodeAddr=127.0.0.1 Port=%d CPUs=16\n", i, port)
	}
	text = strings.NewReplacer("{host}", host, "{user}", me.Username, "{dir}", s.dir).Replace(text + slurmConf)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "slurm.conf"), []byte(text), 0o600))
}

// freePorts are below those that the kernel gives out, which the tests beside this one could take meanwhile.
func freePorts(t *testing.T, count int) (ports []int) {
	t.Helper()
	for port := 20_000 + os.Getpid()%1000*10; len(ports) < count; port++ {
		require.Less(t, port, 32_768, "no port is free")
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			require.NoError(t, listener.Close())
			ports = append(ports, port)
		}
	}
	return ports
}

func (s slurm) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), s.env...)
	return cmd
}

// startDaemon shows the daemon's log if the test fails.
func (s slurm) startDaemon(t *testing.T, name string, args ...string) {
	t.Helper()
	log, err := os.CreateTemp(s.dir, name)
	require.NoError(t, err)
	defer log.Close()
	running, stop := context.WithCancel(context.Background())
	cmd := exec.CommandContext(running, "/usr/sbin/"+name, args...)
	cmd.Env = append(os.Environ(), s.env...)
	cmd.Dir = s.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // for a test that is killed
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // which reports the kill
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s %v:\n%s", name, args, text[max(0, len(text)-600):])
		}
	})
	require.NoError(t, cmd.Start())
}

// await repeats a command until its output begins with some text.
func (s slurm) await(t *testing.T, want string, argv ...string) {
	t.Helper()
	require.Eventually(t, func() bool {
		out, _ := s.command(argv...).Output()
		return strings.HasPrefix(string(out), want)
	}, time.Minute, 50*time.Millisecond, "%v did not print %q", argv, want)
}

// on is the stand-in with two GPUs to a node, and the way to this cluster.
func (s slurm) on(env ...string) setup {
	nodes := slightNoise.with(s.env...).with(env...)
	nodes.machine += "gpus = 2\nnics = 2\n"
	return nodes
}

// allocated runs a command inside an allocation, as after salloc.
func allocated(nodes int, command ...string) []string {
	return append([]string{"salloc", "--quiet", fmt.Sprint("--nodes=", nodes), "--ntasks-per-node=2"}, command...)
}

// submit puts some words before sbatch, and returns the output of a script with an #SBATCH line
// for each directive. It does not use --wait, which looks for the job's end after 2 s and then after 10.
func (s slurm) submit(t *testing.T, r release, before []string, body string, directives ...string) string {
	t.Helper()
	text := "#!/bin/sh\n"
	for _, directive := range directives {
		text += "#SBATCH " + directive + "\n"
	}
	for _, variable := range s.env { // which the directives may withhold
		text += "export '" + variable + "'\n"
	}
	const end = "the script has ended"
	script := file(t, "job", text+body+"\necho "+end+"\n")
	out := filepath.Join(t.TempDir(), "out")
	r.run(t, s.on(usersSetting), append(before, "sbatch", "-Qo", out, script))
	var shown []byte
	require.Eventually(t, func() bool {
		shown, _ = os.ReadFile(out) // which is not there until the job starts
		return strings.HasSuffix(string(shown), end+"\n")
	}, 2*time.Minute, 50*time.Millisecond)
	return strings.TrimSuffix(string(shown), end+"\n")
}
