package calllog

import (
	"bytes"
	"encoding"
	"math"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
)

// cells consumes a line from either end, without allocating. After a fault it
// goes on returning values that mean nothing, so that callers check once.
//
// It and memo are here for speed: cutting every line into strings for strconv
// takes twice as long as awk does.
type cells struct {
	rest    []byte
	bad     bool
	culprit string
	// budget pays for each run of cells that is remembered.
	budget *textfile.Budget
}

func (c *cells) fail(cell []byte) {
	if !c.bad {
		c.bad = true
		c.culprit = string(cell)
	}
}

// adopt takes on the fault of a part of the line, which must be used up.
func (c *cells) adopt(part *cells) {
	if part.bad || len(part.rest) > 0 {
		c.fail([]byte(part.culprit))
	}
}

// take returns the next n cells, each with its comma.
func (c *cells) take(n int) []byte {
	for i, b := range c.rest {
		if b != ',' {
			continue
		}
		n--
		if n == 0 {
			taken := c.rest[:i+1]
			c.rest = c.rest[i+1:]
			return taken
		}
	}
	c.fail(nil)
	return []byte(",")
}

func (c *cells) next() []byte {
	cell := c.take(1)
	return cell[:len(cell)-1]
}

// last takes the final cell, and leaves the comma before it. At the start of a
// row's reading it has no comma of its own; later, withComma, it does.
func (c *cells) last(withComma bool) []byte {
	end := len(c.rest)
	if withComma && end > 0 {
		end--
	}
	start := bytes.LastIndexByte(c.rest[:end], ',') + 1
	cell := c.rest[start:end]
	c.rest = c.rest[:start]
	return cell
}

// safeDigits cannot overflow.
const safeDigits = 19

// optionalWhole also reports whether the cell is filled.
func (c *cells) optionalWhole(cell []byte) (uint64, bool) {
	if len(cell) == 0 {
		return 0, false
	}
	return c.whole(cell), true
}

func (c *cells) whole(cell []byte) (n uint64) {
	if len(cell) == 0 || len(cell) > safeDigits {
		n, err := strconv.ParseUint(string(cell), 10, 64)
		if err != nil {
			c.fail(cell)
		}
		return n
	}
	for _, b := range cell {
		if b-'0' > 9 {
			c.fail(cell)
			return 0
		}
		n = n*10 + uint64(b-'0')
	}
	return n
}

var placeValues = [...]int64{1e6, 1e5, 1e4, 1e3, 100, 10, 1}

// millionths reads a decimal number, times a million.
func (c *cells) millionths(cell []byte) (n int64) {
	places := -1
	for i, b := range cell {
		switch {
		case b-'0' <= 9:
			n = n*10 + int64(b-'0')
		case b == '.' && places < 0:
			places = len(cell) - i - 1
		default:
			c.fail(cell)
			return 0
		}
	}
	const mostWholeDigits = 12
	if len(cell) == 0 || places >= len(placeValues) || len(cell)-places-1 > mostWholeDigits {
		c.fail(cell)
		return 0
	}
	return n * placeValues[max(places, 0)]
}

// decimal is 0 for an empty cell.
func (c *cells) decimal(cell []byte) float64 {
	if len(cell) == 0 {
		return 0
	}
	return float64(c.millionths(cell)) / 1e6
}

func (c *cells) count() int {
	cell := c.next()
	n := c.whole(cell)
	if n > math.MaxInt32 {
		c.fail(cell)
	}
	return int(n)
}

func (c *cells) optional() int {
	if bytes.HasPrefix(c.rest, []byte(",")) {
		c.next()
		return Unknown
	}
	return c.count()
}

func (c *cells) comm() (id uint64, known bool) {
	cell := c.next()
	if len(cell) == 0 {
		return 0, false
	}
	id, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(string(cell)), "0x"), 16, 64)
	if err != nil {
		c.fail(cell)
	}
	return id, true
}

// usual is the collectives of most rows, as the plugin spells them.
var usual = [...]struct {
	name       string
	collective nccl.Collective
}{
	{"allreduce", nccl.AllReduce}, {"allgather", nccl.AllGather}, {"reducescatter", nccl.ReduceScatter},
	{"broadcast", nccl.Broadcast}, {"sendrecv", nccl.SendRecv}, {"send", nccl.Send}, {"recv", nccl.Recv},
	{"reduce", nccl.Reduce},
}

func (c *cells) collective() nccl.Collective {
	cell := c.next()
	for i := range usual {
		if string(cell) == usual[i].name {
			return usual[i].collective
		}
	}
	collective, err := nccl.ParseCollective(string(cell))
	if err != nil {
		c.fail(cell)
	}
	return collective
}

// name leaves its target alone if the cell is empty.
func (c *cells) name(cell []byte, target encoding.TextUnmarshaler) {
	if len(cell) > 0 && target.UnmarshalText(cell) != nil {
		c.fail(cell)
	}
}

func (c *cells) pair() nccl.Pair {
	p := nccl.DefaultPair
	c.name(c.next(), &p.Algorithm)
	c.name(c.next(), &p.Protocol)
	return p
}
