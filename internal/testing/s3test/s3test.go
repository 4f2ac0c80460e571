// Package s3test gives tests buckets on a real S3-compatible server.
package s3test

import (
	"context"
	"crypto/rand"
	"encoding/xml"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// A Bucket is new and empty.
type Bucket struct {
	URL                  string // as for --blobs, with a prefix
	AccessKey, SecretKey string

	// Away has every request to URL answered with a 503.
	Away atomic.Bool
	// Silent has none answered.
	Silent atomic.Bool

	t      testing.TB
	base   string
	policy atomic.Pointer[Policy]
}

// A Policy has requests to [Bucket.URL] refused as AWS would refuse them.
type Policy struct {
	// NoListing stands for keys that lack s3:ListBucket. By AWS's reference of GetObject and
	// HeadObject, those get 403 for a missing object. MinIO answers them with 404.
	NoListing bool

	// DenyRead, if set, returns the message with which the read of a path is denied, or "" to allow it.
	DenyRead func(path string) string
}

// Restrict applies a policy from now on.
func (b *Bucket) Restrict(p Policy) { b.policy.Store(&p) }

// applyPolicy turns the server's answer to a read into a denial, if the policy says so.
func (b *Bucket) applyPolicy(res *http.Response) error {
	p := b.policy.Load()
	method := res.Request.Method
	if p == nil || method != http.MethodGet && method != http.MethodHead {
		return nil
	}
	message := ""
	if p.DenyRead != nil {
		message = p.DenyRead(res.Request.URL.Path)
	}
	if message == "" && p.NoListing && res.StatusCode == http.StatusNotFound {
		message = "Access Denied"
	}
	if message == "" {
		return nil
	}
	original := res.Body
	res.StatusCode = http.StatusForbidden
	res.Header = http.Header{"Content-Type": {"application/xml"}}
	res.Body = io.NopCloser(strings.NewReader("<Error><Code>AccessDenied</Code><Message>" + message + "</Message></Error>"))
	return original.Close()
}

// New makes one on the server that WAKEFUL_TEST_S3 names. Without one, it skips the test.
func New(t testing.TB) *Bucket {
	t.Helper()
	server := os.Getenv("WAKEFUL_TEST_S3")
	if server == "" {
		t.Skip("WAKEFUL_TEST_S3 names no S3 server; docs/internals/testing.md says how to start one")
	}
	u, err := url.Parse(server)
	if err != nil || !net.ParseIP(u.Hostname()).IsLoopback() || u.User == nil {
		t.Fatal("WAKEFUL_TEST_S3 must have the form http://ACCESS_KEY:SECRET_KEY@127.0.0.1:PORT")
	}
	name := "test-" + strings.ToLower(rand.Text())
	b := &Bucket{t: t, AccessKey: u.User.Username(), base: "http://" + u.Host + "/" + name}
	b.SecretKey, _ = u.User.Password()
	b.do(http.MethodPut, "")

	forward := &httputil.ReverseProxy{Transport: &http.Transport{}, ModifyResponse: b.applyPolicy, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = u.Host // the Host header is signed, and stays
	}}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.Silent.Load() {
			_, _ = io.Copy(io.Discard, r.Body) // or else the client's leaving goes unnoticed
			<-r.Context().Done()
			return
		}
		if b.Away.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	b.URL = "s3://" + name + "/some/prefix?region=us-east-1&endpoint=" + front.URL
	return b
}

// Objects returns the names of the first thousand.
func (b *Bucket) Objects() []string {
	b.t.Helper()
	var list struct {
		Keys []string `xml:"Contents>Key"`
	}
	if err := xml.Unmarshal(b.do(http.MethodGet, "?list-type=2"), &list); err != nil {
		b.t.Fatal(err)
	}
	return list.Keys
}

// Lose deletes one of [Bucket.Objects], as a mistake of someone else's would.
func (b *Bucket) Lose(name string) {
	b.t.Helper()
	b.do(http.MethodDelete, "/"+name)
}

func (b *Bucket) do(method, rest string) []byte {
	b.t.Helper()
	const payload = "UNSIGNED-PAYLOAD"
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, b.base+rest, nil)
	if err != nil {
		b.t.Fatal(err)
	}
	req.Header.Set("X-Amz-Content-Sha256", payload)
	keys := aws.Credentials{AccessKeyID: b.AccessKey, SecretAccessKey: b.SecretKey}
	if err := v4.NewSigner().SignHTTP(ctx, keys, req, payload, "s3", "us-east-1", time.Now()); err != nil {
		b.t.Fatal(err)
	}
	res, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		b.t.Fatal(err)
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil || res.StatusCode/100 != 2 {
		b.t.Fatalf("%s: %d %s %v", method, res.StatusCode, body, err)
	}
	return body
}
