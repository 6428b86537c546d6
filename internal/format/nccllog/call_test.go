package nccllog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nccltune/nccltune/internal/nccl"
)

const rcclCall = "ReduceScatter: opCount 1a sendbuff 0x1 recvbuff 0x2 acc (nil) count 100 datatype 9 op 0 root 0 comm 0xc [nranks=16] stream 0x3 task 0"

func TestParseCall(t *testing.T) {
	c, ok := ParseCall(rcclCall)
	assert.True(t, ok && IsCall(rcclCall))
	assert.Equal(t, Call{nccl.ReduceScatter, 200, 9, "0xc", 16}, c)
	_, ok = ParseCall(rcclCall[:len(rcclCall)-len("6] stream 0x3 task 0")])
	assert.False(t, ok, "1 rank is not 16")
}

func TestParseCommunicator(t *testing.T) {
	for message, want := range map[string]Communicator{
		"comm 0xc rank 14 nRanks 16 nNodes 2 localRanks 8 localRank 6 MNNVL 0":                {"0xc", 14, 16, 2},
		"ncclCommSplit comm 0xc rank 1 nranks 2 cudaDev 1 parent 0xd color 0 - Init COMPLETE": {"0xc", 1, 2, 0},
		"comm 0xc rank 1 nranks 2 cudaDev 1 busId 65000 - Destroy COMPLETE":                   {},
		rcclCall: {},
	} {
		got, ok := ParseCommunicator(message)
		if assert.Equal(t, want.Ranks > 0, ok, message); ok {
			assert.Equal(t, want, got)
		}
	}
}

func FuzzCall(f *testing.F) {
	f.Add(rcclCall)
	f.Add("comm 0xc rank 14 nRanks 16 nNodes 2 localRanks 8")
	f.Fuzz(func(t *testing.T, message string) {
		if c, ok := ParseCall(message); ok {
			assert.Positive(t, c.Ranks)
		}
		if c, ok := ParseCommunicator(message); ok {
			assert.Less(t, c.Rank, c.Ranks)
		}
	})
}
