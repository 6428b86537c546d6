package torchtrace

import (
	"bytes"
	"cmp"
	"crypto/md5" //nolint:gosec // the format's checksum
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
)

// The limits of a log. The third is jsonscan.MaxDepth.
const (
	MaxLine    = 64 << 20
	MaxPayload = 256 << 20
)

// A record is a header line and the lines of its payload.
type record struct {
	envelope
	line    int
	payload []byte
	lines   int            // of the payload
	sum     [md5.Size]byte // of the payload as it was read
}

func (r *record) intact() bool {
	r.sum = md5.Sum(r.payload) //nolint:gosec // the format's checksum
	var text [2 * md5.Size]byte
	hex.Encode(text[:], r.sum[:])
	return text == r.checksum
}

// closesBracket tells a JSON payload that was edited from one that was cut.
func (r *record) closesBracket() bool {
	v, err := new(jsonscan.Document).Parse(r.payload)
	return err == nil && (v[0] == '{' || v[0] == '[')
}

// A splitter cuts a log into records.
type splitter struct {
	name   string
	faults *faults
	limit  int // replaces both limits in tests
	handle func(*record) error

	record
	header   jsonscan.Document
	open     bool   // payload lines belong to the record
	doubted  bool   // a foreign line has been met in this payload
	launcher []byte // what stood before the last header
	broken   bool   // the last line was a fragment
	cut      bool
}

// run returns an error past a limit, or if handle does. Other faults are
// counted, and reading goes on.
func (s *splitter) run(r io.Reader) error {
	lines := textfile.NewLines(s.name, r, cmp.Or(s.limit, MaxLine))
	for lines.Scan() {
		if err := s.take(lines.Bytes(), lines.Number()); err != nil {
			return diag.At(s.name, s.line, err)
		}
	}
	readErr := lines.Err()
	if lines.Refused() {
		return readErr
	}
	partial := s.open && !s.intact() && !s.closesBracket()
	s.cut = readErr != nil || s.broken || partial
	switch {
	case readErr != nil:
		s.faults.add(cutShort, lines.Number(), diag.At("", 0, readErr).Cause)
	case s.cut:
		s.faults.add(cutShort, lines.Number(), "it ends inside a record")
	}
	if !partial {
		if err := s.close(); err != nil {
			return diag.At(s.name, s.line, err)
		}
	}
	return nil
}

func (s *splitter) take(line []byte, number int) error {
	if len(line) == 0 {
		return nil
	}
	if text, ok := s.payloadText(line); ok {
		return s.extend(text, number)
	}
	start, body := findHeader(line)
	if start < 0 {
		return s.foreign(line, number)
	}
	if err := s.close(); err != nil {
		return err
	}
	s.launcher = append(s.launcher[:0], line[:start]...)
	s.record = record{line: number, payload: s.payload[:0]}
	var err error
	s.envelope, err = parseEnvelope(&s.header, body)
	s.broken = err != nil
	s.doubted = false
	switch {
	case errors.Is(err, jsonscan.ErrTooDeep):
		return err
	case err != nil:
		s.faults.add(badEnvelope, number, err.Error())
		return nil
	case s.hasPayload:
		s.open = true
		return nil
	}
	return s.handle(&s.record)
}

// payloadText strips the TAB that marks a payload line, and before it whatever
// a launcher put on the header too. That text may vary, as a time does.
func (s *splitter) payloadText(line []byte) ([]byte, bool) {
	if line[0] == '\t' {
		return line[1:], true
	}
	if len(s.launcher) == 0 {
		return nil, false
	}
	const slack = 16
	head := line[:min(len(line), len(s.launcher)+slack)]
	at := 0
	for range bytes.Count(s.launcher, []byte{'\t'}) + 1 {
		tab := bytes.IndexByte(head[at:], '\t')
		if tab < 0 {
			return nil, false
		}
		at += tab + 1
	}
	return line[at:], true
}

func (s *splitter) extend(text []byte, number int) error {
	if !s.open {
		if !s.broken {
			s.faults.add(foreignLine, number, "")
		}
		return nil
	}
	if len(s.payload)+len(text) > cmp.Or(s.limit, MaxPayload) {
		return diag.Problem{
			Cause: fmt.Sprintf("the payload is larger than the limit of %d MiB", MaxPayload>>20), Cure: limitCure,
		}
	}
	s.broken = false
	s.lines++
	if s.lines > 1 {
		s.payload = append(s.payload, '\n')
	}
	s.payload = append(s.payload, text...)
	return nil
}

// foreign skips a line of other output. It may have come in the middle of a
// payload, or be a damaged header whose payload must not join the last one;
// the checksum tells which.
func (s *splitter) foreign(line []byte, number int) error {
	if len(bytes.TrimSpace(line)) == 0 || bytes.Equal(bytes.TrimSpace(line), bytes.TrimSpace(s.launcher)) {
		return nil
	}
	s.faults.add(foreignLine, number, "")
	s.broken = startsLikeStamp(line[min(len(line), len(s.launcher)):])
	if s.open && !s.doubted {
		s.doubted = !s.intact()
		if !s.doubted {
			return s.close()
		}
	}
	return nil
}

func (s *splitter) close() error {
	if !s.open {
		return nil
	}
	s.open = false
	if !s.intact() {
		s.faults.add(badChecksum, s.line, "")
	}
	return s.handle(&s.record)
}

// stampForm is the start of a header; 9 stands for a digit.
const stampForm = "V9999 99:99:99"

// findHeader returns where "V0822 14:00:51.546000 123 file.py:719] " starts in
// line, and the envelope after it; or -1.
func findHeader(line []byte) (start int, body []byte) {
	const farthest = 1024
	for start = range min(farthest, len(line)-len(stampForm)) {
		if !startsLikeStamp(line[start:]) {
			continue
		}
		if end := bytes.Index(line[start:], []byte("] {")); end >= 0 {
			return start, line[start+end+2:]
		}
		break
	}
	return -1, nil
}

func startsLikeStamp(text []byte) bool {
	if len(text) == 0 {
		return true
	}
	if c := text[0]; c != 'V' && c != 'I' && c != 'W' && c != 'E' && c != 'C' {
		return false
	}
	for i := 1; i < min(len(text), len(stampForm)); i++ {
		if want := stampForm[i]; want == '9' && text[i]-'0' > 9 || want != '9' && text[i] != want {
			return false
		}
	}
	return true
}
