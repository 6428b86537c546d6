package process

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

func TestFeaturesOfEachNetwork(t *testing.T) {
	for network, want := range map[string][]runner.Feature{
		"Socket":        {runner.SeveralNodes, runner.Sockets},
		"FastSocket":    {runner.SeveralNodes, runner.Sockets},
		"IB":            {runner.SeveralNodes, runner.RDMA, runner.Verbs},
		"AWS Libfabric": {runner.SeveralNodes, runner.RDMA, runner.Plugin},
	} {
		assert.Equal(t, want, featuresOf(nccllog.Setup{Shape: nccl.Shape{Nodes: 2, Ranks: 2}, Network: network}), network)
	}
}
