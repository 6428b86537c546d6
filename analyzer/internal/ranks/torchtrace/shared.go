package torchtrace

import (
	"crypto/md5" //nolint:gosec // the format's checksum
	"sync"
)

// shared is what the logs of a job have in common.
type shared struct {
	schedules, orders memo[[md5.Size]byte, []string]
	ops               memo[[md5.Size]byte, []Op]
	codes             memo[[md5.Size]byte, outputCode]
	components        memo[string, []string] // by cache key

	textsMu sync.Mutex
	texts   map[string]string
}

// intern returns the job's one copy of text.
func (s *shared) intern(text []byte) string {
	s.textsMu.Lock()
	defer s.textsMu.Unlock()
	kept, ok := s.texts[string(text)]
	if !ok {
		if s.texts == nil {
			s.texts = map[string]string{}
		}
		kept = string(text)
		s.texts[kept] = kept
	}
	return kept
}

// A memo keeps what was parsed without error.
type memo[K comparable, V outputCode | []string | []Op] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, parse func() (V, error)) (V, error) {
	m.mu.Lock()
	value, ok := m.values[key]
	m.mu.Unlock()
	if ok {
		return value, nil
	}
	value, err := parse()
	if err != nil {
		var none V
		return none, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = value
	return value, nil
}
