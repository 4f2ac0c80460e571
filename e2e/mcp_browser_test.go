//go:build linux && extended

package e2e

import (
	"image/png"
	"net/url"
	"os"
	"path/filepath"
	"testing"
)

// This is the one test that installs from a real registry, so it runs only if
// WAKEFUL_TEST_NPM_REGISTRY names one.
func TestTheBrowserExample(t *testing.T) {
	t.Parallel()
	needPrograms(t, "node", "npm", "python3", "chromium")
	registry, err := url.Parse(os.Getenv("WAKEFUL_TEST_NPM_REGISTRY"))
	if err != nil || registry.Host == "" {
		t.Skip("set WAKEFUL_TEST_NPM_REGISTRY to a registry that has @playwright/mcp")
	}
	r, out := newRig(t), t.TempDir()
	// A mirror may have a private address, and a CA of its own.
	r.allow(registry.String())
	r.env["WAKEFUL_SANDBOX_ENV"] = "NPM_CONFIG_REGISTRY=" + registry.String()
	r.env["SSL_CERT_FILE"] = os.Getenv("SSL_CERT_FILE")
	r.serve("--script", "../examples/scripts/browser.yaml")
	r.cli("apply", "-f", "../examples/browser/agent.yaml")
	answer := r.cli("run", "--agent", "page-builder", "--environment", "browser", "--model", "scripted/browser", "--out", out, "Build a page with a click counter")
	contains(t, answer, `"Clicks: 2"`)

	s := r.attach(r.all("/v1/sessions").ids()[0])
	images := 0
	for _, result := range s.history().of("agent.mcp_tool_result") {
		has(t, result, obj{"is_error": false})
		images += len(result.Get(`content.#(type=="image")#`).Array())
	}
	equal(t, "the images that the model got", images, 1)

	file, err := os.Open(filepath.Join(out, "screenshot.png"))
	must(t, err)
	defer file.Close()
	screenshot, err := png.Decode(file)
	must(t, err)
	red, green, blue, _ := screenshot.At(5, 400).RGBA()
	equal(t, "the page's background", [3]uint32{red >> 8, green >> 8, blue >> 8}, [3]uint32{0xdd, 0xee, 0xff})
}
