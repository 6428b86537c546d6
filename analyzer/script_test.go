package analyzer

// The golden tests run the built programs through the scripts in testdata/script, in the language of
// github.com/rogpeppe/go-internal/testscript, with these commands added:
//
//	pin PROGRAM ARGS...   run it, and add its output and exit status to the transcript
//	mask REGEXP TEXT      in all later output, put TEXT in place of what varies from run to run
//
// The transcript of NAME.txtar must equal NAME.golden. In it, $WORK is the script's folder, $BUILD is the
// programs', and $HOST is this machine's name. Scripts have $BUILD and $EXAMPLES as variables.
//
//	go test ./analyzer -run TestScript/NAME -update           rewrite NAME.golden
//	NCCLTUNE_HOME=FOLDER go test ./analyzer -run TestScript   hold another build to the same files

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

var update = flag.Bool("update", false, "rewrite the golden files of the scripts that are run")

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

// fixtureCommands write the inputs that are too long to spell out in a script. Each
// script_*_test.go file adds its own, from an init function.
var fixtureCommands = map[string]scriptCommand{}

func TestScript(t *testing.T) {
	scripts, err := filepath.Glob(filepath.Join(corpus.Checkout(t), "analyzer", "testdata", "script", "*.txtar"))
	require.NoError(t, err)
	require.NotEmpty(t, scripts)
	for _, script := range scripts {
		stem := strings.TrimSuffix(script, ".txtar")
		t.Run(filepath.Base(stem), func(t *testing.T) { runScript(t, script, stem+".golden") })
	}
}

func runScript(t *testing.T, script, golden string) {
	build := hosttest.Path(t, "")
	hostname, err := os.Hostname()
	require.NoError(t, err)

	var got transcript
	commands := maps.Clone(fixtureCommands)
	commands["pin"] = got.pin
	commands["mask"] = got.mask

	// The script runs as a parallel subtest, which has ended only by the time of the cleanup.
	t.Cleanup(func() {
		if !t.Failed() && got.text.Len() > 0 {
			compareGolden(t, golden, got.text.String())
		}
	})
	testscript.Run(t, testscript.Params{
		Files: []string{script},
		Cmds:  commands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", build+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("BUILD", build)
			env.Setenv("EXAMPLES", filepath.Join(corpus.Checkout(t), "examples"))
			got.addMask(regexp.QuoteMeta(env.WorkDir), "$$WORK")
			got.addMask(regexp.QuoteMeta(build), "$$BUILD")
			got.addMask(regexp.QuoteMeta(env.Getenv("EXAMPLES")), "$$EXAMPLES")
			got.addMask(`\b`+regexp.QuoteMeta(hostname)+`\b`, "$$HOST")
			return nil
		},
	})
}

func compareGolden(t *testing.T, path, got string) {
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
		return
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err, "-update writes it")
	if difference := diff.Diff(path, want, "this run", []byte(got)); difference != nil {
		t.Errorf("the output has changed; if that is meant, run again with -update\n%s", difference)
	}
}

// A transcript is what a script's pinned commands printed.
type transcript struct {
	text  strings.Builder
	masks []func(string) string
}

func (tr *transcript) addMask(pattern, replacement string) {
	varying := regexp.MustCompile("(?m)" + pattern)
	tr.masks = append(tr.masks, func(text string) string { return varying.ReplaceAllString(text, replacement) })
}

func (tr *transcript) masked(text string) string {
	for _, mask := range tr.masks {
		text = mask(text)
	}
	return text
}

func (tr *transcript) mask(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 2 {
		ts.Fatalf("usage: mask REGEXP TEXT")
	}
	tr.addMask(args[0], args[1])
}

func (tr *transcript) pin(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: pin PROGRAM ARGS...")
	}
	status := 0
	err := ts.Exec(args[0], args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}

	fmt.Fprintln(&tr.text, "$", tr.masked(shellquote.Join(args...)))
	tr.text.WriteString(tr.masked(ts.ReadFile("stdout")))
	if stderr := ts.ReadFile("stderr"); stderr != "" {
		tr.text.WriteString("[stderr]\n" + tr.masked(stderr))
	}
	fmt.Fprintf(&tr.text, "[exit %d]\n\n", status)
}
