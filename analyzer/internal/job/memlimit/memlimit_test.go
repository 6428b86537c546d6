package memlimit

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The test program has the ordinary entry point, so it shows what the runtime takes.
func TestParseAgreesWithTheRuntime(t *testing.T) {
	for _, value := range []string{"", "off", "OFF", "4G", "4GB", "4GiB", "4gib", "1.5GiB", "999999999", "999999999B", "B", "iB", "4iB", "-1", "+4GiB", " 4GiB", "9999999TiB"} {
		cmd := exec.Command(os.Args[0], "-test.run=^$")
		cmd.Env = []string{Variable + "=" + value, "GORACE=atexit_sleep_ms=0"}
		_, ok := Parse(value)
		assert.Equal(t, cmd.Run() == nil, ok, value)
	}
}
