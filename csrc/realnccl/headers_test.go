//go:build realnccl

package realnccl

import (
	"debug/dwarf"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/csrc/nogpu/debuginfo"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/nccl"
)

// ours compiles include/, and returns its types and its macros that are numbers.
func ours(t *testing.T) (*debuginfo.Binary, map[string]int) {
	t.Helper()
	headers, err := filepath.Glob(filepath.Join(corpus.Checkout(t), "include", "*.h"))
	require.NoError(t, err)
	cc := func(args ...string) []byte {
		for _, h := range headers {
			args = append(args, "-include", h)
		}
		out, err := exec.Command("cc", append(args, "-x", "c", os.DevNull)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return out
	}
	object := filepath.Join(t.TempDir(), "headers.so")
	cc("-g", "-fno-eliminate-unused-debug-types", "-shared", "-o", object)
	macros := map[string]int{}
	for _, m := range regexp.MustCompile(`(?m)^#define (NCCL_\w+) (\d+)$`).FindAllSubmatch(cc("-E", "-dM"), -1) {
		macros[string(m[1])], _ = strconv.Atoi(string(m[2]))
	}
	binary, err := debuginfo.Open(object)
	require.NoError(t, err)
	return binary, macros
}

// shape spells all that the ABI depends on: sizes, offsets and the order of parameters.
// Of a union it spells only the members that ours, if given, has too.
func shape(typ, ours dwarf.Type) string {
	switch t := debuginfo.Bare(typ).(type) {
	case *dwarf.StructType:
		s := fmt.Sprint(t.Kind, t.Size(), "{")
		for _, f := range t.Field {
			if same := member(ours, f.Name); same != nil || ours == nil || t.Kind != "union" {
				s += fmt.Sprintf("%s@%d %s; ", f.Name, f.ByteOffset, shape(f.Type, same))
			}
		}
		return s + "}"
	case *dwarf.ArrayType:
		return fmt.Sprintf("[%d]%s", t.Count, shape(t.Type, nil))
	case *dwarf.PtrType:
		if f, ok := debuginfo.Bare(t.Type).(*dwarf.FuncType); ok {
			s := "func("
			for _, parameter := range f.ParamType {
				s += shape(parameter, nil) + ","
			}
			return s + ")" + shape(f.ReturnType, nil)
		}
		return "pointer"
	case *dwarf.FloatType:
		return fmt.Sprint("float", t.Size())
	case *dwarf.VoidType, *dwarf.DotDotDotType, nil:
		return "-"
	default:
		return fmt.Sprint("int", t.Size())
	}
}

func member(typ dwarf.Type, name string) dwarf.Type {
	if s, ok := debuginfo.Bare(typ).(*dwarf.StructType); ok {
		for _, f := range s.Field {
			if f.Name == name {
				return f.Type
			}
		}
	}
	return nil
}

func values(typ dwarf.Type) map[string]int64 {
	all := map[string]int64{}
	if enum, ok := typ.(*dwarf.EnumType); ok {
		for _, v := range enum.Val {
			all[v.Name] = v.Val
		}
	}
	return all
}

func typeNamed(t *testing.T, binary *debuginfo.Binary, name string) dwarf.Type {
	t.Helper()
	typ, err := binary.Type(name)
	require.NoError(t, err, name)
	return typ
}

func (r release) open(t *testing.T) *debuginfo.Binary {
	t.Helper()
	binary, err := debuginfo.Open(filepath.Join(r.prefix, "lib", "libnccl.so.2"))
	require.NoError(t, err)
	return binary
}

func TestHeadersMatchDebugInfo(t *testing.T) {
	t.Parallel()
	headers, _ := ours(t)
	names, err := headers.TypeNames()
	require.NoError(t, err)
	// The function types of our own naming are checked inside their structs.
	names = slices.DeleteFunc(names, func(name string) bool {
		_, isPointer := typeNamed(t, headers, name).(*dwarf.PtrType)
		return isPointer || !strings.HasPrefix(name, "nccl")
	})
	require.NotEmpty(t, names)
	checked := map[string]bool{}
	for _, r := range releases(t) {
		library := r.open(t)
		for _, name := range names {
			own, theirs := typeNamed(t, headers, name), typeNamed(t, library, name)
			if theirs == nil {
				continue
			}
			checked[name] = true
			assert.Equal(t, shape(theirs, own), shape(own, nil), "%s in %s", name, r.prefix)
			for constant, value := range values(own) {
				if want, known := values(theirs)[constant]; known || r.minor >= 30 {
					assert.True(t, known, constant)
					assert.Equal(t, want, value, constant)
				}
			}
		}
	}
	assert.ElementsMatch(t, names, slices.Collect(maps.Keys(checked)))
}

func TestHeadersMatchNCCLsHeader(t *testing.T) {
	headers, _ := ours(t)
	results := values(typeNamed(t, headers, "ncclResult_t"))
	eachRelease(t, func(t *testing.T, r release) {
		text, err := os.ReadFile(filepath.Join(r.prefix, "include", "nccl.h"))
		require.NoError(t, err)
		for name, value := range results {
			assert.Regexp(t, fmt.Sprintf(`\b%s\s*=\s*%d\b`, name, value), string(text))
		}
	})
}

// The stand-in names algorithms and protocols by NCCL's numbers, and recordings by NCCL's words,
// so each test of a recording against the truth holds Go's numbers to NCCL's. These are the rest.
func TestNumbersMatchNCCLs(t *testing.T) {
	_, macros := ours(t)
	for a := range nccl.Algorithm(nccl.NumAlgorithms) {
		assert.Equal(t, int(a), macros["NCCL_ALGO_"+strings.ToUpper(a.String())])
	}
	for p := range nccl.Protocol(nccl.NumProtocols) {
		assert.Equal(t, int(p), macros["NCCL_PROTO_"+strings.ToUpper(p.String())])
	}
	counts := []int{macros["NCCL_NUM_FUNCTIONS"], macros["NCCL_NUM_ALGORITHMS"], macros["NCCL_NUM_PROTOCOLS"]}
	assert.Equal(t, []int{nccl.NumTunable, nccl.NumAlgorithms, nccl.NumProtocols}, counts)

	functions := values(typeNamed(t, newest(t).open(t), "ncclFunc_t"))
	require.NotEmpty(t, functions)
	for constant, value := range functions {
		if value <= int64(nccl.Gather) {
			assert.Equal(t, "ncclfunc"+nccl.Collective(value).String(), strings.ToLower(constant))
		}
	}
}
