package analyzer

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteToStandardOutputIsAnError(t *testing.T) {
	const log = "../examples/sweep/tree-1.log"
	for _, command := range []string{
		"--help", "--version", "version", "version --json", "optimize --help", "completion bash",
		"check ../examples/rules.conf", "check ../examples/rules.toml --json",
		"import " + log, "import --json " + log, "optimize --dry-run " + log, "diagnose " + log, "diagnose --json " + log,
	} {
		var stderr strings.Builder
		status := Main(strings.Fields(command), strings.NewReader(""), fullDisk{}, &stderr)
		assert.Equal(t, 2, status, command)
		assert.Equal(t, 1, strings.Count(stderr.String(), "no space left"), "%s: %s", command, &stderr)
		assert.Contains(t, stderr.String(), "nccltune: standard output: no space left on device", command)
	}
}
