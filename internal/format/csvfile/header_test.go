package csvfile

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheHeaderDecidesTheSeparator(t *testing.T) {
	layout := Layout{Columns: []Column{{Name: "nodes", Required: true}, {Name: "busbw", Required: true}}}
	table, err := NewReader("f", strings.NewReader("nodes;busbw\n"+strings.Repeat("n1,n2;48,5\n", 9)), layout)
	require.NoError(t, err)
	require.True(t, table.Next())
	assert.Equal(t, "n1,n2", table.Text(0))
	bandwidth, err := table.Float(1)
	require.NoError(t, err)
	assert.InDelta(t, 48.5, bandwidth, 0)
}
