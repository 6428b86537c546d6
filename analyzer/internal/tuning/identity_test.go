package tuning

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/plan"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
)

// openUnder opens a journal as a tuning with some variables would.
func openUnder(dir string, env ...string) error {
	s := &Session{Plan: plan.New(), Env: env}
	journal, err := runner.OpenJournal(dir, s.identity(), false)
	if err != nil {
		return err
	}
	return journal.Close()
}

// olderJournal has one outcome, and a heading with no settings.
func olderJournal(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	p := plan.New()
	text := `{"version":1,"plan":"` + p.Identity(nil).Setup + `"}` + "\n" + `{"key":"k","outcome":{"number":1}}` + "\n"
	require.NoError(t, os.WriteFile(runner.JournalPath(dir), []byte(text), 0o600))
	return dir
}

func TestAJournalIsRefusedUnderOtherSettingsOfTheNetwork(t *testing.T) {
	const efa = "FI_PROVIDER=efa"
	dir := olderJournal(t)
	require.NoError(t, openUnder(dir, efa), "an older journal resumes, whatever the settings")
	before, err := os.ReadFile(runner.JournalPath(dir))
	require.NoError(t, err)

	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, ".nccl.conf"), []byte("NCCL_IB_HCA=mlx5_1\n"), 0o600))
	for changed, env := range map[string][]string{
		"FI_PROVIDER":                    {"FI_PROVIDER=tcp"},
		"FI_PROVIDER, OFI_NCCL_PROTOCOL": {"OFI_NCCL_PROTOCOL=RDMA"},
		"UCX_TLS":                        {efa, "UCX_TLS=rc"},
		"NCCL_IB_HCA":                    {efa, "HOME=" + home},
	} {
		assert.ErrorContains(t, openUnder(dir, env...), "differs in "+changed+";")
	}
	assert.NoError(t, openUnder(dir, efa, "FI_LOG_LEVEL=info", "FI_CXI_COLL_JOB_ID=7", "TORCH_NCCL_DUMP_ON_TIMEOUT=1"))
	after, err := os.ReadFile(runner.JournalPath(dir))
	require.NoError(t, err)
	assert.Equal(t, string(before), string(after))
}

func TestAJournalWithNoSettingsIsRefusedUnderOne(t *testing.T) {
	dir := olderJournal(t)
	require.NoError(t, openUnder(dir))
	assert.ErrorContains(t, openUnder(dir, "FI_PROVIDER=efa"), "differs in FI_PROVIDER;")
}
