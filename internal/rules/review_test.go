package rules

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/nccl"
)

// shadowedBy is the plain reading of what coverage.shadows finds through its index.
func shadowedBy(all []Rule, i int) (line int, shadowed bool) {
	r := all[i]
	shares := func(s Rule) bool { return s.Bytes.Overlaps(r.Bytes) && s.OverlapsShape(r.Conditions) }
	shields := r.Setting == nccl.DefaultSetting && slices.ContainsFunc(all[i+1:], shares)
	left := []Range{r.Bytes}
	for j := range i {
		e := &all[j]
		if !e.Bytes.Overlaps(r.Bytes) || !e.CoversShape(r.Conditions) {
			continue
		}
		if shields && e.Setting != nccl.DefaultSetting || !e.Covers(r.Pair) && !e.AlwaysOffered() {
			continue
		}
		line = cmp.Or(line, e.Line)
		left = Without(left, e.Bytes)
		if len(left) == 0 {
			return line, true
		}
	}
	return 0, false
}

func TestShadowsAreThoseOfThePlainReading(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	counts := []Range{All, All, {2, 2}, {3, 3}, {2, 3}, {2, NoLimit}}
	settings := []nccl.Setting{
		nccl.DefaultSetting, {Pair: nccl.DefaultPair, Channels: 4}, {Pair: nccl.Pair{Algorithm: nccl.Tree, Protocol: nccl.LL}},
		{Pair: nccl.Pair{Algorithm: nccl.Ring, Protocol: nccl.LL128}},
		{Pair: nccl.Pair{Algorithm: nccl.DefaultAlgorithm, Protocol: nccl.LL128}},
	}
	shadowed := 0
	for range 100 {
		all := make([]Rule, 60)
		for i := range all {
			low := random.Uint64N(20)
			all[i] = Rule{Line: i + 1, Setting: settings[random.IntN(len(settings))], Conditions: Conditions{
				Collective: nccl.AllReduce, Bytes: Range{low, []uint64{low, low + 2, low + 7, NoLimit}[random.IntN(4)]},
				Nodes: counts[random.IntN(len(counts))], Ranks: counts[random.IntN(len(counts))],
				PipeOps: max(random.IntN(5)-3, Any), RegBuff: max(random.IntN(6)-4, Any),
			}}
		}
		earlier := coverage{}
		overlaps := newOverlapIndex(all)
		for i, r := range all {
			want, isShadowed := shadowedBy(all, i)
			got, found := earlier.shadows(r, overlaps.shieldsLater(&r, i))
			require.True(t, want == got && isShadowed == found, "%v: line %d, not %d", r, want, got)
			earlier.add(r)
			shadowed += min(got, 1)
		}
	}
	assert.Greater(t, shadowed, 1000)
}

// nestedRules each hold the sizes of those before. The fields from the nodes on are the caller's.
func nestedRules(n int, rest func(i int) string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "allreduce,%d,%d,tree,ll,-1,%s\n", n-i, n+i, rest(i))
	}
	return text.String()
}

func TestReviewFindsWhatThePluginRefuses(t *testing.T) {
	review := func(rest func(int) string) []Finding { return configOf(t, nestedRules(1500, rest)).Review() }
	findings := review(func(i int) string { return fmt.Sprintf("2,16,%d", i+1) })
	require.Len(t, findings, 1)
	assert.Equal(t, TooLarge, findings[0].Kind)
	assert.Contains(t, findings[0].Cause, "16 ranks on 2 nodes")
	assert.Empty(t, review(func(i int) string { return fmt.Sprintf("2,%d,%d", 8+i%2, i+1) }), "no shape has them all")
}

func TestTheSearchOfShapesSaysWhenItGivesUp(t *testing.T) {
	all := configOf(t, nestedRules(1500, func(i int) string { return fmt.Sprintf("2,%d,%d", 8+i%2, i+1) })).Rules
	assert.ErrorIs(t, checkEveryShape(all, 1000), errTooManyShapes)
}

func TestReviewSaysWhereItStopsLookingForShadows(t *testing.T) {
	var config Config
	for i := range uint64(mostLayers + 5) {
		config.Rules = append(config.Rules, Rule{
			Line: int(i) + 1, Setting: nccl.Setting{Pair: nccl.DefaultPair, Channels: 4},
			Conditions: Conditions{nccl.AllReduce, All, Range{1, i + 2}, All, Any, Any},
		})
	}
	findings := config.Review()
	require.Len(t, findings, 1)
	assert.Equal(t, ShapesUnchecked, findings[0].Kind)
	assert.Equal(t, mostLayers+1, findings[0].Line)
}

func TestReviewFindsMoreNodesThanRanks(t *testing.T) {
	findings := configOf(t, "allreduce,0,-1,tree,ll,-1,16,8\nallreduce,0,-1,tree,ll,-1,8,8\nreduce,0,-1,ring,ll,-1,8,-1\n").Review()
	require.Len(t, Errors(findings), 1)
	assert.Equal(t, ImpossibleShape, findings[0].Kind)
	assert.Equal(t, 1, findings[0].Line)
}

// BenchmarkReview gives the time of reading and reviewing 10,000 nested rules as a multiple of that of 1,000.
func BenchmarkReview(b *testing.B) {
	for name, rest := range map[string]func(int) string{
		"alike":   func(int) string { return "-1,-1" },
		"pipeOps": func(i int) string { return fmt.Sprintf("-1,-1,%d", i+1) },
		"ranks":   func(i int) string { return fmt.Sprintf("-1,%d", i+1) },
	} {
		b.Run(name, func(b *testing.B) {
			texts := []string{nestedRules(1000, rest), nestedRules(10_000, rest)}
			var took [2]time.Duration
			for b.Loop() {
				for i, text := range texts {
					start := time.Now()
					config, err := Read("nested", strings.NewReader(text))
					require.NoError(b, err)
					config.Review()
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(took[0]), "times-1000-rules")
		})
	}
}
