package msccl

import (
	"fmt"

	"github.com/nccltune/nccltune/internal/diag"
)

// A Runtime is a library that loads MSCCL XML.
type Runtime string

// The runtimes.
const (
	MSCCL Runtime = "msccl" // microsoft/msccl, a fork of NCCL 2.12
	Azure Runtime = "azure" // Azure/msccl-executor-nccl, a fork of NCCL 2.23
	RCCL  Runtime = "rccl"  // ROCm/rccl as of October 2024
)

// limits is what differs between the runtimes.
type limits struct {
	steps, blocks, channels int
	llPiece, ll128Piece     int64 // payload bytes, with the default buffer sizes
	unknown                 []Collective
}

var runtimeLimits = map[Runtime]*limits{
	MSCCL: {256, 216, 32, 32768, 576000, []Collective{ReduceScatter, Gather, Scatter, AllToAllV, PointToPointSend, PointToPointRecv}},
	Azure: {64, 1024, 32, 32768, 576000, []Collective{LegacyReduceScatter, Custom}},
	RCCL:  {64, 64, 128, 16384, 50176, []Collective{LegacyReduceScatter, Custom}},
}

const (
	maxPeersPerChannel = 32
	maxRankElements    = 4095
	residentBlocks     = 108
)

func limitsOf(r Runtime) *limits { return runtimeLimits[r] }

func unknownRuntime(r Runtime) error {
	return fmt.Errorf("unknown runtime %s; use one of %s", diag.Quote(string(r)), list([]Runtime{MSCCL, Azure, RCCL}))
}

// StepsPerBlock is the most steps, nops included, that the runtime takes in a
// block; 0 if r is no runtime.
func (r Runtime) StepsPerBlock() int {
	if l := limitsOf(r); l != nil {
		return l.steps
	}
	return 0
}

// queue gives the pieces that a connection holds, and the bytes of one.
func (l *limits) queue(p Protocol) (depth int32, pieceBytes int64) {
	switch p {
	case LL:
		return 8, l.llPiece
	case LL128:
		return 8, l.ll128Piece
	}
	return 2, 2 << 20
}
