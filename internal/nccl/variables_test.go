package nccl

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVariablesHaveOneText(t *testing.T) {
	all := NewVariables(
		Variable{Name: "Z", Value: "old"}, Variable{Name: "NCCL_NVLS_ENABLE", Unset: true}, Variable{Name: "A"},
		Variable{Name: "Z", Value: "a \"b\"\n"}, Variable{Name: "B", Value: "unset"}, Variable{Name: "C", Value: "^ll,x=1"})
	const text = `A="" B="unset" C=^ll,x=1 NCCL_NVLS_ENABLE=unset Z="a \"b\"\n"`
	assert.Equal(t, text, all.String())
	back, err := ParseVariables(` Z="a \"b\"\n"  C="^ll,x=1" A= NCCL_NVLS_ENABLE=unset B="unset" `)
	require.NoError(t, err)
	assert.Equal(t, all, back)
	assert.Equal(t, `B="unset" C=1`, all.Without("A", "Z", "NCCL_NVLS_ENABLE").With(Variable{Name: "C", Value: "1"}).String())
	assert.Equal(t, text, all.String(), "With and Without make copies")
	for _, bad := range []string{"A", "A=1 B", "1A=1", `A="1`, `A="1"B=2`, "A=1 A=1", "A B=1"} {
		_, err := ParseVariables(bad)
		assert.Error(t, err, bad)
	}
}

func FuzzParseVariables(f *testing.F) {
	f.Add(`A=1 B="x y" C=unset`)
	f.Add("\xff\x00'\\")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, _ := ParseVariables(text)
		for _, all := range []Variables{parsed, {{Name: "A", Value: text}, {Name: "B", Unset: true}}} {
			back, err := ParseVariables(all.String())
			require.NoError(t, err)
			assert.Equal(t, all, back)
		}
	})
}
