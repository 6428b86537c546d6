package nogpu

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A buffer is a rank's input or output. It holds a part of the operation's whole message.
type buffer struct {
	*kernel.Process
	address uint64
	part    kernel.Extent
}

// overlap is where in the buffer, and where in a piece of the message, the bytes that they share lie.
func (b buffer) overlap(piece kernel.Extent, data []byte) (address uint64, shared []byte) {
	start := max(b.part.Start, piece.Start)
	end := min(b.part.End, piece.End)
	if start >= end {
		return 0, nil
	}
	return b.address + start - b.part.Start, data[start-piece.Start : end-piece.Start]
}

// buffers has none for a transfer whose address is not known.
func (m *meeting) buffers() (inputs, outputs []buffer) {
	for i, p := range m.parties {
		o := p.operation
		if o.IsTransfer() && o.Input == 0 {
			return nil, nil
		}
		whole := kernel.Extent{End: o.Bytes}
		share := o.Bytes / uint64(len(m.parties))
		own := kernel.Extent{Start: uint64(i) * share, End: uint64(i+1) * share}
		input := buffer{p.kernel.Process, o.Input, whole}
		output := buffer{p.kernel.Process, o.Output, whole}
		if o.Collective == nccl.AllGather {
			input.part = own
		}
		if o.Collective == nccl.ReduceScatter {
			output.part = own
		}
		if o.Collective != nccl.Recv && (o.Collective != nccl.Broadcast || i == o.Root) {
			inputs = append(inputs, input)
		}
		if o.Collective != nccl.Send && (o.Collective != nccl.Reduce || i == o.Root) {
			outputs = append(outputs, output)
		}
	}
	return inputs, outputs
}

// touchedPieces lists the pieces of the message that some buffer has pages for. Elsewhere zeros stay zeros.
func touchedPieces(buffers []buffer) ([]kernel.Extent, error) {
	var all []kernel.Extent
	for _, b := range buffers {
		extents, err := b.Touched(b.address, b.part.End-b.part.Start)
		if err != nil {
			return nil, err
		}
		for _, e := range extents {
			all = append(all, kernel.Extent{Start: b.part.Start + e.Start, End: b.part.Start + e.End})
		}
	}
	slices.SortFunc(all, func(a, b kernel.Extent) int { return cmp.Compare(a.Start, b.Start) })
	var pieces []kernel.Extent
	for _, e := range all {
		if last := len(pieces) - 1; last >= 0 && e.Start <= pieces[last].End {
			pieces[last].End = max(pieces[last].End, e.End)
		} else {
			pieces = append(pieces, e)
		}
	}
	return pieces, nil
}

// moveData reads the ranks' inputs and writes their results.
func (m *meeting) moveData(corrupt bool) error {
	inputs, outputs := m.buffers()
	pieces, err := touchedPieces(slices.Concat(inputs, outputs))
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		result, err := m.result(inputs, piece)
		if err != nil {
			return err
		}
		if corrupt {
			spoil(result)
		}
		for _, output := range outputs {
			if err := output.Write(output.overlap(piece, result)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *meeting) result(inputs []buffer, piece kernel.Extent) ([]byte, error) {
	o := m.parties[0].operation
	reduces := o.Collective == nccl.AllReduce || o.Collective == nccl.Reduce || o.Collective == nccl.ReduceScatter
	var contributions [][]byte
	var operands []uint64
	for i, input := range inputs {
		if reduces || i == 0 {
			contributions = append(contributions, make([]byte, piece.End-piece.Start))
			operands = append(operands, m.parties[i].operation.Operand)
		}
		if err := input.Read(input.overlap(piece, contributions[len(contributions)-1])); err != nil {
			return nil, err
		}
	}
	if !reduces {
		return contributions[0], nil
	}
	return kernel.Reduce(o.Function, contributions, operands), nil
}

// spoil changes the last byte that is not zero, which lies where some rank put data.
func spoil(result []byte) {
	if data := bytes.TrimRight(result, "\x00"); len(data) > 0 {
		data[len(data)-1] ^= 0x40
	}
}
