//go:build realnccl

package realnccl

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// NCCL's channel count shows in what ran, so a limit on it shows whether NCCL had the variable.
const (
	twoChannels = "[[variable]]\nname = 'NCCL_MAX_NCHANNELS'\nvalue = 2\nreplaces = 1\n"
	noLimit     = "[[variable]]\nname = 'NCCL_MAX_NCHANNELS'\nunset = true\nreplaces = 1\n"
	ringRule    = "[[rule]]\ncollective = 'allreduce'\nalgorithm = 'ring'\nprotocol = 'll'\n"
	largeCall   = "1 2 ar:16777216"

	otherVariables = "was tuned under other variables than this rank has: "
)

// Before NCCL_CONF_FILE, NCCL read only the files of the real user and the system.
func (r release) hasConfFile() bool { return r.minor >= 23 }

func confWith(t *testing.T, text string) string {
	t.Helper()
	return "NCCL_CONF_FILE=" + file(t, "nccl.conf", text)
}

func TestThePluginWarnsOfAbsentVariables(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		byHand := plugin(t, twoChannels+ringRule).with("NCCL_DEBUG=WARN", "NCCL_TUNER_STRICT=1")
		o := r.run(t, byHand, job(t, largeCall))
		assert.Equal(t, 2, strings.Count(o.stdout, otherVariables+"NCCL_MAX_NCHANNELS=2 (here: unset)"), "once for each rank")
		assert.Contains(t, o.ran()[0], "ring ll")

		if !r.hasConfFile() {
			return
		}
		o = r.run(t, byHand.with(confWith(t, "NCCL_MAX_NCHANNELS=2\n")), job(t, largeCall))
		assert.NotContains(t, o.stdout, otherVariables)
		assert.Equal(t, []string{"allreduce 16777216 ring ll 2"}, o.ran())
	})
}

func runLargeCall(t *testing.T, r release, rules, own string) outcome {
	t.Helper()
	command := slices.Concat(nccltune(t, "run", "--config", file(t, "rules.toml", rules), "--"), job(t, largeCall))
	return r.run(t, setup{}.with("NCCL_DEBUG=WARN", own), command)
}

func TestRunGivesNCCLTheVariables(t *testing.T) {
	r := newest(t)
	o := runLargeCall(t, r, twoChannels+ringRule, "NCCL_MAX_NCHANNELS=1")
	assert.Equal(t, []string{"allreduce 16777216 ring ll 2"}, o.ran())
	assert.NotContains(t, o.stdout, otherVariables)

	o = runLargeCall(t, r, twoChannels+ringRule, "NCCL_MAX_NCHANNELS=3")
	assert.Equal(t, []string{"allreduce 16777216 ring ll 3"}, o.ran())
	assert.Contains(t, o.stderr, "your own NCCL_MAX_NCHANNELS=3, from the environment, wins")
	assert.Contains(t, o.stdout, otherVariables+`NCCL_MAX_NCHANNELS=2 (here: "3")`)
}

func TestRunUndoesAVariableOfTheConfFile(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		o := runLargeCall(t, r, noLimit, confWith(t, "NCCL_MAX_NCHANNELS=1\n"))
		assert.Greater(t, o.truth[0].number("channels"), 3.0, "an empty value gives NCCL's default back")
		assert.NotContains(t, o.stdout, otherVariables)
	}, release.hasConfFile)
}
