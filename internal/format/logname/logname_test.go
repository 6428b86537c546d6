package logname

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func settings(paths ...string) (all []string) {
	for _, name := range Read(paths) {
		all = append(all, name.Setting.String())
	}
	return all
}

func TestNamingHabits(t *testing.T) {
	for want, paths := range map[string]string{
		"tree/ll128": "all_reduce.tree-ll128.r0.txt TreeLL128.log TREE_LL_128_run3.out treell128.log Tree/LL128/1.log " +
			"NCCL_ALGO=Tree,NCCL_PROTO=LL128.log algo-tree/proto-ll128/slurm-4711.out.gz ll128/allreduce_tree_2x8.json " +
			"ring/tree_ll128.log algotree_protoll128.log 2026-01-02T03-04_h100_Tree+LL128.log",
		"ring/simple, 8 channels": "ring_simple_ch8_2.log ring_simple_8ch_2.log run2_ch8_ring_simple.log RingSimple/nchannels=8/r1.log " +
			"ringsimple-8channels.txt ring_simple_min_max_nchannels_8.log",
		"nvls_tree/default":      "NVLSTree.log nvls_tree_1.log nvls-tree/default.log",
		"collnet_direct/default": "CollNetDirect.log collnet_direct.log",
		"ring/default":           "g4_Ring.log ring_node16_i0.out ring_auto.log ring_max_nchannels_8.log ring_no_ll128.log ring_^LL.log ring_ch99.log",
		"default/ll":             "ll_128M.log ll_small.txt algo_default_proto_LL.log",
		"default": "baseline_1.log string.log llama.log street/patch.log no_nvls.log nonvls.log nvls_off.log " +
			"NCCL_NVLS_ENABLE=0.log ring_vs_tree.log ring,tree.log all.log",
	} {
		for path := range strings.FieldsSeq(paths) {
			assert.Equal(t, want, settings("sweep/"+path, "sweep/other.log")[0], path)
		}
	}
}

func TestFoldersThatAllShare(t *testing.T) {
	assert.Equal(t, []string{"default", "default/ll"}, settings("/home/pat/runs/a.log", "/home/pat/runs/ll.log"))
	assert.Equal(t, []string{"default", "ring/default"}, settings("simple_study/auto.log", "simple_study/ring.log"))
	assert.Equal(t, []string{"default", "ring/default"}, settings("tree/auto.log", "tree/ring.log"))
	assert.Equal(t, []string{"ring/default", "ring/ll"}, settings("runs/ring/auto.log", "runs/ring/ll.log"))
	assert.Equal(t, []string{"tree/ll"}, settings("runs/Tree/LL/1.log"))
}

func TestVariants(t *testing.T) {
	for paths, want := range map[string]string{
		"a.r1.txt a.r2.txt a.r4.txt":                      "||",
		"x_1.log x_2.log x_3.log x_4.log":                 "|||",
		"slurm-1024.out slurm-2048.out":                   "|",
		"2026-01-02_1601.log 2026-01-04_0930.log":         "|",
		"h100_baseline.log h100_p2p_off.log":              "|p2p off",
		"cfg1.log cfg2.log cfg3.log":                      "cfg1|cfg2|cfg3",
		"algo-_proto-_1.log algo-_proto-_2.log":           "|",
		"buffsize_4M.log buffsize_8M.log":                 "4|8",
		"IB_DISABLE=0/run1.log IB_DISABLE=1/run1.log":     "disable0|disable1",
		"cfgA/all_reduce_1.log cfgB/all_reduce_perf2.log": "a|b",
	} {
		assert.Equal(t, want, strings.Join(Variants(Read(strings.Fields(paths))), "|"), paths)
	}
}

func FuzzRead(f *testing.F) {
	f.Add("Tree/ll128_ch8.r1.log", "a/b_4.log")
	f.Fuzz(func(t *testing.T, a, b string) {
		variants := Variants(Read([]string{a, b, a}))
		assert.Equal(t, variants[0], variants[2])
	})
}
