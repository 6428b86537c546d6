// Package debuginfo reads the symbols and the types of an ELF file, so that
// nothing about the layout of an NCCL release has to be written down.
package debuginfo

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// A Symbol is a function or a variable. A C++ name is reduced to its identifier.
type Symbol struct {
	Name       string
	Offset     uint64
	Size       uint64
	IsFunction bool
}

// A Binary is an ELF file with debug information. It is not safe for concurrent use.
type Binary struct {
	Symbols []Symbol

	data    *dwarf.Data
	entries *dwarf.Reader // where the search for types has got to
	types   map[string]dwarf.Offset
}

// Open reads the file at path.
func Open(path string) (*Binary, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	symbols, err := file.Symbols()
	if err != nil {
		return nil, fmt.Errorf("no symbol table: %w", err)
	}
	data, err := file.DWARF()
	if err != nil {
		return nil, fmt.Errorf("no debug information: %w", err)
	}
	b := &Binary{data: data, entries: data.Reader(), types: map[string]dwarf.Offset{}}
	for _, s := range symbols {
		b.Symbols = append(b.Symbols, Symbol{identifier(s.Name), s.Value, s.Size, elf.ST_TYPE(s.Info) == elf.STT_FUNC})
	}
	return b, nil
}

// A name with a dot is a part that the compiler split off, and stays as it is.
var mangled = regexp.MustCompile(`^_ZL?(\d+)([^.]*)$`)

func identifier(name string) string {
	parts := mangled.FindStringSubmatch(name)
	if parts == nil {
		return name
	}
	length, _ := strconv.Atoi(parts[1])
	return parts[2][:min(length, len(parts[2]))]
}

// Symbol finds the first symbol of a name.
func (b *Binary) Symbol(name string) (Symbol, bool) {
	for _, s := range b.Symbols {
		if s.Name == name {
			return s, true
		}
	}
	return Symbol{}, false
}

// Type returns the struct, enum or typedef of a name, or nil if there is none.
func (b *Binary) Type(name string) (dwarf.Type, error) {
	for b.types[name] == 0 {
		entry, err := b.entries.Next()
		if entry == nil {
			return nil, err
		}
		b.index(entry)
	}
	found, err := b.data.Type(b.types[name])
	return Bare(found), err
}

// TypeNames lists all the names that Type finds.
func (b *Binary) TypeNames() ([]string, error) {
	_, err := b.Type("no such name")
	return slices.Collect(maps.Keys(b.types)), err
}

func (b *Binary) index(entry *dwarf.Entry) {
	if entry.Tag == dwarf.TagCompileUnit {
		return
	}
	b.entries.SkipChildren()
	name, _ := entry.Val(dwarf.AttrName).(string)
	isType := entry.Tag == dwarf.TagTypedef || entry.Tag == dwarf.TagStructType || entry.Tag == dwarf.TagEnumerationType
	if isType && b.types[name] == 0 && entry.Val(dwarf.AttrDeclaration) == nil {
		b.types[name] = entry.Offset
	}
}

// Bare strips typedefs and qualifiers.
func Bare(t dwarf.Type) dwarf.Type {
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
