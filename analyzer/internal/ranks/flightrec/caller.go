package flightrec

import (
	"regexp"
	"strings"
)

// The folder of PyTorch's package, at the start of a path. A user's folder may be
// called torch too, so it is known by where packages are installed, or else by
// the modules through which a collective is called.
var (
	installedPyTorch  = regexp.MustCompile(`^.*/(?:site|dist)-packages/torch/`)
	checkedOutPyTorch = regexp.MustCompile(
		`^(.*/torch/)(?:distributed/|nn/|autograd/|_dynamo/|_inductor/|_functorch/|_ops\.py|_tensor\.py)`)
)

// Caller is the innermost Python frame outside PyTorch, which is the line to
// look at; or "" for no stack.
func Caller(stack []Frame) string {
	if len(stack) == 0 {
		return ""
	}
	pytorch := pytorchFolder(stack)
	for _, f := range stack {
		isPython := strings.HasSuffix(f.File, ".py") || strings.HasPrefix(f.File, "<")
		if isPython && (pytorch == "" || !strings.HasPrefix(f.path(), pytorch)) {
			return f.String()
		}
	}
	return stack[0].String()
}

// pytorchFolder is empty if no Python frame is PyTorch's.
func pytorchFolder(stack []Frame) string {
	checkout := ""
	for _, f := range stack {
		path := f.path()
		if !strings.HasSuffix(path, ".py") || !strings.Contains(path, "/torch/") {
			continue
		}
		if folder := installedPyTorch.FindString(path); folder != "" {
			return folder
		}
		if m := checkedOutPyTorch.FindStringSubmatch(path); m != nil && checkout == "" {
			checkout = m[1]
		}
	}
	return checkout
}

func (f Frame) path() string { return "/" + strings.ReplaceAll(f.File, `\`, "/") }
