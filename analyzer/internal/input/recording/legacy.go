package recording

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/calllog"
	"github.com/nccltune/nccltune/internal/nccl"
)

const (
	// groupGapMicros is less than it takes to launch a kernel, so rows that were
	// enqueued no further apart are probably of one launch.
	groupGapMicros = 4
	// maxAskedSizes bounds the memory of a job whose sizes never repeat.
	maxAskedSizes = 1 << 14
)

// legacy makes up for what release 0.1.0 did not record: which operations were
// launched together, and which times NCCL got wrong.
type legacy struct {
	shapes     map[nccl.Shape]*shapeTraffic
	lastShape  nccl.Shape
	last       *shapeTraffic
	askedSizes int
	// unconfirmed counts the rows that look grouped, but that no call shows to be.
	unconfirmed int
}

// shapeTraffic adds up the rows of all ranks.
type shapeTraffic [nccl.Gather + 1]struct {
	asked                map[uint64]bool
	askedBytes, ranBytes float64
}

func (l *legacy) traffic(shape nccl.Shape) *shapeTraffic {
	if l.last != nil && shape == l.lastShape {
		return l.last
	}
	if l.shapes[shape] == nil {
		l.shapes[shape] = new(shapeTraffic)
	}
	l.lastShape = shape
	l.last = l.shapes[shape]
	return l.last
}

func (l *legacy) addCall(call *calllog.Call) {
	t := &l.traffic(nccl.Shape{Nodes: call.Nodes, Ranks: call.Ranks})[call.Collective]
	t.askedBytes += float64(call.Bytes)
	if l.askedSizes < maxAskedSizes && !t.asked[call.Bytes] {
		if t.asked == nil {
			t.asked = map[uint64]bool{}
		}
		t.asked[call.Bytes] = true
		l.askedSizes++
	}
}

// addTiming guesses a row's launch from when it was enqueued.
func (l *legacy) addTiming(peer *Peer, t *calllog.Timing) *Launch {
	l.traffic(peer.Shape)[t.Collective].ranBytes += float64(t.Bytes)
	gap := t.UnixMicro - peer.enqueued
	if peer.latest == nil || max(gap, -gap) > groupGapMicros {
		peer.latest = &Launch{inferred: true}
	}
	peer.enqueued = t.UnixMicro
	return peer.latest
}

// confirms a guess if the tuner was asked about the sum of its sizes, which is
// how NCCL asks about a group.
func (l *legacy) confirms(row *Operation) bool {
	confirmed := !row.Group.Mixed && l.traffic(row.Peer.Shape)[row.Collective].asked[row.Group.Bytes]
	if !confirmed {
		l.unconfirmed++
	}
	return confirmed
}

// mistimingCauses lists what the shape's rows show of the things after which NCCL
// gives an operation the timestamps of a neighbour.
func (t *shapeTraffic) mistimingCauses() (causes []string) {
	var ran float64
	replays := false
	for c := range nccl.NumTunable {
		ran += t[c].ranBytes
		replays = replays || t[c].askedBytes > 0 && t[c].ranBytes > t[c].askedBytes
	}
	if ran == 0 {
		return nil
	}
	if t[nccl.Broadcast].askedBytes > 0 && t[nccl.Broadcast].ranBytes == 0 {
		causes = append(causes, "a broadcast, on NCCL 2.32")
	}
	if t[nccl.SendRecv].ranBytes > 0 {
		causes = append(causes, "an all-to-all, on NCCL 2.27 to 2.30")
	}
	if replays {
		causes = append(causes, "a mix of graph replays and plain calls, on NCCL 2.27 to 2.30")
	}
	return causes
}

func (l *legacy) warnings() (all []diag.Problem) {
	const cure = "this recording is of release 0.1.0, which cannot tell: record the job again"
	if l.unconfirmed > 0 {
		all = append(all, diag.Problem{
			Cause: fmt.Sprintf("%s were enqueued so close together that they may be of groups, "+
				"whose times overlap and add up to too much", diag.Count(l.unconfirmed, "timing")),
			Cure: cure,
		})
	}
	bySize := func(a, b nccl.Shape) int { return cmp.Or(a.Ranks-b.Ranks, a.Nodes-b.Nodes) }
	for _, shape := range slices.SortedFunc(maps.Keys(l.shapes), bySize) {
		if causes := l.shapes[shape].mistimingCauses(); causes != nil {
			all = append(all, diag.Problem{
				Cause: fmt.Sprintf("times on %s may be those of neighbouring operations, as they are after %s",
					shape.Describe(), strings.Join(causes, ", or ")),
				Cure: cure,
			})
		}
	}
	return all
}
