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

// places has the index of each field's value among the items of an entry's dictionary, or zero.
type places [fieldCount]uint32

// placesOf looks each key up once for a dump, since entries share them.
func placesOf(t *tree, items []value) (p places) {
	for i := 0; i+1 < len(items); i += 2 {
		key := t.node(items[i])
		if key.field == 0 {
			key.field = max(fieldsByKey[string(t.bytes(items[i]))], fieldUnused)
		}
		p[key.field] = uint32(i + 1)
	}
	return p
}

// fields are the values of an entry.
type fields struct {
	items  []value
	places *places
}

func (f fields) get(which field) value {
	if place := f.places[which]; place > 0 {
		return f.items[place]
	}
	return 0
}
