package process

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func isAlive(id int) bool {
	p, found := readProcess(id)
	return found && !p.isDead
}

// startLaunch runs a script, in which $worker prints its id and then outlasts SIGTERM.
func startLaunch(t *testing.T, script, mark string) (leader *exec.Cmd, worker int) {
	t.Helper()
	leader = exec.Command("sh", "-c", script)
	leader.Env = append(os.Environ(), mark, `worker=trap '' TERM; echo $$; exec sleep 60`)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := leader.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, leader.Start())
	t.Cleanup(func() {
		_ = leader.Process.Kill()
		_ = leader.Wait()
	})
	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan())
	worker, err = strconv.Atoi(lines.Text())
	require.NoError(t, err)
	return leader, worker
}

func TestAllThatALaunchStartedIsEnded(t *testing.T) {
	for name, script := range map[string]string{
		"in a session of its own, as under torchrun": `setsid sh -c "$worker" & wait`,
		"whose launcher has crashed":                 `setsid sh -c "$worker" &`,
		"in a session, with an empty environment":    `setsid env -i sh -c "$worker" & wait`,
		"an orphan with an empty environment":        `env -i sh -c "$worker" &`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mark := markVariable + "=" + t.TempDir()
			leader, worker := startLaunch(t, script, mark)
			_, stranger := startLaunch(t, `eval "$worker"`, mark+"0")
			trackDescendants(leader.Process.Pid, mark).end(200 * time.Millisecond)
			assert.Eventually(t, func() bool { return !isAlive(worker) }, 10*time.Second, 10*time.Millisecond)
			assert.True(t, isAlive(stranger))
		})
	}
}

func TestTheWatcherEndsWorkersOutsideTheGroup(t *testing.T) {
	mark := markVariable + "=" + t.TempDir()
	leader, worker := startLaunch(t, `setsid sh -c "$worker" & wait`, mark)
	_, stranger := startLaunch(t, `eval "$worker"`, mark+"0")
	_ = exec.Command("sh", "-c", watcherScript, strconv.Itoa(leader.Process.Pid), mark, "0.1").Run() // the group is gone first
	assert.Eventually(t, func() bool { return !isAlive(worker) }, 10*time.Second, 10*time.Millisecond)
	assert.True(t, isAlive(stranger))
}
