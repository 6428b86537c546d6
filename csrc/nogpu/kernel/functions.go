package kernel

import (
	"debug/dwarf"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A Function is one of NCCL's device functions. NCCL runs signed integers
// through the function for unsigned ones where the result is the same.
type Function struct {
	Collective nccl.Collective
	nccl.Pair
	Operator Operator
	Datatype Datatype
}

// A functionTable lists the functions in the order of NCCL's ncclDevFuncRowToId,
// which lies at offset and gives each its id.
type functionTable struct {
	rows   []Function
	offset uint64
}

func (f *finder) enumerator(enum, name string) (value int64, found bool) {
	values, isEnum := f.record(enum).(*dwarf.EnumType)
	if !isEnum {
		return 0, false
	}
	i := slices.IndexFunc(values.Val, func(v *dwarf.EnumValue) bool { return v.Name == name })
	if i < 0 {
		return 0, false
	}
	return values.Val[i].Val, true
}

func findFunctions(f *finder) functionTable {
	table := f.symbol("ncclDevFuncRowToId")
	datatypes, _ := f.enumerator("ncclDataType_t", "ncclNumTypes")
	_, hasAllGatherV := f.enumerator("ncclFunc_t", "ncclFuncAllGatherV")
	// PAT is a macro, so only the table's length tells whether this release has it.
	for _, hasPAT := range []bool{true, false} {
		rows := listFunctions(Datatype(datatypes), hasAllGatherV, hasPAT)
		const idBytes = 4
		const endMark = 1
		if uint64(len(rows)+endMark)*idBytes == table.Size {
			return functionTable{rows, table.Offset}
		}
	}
	if f.err == nil {
		f.err = fmt.Errorf("an unknown table of device functions, of %d bytes", table.Size)
	}
	return functionTable{}
}

// listFunctions follows NCCL's nesting: collective, operator, datatype, algorithm, protocol.
func listFunctions(datatypes Datatype, hasAllGatherV, hasPAT bool) []Function {
	ring := []nccl.Algorithm{nccl.Ring}
	halves := []nccl.Algorithm{nccl.Ring, nccl.CollNetDirect, nccl.NVLS}
	if hasPAT {
		halves = append(halves, nccl.PAT)
	}
	all := []nccl.Algorithm{nccl.Tree, nccl.Ring, nccl.CollNetDirect, nccl.CollNetChain, nccl.NVLS, nccl.NVLSTree}

	rows := []Function{{Collective: nccl.SendRecv, Pair: nccl.DefaultPair}}
	add := func(f Function, algorithms []nccl.Algorithm) {
		for _, f.Algorithm = range algorithms {
			for f.Protocol = range nccl.Protocol(nccl.NumProtocols) {
				rows = append(rows, f)
			}
		}
	}
	addReductions := func(collective nccl.Collective, algorithms []nccl.Algorithm) {
		for operator := range numOperators {
			for datatype := range datatypes {
				add(Function{Collective: collective, Operator: operator, Datatype: datatype}, algorithms)
			}
		}
	}
	add(Function{Collective: nccl.AllGather}, halves)
	add(Function{Collective: nccl.Broadcast}, ring)
	if hasAllGatherV {
		add(Function{Collective: nccl.Broadcast}, ring)
	}
	addReductions(nccl.AllReduce, all)
	addReductions(nccl.Reduce, ring)
	addReductions(nccl.ReduceScatter, halves)
	return rows
}

// byID reads the ids from a process.
func (t functionTable) byID(p *Process) (map[uint64]Function, error) {
	ids := make([]byte, 4*len(t.rows))
	if err := p.Read(p.library+t.offset, ids); err != nil {
		return nil, err
	}
	functions := map[uint64]Function{}
	for row, function := range t.rows {
		functions[uint64(binary.LittleEndian.Uint32(ids[4*row:]))] = function
	}
	return functions, nil
}
