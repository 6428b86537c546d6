package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// installVendors lays libraries out as the clouds do, and enters their folder.
func installVendors(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name, built := range map[string]string{
		"aws/libnccl-net.so":         "test/libnccl-net-vendor.so",
		"aws/libnccl-net-ofi.so":     "test/libnccl-net-vendor.so",
		"aws/libnccl-tuner-ofi.so":   "test/libnccl-tuner-v236.so",
		"aws/libnccl-net-plain.so":   host.EmptyLibrary,
		"google/libnccl-tuner.so":    "test/libnccl-tuner-v3.so",
		"example/libnccl-example.so": "test/libnccl-example.so",
		"ours/libnccl-tuner.so":      host.Library,
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o777))
		require.NoError(t, os.Symlink(hosttest.Path(t, built), filepath.Join(dir, name)))
	}
	t.Chdir(dir)
	return dir
}

func TestFindBaseline(t *testing.T) {
	dir := installVendors(t)
	const none, off = " as ", "none as "
	for _, c := range []struct{ nccl, env, command, choice, want, warning string }{
		{"2.30.7", "", "", "", none, ""},
		{"2.30.7", "L=ours", "", "", none, ""},
		{"2.30.7", "L=aws", "", "", "aws/libnccl-net.so as libnccl-net.so", ""},
		{"2.30.7", "L=aws N=absent,ofi", "", "", "aws/libnccl-net-ofi.so as libnccl-net-ofi.so", ""},
		{"2.30.7", "L=aws N=plain,ofi", "", "", none, ""},
		{"2.30.7", "L=aws T=ofi", "", "", "aws/libnccl-tuner-ofi.so as libnccl-tuner-ofi.so", ""},
		{"2.30.7", "L=aws T=libnccl-net-plain.so", "", "", off, ""},
		{"2.30.7", "L=aws T=absent", "", "", "aws/libnccl-net.so as libnccl-net.so", "would not find"},
		{"2.30.7", "L=aws:google", "", "", "google/libnccl-tuner.so as libnccl-tuner.so", ""},
		{"2.30.7", "L=ours:google T=libnccl-tuner.so", "", "", "google/libnccl-tuner.so as google/libnccl-tuner.so", ""},
		{"2.27.3", "L=ours:google", "", "", "google/libnccl-tuner.so as ", ""},
		{"2.30.7", "L=aws T=ours/libnccl-tuner.so", "", "", "aws/libnccl-net.so as libnccl-net.so", ""},
		{"2.27.5", "T=google/libnccl-tuner.so", "", "", "google/libnccl-tuner.so as google/libnccl-tuner.so", ""},
		{"2.27.3", "T=aws/libnccl-tuner-ofi.so", "", "", none, "would not find"},
		{"2.28.3", "L=aws T=NONE", "", "", off, ""},
		{"2.27.7", "L=aws T=none", "", "", "aws/libnccl-net.so as libnccl-net.so", ""},
		{"/absent", "L=aws T=none", "", "", off, "before 2.28"},
		{"2.30.7", "T=static", "", "", "STATIC_PLUGIN as STATIC_PLUGIN", ""},
		{"2.30.7", "L=example T=libnccl-example.so", "", "", off, "reads NCCL_TUNER_CONFIG_FILE too"},
		{"2.30.7", "L=ours", "mpirun -x LD_LIBRARY_PATH=aws:$LD_LIBRARY_PATH", "", "aws/libnccl-net.so as libnccl-net.so", ""},
		{"2.30.7", "L=aws", "srun --export=NCCL_TUNER_PLUGIN=ofi,A=1", "", "aws/libnccl-tuner-ofi.so as libnccl-tuner-ofi.so", "give --baseline"},
		{"2.30.7", "L=aws", "", "none", off, ""},
		{"2.30.7", "L=aws", "", "/in/image+.so+0123456789abcdef", "/in/image+.so as ", ""},
		{"2.30.7", "L=aws B=none", "", "", off, ""},
		{"2.30.7", "L=aws B=none", "", "auto", "aws/libnccl-net.so as libnccl-net.so", ""},
		{"2.30.7", "L=aws", "", "google/libnccl-tuner.so", "google/libnccl-tuner.so as google/libnccl-tuner.so", ""},
	} {
		names := strings.NewReplacer(
			"L=", "LD_LIBRARY_PATH=", "T=", "NCCL_TUNER_PLUGIN=", "N=", "NCCL_NET_PLUGIN=", "B=", "NCCL_TUNER_BASELINE=")
		command := launch.Command{Argv: strings.Fields(c.command), Env: strings.Fields(names.Replace(c.env))}
		found, err := FindBaseline(c.choice, command, c.nccl)
		require.NoError(t, err, c)
		assert.Equal(t, c.want, strings.ReplaceAll(found.Value()+" as "+found.Name, dir+"/", ""), c)
		assert.Equal(t, found.Path != "", found.Digest != "", c)
		assert.Equal(t, c.warning != "", len(found.Warnings) > 0, "%v: %v", c, found.Warnings)
		assert.Contains(t, fmt.Sprint(found.Warnings), c.warning)
	}
}

func TestChosenBaselineMustBeAnotherTuner(t *testing.T) {
	installVendors(t)
	for choice, want := range map[string]string{
		"absent.so":                "no such library",
		"ours/libnccl-tuner.so":    "nccltune itself",
		"aws/libnccl-net-plain.so": "exports no",
	} {
		_, err := FindBaseline(choice, launch.Command{}, "2.30.7")
		assert.ErrorContains(t, err, want)
	}
}
