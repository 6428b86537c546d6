package nccllog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nccltune/nccltune/internal/nccl"
)

// A form is one shape of message. Its pattern reaches to the message's end, or
// to text after the last value, so that a torn line does not match.
type form struct {
	start   string
	pattern func() *regexp.Regexp // compiled when it is first needed: a log has few of the forms
	record  func(p *Process, m []string, at source)
}

// newForm takes the message's fixed start, and a pattern for the rest.
func newForm(start, rest string, record func(p *Process, m []string, at source)) *form {
	compile := func() *regexp.Regexp { return regexp.MustCompile(`^` + regexp.QuoteMeta(start) + rest) }
	return &form{start, sync.OnceValue(compile), record}
}

// event records a line that tells of a failure. The pattern's group, if it has one, is the subject.
func event(kind EventKind) func(*Process, []string, source) {
	return func(p *Process, m []string, at source) {
		e := Event{Kind: kind}
		if len(m) > 1 {
			e.Subject = m[1]
		}
		p.Events.add(e, at)
	}
}

// text records the pattern's group in one of a process's lists.
func text(list func(*Process) *Values[string]) func(*Process, []string, source) {
	return func(p *Process, m []string, at source) { list(p).add(m[1], at) }
}

// count is text for a whole number.
func count(list func(*Process) *Values[int]) func(*Process, []string, source) {
	return func(p *Process, m []string, at source) { list(p).add(atoi(m[1]), at) }
}

var (
	recordRelease = text(func(p *Process) *Values[string] { return &p.Releases })
	recordTuner   = text(func(p *Process) *Values[string] { return &p.Tuners })
	recordNICs    = count(func(p *Process) *Values[int] { return &p.NICCounts })
)

const variableRest = `(\w+) set (?:by environment )?to (.*?)\.?$`

// forms are those of NCCL 2.7 to 2.32, and of the network plugins of AWS and HPC-X.
var forms = []*form{
	newForm("NCCL version ", `(\d+\.\d+\.\d+)\S*\+`, recordRelease),
	newForm("RCCL version ", `(?:: )?(\d+\.\d+\.\d+)[-+]`, recordRelease),
	newForm("cudaDriverVersion ", `(\d{5})$`, count(func(p *Process) *Values[int] { return &p.Drivers })),
	newForm("Mismatched NCCL version detected", ``, event(ReleasesDiffer)),

	newForm("NCCL_", variableRest, recordVariable),
	newForm("RCCL_", variableRest, recordVariable),
	newForm("NET/Plugin: Plugin name set by env to ", `(\S+)$`, recordAs("NCCL_NET_PLUGIN")),
	newForm("TUNER/Plugin: NCCL_TUNER_PLUGIN set to ", `(\S+)$`, recordAs("NCCL_TUNER_PLUGIN")),
	newForm("Comm config Max CTAs set to ", `\d+$`, event(ProgramLimitsChannels)),
	newForm("Invalid value ", `.* for (\w+), using default`, event(InvalidValue)),
	newForm("Unrecognized ", `(?:element|prefix) token ".*" when parsing`, event(InvalidValue)),

	newForm("Using network ", `(\w[\w .-]{0,30})$`, text(func(p *Process) *Values[string] { return &p.Networks })),
	newForm("NET/IB : Using", `( \[0\][^;]*); OOB `, recordRDMADevices),
	newForm("NET/Socket : Using", `((?: \[\d+\]\S+>)+)$`, recordInterfaces),
	newForm("NET/OFI Selected ", `[Pp]rovider is (?:tcp|sockets)\b`, event(PluginOverTCP)),
	newForm("NET/OFI Selected ", `[Pp]rovider is .*\(found (\d+) nics\)`, recordNICs),
	newForm("NET/IB : No device found", ``, event(NoRDMADevice)),
	newForm("Failed to open libibverbs", ``, event(NoVerbsLibrary)),
	newForm("Count not open libibverbs.so.1", `$`, event(NoVerbsLibrary)), // the last name that NCCL tries
	newForm("Could not open libibverbs.so.1", `$`, event(NoVerbsLibrary)),
	newForm("Detected mixed local Net device counts", ``, event(NICCountsDiffer)),
	newForm("GPU Direct RDMA Disabled for GPU ", `.*\(distance \d+ > \d+\)`, event(NICTooFar)),
	newForm("NET/Plugin: Loaded net plugin ", `(.+) \(v\d+\)$`,
		text(func(p *Process) *Values[string] { return &p.NetPlugins })),
	newForm("NET/Plugin", ` ?: (?:.*No plugin found|Could not find)`, event(NoNetPlugin)),
	newForm("NET/OFI ", `.*(?:initialization failed|[Ff]ailed to initialize|No eligible providers)`,
		event(NetPluginFailed)),
	newForm("Failed to initialize NET plugin ", `(?:[^I]|I[^B]|IB.)`, event(NetPluginFailed)),
	newForm("NET/", `[^:]* : GPU Direct RDMA Disabled for HCA `, event(NICWithoutGDR)),

	newForm("TUNER/Plugin: Using tuner plugin ", `(.+)$`, recordTuner),
	newForm("TUNER/Plugin: Using ", `(.+) \(v\d+\)$`, recordTuner),
	newForm("Using tuner plugin: ", `'(.+)'$`, recordTuner),
	newForm("TUNER/Plugin: Could not find: ", `(\S+?)\.?(?: |$)`, event(NoTunerPlugin)),
	newForm("TUNER/Plugin: ", `.*(?:No plugin found|[Uu]sing internal tuner)`, event(NoTunerPlugin)),
	newForm("TUNER/nccltune: ", `\S+ loaded: .*, digest ([0-9a-f]{16});`,
		text(func(p *Process) *Values[string] { return &p.Digests })),

	newForm("NVLS multicast support is ", `(not )?available on dev `, func(p *Process, m []string, at source) {
		p.NVLS.add(m[1] == "", at)
	}),
	newForm("P2P Chunksize set to ", `(\d+)$`, count(func(p *Process) *Values[int] { return &p.P2PChunks })),
	newForm("P2P is disabled between NVLINK connected GPUs", ``, event(NVLinkP2PDisabled)),
	newForm("MNNVL busId ", `\S+ fabric UUID (\S+ cliqueId \S+) state 3 `, recordFabric),
	newForm("MNNVL (cliqueSize ", `\d+\) is available but not working`, event(MNNVLBroken)),

	newForm("Setting affinity for GPU ", `(\d+) to ([0-9a-f,-]+)$`, recordAffinity),
	newForm("ncclTopoGetCpuAffinity: Affinity for GPU ", `(\d+) is (empty, ignoring|[\d,-]+)\. \(GPU affinity = \d`,
		func(p *Process, m []string, at source) {
			p.Affinities.add(Affinity{GPU: atoi(m[1]), CPUs: cpusInList(m[2])}, at)
		}),

	newForm("Pattern 4, ", `crossNic \d+, nChannels (\d+), (?:bw|speed) ([\d.]+)/([\d.]+), type (\w+)/`, recordRing),
	newForm("Could not find a path for pattern 4", `,`, event(NoPath)),
	newForm("Could not open XML topology file ", `(.+) : `, event(NoTopologyFile)),
}

var channelsForm = newForm("", `(\d+) coll channels, (?:\d+ collnet channels, )?(?:(\d+) nvls channels, )?`+
	`(\d+) p2p channels, (\d+) p2p channels per peer`,
	func(p *Process, m []string, at source) {
		p.Channels.add(Channels{Collective: atoi(m[1]), NVLS: atoi(m[2]), P2P: atoi(m[3]), P2PPerPeer: atoi(m[4])}, at)
	})

var formsByInitial = func() (index [256][]*form) {
	for _, f := range forms {
		index[f.start[0]] = append(index[f.start[0]], f)
	}
	return index
}()

// readMessage takes the lines that make up most of a log first, and with no pattern.
func (r *Reader) readMessage(p *Process, device int, at source) {
	message := at.text
	switch {
	case message == "":
	case strings.HasPrefix(message, "Channel "), strings.HasPrefix(message, "Coll"), strings.HasPrefix(message, "Ring "):
		r.readConnection(p, at)
	case message[0] == ' ' || message[0] == '+':
		r.readLink(p, device, at)
	case '0' <= message[0] && message[0] <= '9':
		if strings.HasSuffix(message, " per peer") {
			r.readForm(channelsForm, p, at)
		}
	case strings.HasPrefix(message, "comm "), strings.HasPrefix(message, "ncclComm"), strings.HasPrefix(message, "[Rank "):
		r.readCommunicator(p, at)
	case len(message) > 1:
		for _, f := range formsByInitial[message[0]] {
			if message[1] == f.start[1] && strings.HasPrefix(message, f.start) && r.readForm(f, p, at) {
				return
			}
		}
	}
}

func (r *Reader) readForm(f *form, p *Process, at source) bool {
	m, known := r.matches[formKey{f, at.text}]
	if !known {
		m.message = strings.Clone(at.text)
		m.groups = f.pattern().FindStringSubmatch(m.message)
		if len(r.matches) < maxRemembered {
			r.matches[formKey{f, m.message}] = m
		}
	}
	if m.groups != nil {
		f.record(p, m.groups, source{line: at.line, text: m.message, kept: true})
	}
	return m.groups != nil
}

// A match has no groups if the message is not of the form.
type match struct {
	message string
	groups  []string
}

type formKey struct {
	form    *form
	message string
}

func (r *Reader) readCommunicator(p *Process, at source) {
	c, ok := ParseCommunicator(at.text)
	if !ok {
		return
	}
	rest := at.text
	m := Membership{Rank: c.Rank, Shape: nccl.Shape{Ranks: c.Ranks}}
	if strings.HasSuffix(rest, "Init START") || strings.HasSuffix(rest, "- Init COMPLETE") {
		p.Memberships.add(m, at)
		if id := word(&rest, " commId "); strings.HasPrefix(rest, " - Init ") && id != "" && id != "0x0" {
			p.CommIDs.add(r.keep(id), at)
		}
		return
	}
	localRanks, ok := number(&rest, " localRanks ")
	if ok {
		m.Nodes = c.Nodes
		m.LocalRanks = int(min(localRanks, maxRanks))
		m.MNNVL = strings.HasSuffix(rest, " MNNVL 1")
		p.Memberships.add(m, at)
	}
}

func recordVariable(p *Process, m []string, at source) {
	name, _, _ := strings.Cut(m[0], " ")
	p.Variables.add(Variable{Name: name, Value: m[2]}, at)
}

func recordAs(name string) func(*Process, []string, source) {
	return func(p *Process, m []string, at source) { p.Variables.add(Variable{Name: name, Value: m[1]}, at) }
}

// recordRDMADevices reads " [0]mlx5_0:1/IB/SHARP [1]mlx5_1:1/RoCE". NCCL 2.20 to 2.23 list a device
// that they made of two ports as "[0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB}", of which the first is kept.
func recordRDMADevices(p *Process, m []string, at source) {
	devices := 0
	p.NICs = slices.Grow(p.NICs, max(strings.Count(m[1], ":")-len(p.NICs), 0))
	for rest := m[1]; ; devices++ {
		_, device, found := strings.Cut(rest, " ["+strconv.Itoa(devices)+"]")
		if !found {
			break
		}
		rest = device
		if strings.HasPrefix(device, "={") {
			_, device, _ = strings.Cut(device, "] ")
			_, rest, _ = strings.Cut(device, "}")
		}
		name, device, _ := strings.Cut(device, ":")
		_, link, _ := strings.Cut(device, "/")
		if end := strings.IndexAny(link, " /,}"); end >= 0 {
			link = link[:end]
		}
		p.NICs.add(NIC{Index: devices, Name: name, Link: link}, at)
	}
	p.NICCounts.add(devices, at)
}

// recordInterfaces reads " [0]eth0:10.0.0.1<0> [1]ib0:10.1.0.1<0>".
func recordInterfaces(p *Process, m []string, at source) {
	for entry := range strings.FieldsSeq(m[1]) {
		_, rest, _ := strings.Cut(entry, "]")
		name, _, _ := strings.Cut(rest, ":")
		p.Interfaces.add(name, at)
	}
}

// recordFabric leaves out the UUID of zeros that a GPU has if its NVLink ends at the node.
func recordFabric(p *Process, m []string, at source) {
	if !strings.HasPrefix(m[1], "0.0 ") {
		p.Fabrics.add(m[1], at)
	}
}

func recordRing(p *Process, m []string, at source) {
	intra, _ := strconv.ParseFloat(m[2], 64)
	inter, _ := strconv.ParseFloat(m[3], 64)
	p.Rings.add(Ring{Channels: atoi(m[1]), IntraGBps: intra, InterGBps: inter, IntraPath: m[4]}, at)
}

// atoi is 0 for what is no number of a sane size.
func atoi(s string) int {
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}
