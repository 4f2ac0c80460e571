package web

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	maxRedirects = 10
	maxBody      = 10 << 20 // after decompression
)

// A download is a response that has been read.
type download struct {
	url         *url.URL
	status      int
	contentType string
	location    string
	body        []byte
	cut         bool // at maxBody
}

// get makes one request, and follows no redirect.
func get(ctx context.Context, transport http.RoundTripper, u *url.URL, accept string) (*download, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, cause(ctx, err)
	}
	req.Header = http.Header{"User-Agent": {userAgent}, "Accept": {accept}, "Accept-Encoding": {"gzip"}}
	if u.User != nil {
		password, _ := u.User.Password()
		req.SetBasicAuth(u.User.Username(), password)
		req.URL.User = nil
	}
	res, err := transport.RoundTrip(req)
	if err != nil {
		return nil, cause(ctx, err)
	}
	defer res.Body.Close()
	d := &download{url: u, status: res.StatusCode, contentType: res.Header.Get("Content-Type")}
	d.location = redirectOf(res)
	if d.location != "" {
		return d, nil
	}
	if d.body, err = readBody(res); err != nil && d.ok() {
		return nil, fmt.Errorf("reading the response: %w", cause(ctx, err))
	}
	d.cut = err != nil || len(d.body) > maxBody
	d.body = d.body[:min(len(d.body), maxBody)]
	return d, nil
}

func (d *download) ok() bool { return d.status/100 == 2 }

// statusLine leaves out the server's own words for the status.
func (d *download) statusLine() string {
	return strings.TrimSpace(fmt.Sprint("HTTP ", d.status, " ", http.StatusText(d.status)))
}

func redirectOf(res *http.Response) string {
	switch res.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return res.Header.Get("Location")
	}
	return ""
}

// readBody returns at most a byte more than maxBody.
func readBody(res *http.Response) ([]byte, error) {
	body := io.LimitReader(res.Body, 2*maxBody) // a gzip stream can be any length and decompress to nothing
	switch encoding := res.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		var err error
		if body, err = gzip.NewReader(body); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	case "", "identity", "none", "utf-8": // the last two are common mistakes
	default:
		return nil, fmt.Errorf("it has the content encoding %s, and only gzip was asked for", encoding)
	}
	return io.ReadAll(io.LimitReader(body, maxBody+1))
}
