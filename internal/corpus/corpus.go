// Package corpus finds the real inputs that tests read in place. They are
// other people's files, so they live outside the repository.
package corpus

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Path names a file or folder of the corpus: NCCLTUNE_CORPUS, or shared/data
// beside the checkout. With no corpus the test is skipped, or fails under CI.
func Path(tb testing.TB, elem ...string) string {
	tb.Helper()
	root := os.Getenv("NCCLTUNE_CORPUS")
	if root == "" {
		root = filepath.Join("..", "shared", "data")
	}
	if !filepath.IsAbs(root) {
		root = filepath.Join(Checkout(tb), root)
	}
	if _, err := os.Stat(root); err != nil {
		Missing(tb, "no corpus at "+root+": set NCCLTUNE_CORPUS")
	}
	return filepath.Join(append([]string{root}, elem...)...)
}

// Missing skips a test whose prerequisite is absent. CI installs them all, so
// there it is a failure.
func Missing(tb testing.TB, why string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatal(why)
	}
	Skip(tb, why)
}

// Skip skips a test, and adds the reason to the file from which `make test` counts them.
func Skip(tb testing.TB, why string) {
	tb.Helper()
	if path := os.Getenv("NCCLTUNE_SKIPPED"); path != "" {
		log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
		if err == nil {
			_, err = log.WriteString(why + "\n")
			err = errors.Join(err, log.Close())
		}
		if err != nil {
			tb.Fatal(err)
		}
	}
	tb.Skip(why) //nolint:forbidigo // the one place
}

// start is read before any test can change the working directory.
var start, _ = os.Getwd()

// Checkout returns the root of the repository.
func Checkout(tb testing.TB) string {
	tb.Helper()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatal("no go.mod above " + start)
	return ""
}
