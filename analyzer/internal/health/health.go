// Package health says whether NCCL is as fast as the hardware should be, and if
// not, why. It reports a fault only on evidence that a healthy job does not print.
// What may well be harmless is a note.
package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/health/nodes"
	"github.com/nccltune/nccltune/analyzer/internal/health/read"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/nccllog"
	"github.com/nccltune/nccltune/internal/format/nccltests"
	"github.com/nccltune/nccltune/internal/nccl"
)

// A Report is all that diagnose has to say. Any part may be empty.
type Report struct {
	// Scope says what was looked at, as in "1 file: 16 ranks on 2 hosts".
	Scope    string
	Findings []Finding
	// Notes are about what is no fault for certain, but worth a look. Each is one or more sentences.
	Notes []string
	// Warnings are the first WARN lines of each sort.
	Warnings []Evidence
	// Facts are what NCCL found, and Variables what it says it read.
	Facts, Variables []Fact
	// Runs counts the jobs that the logs are of.
	Runs       int
	Benchmarks []Benchmark
	// Nodes compares runs on single nodes and on pairs.
	Nodes *nodes.Verdict
	// Limits are sentences about what the input cannot show.
	Limits []string
	// Simulated says that some input comes from a simulator or from the stand-in.
	Simulated bool
	// LogsRemoved says that the files which the report names are gone.
	LogsRemoved bool

	// setUpSeen says that some log shows a communicator's start.
	setUpSeen bool
}

// checks are in the order of what their faults cost. Some ask whether an earlier one found anything.
var checks = []func(*job){
	checkSockets, checkMNNVL, checkSharedMemory, checkTopology, checkGDR, checkPlugins, checkNICs, checkNVLS,
	checkBinding, checkValues, checkAssignments, checkReleases, checkHosts,
}

// Diagnose checks all that was read.
func Diagnose(in *read.Inputs) *Report {
	jobs := splitJobs(in.Logs)
	jobs = addEnvironments(jobs, in.Environments)
	r := &Report{}
	for _, j := range jobs {
		r.addJob(j)
	}
	r.Facts = joinFacts(r.Facts)
	r.Variables = joinFacts(r.Variables)
	slices.SortFunc(r.Variables, func(a, b Fact) int { return cmp.Compare(a.Name, b.Name) })
	r.addWarnings(in.Logs)

	compared := compareRuns(in)
	var medians map[*read.Benchmark]bool
	if len(compared.runs) > 0 {
		r.AddNodes(nodes.Judge(compared.runs))
		medians = compared.medians(*r.Nodes)
	}
	finder := newJobFinder(jobs)
	for i := range in.Benchmarks {
		b := &in.Benchmarks[i]
		r.Simulated = r.Simulated || b.Simulated
		r.addFailure(b, compared.has(b))
		if medians[b] || !compared.has(b) {
			r.addBenchmark(b, finder.of(b), medians[b])
		}
	}
	r.Scope = scope(in, jobs, r)
	r.Limits = limits(jobs, r)
	if compared.unusedRows > 0 {
		r.Limits = append(r.Limits, "What is normal for "+diag.Count(compared.unusedRows, "row")+
			": a test is compared only if it ran on three or more single nodes, or pairs.")
	}
	return r
}

// CheckLogs gives the findings of a job's logs alone.
func CheckLogs(logs []*nccllog.Log) []Finding {
	return Diagnose(&read.Inputs{Logs: logs}).Findings
}

func (r *Report) addJob(j *job) {
	for _, check := range checks {
		check(j)
	}
	for _, f := range j.findings {
		r.add(f)
	}
	for _, note := range j.notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
	if len(j.processes) > 0 {
		r.Runs++
	}
	r.Facts = append(r.Facts, j.facts()...)
	r.Variables = append(r.Variables, j.variableFacts()...)
	r.setUpSeen = r.setUpSeen || j.setup.Ranks > 0 || len(j.setup.Transports) > 0
	r.Simulated = r.Simulated || j.simulated()
}

// simulated goes by the names that the stand-in gives its GPUs, its network and its files.
func (j *job) simulated() bool {
	return strings.HasPrefix(j.setup.GPU, nccltests.SimulatedGPU) || j.setup.NetPlugin == nccltests.SimulatedGPU ||
		strings.Contains(j.variable("NCCL_TOPO_FILE"), "/nccl-nogpu-")
}

// add joins a finding to the same one of another run, which keeps its evidence.
func (r *Report) add(f Finding) {
	for i := range r.Findings {
		if known := &r.Findings[i]; known.Kind == f.Kind && known.Summary == f.Summary && known.Cure == f.Cure {
			known.join(f.Extent)
			return
		}
	}
	r.Findings = append(r.Findings, f)
}

// MaxWarnings is how many sorts of WARN line a report keeps.
const MaxWarnings = 20

func (r *Report) addWarnings(logs []*nccllog.Log) {
	known := map[string]bool{}
	for _, log := range logs {
		for _, seen := range nccllog.Pool(log.Processes, warnings) {
			if !known[seen.Value] && len(known) < MaxWarnings {
				known[seen.Value] = true
				r.Warnings = append(r.Warnings, Evidence{File: log.File, Line: seen.Line, Text: seen.Text})
			}
		}
	}
}

// addFailure leaves the crash of a run that was compared to the comparison.
func (r *Report) addFailure(b *read.Benchmark, compared bool) {
	extent := Extent{Runs: 1, Hosts: b.Hosts}
	wrong := slices.IndexFunc(b.Rows, func(row nccltests.Row) bool { return row.Wrong > 0 })
	if wrong >= 0 || b.OutOfBounds {
		evidence := Evidence{File: b.File, Line: b.Line, Text: "its footer counts values out of bounds"}
		if wrong >= 0 {
			evidence.Line = b.Rows[wrong].Line
			evidence.Text = "wrong values at " + nccl.FormatSize(b.Rows[wrong].Bytes)
		}
		r.add(Finding{
			Kind: WrongResults, Summary: "nccl-tests got wrong results.", Extent: extent, Evidence: []Evidence{evidence},
			Cost: "A job would compute with corrupt data.",
			Cure: "Unset NCCL_PROTO: LL128 corrupts data where NCCL does not choose it. " +
				"Then run the nodes alone and in pairs, and try the network plugin's latest release.",
		})
	}
	if b.Failure != "" && !compared {
		r.add(Finding{
			Kind: FailedRun, Summary: "nccl-tests failed.", Extent: extent,
			Evidence: []Evidence{{File: b.File, Line: b.FailureLine, Text: b.Failure}},
			Cost:     "A job may fail in the same way.",
			Cure:     "Run it with NCCL_DEBUG=INFO, and read the first WARN line.",
		})
	}
}

func (r *Report) addBenchmark(in *read.Benchmark, j *job, median bool) {
	curve := curveOf(in.Rows)
	if len(curve) == 0 {
		return
	}
	b := newBenchmark(in, curve, j)
	b.Median = median
	if f, isFinding := lowBandwidth(&b, forcedChoices(in, j), j); isFinding {
		f.Extent = Extent{Runs: 1, Hosts: in.Hosts}
		r.add(f)
	}
	r.Benchmarks = append(r.Benchmarks, b)
}

// forcedChoices names the variables that took a choice from NCCL, without their NCCL_.
func forcedChoices(b *read.Benchmark, j *job) []string {
	var forced []string
	for _, name := range []string{"ALGO", "PROTO", "MAX_NCHANNELS", "MAX_CTAS"} {
		if b.Variables[name] != "" || j.variable("NCCL_"+name) != "" {
			forced = append(forced, name)
		}
	}
	return forced
}
