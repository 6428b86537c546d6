// Package logname reads what the names of a sweep's logs, and of their folders, say
// was forced: all_reduce.tree-ll128.r2.txt, Ring/LL/8ch/run1.log, NCCL_ALGO=Tree.out.
// It also tells which names are those of repeats.
package logname

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Name is what a path says of a run.
type Name struct {
	// Setting has the default for whatever is not named.
	nccl.Setting
	// SaysDefault is true of a word such as "baseline" or "auto".
	SaysDefault bool
	// Collective is nil if none is named.
	Collective *nccl.Collective

	// others are the words that may mean anything.
	others []string
	// numbers may count repeats, or be values of something.
	numbers []number
}

type number struct {
	after string // the word before it
	value uint64
}

// SaysSetting reports whether the name tells anything of what was forced.
func (n Name) SaysSetting() bool { return n.SaysDefault || n.Setting != nccl.DefaultSetting }

// Read reads the paths of the logs of one sweep. A file's name goes before its folder's.
// Of the folders that all share, only the nearest count, and only if they name a setting and
// nothing else: a sweep may well lie in /home/pat or simple_tests.
func Read(paths []string) []Name {
	parts := make([][]string, len(paths))
	for i, path := range paths {
		parts[i] = strings.Split(filepath.ToSlash(filepath.Clean(path)), "/")
	}
	shared := sharedFolders(parts)
	names := make([]Name, len(paths))
	named := Name{Setting: nccl.DefaultSetting} // by any path
	for i := range names {
		names[i].Setting = nccl.DefaultSetting
		for _, part := range slices.Backward(parts[i][len(shared):]) {
			names[i].add(readPart(part))
		}
		named.add(names[i])
	}
	for _, folder := range slices.Backward(shared) {
		part := readPart(folder)
		if part.Setting == nccl.DefaultSetting || len(part.others) > 0 || named.overlaps(part) {
			break
		}
		for i := range names {
			names[i].add(part)
		}
	}
	return names
}

func sharedFolders(parts [][]string) (shared []string) {
	for i, path := range parts {
		folders := path[:len(path)-1]
		if i == 0 {
			shared = folders
		}
		n := 0
		for n < min(len(shared), len(folders)) && shared[n] == folders[n] {
			n++
		}
		shared = shared[:n]
	}
	return shared
}

func (n Name) overlaps(m Name) bool {
	return n.Algorithm != nccl.DefaultAlgorithm && m.Algorithm != nccl.DefaultAlgorithm ||
		n.Protocol != nccl.DefaultProtocol && m.Protocol != nccl.DefaultProtocol || n.Channels > 0 && m.Channels > 0
}

// add takes from a folder's name what n does not say yet.
func (n *Name) add(outer Name) {
	if n.Algorithm == nccl.DefaultAlgorithm {
		n.Algorithm = outer.Algorithm
	}
	if n.Protocol == nccl.DefaultProtocol {
		n.Protocol = outer.Protocol
	}
	if n.Channels == 0 {
		n.Channels = outer.Channels
	}
	if n.Collective == nil {
		n.Collective = outer.Collective
	}
	n.SaysDefault = n.SaysDefault || outer.SaysDefault
	n.others = append(n.others, outer.others...)
	n.numbers = append(n.numbers, outer.numbers...)
}

// readPart reads the name of one file or folder.
func readPart(part string) Name {
	n := Name{Setting: nccl.DefaultSetting}
	words := n.takeChannels(split(part))
	algorithms := distinct(words, func(word string) bool { return algorithmOf(word) != nccl.DefaultAlgorithm })
	protocols := distinct(words, func(word string) bool { return protocolOf(word) != nccl.DefaultProtocol })
	for i, word := range words {
		before := wordAt(words, i-1)
		isPlain := !slices.Contains(wordsBefore, before) && !slices.Contains(wordsAfter, wordAt(words, i+1))
		collective, isCollective := collectiveOf(word)
		switch {
		case isPlain && slices.Equal(algorithms, []string{word}):
			n.Algorithm = algorithmOf(word)
		case isPlain && slices.Equal(protocols, []string{word}):
			n.Protocol = protocolOf(word)
		case isPlain && slices.Contains(defaultWords, word):
			n.SaysDefault = true
		case isCollective:
			n.Collective = &collective
		case isNumber(word):
			n.addNumber(before, word)
		case !slices.Contains(idleWords, word) && !slices.Contains(counterWords, word):
			n.others = append(n.others, word)
		}
	}
	return n
}

func (n *Name) addNumber(before, digits string) {
	value, err := strconv.ParseUint(digits, 10, 64)
	switch {
	case err != nil || slices.Contains(counterWords, before):
	case slices.Contains(valueWords, before):
		n.others = append(n.others, before+digits)
	default:
		n.numbers = append(n.numbers, number{before, value})
	}
}

// takeChannels removes "ch 8" or "8 channels" from the words. A limit on one side forces no count.
func (n *Name) takeChannels(words []string) []string {
	i := slices.IndexFunc(words, func(word string) bool { return slices.Contains(channelWords, word) })
	if i < 0 || slices.Contains(words, "min") != slices.Contains(words, "max") {
		return words
	}
	// In "8ch_2" the count comes first, and in "run2_ch8" or "4_ch8" second.
	sides := []int{i + 1, i - 1}
	if previous := wordAt(words, i-2); isNumber(wordAt(words, i-1)) && isSettingOrNothing(previous) {
		sides = []int{i - 1, i + 1}
	}
	for _, at := range sides {
		count, err := strconv.Atoi(wordAt(words, at))
		if err == nil && count >= 1 && count <= nccl.MaxChannels {
			n.Channels = count
			return slices.Delete(words, min(i, at), max(i, at)+1)
		}
	}
	return words
}

func isSettingOrNothing(word string) bool {
	return word == "" || isNCCLName(word) || slices.Contains(defaultWords, word)
}

func wordAt(words []string, i int) string {
	if i < 0 || i >= len(words) {
		return ""
	}
	return words[i]
}

func distinct(words []string, keep func(string) bool) []string {
	kept := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !keep(word) })
	return lists.Distinct(kept)
}
