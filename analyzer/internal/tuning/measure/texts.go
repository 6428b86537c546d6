package measure

import (
	"strings"

	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// texts holds each different text cell of a table once, apart from its line.
type texts struct {
	known map[string]string
	// lists has the canonical form of each spelling of a list of variables or options.
	lists  map[string]string
	budget textfile.Budget
}

func newTexts() *texts { return &texts{known: map[string]string{}, lists: map[string]string{}} }

func (t *texts) keep(cell string) string {
	const entryBytes = 64
	if cell == "" {
		return ""
	}
	kept, found := t.known[cell]
	if !found {
		kept = strings.Clone(cell)
		t.known[kept] = kept
		t.budget.Spend(entryBytes + len(kept))
	}
	return kept
}

func (t *texts) detach(s *Sample) {
	for _, text := range [...]*string{&s.Run, &s.Placement, &s.Datatype, &s.Hardware, &s.NCCLVersion} {
		*text = t.keep(*text)
	}
}

func (t *texts) canonical(cell string) (string, error) {
	if text, found := t.lists[cell]; found || isBlank(cell) {
		return text, nil
	}
	variables, err := nccl.ParseVariables(cell)
	if err != nil {
		return "", err
	}
	text := t.keep(variables.String())
	t.lists[t.keep(cell)] = text
	return text, nil
}
