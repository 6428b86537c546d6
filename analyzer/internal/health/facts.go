package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/lists"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Fact is one thing that NCCL found. It has several values where ranks or runs differ, the commonest first.
type Fact struct {
	// Name is a word that scripts depend on, such as "release", or the name of a variable.
	Name   string
	Values []FactValue
}

// A FactValue is a value, and who has it.
type FactValue struct {
	Text string
	Extent
}

// A describer gives the text of a fact for one process. It gives nothing if the log does not say.
type describer func(*nccllog.Process) string

type factSource struct {
	name string
	text describer
}

func (j *job) factSources() []factSource {
	forAll := func(text string) describer { return func(*nccllog.Process) string { return text } }
	return []factSource{
		{"release", func(p *nccllog.Process) string { return releases(p).Usual() }},
		{"driver", func(p *nccllog.Process) string { return showIf(p.Drivers, driverText) }},
		{"shape", forAll(j.shapeText())},
		{"gpu", forAll(j.setup.GPU)},
		{"transports", forAll(j.transportsText())},
		{"network", j.networkText},
		{"nics", rememberingLast(nicsText, sameNICs)},
		{"gpudirect", gdrText},
		{"nvls", nvlsText},
		{"channels", rememberingLast(channelsText, sameChannels)},
		{"plugin", func(p *nccllog.Process) string { return pluginText(p, p.NetPlugins, nccllog.NoNetPlugin) }},
		{"tuner", func(p *nccllog.Process) string { return pluginText(p, p.Tuners, nccllog.NoTunerPlugin) }},
	}
}

// rememberingLast describes a fact only once for a run of processes that are the same in it, as thousands may be.
func rememberingLast(text describer, same func(p, q *nccllog.Process) bool) describer {
	var previous *nccllog.Process
	var described string
	return func(p *nccllog.Process) string {
		if previous == nil || !same(previous, p) {
			previous = p
			described = text(p)
		}
		return described
	}
}

func sameNICs(p, q *nccllog.Process) bool {
	return p.NICs.Same(q.NICs) && p.NICCounts.Same(q.NICCounts) &&
		p.Interfaces.Same(q.Interfaces) && p.Networks.Same(q.Networks)
}

func sameChannels(p, q *nccllog.Process) bool { return p.Channels.Same(q.Channels) }

func (j *job) facts() []Fact {
	var facts []Fact
	for _, source := range j.factSources() {
		facts = append(facts, j.fact(source))
	}
	return facts
}

func (j *job) variableFacts() []Fact {
	var facts []Fact
	for _, name := range slices.Sorted(maps.Keys(j.setup.Variables)) {
		facts = append(facts, j.fact(factSource{name, func(p *nccllog.Process) string {
			for _, seen := range p.Variables {
				if seen.Value.Name == name {
					return cmp.Or(seen.Value.Value, `""`)
				}
			}
			return ""
		}}))
	}
	return facts
}

func (j *job) fact(source factSource) Fact {
	byText := map[string][]*nccllog.Process{}
	for _, p := range j.processes {
		if text := source.text(p); text != "" {
			byText[text] = append(byText[text], p)
		}
	}
	f := Fact{Name: source.name}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		f.Values = append(f.Values, FactValue{text, j.extent(byText[text])})
	}
	return f
}

// joinFacts makes one list of those of several runs, and leaves out the facts that have no value.
func joinFacts(facts []Fact) []Fact {
	var joined []Fact
	type key struct{ name, text string }
	factAt := map[string]int{}
	valueAt := map[key]int{}
	for _, f := range facts {
		if _, known := factAt[f.Name]; !known {
			factAt[f.Name] = len(joined)
			joined = append(joined, Fact{Name: f.Name})
		}
		into := &joined[factAt[f.Name]]
		for _, v := range f.Values {
			if at, known := valueAt[key{f.Name, v.Text}]; known {
				into.Values[at].join(v.Extent)
				continue
			}
			valueAt[key{f.Name, v.Text}] = len(into.Values)
			into.Values = append(into.Values, v)
		}
	}
	for _, f := range joined {
		slices.SortStableFunc(f.Values, func(a, b FactValue) int { return cmp.Or(b.Runs-a.Runs, b.RankCount-a.RankCount) })
	}
	return slices.DeleteFunc(joined, func(f Fact) bool { return len(f.Values) == 0 })
}

func showIf[T comparable](values nccllog.Values[T], show func(T) string) string {
	if len(values) == 0 {
		return ""
	}
	return show(values.Usual())
}

func driverText(code int) string { return "CUDA " + cudaVersion(code) }

func (j *job) shapeText() string {
	if j.setup.Ranks == 0 {
		return ""
	}
	text := j.setup.Describe()
	sizes := map[int]bool{}
	for _, p := range j.processes {
		for _, m := range p.Memberships {
			sizes[m.Value.Ranks] = true
		}
	}
	delete(sizes, j.setup.Ranks)
	if len(sizes) == 0 {
		return text
	}
	var smaller []string
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		smaller = append(smaller, fmt.Sprint(size))
	}
	const named = 6
	return fmt.Sprintf("%s; also communicators of %s", text, diag.Some(smaller, named))
}

func (j *job) transportsText() string {
	names := map[nccllog.Transport]string{
		nccllog.P2P:     "P2P",
		nccllog.MNNVL:   "NVLink between hosts",
		nccllog.SHM:     "shared memory",
		nccllog.Net:     "the network",
		nccllog.CollNet: "CollNet",
	}
	switch {
	case j.setup.NVLink && !j.setup.PCIe:
		names[nccllog.P2P] = "P2P over NVLink"
	case j.setup.PCIe && !j.setup.NVLink:
		names[nccllog.P2P] = "P2P over PCIe"
	}
	var used []string
	for _, transport := range j.setup.Transports {
		used = append(used, names[transport])
	}
	return strings.Join(used, ", ")
}

func (j *job) networkText(p *nccllog.Process) string {
	if len(p.Networks) > 0 && j.setup.Nodes == 1 && !j.needsNetwork() {
		return p.Networks.Usual() + ", not needed on one node"
	}
	return p.Networks.Usual()
}

func nicsText(p *nccllog.Process) string {
	const named = 4
	var names, kinds []string
	for _, nic := range p.NICs.Distinct() {
		names = append(names, nic.Name)
		kinds = append(kinds, nic.Link)
	}
	switch {
	case p.Networks.Usual() == nccllog.SocketNetwork:
		return diag.Some(p.Interfaces.Distinct(), named)
	case len(names) > 0:
		return fmt.Sprintf("%d %s: %s", len(names), strings.Join(lists.Distinct(kinds), " and "), diag.Some(names, named))
	}
	return showIf(p.NICCounts, func(n int) string { return fmt.Sprint(n) })
}

// gdrText goes by receives, and passes over a single line that differs.
func gdrText(p *nccllog.Process) string {
	receives := map[bool]int{}
	for _, seen := range p.Connections {
		if seen.Value.Transport == nccllog.Net && seen.Value.Receive {
			receives[seen.Value.GDR] += seen.Count
		}
	}
	switch {
	case receives[true] > 0 && receives[false] >= enoughLines:
		return "on some connections"
	case receives[true] > 0:
		return "on"
	case receives[false] > 0:
		return "off"
	}
	return ""
}

// widest is the process's communicator with the most channels.
func widest(p *nccllog.Process) nccllog.Channels {
	return slices.MaxFunc(p.Channels.Distinct(), func(a, b nccllog.Channels) int {
		return cmp.Or(a.Collective+a.NVLS-b.Collective-b.NVLS, a.P2P-b.P2P, a.P2PPerPeer-b.P2PPerPeer)
	})
}

func nvlsText(p *nccllog.Process) string {
	switch {
	case len(p.Channels) == 0:
		return ""
	case widest(p).NVLS > 0:
		return "on, " + strconv.Itoa(widest(p).NVLS) + " channels"
	case len(p.NVLS) > 0 && !p.NVLS.Usual():
		return "not available"
	case len(p.NVLS) > 0:
		return "available, not used"
	case slices.Contains(p.Variables.Distinct(), nccllog.Variable{Name: "NCCL_NVLS_ENABLE", Value: "0"}):
		return "turned off"
	}
	return ""
}

func channelsText(p *nccllog.Process) string {
	if len(p.Channels) == 0 {
		return ""
	}
	c := widest(p)
	return fmt.Sprintf("%d for collectives; %d for sends, %d to a peer", c.Collective, c.P2P, c.P2PPerPeer)
}

// pluginText says "none" only where NCCL says that it looked.
func pluginText(p *nccllog.Process, loaded nccllog.Values[string], absent nccllog.EventKind) string {
	if len(loaded) == 0 && slices.ContainsFunc(p.Events.Distinct(), ofKind(absent)) {
		return "none"
	}
	return loaded.Usual()
}

func shapeName(s nccl.Shape) string {
	if !s.Known() || s.Ranks%s.Nodes != 0 {
		return s.Describe()
	}
	return fmt.Sprintf("%dx%d", s.Nodes, s.Ranks/s.Nodes)
}
