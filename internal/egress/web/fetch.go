package web

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	fetchTimeout  = time.Minute
	maxPart       = 100_000 // bytes of text per call
	bytesPerToken = 4
	maxTitle      = 300
	maxErrorBody  = 2000

	acceptPages = "text/html,application/xhtml+xml,text/markdown,text/plain;q=0.9,*/*;q=0.8"
)

var errFetchTimeout = errors.New("it took more than a minute")

// Fetch runs web_fetch. Every failure is a result that tells the model the cause.
func Fetch(ctx context.Context, call Call) sandbox.Result {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errFetchTimeout)
	defer cancel()
	f := fetch{Call: call, secrets: redact.Secrets(call.Secrets)}
	res, err := f.run(ctx)
	if err != nil {
		return failure(err, f.secrets)
	}
	return res
}

type fetch struct {
	Call
	secrets *redact.Replacer
}

func (f fetch) run(ctx context.Context) (sandbox.Result, error) {
	var in struct {
		URL    string `json:"url" is:"required"`
		Offset int    `json:"offset"`
	}
	if err := wire.Decode(toolspec.Coerce(fetchSchema, f.Input), &in); err != nil {
		return sandbox.Result{}, fmt.Errorf("invalid input for web_fetch: %w", err)
	}
	if in.Offset < 0 {
		return sandbox.Result{}, errors.New("invalid input for web_fetch: offset: must be 0 or more")
	}
	u, err := parseURL(in.URL)
	if err != nil {
		return sandbox.Result{}, fmt.Errorf("invalid input for web_fetch: url: %w", err)
	}
	// A URL in a result may count as a URL that the session has been shown. So no error
	// repeats the model's URL, and no result repeats its fragment, which the model chooses
	// freely.
	u.Fragment = ""
	u.RawFragment = ""
	var res sandbox.Result
	d, err := f.follow(ctx, u)
	if err == nil {
		res, err = f.toResult(ctx, d, in.Offset)
	}
	if err != nil {
		return res, fmt.Errorf("cannot fetch the URL: %w", err)
	}
	return res, nil
}

// follow downloads u, and checks each redirect as it would a first URL.
func (f fetch) follow(ctx context.Context, u *url.URL) (*download, error) {
	lists := listsOf(f.Config)
	for hop := 0; ; hop++ {
		var d *download
		err := lists.check(u)
		if err == nil {
			d, err = get(ctx, f.Transport, u, acceptPages)
		}
		switch {
		case err != nil && hop > 0:
			return nil, fmt.Errorf("it redirects to %s: %w", u.Host, err)
		case err != nil || d.location == "":
			return d, err
		case hop == maxRedirects:
			return nil, fmt.Errorf("it redirects more than %d times", maxRedirects)
		case f.holdsSecret([]byte(d.location)):
			return nil, errors.New("it redirects to a URL that holds one of this session's secrets")
		}
		if u, err = resolve(u, d.location); err != nil {
			return nil, fmt.Errorf("it redirects to a URL that cannot be used: %w", err)
		}
	}
}

func (f fetch) holdsSecret(data []byte) bool {
	if f.secrets.Empty() {
		return false
	}
	s := f.secrets.Stream()
	s.Flush(s.Push(nil, data))
	return len(s.Matched()) > 0
}

func (f fetch) toResult(ctx context.Context, d *download, offset int) (sandbox.Result, error) {
	mediaType := d.mediaType()
	switch {
	case !d.ok():
		body := ""
		if isText(mediaType) {
			body = shorten(strings.TrimSpace(f.read(d, mediaType).text), min(maxErrorBody, f.partSize()))
		}
		return sandbox.Result{}, errors.New(strings.TrimSpace("the server answered " + d.statusLine() + "\n\n" + body))
	case isText(mediaType):
		return f.part(d.url, f.read(d, mediaType), offset)
	case !isMedia(mediaType):
		return sandbox.Result{}, fmt.Errorf("it is %s, and this tool reads only text, PDFs, and PNG, JPEG, GIF and WebP images; download it with bash", mediaType)
	case d.cut:
		return sandbox.Result{}, fmt.Errorf("it is %s over the limit of %d MiB; download it with bash", mediaType, maxBody>>20)
	case f.holdsSecret(d.body):
		return sandbox.Result{}, fmt.Errorf("it is %s that holds one of this session's secrets", mediaType)
	}
	return f.attach(ctx, d, mediaType)
}

// read returns a download's text, without secrets.
func (f fetch) read(d *download, mediaType string) page {
	p := page{text: f.hide(decode(d.body, d.contentType, isHTML(mediaType)), d.cut)}
	if isHTML(mediaType) {
		// Redact twice: markup can hide a secret from the first pass, and reflowing can hide a
		// secret from the second.
		p = readHTML(p.text, d.url)
		p.title = f.hide(p.title, p.cut || d.cut)
		p.text = f.hide(p.text, p.cut || d.cut)
	}
	p.cut = p.cut || d.cut
	return p
}

// hide replaces secrets. If the text was cut, it also drops a tail that may be the start of a
// secret.
func (f fetch) hide(s string, cut bool) string {
	if cut {
		return string(f.secrets.Stream().Push(nil, []byte(s)))
	}
	return f.secrets.String(s)
}

func (f fetch) partSize() int {
	const most = maxPart / bytesPerToken
	return min(cmp.Or(f.Config.MaxContentTokens, most), most) * bytesPerToken
}

func (f fetch) part(u *url.URL, p page, offset int) (sandbox.Result, error) {
	if offset > 0 && offset >= len(p.text) {
		return sandbox.Result{}, fmt.Errorf("offset is %d, but the text has only %d bytes", offset, len(p.text))
	}
	for offset > 0 && !utf8.RuneStart(p.text[offset]) {
		offset--
	}
	out := f.heading(u) + "\n"
	if p.title != "" {
		out += "Title: " + shorten(p.title, maxTitle) + "\n"
	}
	part := head(p.text[offset:], f.partSize())
	out += "\n" + part
	switch end := offset + len(part); {
	case end < len(p.text):
		out += fmt.Sprintf("\n\n[Bytes %d to %d of %d are shown. Continue with offset %d.]", offset, end, len(p.text), end)
	case p.cut:
		out += "\n\n[The document is too large to read any further. Download it with bash for the rest.]"
	case strings.TrimSpace(p.text) == "":
		out += "[There is no text. If the page is built by scripts, this tool cannot read it.]"
	}
	return text(strings.ToValidUTF8(out, "\uFFFD")), nil
}

func (f fetch) heading(u *url.URL) string { return "URL: " + f.secrets.String(u.String()) }

func (f fetch) attach(ctx context.Context, d *download, mediaType string) (sandbox.Result, error) {
	kind := model.Document
	file := media.Image{MediaType: mediaType, Data: d.body}
	var err error
	if mediaType == pdfType {
		err = media.CheckPDF(mediaType, d.body)
	} else {
		kind = model.Image
		file, err = media.Fit(ctx, mediaType, d.body)
	}
	if err != nil {
		return sandbox.Result{}, cause(ctx, err)
	}
	res := text(strings.TrimSpace(f.heading(d.url) + "\n" + file.Note))
	source := &model.Source{Type: "base64", MediaType: file.MediaType, Data: base64.StdEncoding.EncodeToString(file.Data)}
	res.Content = append(res.Content, model.Block{Type: kind, Source: source})
	return res, nil
}
