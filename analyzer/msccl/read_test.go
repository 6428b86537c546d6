package msccl_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/analyzer/msccl"
)

const clean = `<algo name="pass" proto="LL" nchannels="1" nchunksperloop="8" ngpus="2" coll="broadcast" inplace="1" outofplace="0" minBytes="0" maxBytes="4096">
  <gpu id="0" i_chunks="8" o_chunks="8" s_chunks="0">
    <tb id="0" send="1" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="o" dstoff="-1" cnt="8" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="1" i_chunks="8" o_chunks="8" s_chunks="0">
    <tb id="0" send="-1" recv="0" chan="0">
      <step s="0" type="r" srcbuf="i" srcoff="-1" dstbuf="o" dstoff="0" cnt="8" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
</algo>
`

func edit(oldnew ...string) string { return strings.NewReplacer(oldnew...).Replace(clean) }

// spellings are the clean file saved in other ways, and what the runtimes say to each.
var spellings = []struct{ text, obstacle string }{
	{clean, ""},
	{edit("\n", "\r\n"), ""},
	{edit("/>", " />"), ""},
	{edit("/>", "></step>"), ""},
	{edit(`s="0" type="s"`, `type="s"  s="0"`), ""},
	{edit(`cnt="8"`, `cnt="010"`, `i_chunks="8"`, `i_chunks="0x8"`), ""},
	{`<?xml version="1.0"?>` + "\n" + clean, "declaration"},
	{"\ufeff" + clean, "byte-order mark"},
	{"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00", "UTF-16"},
	{edit("  ", "\t"), "a tab"},
	{edit(`"`, `'`), "single quotes"},
	{edit(" type", "\n  type"), "line break"},
	{edit("=", " = "), "beside the ="},
	{edit("</tb>", "</tb >"), "inside a closing tag"},
	{edit(" hasdep", "         hasdep"), "beyond the 16"},
}

func TestEverySpellingReadsAlike(t *testing.T) {
	for _, c := range spellings {
		p, err := msccl.Read(iotest.OneByteReader(strings.NewReader(c.text)))
		require.NoError(t, err, c.text)
		assert.Equal(t, clean, write(t, p))
		obstacles, err := p.CheckRuntime(msccl.Azure)
		require.NoError(t, err)
		if c.obstacle == "" {
			assert.Empty(t, blockers(t, p, msccl.Azure), c.text)
		} else {
			assert.Equal(t, "syntax", obstacles[0].Code)
			assert.Contains(t, obstacles[0].Message, c.obstacle)
		}
	}
}

func TestRoundTripKeepsWhatTheRuntimesIgnore(t *testing.T) {
	text := "<!-- it's > mine -->\n" + edit(
		` outofplace="0" minBytes="0" maxBytes="4096"`, ` redop="a>b"`,
		`hasdep="0"`, `hasdep="0" why="x"`,
		"      <step s=\"0\" type=\"r\"", "      <!-- arrives -->\n      <Step s=\"1\"/>\n      <step s=\"0\" type=\"r\"")
	p := read(t, text)
	assert.Equal(t, text, write(t, p))
	assert.Equal(t, []msccl.Warning{{Line: 11, Message: `the runtimes ignore the element "Step" and all that is in it`}}, verify(t, p).Warnings)
	assert.Equal(t, []string{"attrs"}, blockers(t, p, msccl.Azure))

	p.MaxBytes = 4096
	assert.Contains(t, write(t, p), ` outofplace="0" minBytes="0" maxBytes="4096" redop="a>b">`)
	assert.Empty(t, blockers(t, p, msccl.Azure))

	p.Name = `a"b`
	_, err := p.WriteTo(io.Discard)
	assert.ErrorContains(t, err, "cannot be written for the runtimes")
}

func TestNumbersAreReadAsTheRuntimesRead(t *testing.T) {
	p := read(t, edit("4096", "4MB"))
	assert.EqualValues(t, 4, p.MaxBytes)
	assert.Contains(t, verify(t, p).Warnings[0].Message, `the runtimes read maxBytes="4MB" as 4`)
}

func TestMalformedFilesAreNamed(t *testing.T) {
	for _, c := range [][2]string{
		{"", "line 1: the file has no <algo> element"},
		{"rank,size\n", `line 1: text outside a tag: "rank,size"`},
		{"<html></html>", "line 1: the outermost element is"},
		{"<!DOCTYPE algo>" + clean, "line 1: \"<!DOCTYPE algo>\" is not a tag"},
		{clean[:300], "line 4: the file ends in the middle of a tag"},
		{edit("</algo>", ""), "the file ends while <algo> of line 1 is open"},
		{clean + clean, "line 13: a second <algo>"},
		{clean + "</algo>", "line 13: </algo> closes nothing"},
		{edit("</tb>", ""), "line 6: </gpu> stands where <tb> of line 3 is still open"},
		{edit(`<tb id="0" send="1" recv="-1" chan="0">`, ""), "line 4: <step> stands directly inside <gpu>"},
		{edit(` cnt="8"`, ""), "line 4: <step> has no attribute cnt"},
		{edit(`cnt="8"`, `cnt="8" cnt="8"`), "line 4: <step> has two attributes named cnt"},
		{edit(`cnt="8"`, `cnt=8`), `line 4: the value of "cnt" is missing or not in quotes`},
		{edit(`cnt="8"`, `cnt="8`), "line 4: cannot read the tag"},
		{edit(`cnt="8"`, `cnt="many"`), `line 4: cnt is "many"`},
		{edit(`cnt="8"`, `cnt="99999999999"`), "fits 32 bits"},
		{edit(`type="r"`, `type="recv"`), `line 9: unknown type "recv"; use one of s, r,`},
		{edit(`"LL"`, `"ll"`), `unknown proto "ll"`},
		{edit(`hasdep="0"`, `hasdep="2"`), "hasdep is 2"},
		{edit(`ngpus="2"`, `ngpus="2000"`), "the limit is 1024"},
		{edit("</algo>", strings.Repeat("<a>", 100)), "deeper than the limit of 32"},
		{"<!--" + strings.Repeat("x", 2<<20), "longer than the limit of 1 MiB"},
	} {
		_, err := msccl.Read(strings.NewReader(c[0]))
		assert.ErrorContains(t, err, c[1])
		assert.ErrorAs(t, err, new(*msccl.SyntaxError))
	}
}

func TestOversizedFile(t *testing.T) {
	filler := "<?" + strings.Repeat("x", 512<<10) + "?>"
	var parts []io.Reader
	for range 1025 {
		parts = append(parts, strings.NewReader(filler))
	}
	_, err := msccl.Read(io.MultiReader(parts...))
	assert.ErrorContains(t, err, "larger than the limit of 512 MiB")
}

func TestReadErrorsPassThrough(t *testing.T) {
	broken := errors.New("disk on fire")
	_, err := msccl.Read(io.MultiReader(strings.NewReader(clean[:300]), iotest.ErrReader(broken)))
	assert.ErrorIs(t, err, broken)
}

// FuzzRead follows whatever can be read through everything that takes a program.
func FuzzRead(f *testing.F) {
	for _, c := range spellings {
		f.Add(c.text)
	}
	f.Add(write(f, sketch(header(msccl.AllReduce, 2, true), "gpu; tb 1 1; s i0 o0 2 flag; rrc i0 o0 2 after 1 1; tb -1 -1; re s0 s2 1 after 0 0; re s1 s2 1 flag; gpu; tb 0 0; rrs i0 o0 2")))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := msccl.Read(strings.NewReader(text))
		if err != nil || p.Chunks*p.Ranks > 1<<16 {
			return
		}
		report, err := p.Verify(msccl.VerifyOptions{})
		p.Schedule()
		blockers(t, p, msccl.MSCCL)
		var written strings.Builder
		if _, writeErr := p.WriteTo(&written); err != nil || writeErr != nil {
			return
		}
		again := read(t, written.String())
		assert.Equal(t, written.String(), write(t, again))
		assert.Equal(t, class(report), class(verify(t, again)))
		assert.NotContains(t, blockers(t, again, msccl.Azure), "syntax")
	})
}
