package s3

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/s3test"
)

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"s3://bucket":                               "https://bucket.s3.us-east-1.amazonaws.com/",
		"s3://bucket/a/b/?region=eu-west-1":         "https://bucket.s3.eu-west-1.amazonaws.com/a/b/",
		"s3://my.bucket":                            "https://s3.us-east-1.amazonaws.com/my.bucket/",
		"s3://bucket/a?endpoint=http://minio:9000/": "http://minio:9000/bucket/a/",
		"bucket":                                      "must be a URL",
		"s3://key:secret@bucket":                      "no keys in it",
		"s3://bucket/../other":                        "the prefix",
		"s3://bucket?regoin=x":                        "the only parameters",
		"s3://bucket?endpoint=minio:9000":             "the endpoint must be",
		"s3://bucket?endpoint=http://key:secret@host": "the endpoint must be",
	} {
		got, _, err := locate(address)
		if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) || err == nil && got != want {
			t.Errorf("%s: got %q and %v, want %q", address, got, err, want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("s3://bucket/a?endpoint=http://minio:9000&region=x")
	f.Add("s3://my.bucket/a/b/")
	f.Fuzz(func(t *testing.T, address string) {
		base, _, err := locate(address)
		if err != nil {
			return
		}
		u, err := url.Parse(base + "name")
		if err != nil || u.User != nil || u.RawQuery != "" || !strings.HasSuffix(u.Path, "/name") || strings.Contains(u.Path, "/../") {
			t.Errorf("%q leads to %q: %v", address, base, err)
		}
	})
}

func TestObjects(t *testing.T) {
	server, ctx := s3test.New(t), t.Context()
	b, err := Open(ctx, server.URL, server.AccessKey, server.SecretKey, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(b.Probe(ctx), b.Put(ctx, "a/b", []byte("bytes"))); err != nil {
		t.Fatal(err)
	}
	if got, err := b.Get(ctx, "a/b", 4); string(got) != "byte" || !slices.Equal(server.Objects(), []string{"some/prefix/a/b"}) {
		t.Errorf("got %q and %v, of %v", got, err, server.Objects())
	}
	if err := errors.Join(b.Delete(ctx, "a/b"), b.Delete(ctx, "a/b")); err != nil {
		t.Error(err)
	}
	if _, err := b.Get(ctx, "a/b", 4); !errors.Is(err, ErrNotFound) {
		t.Errorf("a deleted object: %v", err)
	}

	stranger, _ := Open(ctx, server.URL, server.AccessKey, "not-the-secret", nil)
	if err := stranger.Probe(ctx); err == nil || !strings.Contains(err.Error(), "SignatureDoesNotMatch") || errors.Is(err, ErrUnavailable) {
		t.Errorf("a wrong key: %v", err)
	}
	server.Away.Store(true)
	if err := b.Probe(ctx); !errors.Is(err, ErrUnavailable) {
		t.Errorf("an outage: %v", err)
	}
}
