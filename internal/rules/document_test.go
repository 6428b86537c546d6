package rules

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// replace rewrites text with the sizes 100 to 200 of 1 node and 8 ranks taken from every rule that sets 2 channels.
func replace(t *testing.T, text, fresh string) string {
	t.Helper()
	d := edit(read(t, text))
	shape := read(t, "allreduce,100,200,ring,ll,-1,1,8").Rules[0].Conditions
	lost := map[int][]Range{}
	for i, r := range d.Rules() {
		if r.OverlapsShape(shape) && r.Channels == 2 {
			lost[i] = []Range{shape.Bytes}
		}
	}
	d.Replace(shape, read(t, fresh).Rules, lost)
	got, err := d.Text()
	require.NoError(t, err)
	return got
}

func TestReplaceKeepsWhatWasNotMeasured(t *testing.T) {
	assert.Equal(t, `# mine
# wide
allreduce,0,99,tree,ll,2,1,8,-1,-1
allreduce,201,300,tree,ll,2,1,8,-1,-1
allreduce,0,300,tree,ll,2,2,16
not a rule
reduce,0,300,ring,ll,2,1,8
# evidence = {gain = 0.250, hardware = "a \"b\"\n"}
allreduce,120,150,ring,simple,-1,1,8,-1,-1
`, replace(t, `# mine
allreduce,0,300,tree,ll,2,1,8 # wide
# evidence = {gain = 0.5}
allreduce,100,120,ring,ll,2,1,8,1,-1
allreduce,0,300,tree,ll,2,2,16
not a rule
reduce,0,300,ring,ll,2,1,8`, `# evidence = {gain = 0.25, hardware = "a \"b\"\n"}
allreduce,120,150,ring,simple,-1,1,8`))
}

func TestReplaceShieldsAWildcard(t *testing.T) {
	got := replace(t, "allreduce;0;-1;tree;ll;2;-1;-1\n", "allreduce,100,200,ring,ll,-1,1,8")
	assert.Equal(t, DefaultsNote+`
allreduce;100;200;ring;ll;-1;1;8;-1;-1
allreduce;100;200;default;default;-1;1;8;-1;-1
allreduce;0;-1;tree;ll;2;-1;-1
`, got)
	assert.Empty(t, read(t, got).Review(), "the shield counts where Ring is ruled out")
}

func TestAShieldLetsLaterRulesThrough(t *testing.T) {
	got := replace(t, "allreduce,0,-1,tree,ll128,2,-1,-1\nallreduce,150,200,ring,ll128,-1,1,8\nallreduce,0,-1,ring,ll,-1,1,-1\n", "")
	assert.Equal(t, DefaultsNote+`
allreduce,150,200,ring,ll128,-1,1,8,-1,-1
allreduce,100,200,ring,ll,-1,1,8,-1,-1
allreduce,100,200,default,default,-1,1,8,-1,-1
allreduce,0,-1,tree,ll128,2,-1,-1
allreduce,0,-1,ring,ll,-1,1,-1
`, got)
	assert.Empty(t, read(t, got).Review())
}

func TestReplaceLeavesNothingShadowed(t *testing.T) {
	got := replace(t, "allreduce,0,150,ring,ll,2,1,8\nallreduce,50,190,tree,ll,2,1,8\nallreduce,120,130,default,default,-1,1,8\n", "allreduce,100,200,ring,simple,-1,1,8")
	assert.Equal(t, "allreduce,0,99,ring,ll,2,1,8,-1,-1\nallreduce,100,200,ring,simple,-1,1,8,-1,-1\n", got)
}

func TestReplaceInTOML(t *testing.T) {
	const other = "# for reduce\n[[rule]]\ncollective = 'reduce'\nchannels = 2 # two\n"
	got := replace(t, "version = 1\n\n[[rule]]\ncollective = 'allreduce'\nnodes = 1\nranks = 8\nmin_bytes = 150\nchannels = 2\n\n"+other, "")
	assert.Equal(t, "version = 1\n\n[[rule]]\ncollective = \"allreduce\"\nmin_bytes = \"201\"\nnodes = 1\nranks = 8\nalgorithm = \"default\"\nprotocol = \"default\"\nchannels = 2\n\n"+other, got)
}

func TestAFileOfCommentsGoesByItsName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rules.toml")
	require.NoError(t, os.WriteFile(path, []byte("# mine\n"), 0o600))
	d, err := OpenDocument(path)
	require.NoError(t, err)
	fresh := read(t, "reduce,0,-1,ring,ll,-1,-1,-1").Rules
	d.Append(fresh)
	got, err := d.Text()
	require.NoError(t, err)
	assert.Equal(t, "# mine\nversion = 1\n\n[[rule]]\ncollective = \"reduce\"\nalgorithm = \"ring\"\nprotocol = \"ll\"\n", got)
}

func TestOtherFilesAreNotOverwritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(path, []byte("dear diary\n"), 0o600))
	_, err := OpenDocument(path)
	assert.ErrorContains(t, err, "holds something other than rules")
}
