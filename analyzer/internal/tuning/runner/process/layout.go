package process

import (
	"cmp"
	"os"
	"regexp"
	"strconv"

	"github.com/nccltune/nccltune/internal/format/textfile"
)

// A layout is where a benchmark's ranks are, over all the groups of a split.
type layout struct {
	count, perProcess int
	hosts             map[string]bool
	// misread is where nccl-tests says that it put its default in place of an argument.
	misread string
}

func (l layout) processes() int { return l.count / max(l.perProcess, 1) }

var (
	headingLine = regexp.MustCompile(`# nThread (\d{1,4}) nGpus (\d{1,4})`)
	misreadLine = regexp.MustCompile(`invalid (type|op) \S+, defaulting to \w+`)
	rankLine    = regexp.MustCompile(`# +Rank +(\d{1,9}) .*? on +(\S+)`)
)

// readLayout is empty for a log with no heading.
func readLayout(path string) layout {
	log, err := os.Open(path)
	if err != nil {
		return layout{}
	}
	defer log.Close()
	l := layout{hosts: map[string]bool{}}
	for lines := textfile.NewLines(path, log, longestLine); lines.Scan(); {
		l.misread = cmp.Or(l.misread, misreadLine.FindString(lines.Text()))
		if match := headingLine.FindStringSubmatch(lines.Text()); match != nil {
			threads, _ := strconv.Atoi(match[1])
			gpus, _ := strconv.Atoi(match[2])
			l.perProcess = threads * gpus
		} else if match := rankLine.FindStringSubmatch(lines.Text()); match != nil && l.perProcess > 0 {
			rank, _ := strconv.Atoi(match[1])
			l.count = max(l.count, rank+1)
			l.hosts[match[2]] = true
		}
	}
	return l
}
