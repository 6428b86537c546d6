package rules

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGPUModels(t *testing.T) {
	models := GPUModels{}.With("NVIDIA H100 80GB HBM3 and NVIDIA A100-SXM4-40GB").With("").With("h100")
	assert.Equal(t, GPUModels{"NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB"}, models)
	for name, want := range map[string]bool{
		"H100": true, "A100 SXM4": true, "NVIDIA H100 PCIe": false, "NVIDIA A100-SXM4-80GB": false, "NVIDIA A10": false, "GH100": false,
	} {
		assert.Equal(t, want, models.Has(name), name)
	}
}
