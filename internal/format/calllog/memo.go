package calllog

import "bytes"

// maxMemo bounds how many spellings a reader remembers the meaning of.
const maxMemo = 1 << 16

// meaningBytes is about what a reader's caller holds for each new rank of a communicator.
const meaningBytes = 512

// A memo knows what a run of cells meant the last time. Most rows repeat one of
// a few, and comparing with those is quicker than finding where the run ends.
type memo[T Origin | Choice | Execution] struct {
	all    map[string]*T
	recent [4]struct {
		text    []byte
		meaning *T
	}
	oldest int
}

// startOf finds a recent run that line starts with.
func (m *memo[T]) startOf(line []byte) (meaning *T, length int) {
	for i := range m.recent {
		if r := &m.recent[i]; r.meaning != nil && bytes.HasPrefix(line, r.text) {
			return r.meaning, len(r.text)
		}
	}
	return nil, 0
}

// of has read work out a run that is new. Its fault becomes c's.
func (m *memo[T]) of(c *cells, text []byte, read func(*cells) *T) *T {
	if meaning, length := m.startOf(text); meaning != nil && length == len(text) {
		return meaning
	}
	meaning := m.all[string(text)]
	if meaning == nil {
		own := cells{rest: text}
		meaning = read(&own)
		c.adopt(&own)
		if c.bad {
			return nil
		}
		if m.all == nil || len(m.all) >= maxMemo {
			m.all = map[string]*T{}
		}
		m.all[string(text)] = meaning
		c.budget.Spend(meaningBytes + 2*len(text))
	}
	r := &m.recent[m.oldest]
	r.text = append(r.text[:0], text...)
	r.meaning = meaning
	m.oldest = (m.oldest + 1) % len(m.recent)
	return meaning
}
