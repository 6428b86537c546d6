package rules

import (
	"slices"
	"strings"
	"unicode"
)

// GPUModels are names of GPUs, no two of which are of one model.
type GPUModels []string

// Models lists those that some rules were measured on.
func Models(all []Rule) (models GPUModels) {
	for _, r := range all {
		models = models.With(r.Evidence.Hardware)
	}
	return models
}

// With adds what a rule's hardware names: nothing, one model, or several joined by "and".
func (m GPUModels) With(hardware string) GPUModels {
	for name := range strings.SplitSeq(hardware, " and ") {
		if !slices.Contains(m, name) && len(modelWords(name)) > 0 && !m.Has(name) {
			m = append(m, name)
		}
	}
	return m
}

// Has allows for names that say less, as people write them: "H100" is an
// "NVIDIA H100 80GB HBM3", but an "H100 PCIe" is not.
func (m GPUModels) Has(name string) bool {
	words := modelWords(name)
	return slices.ContainsFunc(m, func(other string) bool {
		others := modelWords(other)
		return hasAll(words, others) || hasAll(others, words)
	})
}

func modelWords(name string) []string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	isBrand := func(word string) bool { return word == "nvidia" || word == "tesla" }
	return slices.DeleteFunc(strings.FieldsFunc(strings.ToLower(name), isSeparator), isBrand)
}

func hasAll(words, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(words, word) })
}
