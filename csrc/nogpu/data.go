package nogpu

import (
	"bytes"

	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/internal/nccl"
)

// moveData reads the ranks' inputs and writes their results. To corrupt them, it turns over the last byte of each.
func (m *meeting) moveData(corrupt bool) error {
	results, err := m.results()
	if err != nil {
		return err
	}
	for i, result := range results {
		p := m.parties[i]
		if len(result) == 0 || p.operation.Output == 0 {
			continue
		}
		if corrupt {
			result = bytes.Clone(result)
			result[len(result)-1] ^= 0xff
		}
		if err := p.kernel.Write(p.operation.Output, result); err != nil {
			return err
		}
	}
	return nil
}

// results returns what each party receives, or nil where it receives nothing.
func (m *meeting) results() ([][]byte, error) {
	o := m.parties[0].operation
	share := o.Bytes / uint64(len(m.parties))
	var whole []byte
	var err error
	switch o.Collective {
	case nccl.Send, nccl.Broadcast:
		whole, err = m.parties[o.Root].input(o.Bytes)
	case nccl.AllGather:
		whole, err = m.gather(share)
	default:
		whole, err = m.reduce()
	}
	if whole == nil || err != nil {
		return nil, err
	}
	results := make([][]byte, len(m.parties))
	for i := range results {
		switch {
		case o.Collective == nccl.Send && i == 0, o.Collective == nccl.Reduce && i != o.Root:
			results[i] = nil
		case o.Collective == nccl.ReduceScatter:
			results[i] = whole[uint64(i)*share:][:share]
		default:
			results[i] = whole
		}
	}
	return results, nil
}

// input is nil for a send whose address is not known.
func (p party) input(size uint64) ([]byte, error) {
	if p.operation.IsTransfer() && p.operation.Input == 0 {
		return nil, nil
	}
	data := make([]byte, size)
	return data, p.kernel.Read(p.operation.Input, data)
}

func (m *meeting) inputs(size uint64) ([][]byte, error) {
	inputs := make([][]byte, len(m.parties))
	for i, p := range m.parties {
		var err error
		if inputs[i], err = p.input(size); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func (m *meeting) gather(share uint64) ([]byte, error) {
	inputs, err := m.inputs(share)
	return bytes.Join(inputs, nil), err
}

func (m *meeting) reduce() ([]byte, error) {
	o := m.parties[0].operation
	inputs, err := m.inputs(o.Bytes)
	if err != nil {
		return nil, err
	}
	var operands []uint64
	for _, p := range m.parties {
		operands = append(operands, p.operation.Operand)
	}
	return kernel.Reduce(o.Function, inputs, operands), nil
}
