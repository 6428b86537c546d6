package torchtrace

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/analyzer/internal/input/jsonscan"
	"github.com/nccltune/nccltune/internal/diag"
)

// A Reader reads the logs of one job, any number at once. Ranks mostly write
// the same things, which it parses and keeps only once.
type Reader struct {
	shared
	spare sync.Pool // of *scratch
	limit int       // replaces MaxLine and MaxPayload in tests
}

// scratch is the memory that reading one log needs.
type scratch struct {
	decoder
	payload []byte
}

// Read reads the log of a rank, which messages call name. If events is not
// nil, each trace event goes to it, after a comma and with the rank as its pid.
//
// Damage is reported in the Log. The error is for a log past a limit, and for
// a failure of events.
func (r *Reader) Read(name string, rank int, in io.Reader, events io.Writer) (*Log, error) {
	memory, ok := r.spare.Get().(*scratch)
	if !ok {
		memory = &scratch{decoder: decoder{shared: &r.shared}}
	}
	b := builder{
		decoder: &memory.decoder, log: &Log{Rank: rank, File: name}, events: events, pid: []byte(strconv.Itoa(rank)),
		ownRank: -1, strings: map[int]string{}, latest: map[ID]*Compile{},
	}
	s := splitter{name: name, faults: &b.faults, handle: b.take, limit: r.limit}
	s.payload = memory.payload
	defer func() {
		memory.payload = s.payload[:0]
		r.spare.Put(memory)
	}()
	if err := s.run(in); err != nil {
		problem := diag.At(name, 0, err)
		if problem.Cause == jsonscan.ErrTooDeep.Error() {
			problem.Cure = limitCure
		}
		return nil, problem
	}
	b.log.Cut = s.cut
	b.log.Problems = b.faults.problems(name)
	return b.log, nil
}

// A builder assembles a Log from its records.
type builder struct {
	*decoder
	log     *Log
	events  io.Writer
	pid     []byte
	faults  faults
	ownRank int // the first that a record names, which need not be the file's
	strings map[int]string
	latest  map[ID]*Compile // by id without attempt
}

func (b *builder) take(r *record) error {
	if b.ownRank < 0 {
		b.ownRank = r.rank
	}
	if r.rank >= 0 && r.rank != b.ownRank {
		b.faults.add(otherRank, r.line, "")
		return nil
	}
	b.log.Records++
	if r.id.known() {
		b.compile(r)
	}
	var err error
	switch r.kind {
	case typeString:
		if pair := slices.Collect(r.body.Elements()); len(pair) == 2 {
			b.strings[count(pair[1])] = clip(pair[0].String())
		}
	case typeEvent:
		var e event
		if e, err = b.event(r.payload); err == nil {
			b.log.Events++
			return e.write(b.events, b.pid)
		}
	case typeStart:
		b.takeStart(r)
	case typeMetrics, typeBackwardMetrics:
		b.takeMetrics(r)
	case typeOutputCode:
		code, _ := b.codes.get(r.sum, func() (outputCode, error) { return parseCode(r.payload), nil })
		g := b.graph(r, func(g *Graph) bool { return g.HasCode })
		g.HasCode = true
		g.Phase = code.phase
		g.Calls = code.calls
	case typeArtifact:
		err = b.takeArtifact(r)
	}
	if errors.Is(err, jsonscan.ErrTooDeep) {
		return err
	}
	if err != nil {
		b.faults.add(badPayload, r.line, err.Error())
	}
	return nil
}

// compile finds or starts the compile that a record belongs to. Ids are used
// again after torch.compiler.reset(), so a second start begins another.
func (b *builder) compile(r *record) *Compile {
	key := r.id
	key.Attempt = -1
	c := b.latest[key]
	if c == nil || r.kind == typeStart && c.Finished {
		c = &Compile{ID: r.id}
		b.latest[key] = c
		b.log.Compiles = append(b.log.Compiles, c)
	}
	c.ID.Attempt = max(c.ID.Attempt, r.id.Attempt)
	return c
}

// graph finds or starts the graph that a record belongs to. Nothing in a
// record tells a forward graph from its backward: a second record of one type,
// or any after a closing one, begins the next graph.
func (b *builder) graph(r *record, filled func(*Graph) bool) *Graph {
	c := b.compile(r)
	if n := len(c.Graphs); n > 0 {
		if g := c.Graphs[n-1]; g.ID == r.id && !g.closed && !filled(g) {
			return g
		}
	}
	g := &Graph{ID: r.id}
	c.Graphs = append(c.Graphs, g)
	return g
}

func (c *Compile) closeGraph() {
	if n := len(c.Graphs); n > 0 && c.Graphs[n-1].HasCode {
		c.Graphs[n-1].closed = true
	}
}

func (c *Compile) addRecompileReasons(reasons ...string) {
	const most = 64
	for _, reason := range reasons {
		if reason != "" && len(c.RecompileReasons) < most && !slices.Contains(c.RecompileReasons, reason) {
			c.RecompileReasons = append(c.RecompileReasons, reason)
		}
	}
}

// takeStart keeps the innermost frame, which is the function being compiled.
func (b *builder) takeStart(r *record) {
	if !r.id.known() {
		return
	}
	var innermost jsonscan.Value
	for frame := range b.member(r.body, "stack").Elements() {
		innermost = frame
	}
	innermost.Split(&b.inner)
	c := b.compile(r)
	c.Started = true
	c.Function = Function{
		clip(b.inner.Get("name").String()), b.strings[count(b.inner.Get("filename"))], count(b.inner.Get("line")),
	}
}

func (b *builder) takeMetrics(r *record) {
	if !r.id.known() {
		return
	}
	c := b.compile(r)
	m := &b.outer
	r.body.Split(m)
	text := func(name string) string { return clip(m.Get(name).String()) }
	c.closeGraph()
	if failure := strings.Trim(text("fail_type")+": "+text("fail_reason"), ": "); failure != "" {
		c.Failure = failure
	}
	if r.kind == typeBackwardMetrics {
		return
	}
	c.Finished = true
	c.Seconds = amount(m.Get("entire_frame_compile_time_s"))
	c.RestartReasons = messages(m.Get("restart_reasons"))
	if len(c.RecompileReasons) == 0 {
		c.addRecompileReasons(text("recompile_reason"))
	}
	if name := text("co_name"); name != "" {
		c.Function = Function{name, text("co_filename"), count(m.Get("co_firstlineno"))}
	}
}

func (b *builder) takeArtifact(r *record) error {
	name := b.member(r.body, "name").String()
	switch name {
	case "inductor_collective_schedule":
		schedule, err := b.schedules.get(r.sum, func() ([]string, error) { return b.schedule(r.payload) })
		if err == nil {
			b.graph(r, func(g *Graph) bool { return g.Schedule != nil }).Schedule = schedule
		}
		return err
	case "inductor_runtime_and_tensor_meta":
		ops, err := b.ops.get(r.sum, func() ([]Op, error) { return b.operations(r.payload) })
		if err == nil {
			b.graph(r, func(g *Graph) bool { return g.Ops != nil }).Ops = ops
		}
		return err
	case "graph_execution":
		order, err := b.orders.get(r.sum, func() ([]string, error) { return b.order(r.payload) })
		b.log.Order = order
		return err
	case "recompile_reasons":
		b.compile(r).addRecompileReasons(b.reasons(r.payload)...)
	case "torch_version":
		_, err := b.doc.Parse(r.payload)
		b.log.Version = clip(b.doc.Get("pytorch_version").String())
		return err
	}
	layer, state, _ := strings.Cut(name, "_cache_")
	if state != "hit" && state != "miss" && state != "bypass" {
		return nil
	}
	// The name alone gives the result, so it stands whatever the payload is.
	result, err := b.cacheResult(r.payload)
	result.Layer = layer
	result.State = state
	c := b.compile(r)
	c.Caches = append(c.Caches, result)
	c.closeGraph()
	return err
}
