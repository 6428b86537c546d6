package kineto

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"

	"github.com/nccltune/nccltune/internal/diag"
)

// An extract is a Trace as gzipped JSON. Users keep these, so every version
// stays readable: a field may be added, and any other change needs a new
// version beside this one.
type extract struct {
	Version int `json:"nccltune_extract"` // first, since it identifies the file
	Header
	Calls    []*Call   `json:"calls"`
	Kernels  columns   `json:"kernels"`
	Activity *Activity `json:"activity,omitempty"`
	Others   []extract `json:"other_gpus,omitempty"`
}

// columns have an entry for each kernel.
type columns struct {
	Call     []int   `json:"call"`
	Start    []int64 `json:"start_delta_ns"` // less the start of the kernel before
	Duration []int64 `json:"duration_ns"`
	Busy     []int64 `json:"busy_ns"`
	Hidden   []int64 `json:"hidden_ns"`
	Seq      []int64 `json:"seq"`
	Step     []int   `json:"step"`
}

const (
	extractVersion = 1
	extractHead    = 64        // bytes that hold the first key
	maxExtract     = 256 << 20 // bytes of JSON: some millions of kernels
)

func isExtract(head []byte) bool {
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(head), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimSpace(rest), []byte(`"nccltune_extract"`))
}

var errExtractSize = diag.Problem{
	Cause: fmt.Sprintf("the extract is larger than %d MiB", maxExtract>>20), Cure: "profile fewer steps",
}

func extractOf(t *Trace) extract {
	x := extract{Version: extractVersion, Header: t.Header, Activity: t.Activity}
	c := &x.Kernels
	index := map[Call]int{}
	var previous int64
	for _, k := range t.Kernels {
		if _, ok := index[*k.Call]; !ok {
			index[*k.Call] = len(x.Calls)
			x.Calls = append(x.Calls, k.Call)
		}
		c.Call = append(c.Call, index[*k.Call])
		c.Seq = append(c.Seq, k.Seq)
		c.Step = append(c.Step, k.Step)
		c.Start = append(c.Start, k.Start-previous)
		c.Duration = append(c.Duration, k.Duration)
		c.Busy = append(c.Busy, k.Busy)
		c.Hidden = append(c.Hidden, k.Hidden)
		previous = k.Start
	}
	for _, other := range t.Others {
		x.Others = append(x.Others, extractOf(other))
	}
	return x
}

// WriteExtract stores what Read made of a file, so that Read returns it as it is.
func WriteExtract(w io.Writer, t *Trace) error {
	text, err := json.Marshal(extractOf(t))
	if err != nil {
		return err
	}
	if len(text) > maxExtract {
		return errExtractSize
	}
	z := gzip.NewWriter(w)
	_, err = z.Write(text)
	return errors.Join(err, z.Close())
}

func damagedExtract(why string) error {
	return diag.Problem{
		Cause: "the extract is damaged (" + why + ")", Cure: "make it again with `nccltune report extract`",
	}
}

func (r *Reader) readExtract(in io.Reader) (*Trace, error) {
	text, err := io.ReadAll(io.LimitReader(in, maxExtract+1))
	if err != nil {
		return nil, damagedExtract(err.Error())
	}
	if len(text) > maxExtract {
		return nil, errExtractSize
	}
	var x extract
	err = json.Unmarshal(text, &x)
	switch {
	case x.Version > extractVersion: // even if its other fields did not fit
		cause := fmt.Sprintf("the extract has version %d, and this release reads up to %d", x.Version, extractVersion)
		return nil, diag.Problem{Cause: cause, Cure: "use a newer nccltune"}
	case err != nil:
		return nil, damagedExtract(err.Error())
	}
	t, err := r.traceOf(x)
	if err != nil {
		return nil, err
	}
	return t, r.chargeExtract(t)
}

func (r *Reader) traceOf(x extract) (*Trace, error) {
	if !x.plausible() {
		return nil, damagedExtract("a value is missing or out of range")
	}
	for i, g := range x.Groups {
		x.Groups[i].Ranks = r.shareText([]byte(g.Ranks))
	}
	for i, c := range x.Calls {
		for _, s := range []*string{&c.KernelName, &c.Collective, &c.DType, &c.Group, &c.GroupRanks} {
			*s = r.shareText([]byte(*s))
		}
		x.Calls[i] = r.share(c)
	}
	if a := x.Activity; a != nil {
		for i, l := range a.Labels {
			a.Labels[i].Name = r.shareText([]byte(l.Name))
		}
	}
	t := &Trace{Header: x.Header, Activity: x.Activity}
	c := &x.Kernels
	t.Kernels = slices.Grow(t.Kernels, len(c.Call))
	var start int64
	for i, call := range c.Call {
		start += c.Start[i]
		k := Kernel{nil, start, c.Duration[i], c.Busy[i], c.Hidden[i], c.Seq[i], c.Step[i]}
		goodTimes := plausibleSpan(k.Start, k.Duration) && within(k.Busy, 0, k.Duration) && within(k.Hidden, 0, k.Busy)
		goodIndexes := within(call, 0, len(x.Calls)-1) && within(k.Step, Unknown, len(t.Steps)-1) && k.Seq >= Unknown
		if !goodTimes || !goodIndexes {
			return nil, damagedExtract(fmt.Sprintf("kernel %d is out of range", i))
		}
		k.Call = x.Calls[call]
		t.Kernels = append(t.Kernels, k)
	}
	for _, stored := range x.Others {
		other, err := r.traceOf(stored)
		if err != nil {
			return nil, err
		}
		t.Others = append(t.Others, other)
	}
	return t, nil
}

func within[T int | int32 | int64](v, least, most T) bool { return v >= least && v <= most }

// plausible holds an extract to the ranges that reading a trace would have.
func (x *extract) plausible() bool {
	ok := x.Version >= 1 && within(x.Rank, Unknown, MaxRanks-1) && within(x.WorldSize, Unknown, MaxRanks) &&
		x.Devices >= 0 && within(x.Base, 0, maxTime)
	c := &x.Kernels
	for _, n := range []int{len(c.Start), len(c.Duration), len(c.Busy), len(c.Hidden), len(c.Seq), len(c.Step)} {
		ok = ok && n == len(c.Call)
	}
	ok = ok && (x.Activity == nil || x.Activity.check(len(x.Steps)))
	nested := slices.ContainsFunc(x.Others, func(other extract) bool { return other.Others != nil })
	ok = ok && len(x.Others) < MaxGPUs && !nested
	for _, s := range x.Steps {
		ok = ok && plausibleSpan(s.Start, s.Duration)
	}
	for _, call := range x.Calls {
		if call == nil {
			return false
		}
		ok = ok && within(call.In, Unknown, maxElements) && within(call.Out, Unknown, maxElements) && call.Pieces >= 0
		for _, rank := range []int32{call.GroupSize, call.RankStart, call.RankStride, call.Peer, call.PeerIndex} {
			ok = ok && within(rank, Unknown, MaxRanks)
		}
	}
	return ok
}
