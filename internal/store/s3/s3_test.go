package s3

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/s3test"
)

func locate(text string) (string, error) {
	a, err := parseAddress(text)
	return a.base(cmp.Or(a.region, DefaultRegion)), err
}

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
		got, err := locate(address)
		if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret")) || err == nil && got != want {
			t.Errorf("%s: got %q and %v, want %q", address, got, err, want)
		}
	}
}

func FuzzLocate(f *testing.F) {
	f.Add("s3://bucket/a?endpoint=http://minio:9000&region=x")
	f.Add("s3://my.bucket/a/b/")
	f.Fuzz(func(t *testing.T, address string) {
		base, err := locate(address)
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

func TestTheRegionComesFromTheURLAndThenTheEnvironment(t *testing.T) {
	// Like AWS, this service names its bucket's region to a request that is signed for another.
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			w.WriteHeader(http.StatusMovedPermanently)
		}
	}))
	defer service.Close()
	for _, c := range []struct{ inURL, region, defaultRegion, wantError string }{
		{region: "eu-west-1", defaultRegion: "us-west-2"},
		{defaultRegion: "eu-west-1"},
		{inURL: "eu-west-1", region: "us-west-2"},
		{region: "us-west-2", wantError: "?region=eu-west-1"},
		{wantError: "?region=eu-west-1"},
		{region: "no/region", wantError: "AWS_REGION"},
	} {
		t.Setenv("AWS_REGION", c.region)
		t.Setenv("AWS_DEFAULT_REGION", c.defaultRegion)
		b, err := Open(t.Context(), "s3://bucket?endpoint="+service.URL+"&region="+c.inURL, "key", "secret", nil)
		if err == nil {
			err = b.Put(t.Context(), "name", nil)
		}
		if (err == nil) != (c.wantError == "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAMissingObjectIsToldFromADenial(t *testing.T) {
	var denials atomic.Int32
	const aboutTheKey = "User: arn:aws:iam::1:user/u is not authorized to perform: kms:Decrypt on resource: k"
	everyRead := func(string) string { return "Access Denied" }
	onlyStored := func(message string) func(string) string {
		return func(path string) string {
			if strings.HasSuffix(path, "/stored") {
				return message
			}
			return ""
		}
	}
	firstRead := func(string) string {
		if denials.Add(1) == 1 {
			return "Access Denied"
		}
		return ""
	}
	for name, c := range map[string]struct {
		unlisted bool
		deny     func(path string) string
		object   string
		want     string
	}{
		"missing, with no right to list":    {true, nil, "a/missing", "missing"},
		"stored, with no right to list":     {true, nil, "a/stored", "found"},
		"no right to read":                  {true, everyRead, "a/stored", "denied"},
		"no right to the object's key":      {true, onlyStored(aboutTheKey), "a/stored", "denied"},
		"one object denied, with a listing": {false, onlyStored("Access Denied"), "a/stored", "denied"},
		"a denial that ends":                {true, firstRead, "a/stored", "found"},
	} {
		t.Run(name, func(t *testing.T) {
			server := s3test.New(t)
			b, err := Open(t.Context(), server.URL, server.AccessKey, server.SecretKey, nil)
			if err != nil {
				t.Fatal(err)
			}
			if err := b.Put(t.Context(), "a/stored", []byte("bytes")); err != nil {
				t.Fatal(err)
			}
			server.Restrict(s3test.Policy{NoListing: c.unlisted, DenyRead: c.deny})

			data, err := b.Get(t.Context(), c.object, 100)
			got := "found"
			switch {
			case errors.Is(err, ErrNotFound):
				got = "missing"
			case err != nil && strings.Contains(err.Error(), "AccessDenied"):
				got = "denied"
			case string(data) != "bytes":
				got = "something else"
			}
			if got != c.want || len(server.Objects()) != 1 {
				t.Errorf("got %s (%v), want %s; the bucket has %v", got, err, c.want, server.Objects())
			}
		})
	}
}
