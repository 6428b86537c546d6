package errlog

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nccltune/nccltune/analyzer/internal/rankset"
)

// An origin is what a line's prefixes tell of its process, short of its rank.
type origin struct {
	task      int    // the launcher's number for it, which may be a rank or a host; or Unknown
	localRank int    // torchrun's number for it on its host, or Unknown
	process   string // host and process id, in NCCL's own lines
	// soleTag means that the rank is from the only "[rankN]:" of its line. That is
	// a local rank if torchrun was given the role "rank", as torchtitan does.
	soleTag bool
}

var (
	colour  = regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]")
	mpiTag  = regexp.MustCompile(`\[[^\[\],]+,(\d+)\](?:\[[^\[\]]*\])*<std(?:out|err)>: ?`)
	roleTag = regexp.MustCompile(`\[(?:default|trainer|worker)(\d+)\]:`)
	// logHead begins a line of PyTorch's C++ log.
	logHead = regexp.MustCompile(`^ ?\[[EWIF][\d :.]*\w+\.\w+:\d+\]`)
	// timestamp is glog's, which has no year, or an ISO one.
	timestamp = regexp.MustCompile(`(?:\b[EWIF](\d\d?)(\d\d) |\b\d{4}-(\d\d)-(\d\d)[T _])(\d\d):(\d\d):(\d\d)`)
)

// cutLauncherTags removes what srun --label, mpirun and torchrun --tee put before a line.
func cutLauncherTags(line string) (origin, string) {
	o := origin{task: Unknown, localRank: Unknown}
	if strings.Contains(line, "\x1b") {
		line = colour.ReplaceAllString(line, "")
	}
	line = cutCollectorTags(line)
	if strings.Contains(line, "<std") {
		if m := mpiTag.FindStringSubmatch(line); m != nil {
			o.task = toRank(m[1])
			line = strings.Replace(line, m[0], "", 1)
		}
	} else if task, rest, ok := cutNumber(strings.TrimLeft(line, " "), "", ": "); ok {
		o.task = task
		line = rest
	} else if task, rest, ok := cutNumber(line, "[", "] "); ok {
		o.task = task
		line = rest
	}
	if strings.Contains(line, "[default") || strings.Contains(line, "[trainer") || strings.Contains(line, "[worker") {
		if m := roleTag.FindStringSubmatch(line); m != nil {
			o.localRank = toRank(m[1])
			line = strings.Replace(line, m[0], "", 1)
		}
	}
	return o, line
}

// cutCollectorTags removes what kubectl, a container's runtime and Ray put before a line.
func cutCollectorTags(line string) string {
	word, rest, _ := strings.Cut(line, " ")
	isTime := len(word) >= len("2006-01-02T15:04:05") && word[4] == '-' && word[10] == 'T'
	if isTime || strings.HasPrefix(word, "[pod/") {
		for _, stream := range [...]string{"stderr F ", "stderr P ", "stdout F ", "stdout P "} {
			rest = strings.TrimPrefix(rest, stream)
		}
		return cutCollectorTags(rest)
	}
	if strings.HasPrefix(line, "(") {
		if tag, rest, ok := strings.Cut(line, ") "); ok && strings.Contains(tag, "pid=") {
			return rest
		}
	}
	return line
}

// cutDigits parts those at the start of text from the rest.
func cutDigits(text string) (digits, rest string) {
	end := 0
	for end < len(text) && '0' <= text[end] && text[end] <= '9' {
		end++
	}
	return text[:end], text[end:]
}

// cutNumber reads a rank between two marks at the start of text.
func cutNumber(text, before, after string) (n int, rest string, ok bool) {
	rest, hasBefore := strings.CutPrefix(text, before)
	digits, rest := cutDigits(rest)
	rest, hasAfter := strings.CutPrefix(rest, after)
	if !hasBefore || !hasAfter || digits == "" {
		return Unknown, text, false
	}
	n = toRank(digits)
	return n, rest, n != Unknown
}

// cutRankTags reads any "[rankN]:" at the start of a message. PyTorch's is the last.
func cutRankTags(message string) (rank, tags int, rest string) {
	rank = Unknown
	for {
		n, after, ok := cutNumber(message, "[rank", "]:")
		if !ok {
			return rank, tags, message
		}
		rank = n
		message = after
		tags++
	}
}

// splitMessages parts the messages that landed on one line. The first part is
// whatever stood before them, and is the whole of a line that has none.
func splitMessages(line string) []string {
	var parts []string
	from := 0
	for at := 0; at < len(line); {
		next := strings.IndexByte(line[at:], '[')
		if next < 0 {
			break
		}
		at += next
		length := startLength(line[at:])
		if length > 0 {
			parts = append(parts, line[from:at])
			from = at
		}
		at += max(length, 1)
	}
	return append(parts, line[from:])
}

// startLength is that of the tags and the head with which text begins, or 0.
func startLength(text string) int {
	const longest = 120
	if len(text) < 2 || text[0] != '[' || !strings.ContainsAny(text[1:2], "rEWIF") {
		return 0
	}
	text = text[:min(len(text), longest)]
	_, _, rest := cutRankTags(text)
	length := len(text) - len(rest)
	if strings.HasPrefix(strings.TrimPrefix(rest, " "), "[") {
		length += len(logHead.FindString(rest))
	}
	return length
}

// findTime reads the first timestamp near the start of text.
func findTime(text string) time.Time {
	const near = 160
	const leapYear = 2000
	const longestDate = len(" 2006-01-02 15")
	var m []string
	for i := 0; m == nil && i < near && i+len(":04:05") <= len(text); i++ {
		if text[i] == ':' && text[i+3] == ':' {
			m = timestamp.FindStringSubmatch(text[max(0, i-longestDate) : i+len(":04:05")])
		}
	}
	if m == nil {
		return time.Time{}
	}
	part := func(digits string) int { return int(toNumber(digits)) }
	month := time.Month(part(m[1] + m[3]))
	return time.Date(leapYear, month, part(m[2]+m[4]), part(m[5]), part(m[6]), part(m[7]), 0, time.UTC)
}

func toNumber(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return Unknown
	}
	return n
}

func toRank(text string) int {
	if n := toNumber(text); n >= 0 && n <= rankset.MaxRank {
		return int(n)
	}
	return Unknown
}
