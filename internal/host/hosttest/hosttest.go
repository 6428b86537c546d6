// Package hosttest gives tests the built library and the programs around it.
package hosttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host"
)

var (
	once   sync.Once
	output []byte
	failed error
)

// Path names a built file. NCCLTUNE_HOME, which `make test` sets, is a folder
// that is ready; without it, build/ is brought up to date first.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	if home := os.Getenv("NCCLTUNE_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	checkout := corpus.Checkout(tb)
	once.Do(func() { output, failed = build(checkout) })
	if failed != nil {
		tb.Fatalf("make: %v\n%s", failed, output)
	}
	return filepath.Join(checkout, "build", name)
}

// build takes a lock, since packages are tested side by side.
func build(checkout string) ([]byte, error) {
	lock, err := os.Open(filepath.Join(checkout, "Makefile"))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, err
	}
	return exec.Command("make", "-C", checkout, "test-programs").CombinedOutput()
}

// Start loads the library in a new host at the given ABI version. The host
// must exit cleanly when the test ends.
func Start(tb testing.TB, abi int, env ...string) *host.Host {
	tb.Helper()
	h, err := host.Start(Path(tb, host.Program), env...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := h.Close(); err != nil {
			tb.Error(err)
		}
	})
	if got, _, err := h.Load(Path(tb, host.Library), abi); err != nil || got != abi {
		tb.Fatalf("loading ABI v%d gave v%d: %v", abi, got, err)
	}
	return h
}
