//go:build realnccl

package realnccl

import (
	"bytes"
	"debug/dwarf"
	encoding "encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// ours compiles include/, and returns its types and its macros that are numbers.
func ours(t *testing.T) (*binary, map[string]int) {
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
	return openBinary(t, object), macros
}

// shape spells all that the ABI depends on: sizes, offsets and the order of parameters.
// Of a union it spells only the members that ours, if given, has too.
func shape(typ, ours dwarf.Type) string {
	switch t := bare(typ).(type) {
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
		if f, ok := bare(t.Type).(*dwarf.FuncType); ok {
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
	if s, ok := bare(typ).(*dwarf.StructType); ok {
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

func TestHeadersMatchDebugInfo(t *testing.T) {
	headers, _ := ours(t)
	unchecked := map[string]bool{}
	for name := range headers.types {
		// The function types of our own naming are checked inside their structs.
		if _, isPointer := headers.typeNamed(t, name).(*dwarf.PtrType); strings.HasPrefix(name, "nccl") && !isPointer {
			unchecked[name] = true
		}
	}
	require.NotEmpty(t, unchecked)
	eachRelease(t, func(t *testing.T, r release) {
		for name := range headers.types {
			theirs := r.typeNamed(t, name)
			if theirs == nil || !strings.HasPrefix(name, "nccl") {
				continue
			}
			delete(unchecked, name)
			assert.Equal(t, shape(theirs, headers.typeNamed(t, name)), shape(headers.typeNamed(t, name), nil), name)
			for constant, value := range values(headers.typeNamed(t, name)) {
				if want, known := values(theirs)[constant]; known || r.symbols["ncclGetAlgoInfo"] != 0 {
					assert.True(t, known, constant)
					assert.Equal(t, want, value, constant)
				}
			}
		}
	})
	assert.Empty(t, unchecked)
}

func TestHeadersMatchNCCLsHeader(t *testing.T) {
	headers, _ := ours(t)
	eachRelease(t, func(t *testing.T, r release) {
		text, err := os.ReadFile(filepath.Join(r.prefix, "include", "nccl.h"))
		require.NoError(t, err)
		for name, value := range values(headers.typeNamed(t, "ncclResult_t")) {
			assert.Regexp(t, fmt.Sprintf(`\b%s\s*=\s*%d\b`, name, value), string(text))
		}
	})
}

// Macros leave no debug information, but NCCL's tables of names are indexed by them.
func TestNumbersMatchNCCLsNames(t *testing.T) {
	_, macros := ours(t)
	eachModel(t, func(t *testing.T, r release) {
		p := r.start(t)
		name := func(table string, i int) string {
			text := p.read(encoding.LittleEndian.Uint64(p.read(p.address(table)+8*uint64(i), 8)), 20)
			return textfile.Fold(string(text[:bytes.IndexByte(text, 0)]))
		}
		for a := range nccl.Algorithm(nccl.NumAlgorithms) {
			assert.Equal(t, textfile.Fold(a.String()), name("ncclAlgoStr", int(a)))
			assert.Equal(t, int(a), macros["NCCL_ALGO_"+strings.ToUpper(a.String())])
		}
		for proto := range nccl.Protocol(nccl.NumProtocols) {
			assert.Equal(t, proto.String(), name("ncclProtoStr", int(proto)))
			assert.Equal(t, int(proto), macros["NCCL_PROTO_"+strings.ToUpper(proto.String())])
		}
		for constant, value := range values(r.typeNamed(t, "ncclFunc_t")) {
			if value <= int64(nccl.Gather) {
				assert.Equal(t, "ncclfunc"+nccl.Collective(value).String(), strings.ToLower(constant))
			}
		}
		assert.Equal(t, []int{nccl.NumTunable, nccl.NumAlgorithms, nccl.NumProtocols}, []int{macros["NCCL_NUM_FUNCTIONS"], macros["NCCL_NUM_ALGORITHMS"], macros["NCCL_NUM_PROTOCOLS"]})
	})
}
