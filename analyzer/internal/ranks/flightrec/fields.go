package flightrec

// A field is a key of an entry. Zero is a key that has not been looked up.
type field uint8

const (
	fieldUnused field = iota + 1
	fieldName
	fieldRecord
	fieldSeq
	fieldOldSeq
	fieldP2PSeq
	fieldCreated
	fieldState
	fieldRetired
	fieldFrames
	fieldGroup
	fieldGroupID
	fieldIsP2P
	fieldTimeout
	fieldInputSizes
	fieldInputDtypes
	fieldOutputSizes
	fieldOutputDtypes
	fieldCount
)

var fieldsByKey = map[string]field{
	"profiling_name": fieldName, "record_id": fieldRecord, "collective_seq_id": fieldSeq, "seq_id": fieldOldSeq,
	"p2p_seq_id": fieldP2PSeq, "time_created_ns": fieldCreated, "state": fieldState, "retired": fieldRetired,
	"frames": fieldFrames, "process_group": fieldGroup, "pg_id": fieldGroupID, "is_p2p": fieldIsP2P,
	"timeout_ms": fieldTimeout, "input_sizes": fieldInputSizes, "input_dtypes": fieldInputDtypes,
	"output_sizes": fieldOutputSizes, "output_dtypes": fieldOutputDtypes,
}

// fields has an entry's values, by field.
type fields [fieldCount]value

// sort puts the items of an entry's dictionary in their places. Entries share
// their keys, so each is looked up once for a dump.
func (f *fields) sort(t *tree, items []value) {
	*f = fields{}
	for i := 0; i+1 < len(items); i += 2 {
		key := t.node(items[i])
		if key.field == 0 {
			key.field = max(fieldsByKey[string(t.bytes(items[i]))], fieldUnused)
		}
		f[key.field] = items[i+1]
	}
}
