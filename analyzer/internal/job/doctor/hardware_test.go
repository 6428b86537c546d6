package doctor

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/rules"
)

func TestModelsOfDriver(t *testing.T) {
	information := func(model string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("Model: \t\t " + model + "\nIRQ:   \t\t 18\n")}
	}
	assert.Equal(t, rules.GPUModels{"NVIDIA H100 80GB HBM3", "Tesla T4"}, modelsOfDriver(fstest.MapFS{
		"0000:18:00.0/information": information("NVIDIA H100 80GB HBM3"),
		"0000:2a:00.0/information": information("NVIDIA H100 80GB HBM3"),
		"0000:3a:00.0/information": information("Unknown"),
		"0000:5d:00.0/information": information("Tesla T4"),
	}))
	assert.Empty(t, modelsOfDriver(fstest.MapFS{}))
}
