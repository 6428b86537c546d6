//go:build realnccl

package realnccl

import (
	"debug/dwarf"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A binary is an ELF file with debug information.
type binary struct {
	path    string
	symbols map[string]uint64
	data    *dwarf.Data
	types   map[string]dwarf.Offset
}

var mangled = regexp.MustCompile(`^_ZL?(\d+)([^.]*)$`)

func openBinary(t *testing.T, path string) *binary {
	t.Helper()
	f, err := elf.Open(path)
	require.NoError(t, err)
	defer f.Close()
	b := &binary{path: path, symbols: map[string]uint64{}, types: map[string]dwarf.Offset{}}
	symbols, err := f.Symbols()
	require.NoError(t, err)
	for _, s := range symbols {
		if m := mangled.FindStringSubmatch(s.Name); m != nil {
			length, _ := strconv.Atoi(m[1])
			s.Name = m[2][:min(length, len(m[2]))]
		}
		b.symbols[s.Name] = s.Value
	}
	b.data, err = f.DWARF()
	require.NoError(t, err)
	for r := b.data.Reader(); ; {
		e, err := r.Next()
		require.NoError(t, err)
		if e == nil {
			return b
		}
		if e.Tag == dwarf.TagCompileUnit {
			continue
		}
		name, _ := e.Val(dwarf.AttrName).(string)
		isType := e.Tag == dwarf.TagTypedef || e.Tag == dwarf.TagStructType || e.Tag == dwarf.TagEnumerationType
		if _, seen := b.types[name]; isType && name != "" && !seen && e.Val(dwarf.AttrDeclaration) == nil {
			b.types[name] = e.Offset
		}
		r.SkipChildren()
	}
}

func bare(t dwarf.Type) dwarf.Type {
	for {
		switch named := t.(type) {
		case *dwarf.TypedefType:
			t = named.Type
		case *dwarf.QualType:
			t = named.Type
		default:
			return t
		}
	}
}

// typeNamed is nil if the binary has no such type.
func (b *binary) typeNamed(t *testing.T, name string) dwarf.Type {
	t.Helper()
	offset, ok := b.types[name]
	if !ok {
		return nil
	}
	typ, err := b.data.Type(offset)
	require.NoError(t, err, name)
	return bare(typ)
}

// A release is one installed NCCL.
type release struct {
	*binary
	prefix string
}

var releases = map[string]release{}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	prefixes := strings.Fields(os.Getenv("NCCLTUNE_NCCL"))
	require.NotEmpty(t, prefixes, "run `make test-nccl`")
	for _, prefix := range prefixes {
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			if _, ok := releases[prefix]; !ok {
				releases[prefix] = release{openBinary(t, filepath.Join(prefix, "lib", "libnccl.so.2")), prefix}
			}
			test(t, releases[prefix])
		})
	}
}

// eachModel leaves out the releases that keep no selection function apart.
func eachModel(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	ran := 0
	eachRelease(t, func(t *testing.T, r release) {
		if r.symbols["ncclGetAlgoInfo"] != 0 {
			ran++
			test(t, r)
		}
	})
	require.Positive(t, ran)
}
