package view

import (
	"fmt"
	"html"
	"image/color"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/msccl"
)

// What a reader can take in, unless GPUs are asked for by name.
const (
	comfortableRows   = 96
	comfortableEvents = 4000
	// mostEvents is what a browser draws without stalling.
	mostEvents = 30000
)

const (
	labelWidth = 190
	headHeight = 22
	rowHeight  = 24
	boxHeight  = 18
	boxWidth   = 46
	gpuGap     = 8
	pageWidth  = 1120
)

const style = `<style>
.schedule text { font: 11px system-ui, "Liberation Sans", sans-serif; fill: #1c2430; pointer-events: none; }
.schedule .op text, .schedule .tick { text-anchor: middle; }
.schedule .soft, .schedule .tick { fill: #5b6675; }
.schedule .gpu { font-weight: 600; }
.schedule .band { fill: #f5f7f9; }
.schedule line { stroke: #0072b2; stroke-opacity: .3; }
.schedule line.wait { stroke: #5b6675; stroke-dasharray: 3 2; stroke-opacity: .55; }
.schedule line.critical { stroke: #1c2430; stroke-width: 2; stroke-opacity: 1; }
.schedule .op rect { rx: 3px; stroke: #0003; fill: #cfe4f5; }
.schedule .receives rect { fill: #cdeee2; }
.schedule .adds rect { fill: #fbe3b0; }
.schedule .copies rect { fill: #e6e0f3; }
.schedule .critical rect { stroke: #1c2430; stroke-width: 2; }
.schedule .stuck rect { fill: #fff; stroke: #5b6675; stroke-dasharray: 3 2; }
.schedule .fault rect { fill: #c4321f; }
.schedule .op.fault text { fill: #fff; font-weight: 600; }
.schedule text.fault { fill: #c4321f; }
</style>`

// A drawing has a row for each block, and a column for each tick.
type drawing struct {
	*schedule
	out     strings.Builder
	faults  map[msccl.Position][]string // by place, without its line
	rows    map[blockID]int             // the y of each that is drawn
	columns map[int]int                 // by event, of those that are drawn
	shown   []int                       // the same events, in order
	pitch   int
}

func (s *schedule) draw(gpus []int, faults []msccl.Fault) []page.Block {
	d := &drawing{schedule: s, faults: map[msccl.Position][]string{}, rows: map[blockID]int{}, columns: map[int]int{}}
	var faulty []int
	for _, f := range faults {
		for _, at := range f.At {
			at.Line = 0
			d.faults[at] = append(d.faults[at], f.Error())
			faulty = append(faulty, at.GPU)
		}
	}
	chosen, all := s.chooseGPUs(gpus, faulty)
	intro := "A row is a thread block and a box an operation, placed as early as it could run if each took one tick. " +
		"Solid lines are transfers and dashed ones dependencies. Point at a box for its chunks."
	if len(chosen) < all {
		intro += fmt.Sprintf(" %d of the %d GPUs are drawn; choose others with --gpus.", len(chosen), all)
	}
	width, height, complete := d.layOut(chosen)
	if width > pageWidth {
		intro += " Scroll sideways for later ticks."
	}
	if !complete {
		intro += fmt.Sprintf(" The drawing stops after %d operations.", mostEvents)
	}
	fmt.Fprintf(&d.out, `<svg class="schedule" role="img" aria-label="schedule" width="%d" height="%d">`, width, height)
	d.out.WriteString(style)
	d.frame(width)
	d.edges()
	for _, i := range d.shown {
		d.operation(i)
	}
	figure := page.Figure{SVG: page.Drawing(d.out.String() + "</svg>"), Legend: legend, Wide: true}
	return []page.Block{page.Paragraph(intro), figure}
}

// chooseGPUs also says how many GPUs do anything.
func (s *schedule) chooseGPUs(asked, faulty []int) (chosen map[int]bool, all int) {
	var busy []int
	events := map[int]int{}
	rows := map[int]int{}
	for i, e := range s.events {
		events[e.At.GPU]++
		if events[e.At.GPU] == 1 {
			busy = append(busy, e.At.GPU)
		}
		if i == 0 || blockOf(s.events[i-1].At) != blockOf(e.At) {
			rows[e.At.GPU]++
		}
	}
	candidates := asked
	if asked == nil {
		candidates = slices.Concat(faulty, busy)
	}
	chosen = map[int]bool{}
	var eventsDrawn, rowsDrawn int
	for _, gpu := range candidates {
		if chosen[gpu] || events[gpu] == 0 {
			continue
		}
		eventsDrawn += events[gpu]
		rowsDrawn += rows[gpu]
		if asked == nil && len(chosen) >= 2 && (eventsDrawn > comfortableEvents || rowsDrawn > comfortableRows) {
			break
		}
		chosen[gpu] = true
	}
	return chosen, len(busy)
}

// layOut puts what never runs behind the last operation of its block that does.
func (d *drawing) layOut(gpus map[int]bool) (width, height int, complete bool) {
	height = headHeight - gpuGap
	complete = true
	last := blockID{msccl.None, msccl.None}
	column := 0
	columns := 1
	for i, e := range d.events {
		if !gpus[e.At.GPU] {
			continue
		}
		complete = len(d.shown) < mostEvents
		if !complete {
			break
		}
		if id := blockOf(e.At); id != last {
			if id.gpu != last.gpu {
				height += gpuGap
			}
			d.rows[id] = height
			height += rowHeight
			last = id
			column = -1
		}
		column = max(column+1, e.Tick)
		d.columns[i] = column
		d.shown = append(d.shown, i)
		columns = max(columns, column+1)
	}
	d.pitch = min(max((pageWidth-labelWidth)/columns, boxWidth+12), 3*boxWidth)
	return labelWidth + columns*d.pitch, height + 2, complete
}

func (d *drawing) corner(event int) (x, y int) {
	return labelWidth + d.columns[event]*d.pitch, d.rows[blockOf(d.events[event].At)] + (rowHeight-boxHeight)/2
}

func (d *drawing) frame(width int) {
	for tick := 0; labelWidth+tick*d.pitch < width; tick++ {
		fmt.Fprintf(&d.out, `<text class="tick" x="%d" y="13">%d</text>`, labelWidth+tick*d.pitch+boxWidth/2, tick)
	}
	d.out.WriteString(`<text class="soft" x="6" y="13">tick</text>`)
	last := blockID{msccl.None, msccl.None}
	for _, i := range d.shown {
		id := blockOf(d.events[i].At)
		if id == last {
			continue
		}
		y := d.rows[id]
		fmt.Fprintf(&d.out, `<rect class="band" y="%d" width="%d" height="%d"/>`, y, width, rowHeight)
		if id.gpu != last.gpu {
			fmt.Fprintf(&d.out,
				`<text class="gpu%s" x="6" y="%d">gpu %d</text>`, d.mark(id.gpu, msccl.None), y+16, id.gpu)
		}
		fmt.Fprintf(&d.out, `<text class="soft%s" x="58" y="%d">%s</text>`,
			d.mark(id.gpu, id.block), y+16, blockLabel(d.blocks[id]))
		last = id
	}
}

// mark is the class of a label whose GPU or block as a whole has a fault.
func (d *drawing) mark(gpu, block int) string {
	if d.faults[msccl.Position{GPU: gpu, Block: block, Step: msccl.None}] != nil {
		return " fault"
	}
	return ""
}

func blockLabel(b *msccl.Block) string {
	label := fmt.Sprintf("tb %d  ch %d", b.ID, b.Channel)
	if b.Recv != msccl.None {
		label += fmt.Sprintf("  ←%d", b.Recv)
	}
	if b.Send != msccl.None {
		label += fmt.Sprintf("  →%d", b.Send)
	}
	return label
}

func (d *drawing) edges() {
	for _, i := range d.shown {
		e := d.events[i]
		d.edge(e.Sender, i, "transfer")
		for _, release := range e.After {
			d.edge(release, i, "wait")
		}
		if i > 0 && blockOf(d.events[i-1].At) == blockOf(e.At) && d.onPath(i-1, e) {
			d.edge(i-1, i, "order")
		}
	}
}

func (d *drawing) edge(from, to int, class string) {
	if _, drawn := d.columns[from]; !drawn {
		return
	}
	if d.onPath(from, d.events[to]) {
		class += " critical"
	}
	x1, y1 := d.corner(from)
	x2, y2 := d.corner(to)
	fmt.Fprintf(&d.out, `<line class="%s" data-series="%[1]s" x1="%d" y1="%d" x2="%d" y2="%d"/>`,
		class, x1+boxWidth, y1+boxHeight/2, x2, y2+boxHeight/2)
}

var colourClass = map[msccl.StepType]string{
	msccl.Send: "sends", msccl.Recv: "receives", msccl.RecvCopySend: "receives", msccl.Copy: "copies",
	msccl.RecvReduceSend: "adds", msccl.RecvReduceCopy: "adds", msccl.RecvReduceCopySend: "adds", msccl.Reduce: "adds",
}

func (d *drawing) operation(i int) {
	e := d.events[i]
	step := d.step(e)
	class := colourClass[step.Type]
	label := string(step.Type)
	tip := e.At.String() + ": " + d.describe(e)
	if e.Steps > 1 {
		label += fmt.Sprintf("+%d", e.Steps-1)
	} else if step.Count > 1 {
		label += fmt.Sprintf("×%d", step.Count)
	}
	for _, release := range e.After {
		tip += "\nafter " + d.events[release].At.String()
	}
	if e.Critical {
		class += " critical"
	}
	if e.Tick == msccl.None {
		class += " stuck"
		tip += "\nnever finishes"
	}
	// The box also stands for the nops before it and the steps folded into it.
	first := e.At.Step
	steps := d.blocks[blockOf(e.At)].Steps
	for first > 0 && steps[first-1].Type == msccl.Nop {
		first--
	}
	for at, left := first, e.Steps; left > 0; at++ {
		if steps[at].Type != msccl.Nop {
			left--
		}
		if faults := d.faults[msccl.Position{GPU: e.At.GPU, Block: e.At.Block, Step: at}]; faults != nil {
			class += " fault"
			tip += "\n" + strings.Join(faults, "\n")
		}
	}
	x, y := d.corner(i)
	fmt.Fprintf(&d.out, `<g class="op %s" data-series="%[1]s"><title>%s</title>`+
		`<rect x="%d" y="%d" width="%d" height="%d"/><text x="%d" y="%d">%s</text></g>`+"\n",
		class, html.EscapeString(tip), x, y, boxWidth, boxHeight, x+boxWidth/2, y+13, html.EscapeString(label))
}

// legend has the colours of style. The keys are its classes.
var legend = []page.LegendEntry{
	{Key: "sends", Name: "sends", Color: rgb(0xcf, 0xe4, 0xf5)},
	{Key: "receives", Name: "receives", Color: rgb(0xcd, 0xee, 0xe2)},
	{Key: "adds", Name: "adds", Color: rgb(0xfb, 0xe3, 0xb0)},
	{Key: "copies", Name: "copies", Color: rgb(0xe6, 0xe0, 0xf3)},
	{Key: "fault", Name: "fault", Color: rgb(0xc4, 0x32, 0x1f)},
	{Key: "critical", Name: "critical path", Color: rgb(0x1c, 0x24, 0x30), Outline: true},
	{Key: "stuck", Name: "never finishes", Color: rgb(0xad, 0xb3, 0xba), Outline: true},
	{Key: "transfer", Name: "transfers", Color: rgb(0x7f, 0xb8, 0xd8), Line: true},
	{Key: "wait", Name: "dependencies", Color: rgb(0x5b, 0x66, 0x75), Line: true},
}

func rgb(r, g, b uint8) color.NRGBA { return color.NRGBA{R: r, G: g, B: b, A: 0xff} }
