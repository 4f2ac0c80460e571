package egress

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

var (
	realKeys        = aws.Credentials{AccessKeyID: "AKIDEXAMPLE0123456789", SecretAccessKey: "wJalr/K7MDENG+EXAMPLEKEY", SessionToken: "session-token-0123456789"}
	placeholderKeys = aws.Credentials{AccessKeyID: "placeholder_id", SecretAccessKey: "placeholder_key", SessionToken: "placeholder_token"}
)

func newAWSRig(t *testing.T) *rig {
	r := newRig(t, Config{})
	hosts := limited("aws.test")
	r.set(&Grant{Secrets: []Secret{
		{ID: "id", Name: "AWS_ACCESS_KEY_ID", Placeholder: placeholderKeys.AccessKeyID, Value: realKeys.AccessKeyID, Hosts: hosts, Header: true},
		{ID: "key", Name: "AWS_SECRET_ACCESS_KEY", Placeholder: placeholderKeys.SecretAccessKey, Value: realKeys.SecretAccessKey, Hosts: hosts, Header: true, Body: true},
		{ID: "token", Name: "AWS_SESSION_TOKEN", Placeholder: placeholderKeys.SessionToken, Value: realKeys.SessionToken, Hosts: hosts, Header: true},
	}})
	return r
}

// signed returns a request that the AWS SDK has signed, as its client for a service would.
func signed(keys aws.Credentials, service, method, path, body string, header ...string) *http.Request {
	req := request(method, "https://aws.test"+path, body, header...)
	hash := hexSum([]byte(body))
	if service == "s3" {
		req.Header.Set(payloadHashHeader, hash)
	}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = service == "s3" })
	if err := signer.SignHTTP(req.Context(), keys, req, hash, service, "eu-west-1", time.Unix(1_800_000_000, 0)); err != nil {
		panic(err)
	}
	return req
}

func TestARequestIsSignedAgainAsTheSDKWouldSignIt(t *testing.T) {
	r := newAWSRig(t)
	seen := r.watch("443")
	for _, c := range []struct {
		service, method, path, body string
		header                      []string
	}{
		{"sts", "POST", "", "Action=GetCallerIdentity", []string{"Content-Type", formType}},
		{"lambda", "POST", "/functions/arn%3Aaws%3Alambda/invocations", strings.Repeat("x", 2*maxBuffered), nil},
		{"execute-api", "GET", "/a%20b/?b=2&a=z&a=%2B+%2F&a-b=&flag", "", []string{"X-List", "one", "X-List", "two   words"}},
		{"s3", "PUT", "/a%20folder/at%C3%A9%2B1?partNumber=1&uploadId=a~b", "data", nil},
		{"s3", "GET", "/object?x-id=GetObject", "", []string{"Range", "bytes=0-1", "Accept-Encoding", "identity"}},
		{"s3", "DELETE", "/a//b", "", nil},
	} {
		if got := do(r.client(), signed(placeholderKeys, c.service, c.method, c.path, c.body, c.header...)); got.StatusCode != http.StatusOK {
			t.Fatalf("%s %s: got %s", c.method, c.path, got)
		}
		got := <-seen
		want := signed(realKeys, c.service, c.method, c.path, c.body, c.header...).Header.Get("Authorization")
		if got.Header.Get("Authorization") != want || got.body != c.body {
			t.Errorf("%s %s: the host saw\n%s\nwant\n%s", c.method, c.path, got.Header.Get("Authorization"), want)
		}
	}
}

func TestASecretKeyIsNeverSent(t *testing.T) {
	r := newAWSRig(t)
	seen := r.watch("443")
	key := placeholderKeys.SecretAccessKey
	for _, req := range []*http.Request{
		signed(placeholderKeys, "s3", "PUT", "/object", "", "X-Amz-Tagging", "key="+key),
		request("POST", "https://aws.test/", "key="+key, "Content-Type", formType, "X-Key", key),
	} {
		do(r.client(), req)
		if got := <-seen; strings.Contains(fmt.Sprint(got.Header, got.body), "EXAMPLEKEY") {
			t.Errorf("the host saw %v and %q", got.Header, got.body)
		}
	}
}

func TestOnlyAStoredObjectArrivesCutOrCompressed(t *testing.T) {
	r := newAWSRig(t)
	r.serve("443", func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/object" {
			w.Header().Set("Etag", `"1"`)
			w.Header().Set("Last-Modified", "Fri, 15 Jan 2027 08:00:00 GMT")
		}
		if req.URL.Path == "/object" && !req.URL.Query().Has("tagging") {
			http.ServeContent(w, req, "", time.Time{}, strings.NewReader("0123456789"))
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		_, _ = io.WriteString(zipped, req.Header.Get("X-Amz-Security-Token"))
	})
	r.want(do(r.client(), signed(placeholderKeys, "s3", "GET", "/object?versionId=1", "", "Range", "bytes=2-4")), http.StatusPartialContent, " 234 ")
	for _, path := range []string{"/object?tagging", "/echo"} {
		r.want(do(r.client(), signed(placeholderKeys, "s3", "GET", path, "")), http.StatusOK, placeholderKeys.SessionToken)
	}
}

func FuzzParseSignature(f *testing.F) {
	valid := signed(placeholderKeys, "sts", "GET", "/", "").Header.Get("Authorization")
	f.Add(valid)
	f.Add(strings.Replace(valid, "host;", "host;host;", 1))
	f.Add(strings.Replace(valid, "host;", "Host;host;", 1))
	f.Fuzz(func(t *testing.T, value string) {
		s := parseSignature(http.Header{"Authorization": {value}})
		if s == nil {
			return
		}
		var names []string
		for _, name := range s.headers {
			names = append(names, http.CanonicalHeaderKey(name))
		}
		slices.Sort(names)
		if len(slices.Compact(names)) != len(s.headers) {
			t.Errorf("%q has a header hashed twice", value)
		}
	})
}
