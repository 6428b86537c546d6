package analyzer

// These tests hold what is promised of a delivered rules file, through the commands.

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/internal/output/page/pagetest"
	"github.com/nccltune/nccltune/internal/corpus"
	"github.com/nccltune/nccltune/internal/host"
	"github.com/nccltune/nccltune/internal/host/hosttest"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

const latencyHeader = "collective,size_bytes,algorithm,protocol,channels,nodes,ranks,latency_us"

// noiseRows is one run in which no setting is faster than another, with a column for its name if it has one.
func noiseRows(seed uint64, run string) string {
	random := rand.New(rand.NewPCG(seed, 1))
	var rows strings.Builder
	for _, pair := range []string{"default,default", "tree,ll", "ring,ll", "ring,simple"} {
		for size := 1 << 10; size <= 1<<24; size *= 2 {
			fmt.Fprintf(&rows, "allreduce,%d,%s,-1,1,8,%.2f%s\n", size, pair, 100+5*random.NormFloat64(), run)
		}
	}
	return rows.String()
}

func TestCopiesAreNotRepeats(t *testing.T) {
	rows := noiseRows(1, "")
	named := noiseRows(1, ",a")
	start, _, _ := strings.Cut(rows, "allreduce,32768,tree")
	original := tempFile(t, "a.csv", latencyHeader+"\n"+rows)
	alone := succeed(t, "optimize", "--dry-run", "--json", original)
	assert.NotContains(t, alone.stdout, "\\nallreduce,")
	for name, c := range map[string]struct {
		paths []string
		want  string
	}{
		"a file":       {[]string{original, tempFile(t, "b.csv", latencyHeader+"\n"+rows)}, "b.csv: skipped 60 measurements: a copy of those in " + original},
		"part of one":  {[]string{tempFile(t, "b.csv", latencyHeader+"\n"+start), original}, "skipped"},
		"pasted twice": {[]string{tempFile(t, "b.csv", latencyHeader+"\n"+rows+rows)}, "skipped 60 measurements: a copy of others in this file"},
		"a named run":  {[]string{tempFile(t, "b.csv", latencyHeader+",run\n"+named+named)}, "skipped 60 measurements"},
		"renamed":      {[]string{tempFile(t, "b.csv", latencyHeader+",run\n"+named+noiseRows(1, ",b"))}, "skipped 60 measurements"},
	} {
		o := succeed(t, append([]string{"optimize", "--dry-run", "--json"}, c.paths...)...)
		assert.Equal(t, alone.stdout, o.stdout, name)
		assert.Contains(t, o.stderr, c.want, name)
	}
	assert.Empty(t, succeed(t, "optimize", "--dry-run", "--json", original, tempFile(t, "b.csv", latencyHeader+"\n"+noiseRows(2, ""))).stderr)

	sweep := filepath.Join(corpus.Checkout(t), "examples", "sweep")
	copied := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(copied, os.DirFS(sweep)))
	for _, other := range []string{copied, tempFile(t, "p.csv", succeed(t, "import", sweep).stdout)} {
		o := succeed(t, "optimize", "--dry-run", "--json", sweep, other)
		assert.Equal(t, succeed(t, "optimize", "--dry-run", "--json", sweep).stdout, o.stdout)
		assert.Contains(t, o.stderr, "a copy of those in "+sweep)
	}
}

// canSelect reports whether some rule of a file picks a pair, for a call of 1 node and some ranks.
func canSelect(t *testing.T, path, name string, ranks int) bool {
	t.Helper()
	config, err := rules.Load(path)
	require.NoError(t, err)
	pair, err := nccl.ParsePair(name)
	require.NoError(t, err)
	for bytes := uint64(1); bytes < 1<<40; bytes += bytes/8 + 1 {
		call := rules.Call{Collective: nccl.AllReduce, Bytes: bytes, Nodes: 1, Ranks: ranks, PipeOps: 1}
		if rules.Decide(config.Rules, call, nccl.Offer(pair)).Pair == pair {
			return true
		}
	}
	return false
}

const oldTreeRules = "allreduce,0,1M,tree,ll128,-1,1,8\nallreduce,1M,2M,default,ll128,-1,1,8\nallreduce,0,-1,tree,default,-1,-1,-1\n"

func TestACrashInALogDisqualifiesItsPair(t *testing.T) {
	const head = "# nThread 1 nGpus 8 minBytes 8\n# size count type redop root time algbw busbw #wrong\n"
	row := func(micros float64) string {
		return fmt.Sprintf("4000000 1000000 float sum -1 %.1f %.2f %.2f 0\n", micros, 4000/micros, 7000/micros)
	}
	for ending, crashed := range map[string]bool{
		row(50) + "a: Test CUDA failure common.cu:1 'an illegal memory access was encountered'\n":                       true,
		row(50) + "mpirun noticed that process rank 0 with PID 0 on node a exited on signal 11 (Segmentation fault).\n": true,
		"srun: error: a: task 3: Segmentation fault\n":                                                                  true,
		row(50) + "a: Test CUDA failure common.cu:1 'out of memory'\n":                                                  false,
	} {
		dir := filepath.Dir(tempFile(t, "manifest.csv", "file,collective,algorithm,protocol,nodes,ranks\na.log,allreduce,default,default,1,8\nb.log,allreduce,tree,ll128,1,8\n"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "a.log"), []byte(head+row(100)), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "b.log"), []byte(head+ending), 0o600))
		for _, input := range []string{dir, tempFile(t, "p.csv", succeed(t, "import", dir).stdout)} {
			path := tempFile(t, "old.conf", oldTreeRules)
			o := succeed(t, "optimize", input, "-o", path)
			assert.Equal(t, !crashed, canSelect(t, path, "tree/ll128", 8), ending)
			assert.Equal(t, crashed, strings.Contains(o.stdout, "it can select tree/ll128, and its run failed"), o.stdout)
			assert.True(t, canSelect(t, path, "tree/ll128", 4), "other shapes keep the wide rule")
			succeed(t, "check", path)
		}
	}
}

func quietBenchmark(t *testing.T, dir string) string {
	t.Helper()
	return hosttest.Path(t, host.Simulator) + " --cluster 3 --run-noise 0.003 --sample-noise 0.003 --ledger " + filepath.Join(dir, "ledger")
}

func TestAFailureOutlastsItsLaunch(t *testing.T) {
	dir := t.TempDir()
	faulty := tempFile(t, "faulty", "--fault wrong:tree/ll128 --fault crash:ring/ll128")
	tune := func(sizes, path string) outcome {
		benchmark := `sh -c '"$@" $(cat "$0")' ` + faulty + " " + quietBenchmark(t, dir)
		return succeed(t, "tune", "--benchmark", benchmark, "--shapes", "1x8", "--sizes", sizes, "--budget", "50", "--dir", dir, "-o", path)
	}
	for i, sizes := range []string{"1K-2K", "8K-16K", "32K-64K"} { // the later ones resume, and meet no fault
		if i == 2 { // as in a folder of release 0.1.0
			require.NoError(t, os.Remove(filepath.Join(dir, "failures.json")))
		}
		path := tempFile(t, "old.conf", oldTreeRules+"allreduce,0,-1,ring,ll128,-1,1,-1\n")
		assert.Regexp(t, `Removed from the older rules:\n\n(?:.+\n)+ +1 .* 0 B to 1 MiB +tree/ll128 +its launch computed wrong results`, tune(sizes, path).stdout)
		assert.False(t, canSelect(t, path, "tree/ll128", 8), sizes)
		assert.False(t, canSelect(t, path, "ring/ll128", 8), sizes)
		assert.True(t, canSelect(t, path, "tree/ll128", 4), sizes)
		require.NoError(t, os.WriteFile(faulty, nil, 0o600))
	}
	assert.Contains(t, pagetest.Open(t, filepath.Join(dir, "report.html")).Text, "Removed from the older rules")

	path := tempFile(t, "old.conf", oldTreeRules)
	succeed(t, "optimize", filepath.Join(dir, "measurements.csv"), "-o", path)
	assert.False(t, canSelect(t, path, "tree/ll128", 8), "the measurements carry it")
}

func TestOtherHardwareIsMentioned(t *testing.T) {
	const t4Rule = "# evidence = {gain = 0.2, hardware = \"Tesla T4\"}\nallgather,0,-1,ring,ll,-1,1,2\n"
	for hardware, differs := range map[string]bool{"NVIDIA H100 80GB HBM3": true, "T4": false} {
		rows := latencyHeader + ",hardware\nallreduce,1024,default,default,-1,1,8,100," + hardware + "\nallreduce,1024,tree,ll,-1,1,8,50," + hardware + "\n"
		o := succeed(t, "optimize", tempFile(t, "p.csv", rows), "-o", tempFile(t, "old.conf", t4Rule), "--json")
		assert.Equal(t, differs, strings.Contains(o.stderr, "different GPU models meet in this file (Tesla T4; "+hardware+")"))
		assert.Equal(t, differs, strings.Contains(o.stdout, "mixed_hardware"))
	}

	if gpus, _ := os.ReadDir("/proc/driver/nvidia/gpus"); len(gpus) > 0 {
		corpus.Skip(t, "this machine's own GPUs would answer")
	}
	config := tempFile(t, "t4.conf", t4Rule)
	for script, warns := range map[string]bool{"echo NVIDIA L4": true, "echo Tesla T4": false, "echo No devices were found; exit 6": false} {
		smi := tempFile(t, "nvidia-smi", "#!/bin/sh\n"+script+"\n")
		require.NoError(t, os.Chmod(smi, 0o700))
		t.Setenv("PATH", filepath.Dir(smi)+":"+os.Getenv("PATH"))
		const warning = "t4.conf:2: the rule was tuned on Tesla T4, and this node has NVIDIA L4"
		library := hosttest.Path(t, host.Library)
		assert.Equal(t, warns, strings.Contains(succeed(t, "run", "--dry-run", "--library", library, "--config", config, "--", "true").stderr, warning), script)
		assert.Equal(t, warns, strings.Contains(nccltune("doctor", "--library", library, "--nccl", "2.28.3", "--config", config).stdout, warning), script)
	}
}

func TestVerifySaysHowManyTimesSlower(t *testing.T) {
	dir := t.TempDir()
	verify := func(config string) outcome {
		return nccltune("tune", "verify", tempFile(t, "r.conf", config), "--benchmark", quietBenchmark(t, dir), "--sizes", "1K-1K", "--dir", dir)
	}
	o := verify("allreduce,0,1024,tree,simple,-1,1,8\n")
	assert.Equal(t, 1, o.status)
	assert.Regexp(t, `\d\.\d times slower +\[\d.\d\d to \d.\d\d times\] .* it runs \d\.\d times slower at 1 KiB`, o.stdout)
	assert.NotContains(t, o.stdout, "%]")

	o = verify("# nothing to gain\n")
	assert.Equal(t, 2, o.status)
	assert.Contains(t, o.stderr, "r.conf: the file has no rules, so there is nothing to verify")
}

func TestOlderRulesAreMentionedOnlyWhereThereAreSome(t *testing.T) {
	dir := t.TempDir()
	noisy := latencyHeader + ",run\n"
	for run, micros := range []int{10, 90, 25} {
		noisy += fmt.Sprintf("allreduce,1024,default,default,-1,1,8,%d,%d\n", micros, run)
		noisy += fmt.Sprintf("allreduce,1024,tree,ll,-1,1,8,%d,%d\n", 100-micros, run)
	}
	optimize := func(path string) string {
		return succeed(t, "optimize", tempFile(t, "p.csv", noisy), "-o", path).stdout
	}
	fresh := optimize(filepath.Join(dir, "noisy.conf"))
	assert.Contains(t, fresh, "Could not tell")
	assert.NotContains(t, fresh, "lder rule")
	assert.Contains(t, optimize(tempFile(t, "old.conf", "allreduce,0,1024,tree,ll,-1,1,8\n")), "Older rules that stay")
}

func TestAPageLeadsWithWhatIsNearestToTheJob(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("NCCL_BUFFSIZE", "4194304")
	page := func(flags ...string) string {
		succeed(t, append([]string{"tune", "--benchmark", quietBenchmark(t, dir), "--shapes", "1x8", "--sizes", "1K-2K", "--dir", dir}, flags...)...)
		return strings.Join(strings.Fields(pagetest.Open(t, filepath.Join(dir, "report.html")).Text), " ")
	}
	text := page()
	assert.Regexp(t, `Largest gain ?1\d.\d% less time.{0,40}, with nvls/simple, which NCCL offers only for some hardware and datatypes ?With only what is always offered ?1\d.\d% less time`, text)
	assert.Regexp(t, "Measured: "+time.Now().Format("2006")+`-\d\d-\d\d.*Hosts: \S+.*Variables: .*NCCL_BUFFSIZE=4194304`, text)

	log := tempFile(t, "job.log", "a:1:1 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x1 count 256 datatype 7 op 0 root 0 comm 0xa [nranks=8] stream 0x1\n")
	assert.Regexp(t, `GPUs\. ?The workload ?1\d.\d% less time.*Before ?[\d.]+ us.*After ?[\d.]+ us.*The rules use nvls/simple, which NCCL offers only .*; where it does not, the saving is 1\d.\d%`, page("--workload", log))

	const job = `if [ "$NCCL_TUNER_PLUGIN" = none ]; then echo step 200; else echo step 150; fi`
	text = page("--workload", log, "--job-metric", `step (\d+)`, "--job-runs", "2", "--", "sh", "-c", job)
	assert.Regexp(t, `GPUs\. ?The job ?25.0% less time.*Before ?200.*After ?150`, text)
}
