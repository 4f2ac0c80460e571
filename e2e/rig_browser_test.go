//go:build linux

package e2e

import (
	"bufio"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

var screenshots = flag.String("screenshots", "", "save the console's pages in this `folder`")

// A browser is one tab of a headless Chromium, driven through its DevTools pipe.
// A script's exception, a breach of the content policy or a request to another host fails the test.
type browser struct {
	t                  *testing.T
	origin             string
	commands, messages *os.File
	reader             *bufio.Reader
	sent               int64
	tab                string
}

func (r *rig) browser() *browser {
	t := r.t
	t.Helper()
	needPrograms(t, "chromium")
	theirs, commands, err := os.Pipe()
	must(t, err)
	messages, toUs, err := os.Pipe()
	must(t, err)
	home, err := os.MkdirTemp("", "chromium") // short, since it holds sockets
	must(t, err)
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + home, "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-crash-reporter",
		"--disable-extensions", "--disable-features=SpareRendererForSitePerProcess,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // without which it refuses root
	}
	cmd := exec.Command("chromium", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}
	cmd.ExtraFiles = []*os.File{theirs, toUs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	theirs.Close()
	toUs.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait() // it was killed
		commands.Close()
		messages.Close()
		_ = os.RemoveAll(home)
	})

	b := &browser{t: t, origin: r.url, commands: commands, messages: messages, reader: bufio.NewReader(messages)}
	target := b.do("Target.createTarget", obj{"url": "about:blank"}).Get("targetId").Str
	b.tab = b.do("Target.attachToTarget", obj{"targetId": target, "flatten": true}).Get("sessionId").Str
	for _, domain := range []string{"Runtime", "Log", "Network"} {
		b.do(domain+".enable", obj{})
	}
	b.do("Emulation.setFocusEmulationEnabled", obj{"enabled": true})
	b.display(1280, 800, "light")
	return b
}

var consoleLink = regexp.MustCompile(`/console/#code=\w+`)

// console returns a browser that has followed the link in the server's banner.
func (r *rig) console() *browser {
	r.t.Helper()
	b := r.browser()
	b.do("Page.navigate", obj{"url": r.url + consoleLink.FindString(r.server.stdout.String())})
	b.see("Sign out")
	return b
}

// ask returns the answer to a command, and judges the events that come before it.
func (b *browser) ask(method string, params obj) gjson.Result {
	b.t.Helper()
	b.sent++
	command := obj{"id": b.sent, "method": method, "params": params}
	if b.tab != "" {
		command["sessionId"] = b.tab
	}
	_, err := b.commands.WriteString(encode(command) + "\x00")
	must(b.t, err)
	must(b.t, b.messages.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.reader.ReadString(0)
		must(b.t, err)
		m := gjson.Parse(strings.TrimSuffix(text, "\x00"))
		event, url := m.Get("method").Str, strings.TrimPrefix(m.Get("params.request.url").Str, "blob:")
		switch {
		case m.Get("id").Int() == b.sent:
			return m
		case event == "Runtime.exceptionThrown", event == "Log.entryAdded" && m.Get("params.entry.source").Str == "security":
			b.t.Errorf("the browser reported %.2000s", m.Get("params").Raw)
		case event == "Network.requestWillBeSent" && !strings.HasPrefix(url, b.origin+"/") && !strings.HasPrefix(url, "data:"):
			b.t.Error("the page asked for", url)
		}
	}
}

func (b *browser) do(method string, params obj) gjson.Result {
	b.t.Helper()
	m := b.ask(method, params)
	if m.Get("error").Exists() || m.Get("result.exceptionDetails").Exists() {
		b.t.Fatalf("%s gave %.2000s", method, m.Raw)
	}
	return m.Get("result")
}

// invocation spells a call of a JavaScript function.
func invocation(function string, args list) obj {
	return obj{"expression": fmt.Sprintf("(%s)(...%s)", function, encode(append(list{}, args...))), "awaitPromise": true, "returnByValue": true}
}

func (b *browser) eval(function string, args ...any) gjson.Result {
	b.t.Helper()
	return b.do("Runtime.evaluate", invocation(function, args)).Get("result.value")
}

func (b *browser) text() string {
	b.t.Helper()
	return b.eval(`() => document.body.innerText`).Str
}

// await calls a function until it returns true.
func (b *browser) await(function string, args ...any) {
	b.t.Helper()
	for began := time.Now(); b.ask("Runtime.evaluate", invocation(function, args)).Get("result.result.value").Type != gjson.True; {
		time.Sleep(15 * time.Millisecond)
		pauseSince(began)
		if time.Since(began) > patience {
			b.t.Fatalf("gave up waiting for %s with %s, on a page that says:\n%.3000s", function, encode(args), b.text())
		}
	}
}

func (b *browser) see(texts ...string) {
	b.t.Helper()
	b.await(`(texts) => texts.every((text) => document.body.innerText.includes(text))`, texts)
}

func (b *browser) seeNo(text string) {
	b.t.Helper()
	b.await(`(text) => !document.querySelector("main[aria-busy]") && !document.body.innerText.includes(text)`, text)
}

// open goes to a page of the console, and returns once it is drawn.
func (b *browser) open(page string) {
	b.t.Helper()
	b.eval(`(page) => import("./widgets.js").then(({ go }) => { document.querySelector("main").ariaBusy = "true"; go(page); })`, page)
	b.await(`() => !document.querySelector("main[aria-busy]")`)
}

// find is the last visible element that begins with a text, in the top dialog if there is one.
const find = `[...([...document.querySelectorAll("dialog[open]")].at(-1) ?? document).querySelectorAll(selector)]
	.findLast((e) => e.checkVisibility() && !e.ariaBusy && e.textContent.startsWith(text))`

// click waits until nothing covers the element.
func (b *browser) click(text string) {
	b.t.Helper()
	b.await(`(selector, text) => {
		const e = `+find+`;
		e.scrollIntoView({ block: "nearest" });
		const { x, y, width, height } = e.getClientRects()[0];
		return e.contains(document.elementFromPoint(x + width / 2, y + height / 2)) && (e.click() ?? true);
	}`, "a, button, summary", text)
}

// submit clicks a dialog's button, and waits for the dialog to close.
func (b *browser) submit(text string) {
	b.t.Helper()
	b.click(text)
	b.await(`() => !document.querySelector("dialog form")`)
}

// fill takes labels and their texts in turn. A file field gets a file with that text.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.await(`(selector, text, value) => {
			const field = `+find+`?.control ?? document.querySelector("[aria-label='" + text + "']");
			const chosen = new DataTransfer();
			chosen.items.add(new File([Uint8Array.fromBase64(value)], "chosen.zip"));
			if (field.type === "file") field.files = chosen.files;
			else field.value = new TextDecoder().decode(Uint8Array.fromBase64(value));
			field.focus();
			return ["input", "change"].every((type) => field.dispatchEvent(new Event(type, { bubbles: true })));
		}`, "label", pairs[i], []byte(pairs[i+1]))
	}
}

// press types Enter, Tab or Escape.
func (b *browser) press(key string) {
	b.t.Helper()
	event := obj{"key": key, "windowsVirtualKeyCode": map[string]int{"Enter": 13, "Tab": 9, "Escape": 27}[key], "text": map[string]string{"Enter": "\r"}[key]}
	for _, event["type"] = range []string{"keyDown", "keyUp"} {
		b.do("Input.dispatchKeyEvent", event)
	}
}

// pressButton reaches one that is close ahead with the keyboard alone.
func (b *browser) pressButton(text string) {
	b.t.Helper()
	for tabs := 0; b.eval(`() => document.activeElement.textContent`).Str != text; tabs++ {
		if tabs == 6 {
			b.t.Fatalf("the Tab key does not lead to %q", text)
		}
		b.press("Tab")
	}
	b.await(`() => !document.activeElement.ariaBusy`)
	b.press("Enter")
}

func (b *browser) display(width, height int, scheme string) {
	b.t.Helper()
	b.do("Emulation.setDeviceMetricsOverride", obj{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	b.do("Emulation.setEmulatedMedia", obj{"features": list{obj{"name": "prefers-color-scheme", "value": scheme}}})
}

// look checks that the page fits a phone and a desk, and saves each sight if asked to.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, sight := range []struct {
		suffix, scheme string
		width          int
	}{{"-phone", "dark", 390}, {"-dark", "dark", 1280}, {"", "light", 1280}} {
		b.display(sight.width, 800, sight.scheme)
		if b.eval(`() => document.documentElement.scrollWidth > innerWidth`).Bool() {
			b.t.Errorf("the page %s is wider than %d pixels", name, sight.width)
		}
		if *screenshots != "" {
			png, err := base64.StdEncoding.DecodeString(b.do("Page.captureScreenshot", obj{}).Get("data").Str)
			must(b.t, err)
			writeFile(b.t, filepath.Join(*screenshots, name+sight.suffix+".png"), string(png))
		}
	}
}
