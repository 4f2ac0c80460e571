package s3

import (
	"context"
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// A refusal is an answer that says why a request was not served.
type refusal struct {
	Code, Message string // from the body, which the answer to a HEAD lacks

	method       string
	status       int
	bucketRegion string // if the service has named it, and it is not the request's
}

func (r *refusal) Error() string {
	text := fmt.Sprintf("the S3 service refused a %s with %d %.64q", r.method, r.status, r.Code)
	if r.bucketRegion != "" {
		return text + "; the bucket is in another region, so add ?region=" + r.bucketRegion + " to its URL"
	}
	return text + "; check that the bucket exists, its region, and that the keys may put, get and delete"
}

// errorOf returns the error that an answer other than 2xx stands for.
func (b *Bucket) errorOf(res *http.Response, body []byte) error {
	r := &refusal{method: res.Request.Method, status: res.StatusCode}
	_ = xml.Unmarshal(body, r) // the status says enough
	region := res.Header.Get("X-Amz-Bucket-Region")
	if region != b.region && regionName.MatchString(region) {
		r.bucketRegion = region
	}
	switch {
	case r.Code == "NoSuchKey", r.method == http.MethodHead && r.status == http.StatusNotFound:
		return ErrNotFound
	case r.status >= 500 || r.status == http.StatusTooManyRequests:
		return fmt.Errorf("%w: it answered %d %.64q", ErrUnavailable, r.status, r.Code)
	}
	return r
}

// mayBeMissing reports whether an error is what AWS answers for a missing object to keys
// that may not list the bucket. A denial that names another action is about the object itself.
func mayBeMissing(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	if !ok || r.status != http.StatusForbidden || r.method != http.MethodHead && r.Code != "AccessDenied" {
		return false
	}
	_, action, namesAction := strings.Cut(r.Message, "not authorized to perform: ")
	return !namesAction || strings.HasPrefix(action, "s3:ListBucket")
}

// read makes a GET or a HEAD, and tells a missing object from a denial where the service
// answers both with 403. The object counts as missing only if the keys can read a new object
// beside it, a name that is certainly missing gets the same 403, and so does a second try.
func (b *Bucket) read(ctx context.Context, method, name string, limit int64) (object, error) {
	got, denial := b.do(ctx, method, name, nil, limit)
	if !mayBeMissing(denial) {
		return got, denial
	}
	folder, _ := path.Split(name)
	if err := b.probe(ctx, folder); err != nil {
		return object{}, outageOr(err, denial)
	}
	if _, err := b.do(ctx, method, folder+"absent-"+rand.Text(), nil, 0); !mayBeMissing(err) {
		return object{}, outageOr(err, denial)
	}
	got, err := b.do(ctx, method, name, nil, limit)
	if mayBeMissing(err) {
		return object{}, ErrNotFound
	}
	return got, err
}

func outageOr(err, otherwise error) error {
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return otherwise
}
