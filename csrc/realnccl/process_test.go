//go:build realnccl

package realnccl

import (
	"bufio"
	"debug/dwarf"
	encoding "encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/host/hosttest"
)

// A process has libnccl loaded, and obeys the test.
type process struct {
	release
	t       *testing.T
	base    uint64
	in      io.Writer
	out     *bufio.Scanner
	logPath string
}

func (r release) start(t *testing.T, env ...string) *process {
	t.Helper()
	p := &process{release: r, t: t, logPath: filepath.Join(t.TempDir(), "nccl.log")}
	cmd := exec.Command(hosttest.Path(t, "test/puppet"), r.path)
	cmd.Env = append([]string{"NCCL_DEBUG=INFO", "NCCL_DEBUG_FILE=" + p.logPath}, env...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		in.Close()
		require.NoError(t, cmd.Wait())
	})
	p.in, p.out = in, bufio.NewScanner(out)
	p.base = p.number(p.reply())
	if r.symbols["ncclInitEnv"] != 0 {
		p.must("ncclInitEnv")
	}
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(text)
}

func (p *process) reply() string {
	require.True(p.t, p.out.Scan(), "the process died")
	return p.out.Text()
}

func (p *process) ask(format string, args ...any) string {
	fmt.Fprintf(p.in, format+"\n", args...)
	return p.reply()
}

func (p *process) number(text string) uint64 {
	n, err := strconv.ParseUint(text, 16, 64)
	require.NoError(p.t, err)
	return n
}

func (p *process) address(symbol string) uint64 {
	require.NotZero(p.t, p.symbols[symbol], symbol)
	return p.base + p.symbols[symbol]
}

func (p *process) call(function uint64, args ...uint64) int {
	return int(p.number(p.ask("call %x %s", function, strings.Trim(fmt.Sprintf("%x", args), "[]"))))
}

func (p *process) must(function string, args ...uint64) {
	require.Zero(p.t, p.call(p.address(function), args...), function)
}

func (p *process) read(address uint64, size int64) []byte {
	b, err := hex.DecodeString(p.ask("read %x %x", address, size))
	require.NoError(p.t, err)
	return b
}

func (p *process) alloc(size int64) uint64 { return p.number(p.ask("alloc %x", size)) }

// An object is a typed place in the process.
type object struct {
	p       *process
	address uint64
	typ     dwarf.Type
}

func (p *process) create(typeName string) object {
	typ := p.typeNamed(p.t, typeName)
	return object{p, p.alloc(typ.Size()), typ}
}

func (o object) has(name string) bool {
	for _, f := range o.typ.(*dwarf.StructType).Field {
		if f.Name == name {
			return true
		}
	}
	return false
}

// field follows a path such as "config.minCTAs". Bit fields must be whole bytes.
func (o object) field(path string) object {
	name, rest, nested := strings.Cut(path, ".")
	for _, f := range o.typ.(*dwarf.StructType).Field {
		if f.Name != name {
			continue
		}
		inner := object{o.p, o.address + uint64(f.ByteOffset+f.DataBitOffset/8), bare(f.Type)}
		if f.BitSize != 0 {
			inner.typ = &dwarf.IntType{BasicType: dwarf.BasicType{CommonType: dwarf.CommonType{ByteSize: f.BitSize / 8}}}
		}
		if nested {
			return inner.field(rest)
		}
		return inner
	}
	require.Fail(o.p.t, "no field "+path)
	return o
}

func (o object) index(i int) object {
	element := bare(o.typ.(*dwarf.ArrayType).Type)
	return object{o.p, o.address + uint64(int64(i)*element.Size()), element}
}

// pointee follows a pointer; with n > 0 it first points it at n new elements.
func (o object) pointee(n int) object {
	element := bare(o.typ.(*dwarf.PtrType).Type)
	if s, ok := element.(*dwarf.StructType); ok && s.Incomplete {
		element = o.p.typeNamed(o.p.t, s.StructName)
	}
	if n > 0 {
		o.set(o.p.alloc(int64(n) * element.Size()))
	}
	return object{o.p, o.get(), &dwarf.ArrayType{Type: element}}
}

func (o object) set(v uint64) {
	if _, isFloat := o.typ.(*dwarf.FloatType); isFloat {
		v = uint64(math.Float32bits(float32(v)))
	}
	o.p.ask("write %x %x", o.address, encoding.LittleEndian.AppendUint64(nil, v)[:o.typ.Size()])
}

func (o object) get() uint64 {
	return encoding.LittleEndian.Uint64(append(o.p.read(o.address, o.typ.Size()), make([]byte, 8)...))
}

func (o object) setAll(fields map[string]int) {
	for path, v := range fields {
		o.field(path).set(uint64(v))
	}
}
