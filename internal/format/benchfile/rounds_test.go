package benchfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExitNames(t *testing.T) {
	for name, want := range map[string]Exit{"exit-0-0": {}, "exit-12-3": {12, HungStatus}, "exit-1--11": {1, -11}} {
		exit, isExit := ParseExit(name)
		assert.True(t, isExit, name)
		assert.Equal(t, want, exit, name)
	}
	for _, name := range []string{ResultsName, LogName(0), "exit-1"} {
		_, isExit := ParseExit(name)
		assert.False(t, isExit, name)
	}
}

// A host file may be read while it is written.
func FuzzHostIsWholeOnlyAtItsEnd(f *testing.F) {
	f.Add("gpu1.example", "gpu1")
	f.Add("a b", "")
	f.Fuzz(func(t *testing.T, host, slurmName string) {
		text := host + "\n" + slurmName + "\n"
		gotHost, gotName, whole := ParseHost(text)
		assert.True(t, whole)
		if strings.Count(text, "\n") > 2 {
			return
		}
		assert.Equal(t, []string{host, slurmName}, []string{gotHost, gotName})
		_, _, whole = ParseHost(text[:len(text)-1])
		assert.False(t, whole)
	})
}
