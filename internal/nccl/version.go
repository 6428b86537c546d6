package nccl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Version is the numbers of a release of NCCL, such as 2, 27 and 3, or of a library that it needs.
// It is nil if it is not known.
type Version []int

var versionPattern = regexp.MustCompile(`\d{1,4}(\.\d{1,4}){1,2}`)

// ParseVersion reads the first version in a text, such as "2.27" or "libnccl.so.2.27.3".
func ParseVersion(text string) (v Version) {
	for part := range strings.FieldsFuncSeq(versionPattern.FindString(text), func(r rune) bool { return r == '.' }) {
		n, _ := strconv.Atoi(part) // the pattern has only digits there
		v = append(v, n)
	}
	return v
}

func (v Version) String() string {
	parts := make([]string, len(v))
	for i, n := range v {
		parts[i] = strconv.Itoa(n)
	}
	return strings.Join(parts, ".")
}

// Before reports whether v is older than the version of some numbers. An unknown one is older than all.
func (v Version) Before(numbers ...int) bool { return slices.Compare(v, numbers) < 0 }
