package msccl_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

// sketch makes a program of lines such as "gpu", "tb SEND RECV" and
// "TYPE SRC DST CNT", where a step may go on with "after BLOCK STEP" and "flag".
func sketch(h msccl.Header, text string) *msccl.Program {
	p := &msccl.Program{Header: h, Channels: 1}
	if p.Protocol == "" {
		p.Protocol = msccl.Simple
	}
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case line == "gpu":
			p.GPUs = append(p.GPUs, msccl.GPU{ID: p.Ranks, InputChunks: h.Chunks, OutputChunks: h.Chunks, ScratchChunks: 40})
			p.Ranks++
		case strings.HasPrefix(line, "tb"):
			g := &p.GPUs[p.Ranks-1]
			b := msccl.Block{ID: len(g.Blocks)}
			_, _ = fmt.Sscanf(line, "tb %d %d %d", &b.Send, &b.Recv, &b.Channel)
			g.Blocks = append(g.Blocks, b)
		default:
			blocks := p.GPUs[p.Ranks-1].Blocks
			b := &blocks[len(blocks)-1]
			s := msccl.Step{ID: len(b.Steps), DepBlock: -1, DepStep: -1, HasDep: strings.HasSuffix(line, "flag")}
			_, _ = fmt.Sscanf(line, "%s %1s%d %1s%d %d after %d %d", &s.Type, &s.SrcBuffer, &s.SrcOffset, &s.DstBuffer, &s.DstOffset, &s.Count, &s.DepBlock, &s.DepStep)
			b.Steps = append(b.Steps, s)
		}
	}
	return p
}

func header(c msccl.Collective, chunks int, inPlace bool) msccl.Header {
	return msccl.Header{Name: "sketch", Collective: c, Chunks: chunks, InPlace: inPlace, OutOfPlace: !inPlace}
}

func TestFaults(t *testing.T) {
	custom, sum := header(msccl.Custom, 4, false), header(msccl.AllReduce, 1, true)
	const server = "gpu; tb 0 0; rrcs i0 i0 1"
	for name, c := range map[string]struct {
		header     msccl.Header
		text, want string
	}{
		"ordered through the other GPU": {sum, "gpu; tb 1 -1; s i0 o0 1; tb -1 1; r i0 i0 1;" + server, ""},
		"not ordered, as the reply comes first": {sum, "gpu; tb 1 -1; s i0 o0 1; tb -1 1; r i0 i0 1; gpu; tb 0 0; s i0 o0 1; rrc i0 i0 1",
			"race (inplace): gpu 0 tb 0 step 0 reads i[0] and gpu 0 tb 1 step 0 writes it"},
		"ordered through a third block":     {custom, "gpu; tb -1 -1; cpy i0 s0 1 flag; tb -1 -1; cpy i0 s1 1 after 0 0 flag; tb -1 -1; cpy s0 o0 1 after 1 0", ""},
		"released late":                     {custom, "gpu; tb -1 -1; cpy i0 s0 1; cpy i0 s1 1 flag; tb -1 -1; cpy s1 o0 1 after 0 0", ""},
		"race of aliases":                   {header(msccl.Custom, 4, true), "gpu; tb -1 -1; cpy i0 s0 1; tb -1 -1; cpy i1 o0 1", "writes o[0], the same memory"},
		"idle copy is no access":            {header(msccl.Custom, 4, true), "gpu; tb -1 -1; cpy i0 s0 1; tb -1 -1; cpy i0 o0 1", ""},
		"partial overlap":                   {custom, "gpu; tb -1 -1; cpy s0 s1 2", "reads s[0..1] while it writes s[1..2]"},
		"counted twice":                     {sum, "gpu; tb 1 1; s i0 o0 1; rrc i0 i0 1;" + server, "gpu 0 o[0] should hold the sum of i[0] over all ranks, but its sum counts rank 0 more than once"},
		"as many terms, but the wrong ones": {sum, "gpu; tb -1 -1; re i0 i0 1; gpu", "its sum lacks rank 1 and counts rank 0 more than once"},
		"garbage":                           {sum, "gpu; tb 1 1; s s3 o0 1; r i0 i0 1;" + server, "holds garbage: gpu 0 tb 0 step 0 uses s[3] before anything is written there"},
		"input damaged":                     {header(msccl.AllReduce, 1, false), "gpu; tb 1 1; s i0 o0 1; r i0 o0 1; gpu; tb 0 0; rrcs i0 i0 1; cpy i0 o0 1", "result (outofplace): gpu 1 i[0] is overwritten"},
		"past the end":                      {custom, "gpu; tb -1 -1; cpy i3 o0 2", "bounds: gpu 0 tb 0 step 0 reads i[3..4], but that buffer has 4 chunks"},
		"offset -1 in use":                  {custom, "gpu; tb -1 -1; cpy i0 o-1 1", "bounds: gpu 0 tb 0 step 0 writes o[-1]"},
		"surplus send":                      {custom, "gpu; tb 1 -1; s i0 o0 1; s i0 o0 1; gpu; tb -1 0; r i0 o0 1", "unmatched: gpu 0 tb 0 step 1 is send number 2"},
		"surplus receive":                   {custom, "gpu; tb 1 -1; gpu; tb -1 0; r i0 o0 1", "unmatched: gpu 1 tb 0 step 0 is receive number 1"},
		"unequal counts":                    {custom, "gpu; tb 1 -1; s i0 o0 2; gpu; tb -1 0; r i0 o0 1", "sends 2 chunks, but its receive, gpu 1 tb 0 step 0, takes 1"},
		"shared connection":                 {custom, "gpu; tb 1 -1; tb 1 -1; gpu; tb -1 0", "gpu 0 tb 1 and tb 0 both send from gpu 0 to gpu 1"},
		"no other end":                      {custom, "gpu; tb 1 -1; s i0 o0 1; gpu", "where no block receives"},
		"unconnected channel":               {custom, "gpu; tb 1 -1 1; gpu; tb -1 0 1", "structure: gpu 0 tb 0 is on channel 1"},
		"own peer":                          {custom, "gpu; tb 0 -1", "has its own GPU as a peer"},
		"ra":                                {custom, "gpu; tb -1 1; ra i0 o0 1; gpu", "has the type ra"},
		"nop without an heir":               {custom, "gpu; tb -1 -1; cpy i0 s0 1 flag; tb -1 -1; nop i0 o0 0 after 0 0; cpy s0 o0 1", "follows a nop that waits"},
		"depid overflows":                   {custom, "gpu; tb -1 -1; cpy i0 o0 1 after 128 0", "signed byte"},
		"both receive first":                {custom, "gpu; tb 1 1; r i0 o0 1; s i0 o0 1; gpu; tb 0 0; r i0 o0 1; s i0 o0 1", "deadlock: gpu 0 tb 0 step 0 never finishes: it is in a cycle of 2 waits"},
		"waits for itself":                  {custom, "gpu; tb -1 -1; cpy i0 o0 1 after 0 0 flag", "cycle of 1 wait"},
		"no such block":                     {custom, "gpu; tb -1 -1; cpy i0 o0 1 after 5 0", "this GPU has no such block"},
		"a nop never signals":               {custom, "gpu; tb -1 -1; nop i0 o0 0 flag; tb -1 -1; cpy i0 o0 1 after 0 0", "a nop never signals"},
		"idle nop shifts numbers":           {custom, "gpu; tb -1 -1; nop i0 o0 0; cpy i0 s0 1 flag; tb -1 -1; cpy s0 o0 1 after 0 1", "signals a lower number"},
		"folded count":                      {custom, "gpu; tb -1 -1; re i3 o0 1; re i0 o0 2", "reads i[3..4]"},
		"wait slides past a run": {custom, "gpu; tb -1 -1; cpy i0 s1 1 flag; tb -1 -1; re s0 o0 1; nop i0 o0 0 after 0 0; re s1 o0 1",
			"gpu 0 tb 0 step 0 writes s[1] and gpu 0 tb 1 step 2 reads it"},
		"32 reductions fit":  {custom, "gpu; tb -1 -1;" + strings.Repeat("re s0 o0 1;", 32), ""},
		"33 overflow":        {custom, "gpu; tb -1 -1;" + strings.Repeat("re s0 o0 1;", 33), "step 32 makes a run of more than 16"},
		"uneven chunks":      {header(msccl.AllGather, 3, true), "gpu; gpu", "cannot share among 2 GPUs"},
		"reduce":             {header(msccl.ReduceToRoot, 1, true), "gpu; tb 1 -1; s i0 o0 1; gpu; tb -1 0; rrc i0 o0 1", ""},
		"gather":             {header(msccl.Gather, 1, true), "gpu; tb 1 -1; s i0 o0 1; gpu; tb -1 0; r i0 o0 1", ""},
		"gather, misplaced":  {header(msccl.Gather, 1, true), "gpu; tb 1 -1; s i0 o0 1; gpu; tb -1 0; r i0 o1 1", "result (inplace)"},
		"scatter":            {header(msccl.Scatter, 1, false), "gpu; tb -1 1; r i0 o0 1; gpu; tb 0 -1; s i0 o0 1; cpy i1 o0 1", ""},
		"scatter, misplaced": {header(msccl.Scatter, 1, false), "gpu; tb -1 1; r i0 o0 1; gpu; tb 0 -1; s i1 o0 1; cpy i1 o0 1", "gpu 0 o[0] should hold rank 1's i[0], but holds rank 1's i[1]"},
	} {
		p := sketch(c.header, c.text)
		if err := verify(t, p).Err(); c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorContains(t, err, c.want, name)
		}
		assert.NotPanics(t, func() { p.Schedule() }, name)
	}
}

func TestEachPlacementIsJudgedAlone(t *testing.T) {
	h := header(msccl.AllGather, 2, true)
	h.OutOfPlace = true
	report := verify(t, sketch(h, "gpu; tb 1 1; s i0 o0 1; r i0 o1 1; gpu; tb 0 0; s i0 o0 1; r i0 o0 1"))
	require.Len(t, report.Faults, 2)
	assert.Equal(t, msccl.OutOfPlace, report.Faults[0].Placement)
	assert.Equal(t, &msccl.Chunk{GPU: 1, Buffer: msccl.Output, Offset: 1, Count: 1}, report.Faults[1].Chunk)
}

func TestDataThatOvertakesItsOwnSend(t *testing.T) {
	const echo = "gpu; tb 1 -1; s s0 o0 8 flag; tb -1 1; r i0 %s; gpu; tb 0 0; rcs i0 s0 8"
	for receive, warnings := range map[string]int{"s0 8": 0, "s7 8": 1, "s8 8": 0, "s7 8 after 0 0": 0} {
		h := header(msccl.Custom, 1, false)
		h.MaxBytes = 1 << 10
		report := verify(t, sketch(h, fmt.Sprintf(echo, receive)))
		assert.Empty(t, report.Faults, receive)
		assert.Len(t, report.Warnings, warnings, receive)
	}
}

func swap(count int) string {
	return fmt.Sprintf("gpu; tb 1 1; s i0 o0 %d; r i0 o0 %[1]d; gpu; tb 0 0; s i0 o0 %[1]d; r i0 o0 %[1]d", count)
}

func TestQueuesFillFromTheStatedSize(t *testing.T) {
	const threshold = 3 << 20 // three chunks of 1 MiB, of which a piece holds two
	for _, c := range []struct {
		min, max, from int64
		runtime        msccl.Runtime
	}{
		{0, 0, threshold + 1, ""}, {0, threshold, 0, ""}, {0, threshold + 1, threshold + 1, ""},
		{0, threshold + 1, 0, msccl.MSCCL}, {1 << 30, 0, 1 << 30, ""},
	} {
		h := header(msccl.Custom, 3, false)
		h.MinBytes, h.MaxBytes = c.min, c.max
		report, err := sketch(h, swap(3)).Verify(msccl.VerifyOptions{Runtime: c.runtime})
		require.NoError(t, err)
		if c.from == 0 {
			assert.Empty(t, report.Faults, c)
			continue
		}
		require.Equal(t, msccl.FIFODeadlock, class(report), c)
		assert.Equal(t, c.from, report.Faults[0].FromBytes)
		assert.Equal(t, "gpu 0 tb 0 step 0 waits for room in its queue to gpu 1 tb 0, which holds 2 pieces", report.Faults[0].Waits[0])
	}
}

func TestRCCLHasSmallerQueues(t *testing.T) {
	h := header(msccl.Custom, 9, false)
	h.Protocol, h.MaxBytes = msccl.LL, 9*16384
	p := sketch(h, swap(9))
	report := verify(t, p)
	assert.Empty(t, report.Faults)
	assert.Equal(t, []msccl.Warning{{Message: "RCCL's queues are smaller, and there the program hangs in calls above 72 KiB (73728 bytes)"}}, report.Warnings)
	report, err := p.Verify(msccl.VerifyOptions{Runtime: msccl.RCCL})
	require.NoError(t, err)
	assert.Equal(t, msccl.FIFODeadlock, class(report))
}

func TestOptions(t *testing.T) {
	p := sketch(header(msccl.Broadcast, 2, true), "gpu; tb -1 1; r i0 o0 2; gpu; tb 0 -1; s i0 o0 2")
	assert.Equal(t, 1, verify(t, p).Root)
	judge := func(options msccl.VerifyOptions) (fault, err error) {
		report, err := p.Verify(options)
		if err != nil {
			return nil, err
		}
		return report.Err(), nil
	}
	for want, options := range map[string]msccl.VerifyOptions{
		"should hold rank 0's i[0]": {Root: new(0)},
		"should hold the sum":       {Collective: msccl.AllReduce},
		"reads i[0..1], but":        {Counts: [][]int{{7, 7}, {7, 0}}},
	} {
		fault, err := judge(options)
		require.NoError(t, err)
		assert.ErrorContains(t, fault, want)
	}
	fault, err := judge(msccl.VerifyOptions{Counts: [][]int{{0, 0}, {5, 0}}})
	require.NoError(t, err)
	assert.NoError(t, fault)
	for want, options := range map[string]msccl.VerifyOptions{
		"give a rank from 0 to 1":     {Root: new(2)},
		"unknown runtime":             {Runtime: "nccl"},
		"must have 2 rows of 2":       {Counts: [][]int{{1}}},
		"counts are not whole chunks": {Counts: [][]int{{1, 2}, {0, 0}}},
	} {
		_, err := judge(options)
		assert.ErrorContains(t, err, want)
	}
	p.Chunks = 1 << 30
	_, err = judge(msccl.VerifyOptions{})
	assert.ErrorContains(t, err, "the limit for a proof is 67108864")
}

func TestMislabelledProgramIsRecognised(t *testing.T) {
	report := verify(t, read(t, corpusText(t, "seed-alltoall-basic-4.xml")))
	assert.Equal(t, []msccl.Warning{{Message: "the program is labelled allreduce, but its output is that of alltoall"}}, report.Warnings)
}

func TestSchedule(t *testing.T) {
	p := sketch(header(msccl.Custom, 1, false), "gpu; tb -1 -1; re i0 s0 1; re i0 s0 1 flag; tb 1 -1; s s0 o0 1 after 0 1; gpu; tb -1 0; r i0 o0 1; tb -1 -1; cpy i0 s0 1; cpy i0 s1 1 after 7 0")
	at := func(gpu, block, step int) msccl.Position { return msccl.Position{GPU: gpu, Block: block, Step: step} }
	assert.Equal(t, []msccl.Event{
		{At: at(0, 0, 0), Steps: 2, Tick: 0, Sender: -1, Critical: true},
		{At: at(0, 1, 0), Steps: 1, Tick: 1, Sender: -1, After: []int{0}, Critical: true},
		{At: at(1, 0, 0), Steps: 1, Tick: 2, Sender: 1, Critical: true},
		{At: at(1, 1, 0), Steps: 1, Tick: 0, Sender: -1},
		{At: at(1, 1, 1), Steps: 1, Tick: -1, Sender: -1},
	}, p.Schedule())
}

func TestRuntimeLimits(t *testing.T) {
	sum := header(msccl.AllReduce, 72, true)
	sum.MaxBytes = 1 << 20
	with := func(change func(*msccl.Header)) msccl.Header {
		h := sum
		change(&h)
		return h
	}
	crowd := "gpu;"
	for peer := range 33 {
		crowd += fmt.Sprintf("tb %d -1;", peer+1)
	}
	long := "tb -1 -1;" + strings.Repeat("cpy i0 o0 1;", 64)
	for name, c := range map[string]struct {
		header msccl.Header
		text   string
		want   [3]string // on msccl, azure and rccl
	}{
		"64 steps":     {sum, "gpu;" + long, [3]string{}},
		"65 steps":     {sum, "gpu;" + long + "nop i0 o0 0", [3]string{"", "steps", "steps"}},
		"65 blocks":    {sum, "gpu;" + strings.Repeat("tb -1 -1;", 65), [3]string{"", "", "blocks"}},
		"217 blocks":   {sum, "gpu;" + strings.Repeat("tb -1 -1;", 217), [3]string{"blocks", "", "blocks"}},
		"channel 32":   {sum, "gpu; tb -1 -1 32", [3]string{"channels", "channels", ""}},
		"33 peers":     {sum, crowd + strings.Repeat("gpu;", 33), [3]string{"peers", "peers", "peers"}},
		"72 chunks":    {sum, "gpu; tb -1 -1; cpy i0 o0 72", [3]string{"count", "count", "count"}},
		"elements":     {sum, "gpu;" + strings.Repeat(long, 63), [3]string{"elements", "elements", "elements"}},
		"no peer":      {sum, "gpu; tb -1 -1; s i0 o0 1", [3]string{"structure", "structure", "structure"}},
		"one size":     {with(func(h *msccl.Header) { h.MinBytes = h.MaxBytes }), "gpu", [3]string{"size-range", "", ""}},
		"no placement": {with(func(h *msccl.Header) { h.InPlace = false }), "gpu", [3]string{"", "placement", "placement"}},
		"alltoall":     {with(func(h *msccl.Header) { h.Collective = msccl.AllToAll }), "gpu", [3]string{"placement", "", ""}},
		"2D": {with(func(h *msccl.Header) {
			h.Collective, h.InPlace, h.OutOfPlace, h.Name = msccl.AllToAll, false, true, "2D"
		}), "gpu", [3]string{"name", "", ""}},
		"threads":    {with(func(h *msccl.Header) { h.Threads = 100 }), "gpu", [3]string{"attrs", "", ""}},
		"input size": {with(func(h *msccl.Header) { h.Collective = msccl.AllGather }), "gpu; gpu", [3]string{"declared-size", "", ""}},
	} {
		for i, runtime := range runtimes {
			assert.Equal(t, c.want[i], strings.Join(blockers(t, sketch(c.header, c.text), runtime), ","), "%s on %s", name, runtime)
		}
	}
}
