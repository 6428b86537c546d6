package tomlfile

import (
	"fmt"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// MaxWeight is the most that Decode takes. The decoder allocates some hundreds
// of bytes for each unit of weight.
const MaxWeight = 400_000

// Weigh estimates the decoder's work on a text, without allocating. Each key,
// value and opening bracket weighs 1 in ordinary TOML. The decoder copies a key's
// whole path at every step, so all weigh more where keys are long or deep.
// The error is for a weight above MaxWeight.
func Weigh(text string) (int, error) {
	const bytesPerPart = 16
	const ordinaryPath = 128
	m := measure(text)
	longestPath := (m.deepest + 1) * (m.longestKey + bytesPerPart*m.mostParts)
	weightOfItem := 1 + longestPath/ordinaryPath
	if m.items <= MaxWeight/weightOfItem {
		return m.items * weightOfItem, nil
	}
	return 0, diag.Problem{
		Line: 1,
		Cause: fmt.Sprintf("the table is past the limit of what is read: it has %d keys and values, brackets %d deep, "+
			"and keys of up to %s and %s", m.items, m.deepest, diag.Count(m.mostParts, "part"),
			diag.Count(m.longestKey, "byte")),
		Cure: "check that this is the right file",
	}
}

type measures struct {
	items      int
	deepest    int
	longestKey int // in bytes
	mostParts  int // of a dotted key
}

func measure(text string) measures {
	var m measures
	var depth, keyBytes, keyParts int
	inValue := false // an = has been passed, and its value has not ended
	for text != "" {
		length := tokenLength(text)
		switch text[0] {
		case ' ', '\t', '.', '#':
		case '[', '{':
			m.items++
			depth++
			m.deepest = max(m.deepest, depth)
		case '=', ']', '}', ',', '\n':
			if text[0] == '=' || !inValue {
				m.longestKey = max(m.longestKey, keyBytes)
				m.mostParts = max(m.mostParts, keyParts)
			}
			keyBytes = 0
			keyParts = 0
			if text[0] == ']' || text[0] == '}' {
				depth = max(depth-1, 0)
			}
			inValue = text[0] == '=' || inValue && (text[0] != '\n' || depth > 0)
		default:
			m.items++
			keyBytes += length
			keyParts++
		}
		text = text[length:]
	}
	if !inValue { // a header that is never closed
		m.longestKey = max(m.longestKey, keyBytes)
		m.mostParts = max(m.mostParts, keyParts)
	}
	return m
}

// tokenLength is that of the comment, string, bare word or mark at the start of text.
func tokenLength(text string) int {
	var end int
	switch text[0] {
	case '"', '\'':
		return stringLength(text)
	case '#':
		end = strings.IndexByte(text, '\n')
	default:
		end = strings.IndexAny(text, " \t\n.#[]{}=,\"'")
	}
	if end < 0 {
		return len(text)
	}
	return max(end, 1)
}

func stringLength(text string) int {
	quote := text[0]
	closing := text[:1]
	if strings.HasPrefix(text, `"""`) || strings.HasPrefix(text, `'''`) {
		closing = text[:3]
	}
	for i := len(closing); i < len(text); i++ {
		if quote == '"' && text[i] == '\\' {
			i++
			continue
		}
		if !strings.HasPrefix(text[i:], closing) {
			continue
		}
		end := i + len(closing)
		// A multi-line string may end in quotes of its own.
		for len(closing) > 1 && end < len(text) && text[end] == quote {
			end++
		}
		return end
	}
	return len(text)
}
