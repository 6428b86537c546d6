package rules

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

func TestBaselineTimeIsKeptInAComment(t *testing.T) {
	rule := Rule{Conditions: Conditions{nccl.AllReduce, All, All, All, Any, Any}}
	rule.Evidence = Evidence{0.25, 0.2, 0.3, true, true, "NVIDIA H100 80GB HBM3", "2.27.3", 4, BaselineTime{1 << 20, 123.45, true}, ""}
	for _, name := range []string{"rules.toml", "rules.conf"} {
		document, err := OpenDocument(filepath.Join(t.TempDir(), name))
		require.NoError(t, err)
		document.Append([]Rule{rule})
		text, err := document.Text()
		require.NoError(t, err)
		assert.Regexp(t, `(?m)^# evidence.*baseline_us = 123.45`, text)
		assert.NotRegexp(t, `(?m)^baseline`, text, "a released library knows no such key")

		config, err := Read(name, strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, rule.Evidence, config.Rules[0].Evidence, name)
	}
}
