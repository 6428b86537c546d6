package torchtrace

import (
	"crypto/md5" //nolint:gosec // the format's checksum
	"math"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/diag"
)

// An envelope is the JSON of a header line. Its body is good until the next.
type envelope struct {
	kind       string // the type of record, if the reader uses it
	body       jsonscan.Value
	rank       int
	id         ID
	hasPayload bool
	checksum   [2 * md5.Size]byte
}

// The types of record that the reader uses.
const (
	typeString          = "str"
	typeArtifact        = "artifact"
	typeEvent           = "chromium_event"
	typeStart           = "dynamo_start"
	typeOutputCode      = "inductor_output_code"
	typeMetrics         = "compilation_metrics"
	typeBackwardMetrics = "bwd_compilation_metrics"
)

func parseEnvelope(d *jsonscan.Document, text []byte) (envelope, error) {
	e := envelope{rank: -1, id: noID}
	_, err := d.Parse(text)
	for i := range d.Len() {
		switch key, value := d.Key(i), d.Value(i); string(key) {
		case "rank":
			e.rank = count(value)
		case "compiled_autograd_id":
			e.id.Autograd = count(value)
		case "frame_id":
			e.id.Frame = count(value)
		case "frame_compile_id":
			e.id.Compile = count(value)
		case "attempt":
			e.id.Attempt = count(value)
		case "has_payload":
			e.hasPayload = value.Bytes() != nil
			copy(e.checksum[:], value.Bytes())
		case typeString, typeArtifact, typeEvent, typeStart, typeOutputCode, typeMetrics, typeBackwardMetrics:
			e.kind = string(key)
			e.body = value
		}
	}
	return e, err
}

// count reads a number from 0 up, or -1 for any other value.
func count(v jsonscan.Value) int {
	if n, ok := v.Int(); ok && n >= 0 && n <= math.MaxInt32 {
		return int(n)
	}
	return -1
}

// amount reads a number from 0 up, or 0 for any other value. The bound keeps
// sums finite, and nanoseconds within an int64.
func amount(v jsonscan.Value) float64 {
	f, _ := strconv.ParseFloat(string(v), 64)
	return min(max(f, 0), 1e15)
}

// longestKept bounds a message, since every rank's is kept.
const longestKept = 4 << 10

func clip(text string) string { return diag.Cut(strings.TrimSpace(text), longestKept, " ...") }
