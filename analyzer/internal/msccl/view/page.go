// Package view shows the verdict on an MSCCL program, and draws the program.
package view

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/msccl/judge"
	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/msccl"
	"github.com/nccltune/nccltune/internal/diag"
)

// Page has the verdict, the schedule, the critical path and what each link
// carries. With no GPUs it draws as many as can be read, those with faults first.
func Page(v judge.Verdict, gpus []int) *page.Page {
	p := &page.Page{Title: "MSCCL schedule: " + filepath.Base(v.File), Subtitle: summary(v)}
	addVerdict(p, v)
	if sched := newSchedule(v.Program); len(sched.events) > 0 {
		p.Add(sched.facts())
		p.Add(page.Heading("Schedule"))
		p.Add(sched.draw(gpus, v.Faults)...)
		p.Add(page.Heading("Critical path"),
			page.Paragraph("The longest chain of operations that must run one after another, "+
				"which sets the latency of small calls. Ticks count operations; they are not measured time."),
			page.Details{
				Summary: diag.Count(sched.ticks, "operation"),
				Blocks:  []page.Block{page.Table{Table: sched.criticalPath()}},
			})
		sched.addLinks(p, v.Program.Ranks)
	}
	addRuntimes(p, v.RuntimeChecks())
	return p
}

func addVerdict(p *page.Page, v judge.Verdict) {
	if v.Correct() {
		p.Add(page.Callout{Tone: page.Good, Title: "Correct", Text: Outcome(v)})
	} else {
		p.Add(page.Callout{Tone: page.Bad, Title: "Wrong", Text: v.Faults[0].Error()})
		var faults []page.Block
		for _, f := range v.Faults {
			faults = append(faults, page.Paragraph(f.Error()))
			if f.Waits != nil {
				faults = append(faults, page.List(f.Waits))
			}
		}
		if len(faults) > 1 {
			p.Add(page.Details{Summary: "In full: " + Outcome(v), Blocks: faults})
		}
	}
	for _, w := range v.Warnings {
		p.Add(page.Callout{Tone: page.Warning, Text: atLine(w.Line, w.Message)})
	}
}

func atLine(line int, message string) string {
	if line == 0 {
		return message
	}
	return fmt.Sprintf("line %d: %s", line, message)
}

func addRuntimes(p *page.Page, checks []judge.RuntimeCheck) {
	var rows [][]table.Cell
	for _, c := range checks {
		if len(c.Obstacles) == 0 {
			rows = append(rows, []table.Cell{table.Text(string(c.Runtime)), table.Text("used")})
		}
		for _, o := range c.Obstacles {
			rows = append(rows, []table.Cell{
				table.Text(string(c.Runtime)), table.Text(string(o.Effect)), table.Text(atLine(o.Line, o.Message)),
			})
		}
	}
	p.Add(page.Heading("Runtimes"), page.Table{Table: newTable("runtimes", rows, "Runtime", "The file is", "Why")})
}

// A schedule is a program's events, with the blocks and steps they stand for.
type schedule struct {
	events []msccl.Event
	blocks map[blockID]*msccl.Block
	ticks  int
}

type blockID struct{ gpu, block int }

func blockOf(p msccl.Position) blockID { return blockID{p.GPU, p.Block} }

func newSchedule(p *msccl.Program) *schedule {
	s := &schedule{events: p.Schedule(), blocks: map[blockID]*msccl.Block{}}
	// Of two with one id, the first counts.
	for _, g := range slices.Backward(p.GPUs) {
		for i, b := range slices.Backward(g.Blocks) {
			s.blocks[blockID{g.ID, b.ID}] = &g.Blocks[i]
		}
	}
	for _, e := range s.events {
		s.ticks = max(s.ticks, e.Tick+1)
	}
	return s
}

func (s *schedule) step(e msccl.Event) *msccl.Step { return &s.blocks[blockOf(e.At)].Steps[e.At.Step] }

// describe says what an event does, as in "o[2] = i[2] + data from gpu 1".
func (s *schedule) describe(e msccl.Event) string {
	block := s.blocks[blockOf(e.At)]
	step := s.step(e)
	src := msccl.Chunk{Buffer: step.SrcBuffer, Offset: step.SrcOffset, Count: step.Count}
	dst := msccl.Chunk{Buffer: step.DstBuffer, Offset: step.DstOffset, Count: step.Count}
	in := fmt.Sprintf("data from gpu %d", block.Recv)
	out := fmt.Sprintf("to gpu %d", block.Send)
	switch step.Type {
	case msccl.Send:
		return fmt.Sprintf("sends %s %s", src, out)
	case msccl.Recv:
		return fmt.Sprintf("%s = %s", dst, in)
	case msccl.RecvCopySend:
		return fmt.Sprintf("%s = %s, sent on %s", dst, in, out)
	case msccl.RecvReduceSend:
		return fmt.Sprintf("sends %s + %s %s", src, in, out)
	case msccl.RecvReduceCopy:
		return fmt.Sprintf("%s = %s + %s", dst, src, in)
	case msccl.RecvReduceCopySend:
		return fmt.Sprintf("%s = %s + %s, sent on %s", dst, src, in, out)
	case msccl.Copy:
		return fmt.Sprintf("%s = %s", dst, src)
	}
	if e.Steps > 1 {
		return fmt.Sprintf("%s += %s and %d more, in one pass", dst, src, e.Steps-1)
	}
	return fmt.Sprintf("%s += %s", dst, src)
}

func (s *schedule) facts() page.Facts {
	blocks := map[int]int{}
	var steps, longest, mostBlocks, sent, hops int
	for id, b := range s.blocks {
		blocks[id.gpu]++
		steps += len(b.Steps)
		longest = max(longest, len(b.Steps))
		mostBlocks = max(mostBlocks, blocks[id.gpu])
	}
	for _, e := range s.events {
		if e.Sender != msccl.None {
			sent += s.step(e).Count
		}
		if s.criticalHop(e) {
			hops++
		}
	}
	return page.Facts{
		{
			Label: "Critical path",
			Value: diag.Count(s.ticks, "operation"),
			Note:  diag.Count(hops, "hop") + " between GPUs",
		},
		{Label: "Steps", Value: strconv.Itoa(steps), Note: fmt.Sprintf("at most %d in a block", longest)},
		{
			Label: "Thread blocks",
			Value: strconv.Itoa(len(s.blocks)),
			Note:  fmt.Sprintf("at most %d on a GPU", mostBlocks),
		},
		{Label: "Chunks sent", Value: strconv.Itoa(sent), Note: "over all links"},
	}
}

// onPath reports whether the critical path leads straight from one event to another.
func (s *schedule) onPath(from int, to msccl.Event) bool {
	return to.Critical && s.events[from].Critical && s.events[from].Tick+1 == to.Tick
}

func (s *schedule) criticalHop(e msccl.Event) bool {
	return e.Sender != msccl.None && s.onPath(e.Sender, e)
}

func (s *schedule) criticalPath() table.Table {
	rows := make([][]table.Cell, s.ticks)
	for _, e := range s.events {
		if e.Critical {
			rows[e.Tick] = []table.Cell{
				table.Int(e.Tick), table.Text(e.At.String()),
				table.Text(string(s.step(e).Type)), table.Text(s.describe(e)),
			}
		}
	}
	return newTable("critical path", rows, "Tick", "Step", "Type", "What it does")
}

func (s *schedule) addLinks(p *page.Page, ranks int) {
	type link struct{ from, to int }
	type load struct{ chunks, transfers int }
	loads := map[link]load{}
	for _, e := range s.events {
		if e.Sender != msccl.None {
			l := link{s.events[e.Sender].At.GPU, e.At.GPU}
			loads[l] = load{loads[l].chunks + s.step(e).Count, loads[l].transfers + 1}
		}
	}
	if len(loads) == 0 {
		return
	}
	busiest := slices.SortedFunc(maps.Keys(loads), func(a, b link) int {
		return cmp.Or(loads[b].chunks-loads[a].chunks, a.from-b.from, a.to-b.to)
	})
	rows := make([][]table.Cell, len(busiest))
	for i, l := range busiest {
		rows[i] = []table.Cell{
			table.Int(l.from), table.Int(l.to), table.Int(loads[l].chunks), table.Int(loads[l].transfers),
		}
	}
	names := make([]string, ranks)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	p.Add(page.Heading("Chunks per link"), page.SideBySide{
		page.Heatmap{
			Title: "Chunks sent", RowAxis: "from GPU", ColumnAxis: "to GPU", Rows: names, Columns: names,
			At: func(from, to int) float64 {
				if l, used := loads[link{from, to}]; used {
					return float64(l.chunks)
				}
				return math.NaN()
			},
		},
		page.Table{MaxRows: 12, Table: newTable("links", rows, "From GPU", "To GPU", "Chunks", "Transfers")},
	})
}

func newTable(name string, rows [][]table.Cell, headings ...string) table.Table {
	var columns []table.Column
	for _, heading := range headings {
		columns = append(columns, table.Column{Name: heading})
	}
	return table.New(name, columns, rows)
}
