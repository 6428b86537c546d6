package plugin

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAWarningSaysWhatIsIgnored(t *testing.T) {
	for table, ending := range map[string]string{
		"[[variable]]\nname = 'LD_PRELOAD'\nvalue = 'x'": "; the variable is ignored",
		"[[variable]]\nname = 'A'\nvalue = 1.5":          "; the variable is ignored",
		"[[rule]]\ncollective = 'variable'":              "; the rule is ignored",
	} {
		path := filepath.Join(t.TempDir(), "rules.toml")
		require.NoError(t, os.WriteFile(path, []byte("version = 2\n"+table+"\n"), 0o666))
		_, warnings := read(path, os.Getenv)
		require.Len(t, warnings, 1, table)
		assert.Regexp(t, ending+"$", warnings[0])
	}
}
