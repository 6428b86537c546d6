// Package pagetest opens pages in headless Chromium, for tests.
package pagetest

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"sync"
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
		foreign: all("script:not(footer + script), img, iframe, link, object, b, [onerror], [onload]").map(e => e.outerHTML),
		overflow: document.documentElement.scrollWidth > window.innerWidth,
	};
})()`

// Open loads the page at an absolute path, and reads it. It fails the test if the page holds
// injected markup, is wider than the window, or has a figure that does not answer the mouse.
func Open(tb testing.TB, path string) View {
	tb.Helper()
	tab := Load(tb, path)
	defer tab.Close()
	view := evaluate[View](tab, inspect)
	assert.Empty(tb, view.Foreign, "text became markup")
	assert.False(tb, view.Overflow, "the page scrolls sideways")
	tab.tryFigures()
	return view
}

// A Tab is a page in a browser that can reach no host.
type Tab struct {
	tb    testing.TB
	ctx   context.Context
	Close func()
}

// Load opens the page at an absolute path in the browser that NCCLTUNE_CHROMIUM names, or one on PATH.
func Load(tb testing.TB, path string) *Tab {
	tb.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(browser(tb)), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	tab := &Tab{tb: tb, ctx: ctx, Close: sync.OnceFunc(func() {
		closeTab()
		stopBrowser()
		cancel()
	})}
	tb.Cleanup(tab.Close)

	address := url.URL{Scheme: "file", Path: path}
	require.NoError(tb, chromedp.Do(ctx, chromedp.Navigate(address.String())))
	return tab
}

func evaluate[T any](tab *Tab, expression string) T {
	tab.tb.Helper()
	value, err := chromedp.Run(tab.ctx, chromedp.Evaluate[T](expression))
	require.NoError(tab.tb, err, expression)
	return value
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
