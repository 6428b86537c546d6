package torchtrace

import (
	"bytes"
	"regexp"
	"strings"
)

// A Call is a functional collective, or a wait for one, in output code.
type Call struct {
	Op        string // such as all_reduce_ or wait_tensor
	Reduction string // such as sum, if the operation reduces
}

// Name is the call as a schedule names it.
func (c Call) Name() string { return "torch.ops._c10d_functional." + c.Op + ".default" }

type outputCode struct {
	phase string
	calls []Call
}

var (
	phasePattern = regexp.MustCompile(`AOT ID: \['\d+_(forward|backward|inference)`)
	// An operation's name also stands in comments and asserts, but never with
	// a parenthesis. The second form is that of the C++ wrapper.
	callPattern = regexp.MustCompile(`torch\s*\.\s*ops\s*\.\s*_?c10d_functional\s*\.\s*(\w+)\s*\.\s*default\s*\(` +
		`|aoti_torch_[a-z]+__c10d_functional_(\w+)\(`)
	reductionPattern = regexp.MustCompile(`['"](sum|avg|product|min|max|band|bor|bxor)['"]`)
)

func parseCode(source []byte) outputCode {
	var code outputCode
	if m := phasePattern.FindSubmatch(source[:min(len(source), 200)]); m != nil {
		code.phase = string(m[1])
	}
	inComment := false
	for line := range bytes.Lines(source) {
		if !inComment && !bytes.Contains(line, []byte("c10d_functional")) && !bytes.Contains(line, []byte("/*")) {
			continue
		}
		line, inComment = stripComments(line, inComment)
		for _, at := range callPattern.FindAllSubmatchIndex(line, -1) {
			call := Call{Op: string(line[max(at[2], at[4]):max(at[3], at[5])])}
			arguments := line[at[1]:min(len(line), at[1]+4096)]
			if m := reductionPattern.FindSubmatch(arguments); m != nil && strings.Contains(call.Op, "reduce") {
				call.Reduction = string(m[1])
			}
			code.calls = append(code.calls, call)
		}
	}
	return code
}

// stripComments removes Python's and C++'s comments from a line, and reports
// whether a block comment is still open. Strings are respected, so that a path
// with "/*" in it opens none; "//" after code is Python's division.
func stripComments(line []byte, inComment bool) ([]byte, bool) {
	var code []byte
	var quote byte
	for i := 0; i < len(line); i++ {
		c := line[i]
		pair := string(line[i:min(len(line), i+2)])
		switch {
		case inComment:
			if pair == "*/" {
				inComment = false
				i++
			}
			continue
		case quote != 0:
			if c == quote && line[i-1] != '\\' {
				quote = 0
			}
		case c == '\'' || c == '"':
			quote = c
		case pair == "/*":
			inComment = true
			i++
			continue
		case c == '#' || pair == "//" && endsStatement(code):
			return code, false
		}
		code = append(code, c)
	}
	return code, inComment
}

func endsStatement(code []byte) bool {
	code = bytes.TrimRight(code, " \t")
	return len(code) == 0 || strings.IndexByte(";{}", code[len(code)-1]) >= 0
}
