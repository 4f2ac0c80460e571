package egress

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

func (x *exchange) swapBody(secrets []Secret) error {
	out := x.out
	if len(secrets) == 0 || out.Body == nil {
		return nil
	}
	format := formatOf(out.Header)
	if format == nil {
		return nil
	}
	if out.ContentLength < 0 || out.ContentLength > maxBuffered {
		x.streamBody(out.Body, format, secrets)
		return nil
	}

	body, err := io.ReadAll(out.Body)
	if err != nil {
		return &failure{errors.New("the request's body ended early")}
	}
	out.Header.Del("Expect")
	swapper := newFieldSwapper(bytes.NewReader(body), format, secrets)
	swapped, _ := io.ReadAll(io.LimitReader(swapper, 2*maxBuffered)) // reading from memory cannot fail
	if len(swapped) == 2*maxBuffered {
		x.streamBody(bytes.NewReader(body), format, secrets)
		return nil
	}
	x.used = append(x.used, swapper.used...)
	// With GetBody, a pooled connection that has just closed costs only a retry.
	out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(swapped)), nil }
	out.Body = io.NopCloser(bytes.NewReader(swapped))
	out.ContentLength = int64(len(swapped))
	return nil
}

func (x *exchange) streamBody(body io.Reader, format *bodyFormat, secrets []Secret) {
	// The audit is written before the body is read, so it names every secret that the body
	// might use.
	for _, s := range secrets {
		x.used = append(x.used, s.ID)
	}
	x.out.Body = io.NopCloser(newFieldSwapper(body, format, secrets))
	x.out.ContentLength = -1
}

// A fieldSwapper reads a body, and puts a secret in each field whose whole value
// is that secret's placeholder. The result does not depend on how the body is cut
// into reads.
type fieldSwapper struct {
	body    io.Reader
	format  *bodyFormat
	secrets []Secret
	pattern *regexp.Regexp // matches any placeholder
	used    []string       // the ids of the secrets that were swapped in

	begun    bool // the body has shown more than white space
	sections sectionTracker

	window []byte // the text that was last passed on, and then the text that is undecided
	next   int    // where the undecided text begins
	output bytes.Buffer
	err    error // the body's error, once it has ended
}

func newFieldSwapper(body io.Reader, format *bodyFormat, secrets []Secret) *fieldSwapper {
	var placeholders []string
	for _, s := range secrets {
		placeholders = append(placeholders, regexp.QuoteMeta(s.Placeholder))
	}
	return &fieldSwapper{
		body:    body,
		format:  format,
		secrets: secrets,
		pattern: regexp.MustCompile(strings.Join(placeholders, "|")),
		window:  []byte(bodyEdge),
		next:    len(bodyEdge),
	}
}

func (f *fieldSwapper) Read(p []byte) (int, error) {
	for f.output.Len() == 0 {
		if f.advance() {
			continue
		}
		if f.err != nil {
			return 0, f.err
		}
		f.fill()
	}
	return f.output.Read(p)
}

// fill reads more of the body, and forgets what no match can need.
func (f *fieldSwapper) fill() {
	const readSize = 32 << 10
	forgotten := max(0, f.next-lookBehind)
	f.window = slices.Grow(slices.Delete(f.window, 0, forgotten), readSize)
	f.next -= forgotten

	var n int
	n, f.err = f.body.Read(f.window[len(f.window):cap(f.window)])
	f.recognizeJSON(f.window[len(f.window) : len(f.window)+n])
	f.window = f.window[:len(f.window)+n]
	if f.complete() {
		f.window = append(f.window, bodyEdge...)
	}
}

// recognizeJSON detects JSON by the body's first character, because curl -d labels every body
// as a form. If JSON were read as a form, a URL inside a string would seem to have fields.
func (f *fieldSwapper) recognizeJSON(text []byte) {
	text = bytes.TrimLeft(text, " \t\r\n")
	if f.begun || len(text) == 0 {
		return
	}
	f.begun = true
	if f.format == formBody && (text[0] == '{' || text[0] == '[') {
		f.format = jsonBody
	}
}

func (f *fieldSwapper) complete() bool { return errors.Is(f.err, io.EOF) }

// advance passes on the text up to the next placeholder, or that placeholder.
// It returns false if it needs more of the body first.
func (f *fieldSwapper) advance() bool {
	undecided := f.window[f.next:]
	match := f.pattern.FindIndex(undecided)
	if match == nil {
		return f.pass(len(undecided) - f.heldBack(undecided))
	}
	if match[0] > 0 {
		return f.pass(match[0])
	}

	placeholder := string(undecided[:match[1]])
	after := undecided[match[1]:]
	if f.sections.inside() {
		return f.pass(len(placeholder))
	}
	if !f.format.isField(f.window[:f.next], after) {
		if len(after) < lookAhead && !f.complete() {
			return false
		}
		return f.pass(len(placeholder))
	}
	secret := f.secrets[slices.IndexFunc(f.secrets, func(s Secret) bool { return s.Placeholder == placeholder })]
	f.output.WriteString(f.format.escape(secret.Value))
	f.next += len(placeholder)
	if !slices.Contains(f.used, secret.ID) {
		f.used = append(f.used, secret.ID)
	}
	return true
}

// heldBack returns how many bytes at the end of text cannot be passed on: the
// edge of a complete body, or what may be the start of a placeholder.
func (f *fieldSwapper) heldBack(text []byte) int {
	if f.complete() {
		return len(bodyEdge)
	}
	held := 0
	for _, s := range f.secrets {
		for n := min(len(text), len(s.Placeholder)); n > held; n-- {
			if string(text[len(text)-n:]) == s.Placeholder[:n] {
				held = n
			}
		}
	}
	return held
}

// pass sends n bytes on unchanged, and reports whether there were any.
func (f *fieldSwapper) pass(n int) bool {
	text := f.window[f.next : f.next+n]
	f.output.Write(text)
	if f.format == xmlBody {
		f.sections.follow(text)
	}
	f.next += n
	return n > 0
}
