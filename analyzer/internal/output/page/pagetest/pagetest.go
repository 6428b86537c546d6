// Package pagetest opens pages in headless Chromium, for tests.
package pagetest

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nccltune/nccltune/internal/corpus"
)

// A View is what a reader of the page gets, with folded parts opened.
type View struct {
	Title    string   `json:"title"`
	Text     string   `json:"text"`
	Drawings int      `json:"drawings"` // SVG elements that take up room
	Links    []string `json:"links"`    // absolute URLs
	Foreign  []string `json:"foreign"`  // elements that no page of ours has: a sign of unescaped text
	Overflow bool     `json:"overflow"` // the page scrolls sideways
}

const inspect = `(() => {
	document.querySelectorAll("details").forEach(d => d.open = true);
	const all = s => [...document.querySelectorAll(s)];
	return {
		title: document.title,
		text: document.body.innerText,
		drawings: all("svg").filter(e => e.getBoundingClientRect().height > 20).length,
		links: all("a[href]").map(a => a.href),
		foreign: all("script, img, iframe, link, object, b, [onerror], [onload]").map(e => e.outerHTML),
		overflow: document.documentElement.scrollWidth > window.innerWidth,
	};
})()`

// Open loads the page at an absolute path in the browser that NCCLTUNE_CHROMIUM
// names, or one on PATH. It fails the test if the page holds injected markup
// or is wider than the window.
func Open(tb testing.TB, path string) View {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(browser(tb)), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	defer stopBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()

	address := url.URL{Scheme: "file", Path: path}
	_, err := chromedp.Run(ctx, chromedp.Navigate(address.String()))
	require.NoError(tb, err)
	view, err := chromedp.Run(ctx, chromedp.Evaluate[View](inspect))
	require.NoError(tb, err)
	assert.Empty(tb, view.Foreign, "text became markup")
	assert.False(tb, view.Overflow, "the page scrolls sideways")
	return view
}

func browser(tb testing.TB) string {
	tb.Helper()
	for _, name := range []string{os.Getenv("NCCLTUNE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	corpus.Missing(tb, "no Chromium on PATH: install it, or set NCCLTUNE_CHROMIUM")
	return ""
}
