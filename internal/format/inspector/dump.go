package inspector

import (
	"errors"

	"github.com/nccltune/nccltune/internal/diag"
)

// dumpStats is the marker that begins each dump of a communicator, from format 4.1.
type dumpStats struct {
	Collectives        uint32 `json:"coll_records"`
	Transfers          uint32 `json:"p2p_records"`
	ProxyTraces        uint32 `json:"proxy_records"`
	DroppedCollectives uint64 `json:"coll_dropped_since_last_dump"`
	DroppedTransfers   uint64 `json:"p2p_dropped_since_last_dump"`
}

// A dump is the records that follow a marker. From format 4.3 only the marker says whose they are.
type dump struct {
	header   *header
	metadata metadata
	// due is how many of the records that the marker announced have not come yet.
	due int64
}

var errNoMarker = errors.New("it has no header, and follows no dump_stats record that has one")

func (r *Reader) beginDump(marker *record) {
	stats := marker.Stats
	due := int64(stats.Collectives) + int64(stats.Transfers) + int64(stats.ProxyTraces)
	r.dump = dump{header: marker.Header, metadata: marker.Metadata, due: due}
	r.dropped += stats.DroppedCollectives + stats.DroppedTransfers
}

// noteUnreadable ends a complete dump: the record may have been another communicator's marker.
func (d *dump) noteUnreadable() {
	if d.due <= 0 {
		d.header = nil
	}
	d.due--
}

// Dropped counts the operations so far that the Inspector says it overwrote before it could write them.
func (r *Reader) Dropped() uint64 { return r.dropped }

func (r *Reader) loss() []diag.Problem {
	if r.dropped == 0 {
		return nil
	}
	return []diag.Problem{{
		File:  r.name,
		Cause: "the Inspector lost " + diag.Count(int(r.dropped), "record") + ", since its buffer was full",
		Cure: "raise NCCL_INSPECTOR_DUMP_COLL_RING_SIZE and NCCL_INSPECTOR_DUMP_P2P_RING_SIZE, " +
			"or lower NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS",
	}}
}
