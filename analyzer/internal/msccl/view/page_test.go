package view

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	mscclgen "github.com/nccltune/nccltune/analyzer/internal/msccl/generate"
	"github.com/nccltune/nccltune/analyzer/internal/msccl/judge"
	"github.com/nccltune/nccltune/analyzer/msccl"
)

func render(t *testing.T, gpus int, drawn []int, damage func(*msccl.Program)) string {
	t.Helper()
	p, err := mscclgen.Generate(mscclgen.Spec{Collective: "allreduce", Algorithm: "all-pairs", Nodes: 1, GPUsPerNode: gpus, Instances: 1, Channels: 1, Runtime: msccl.Azure})
	require.NoError(t, err)
	damage(p)
	report, err := p.Verify(msccl.VerifyOptions{})
	require.NoError(t, err)
	var html strings.Builder
	require.NoError(t, Page(judge.Verdict{File: "f.xml", Program: p, Report: report}, drawn).Write(&html))
	return html.String()
}

func TestLargeProgramShowsItsFaultsFirst(t *testing.T) {
	shift := func(p *msccl.Program) { p.GPUs[23].Blocks[0].Steps[0].SrcOffset = 99 }
	html := render(t, 24, nil, shift)
	assert.Contains(t, html, "4 of the 24 GPUs are drawn")
	assert.Contains(t, html, `fault"><title>gpu 23 tb 0 step 0: sends i[99]`)

	html = render(t, 24, []int{7}, shift)
	assert.Contains(t, html, ">gpu 7</text>")
	assert.NotContains(t, html, ">gpu 23</text>")
}

func TestSenselessProgramsStillGetAPage(t *testing.T) {
	for want, damage := range map[string]func(*msccl.Program){
		"appears twice":    func(p *msccl.Program) { p.GPUs[1].ID = 0 },
		"is no rank":       func(p *msccl.Program) { p.Ranks = 2 },
		"leaves a gap":     func(p *msccl.Program) { p.GPUs[0].Blocks[2].ID = 0 },
		"has no send peer": func(p *msccl.Program) { p.GPUs[0].Blocks[0].Send = msccl.None },
		"ngpus is -1":      func(p *msccl.Program) { p.Ranks = -1 },
		"holds garbage":    func(p *msccl.Program) { p.GPUs = nil },
	} {
		assert.Contains(t, render(t, 3, nil, damage), want)
	}
}
