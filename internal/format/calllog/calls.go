package calllog

import (
	"bytes"
	"io"
	"strings"

	"github.com/nccltune/nccltune/internal/nccl"
)

// CallsHeader starts a calls_*.csv.
const CallsHeader = "time,format,host,rank,digest,comm,context,nodes,ranks,collective,bytes,pipe_ops,reg_buff," +
	"offered,nccl_algorithm,nccl_protocol,rule,algorithm,protocol,channels,nccl_time_us,dropped"

// A Call is one question that NCCL put to the tuner.
type Call struct {
	*Origin
	*Choice
	UnixMicro  int64
	Collective nccl.Collective
	Bytes      uint64
	// Predicted is what NCCL expected Own to take, in microseconds; or 0.
	Predicted float64
	// Dropped counts the rows that the file lost at about this one.
	Dropped uint64
}

// A Choice is what NCCL offered and what the tuner made of it. The rows of a
// file that have the same share a pointer.
type Choice struct {
	PipeOps int
	RegBuff int // or Unknown
	// Offered is empty, and Own the default pair, on NCCL 2.21, which shows no costs.
	Offered []nccl.Pair
	// Own is what NCCL would have chosen by itself.
	Own nccl.Pair
	// Rule is the line of the rule that decided, or 0.
	Rule int
	// Applied is what the rule set, or with no rule the baseline tuner, with defaults for what was left alone.
	Applied nccl.Setting
}

// Decides tells the call whose answer NCCL launches with from those that 2.32
// makes before it, to weigh a symmetric kernel. They have no pipelined
// operations, and for all-gather and reduce-scatter one rank's share of the bytes.
func (c *Choice) Decides() bool { return c.PipeOps != 0 }

// Outcome is the setting that NCCL was left with.
func (c *Choice) Outcome() nccl.Setting {
	if c.Applied.Pair == nccl.DefaultPair {
		return nccl.Setting{Pair: c.Own, Channels: c.Applied.Channels}
	}
	return c.Applied
}

// Calls streams a calls_*.csv.
type Calls struct {
	*rows
	call    Call
	choices memo[Choice]
}

// NewCalls reads r, which messages call name.
func NewCalls(name string, r io.Reader) (*Calls, error) {
	t, err := newRows(name, r, CallsHeader)
	return &Calls{rows: t}, err
}

// Next advances to the next call.
func (r *Calls) Next() bool { return r.next(r.parse) }

// Call is the current one, and is overwritten by Next.
func (r *Calls) Call() *Call { return &r.call }

func (r *Calls) parse(c *cells) {
	call := &r.call
	call.UnixMicro = r.time(c)
	call.Origin = r.origin(c, 8, func(c *cells, o *Origin) {
		o.Digest = strings.TrimPrefix(strings.ToLower(string(c.next())), "0x")
		o.Comm, o.HasComm = c.comm()
		o.Context = c.count()
	})
	call.Collective = c.collective()
	call.Bytes = c.whole(c.next())
	call.Dropped = c.whole(c.last(false))
	call.Predicted = c.decimal(c.last(true))
	call.Choice = r.choices.of(c, c.rest, readChoice)
}

func readChoice(c *cells) *Choice {
	choice := &Choice{PipeOps: c.optional(), RegBuff: c.optional()}
	for text := range bytes.FieldsSeq(c.next()) {
		algorithm, protocol, _ := bytes.Cut(text, []byte("/"))
		p := nccl.DefaultPair
		c.name(algorithm, &p.Algorithm)
		c.name(protocol, &p.Protocol)
		if !p.Exact() {
			c.fail(text)
		}
		choice.Offered = append(choice.Offered, p)
	}
	choice.Own = c.pair()
	choice.Rule = c.count()
	choice.Applied = nccl.Setting{Pair: c.pair(), Channels: c.count()}
	return choice
}
