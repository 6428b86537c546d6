package pagetest

import (
	"fmt"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A Figure is one of a tab's figures. Its methods take CSS selectors, and act on the first match.
type Figure struct {
	tab     *Tab
	element string // an expression
}

// Figure counts from 0.
func (tab *Tab) Figure(index int) Figure {
	return Figure{tab, fmt.Sprintf(`document.querySelectorAll("figure")[%d]`, index)}
}

// A Box is a place in the window, in pixels.
type Box struct {
	Left   float64 `json:"left"`
	Top    float64 `json:"top"`
	Right  float64 `json:"right"`
	Bottom float64 `json:"bottom"`
}

// Box says where an element is.
func (f Figure) Box(selector string) Box {
	f.tab.tb.Helper()
	return evaluate[Box](f.tab, fmt.Sprintf(`%s.querySelector(%q).getBoundingClientRect().toJSON()`, f.element, selector))
}

// reveal scrolls to an element, waits until the page has drawn that, and returns the element's centre.
func (f Figure) reveal(selector string) (x, y float64) {
	f.tab.tb.Helper()
	scroll := fmt.Sprintf(`%s.querySelector(%q).scrollIntoViewIfNeeded();
		new Promise(done => requestAnimationFrame(() => done(true)))`, f.element, selector)
	_, err := chromedp.Run(f.tab.ctx, chromedp.Evaluate[bool](scroll, chromedp.EvalAwaitPromise))
	require.NoError(f.tab.tb, err, selector)
	box := f.Box(selector)
	return (box.Left + box.Right) / 2, (box.Top + box.Bottom) / 2
}

// PointAt moves the mouse to an element, and returns the text of the tooltip that the reader then sees.
func (f Figure) PointAt(selector string) string {
	f.tab.tb.Helper()
	x, y := f.reveal(selector)
	require.NoError(f.tab.tb, chromedp.Do(f.tab.ctx, chromedp.MouseEvent(chromedp.MouseMoved, x, y)))
	return evaluate[string](f.tab, `document.querySelector(".tip:not([hidden])")?.innerText ?? ""`)
}

// Click clicks on an element with the mouse.
func (f Figure) Click(selector string) {
	f.tab.tb.Helper()
	require.NoError(f.tab.tb, chromedp.Do(f.tab.ctx, chromedp.MouseClickXY(f.reveal(selector))))
}

// Press types keys into whatever has the focus.
func (tab *Tab) Press(keys string) {
	tab.tb.Helper()
	require.NoError(tab.tb, chromedp.Do(tab.ctx, chromedp.KeyEvent(keys)))
}

// Drawn counts the matching elements that are not hidden.
func (f Figure) Drawn(selector string) int {
	f.tab.tb.Helper()
	return evaluate[int](f.tab, fmt.Sprintf(
		`[...%s.querySelectorAll(%q)].filter(e => e.getClientRects().length > 0).length`, f.element, selector))
}

// tryFigures points at a mark of each of the first figures, and hides one of its series.
func (tab *Tab) tryFigures() {
	tab.tb.Helper()
	const mostFigures = 8
	figures := evaluate[int](tab, `document.querySelectorAll("figure").length`)
	for i := range min(figures, mostFigures) {
		figure := tab.Figure(i)
		assert.NotEmpty(tab.tb, figure.PointAt("svg :has(> title), [data-tip]"), "figure %d shows no values", i)

		key := evaluate[string](tab, fmt.Sprintf(`[...%s.querySelectorAll(".legend input")].map(box => box.value)
			.find(key => %[1]s.querySelector('[data-series~="' + key + '"]')) ?? ""`, figure.element))
		if key == "" {
			assert.Zero(tab.tb, figure.Drawn(".legend input"), "the legend of figure %d names nothing in it", i)
			continue
		}
		figure.Click(fmt.Sprintf(`.legend input[value=%q]`, key))
		assert.Zero(tab.tb, figure.Drawn(fmt.Sprintf(`[data-series~=%q]`, key)), "figure %d hides no series", i)
	}
}
