// Package s3 puts, gets and deletes whole objects in an S3-compatible bucket.
// It uses only the credentials that it is given, and no error holds them.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

var (
	// ErrNotFound means that the bucket has no such object.
	ErrNotFound = errors.New("no such object")
	// ErrUnavailable means that the same may work later.
	ErrUnavailable = errors.New("the S3 service is unavailable")
)

const (
	requestLimit = 30 * time.Second
	attempts     = 3
)

// A Bucket is one, or the part of one below a prefix.
type Bucket struct {
	base, region string
	credentials  aws.CredentialsProvider
	signer       *v4.Signer
	client       *http.Client
}

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	prefixPath = regexp.MustCompile(`^(/[\w-][\w.-]*)*$`)
	regionName = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// locate returns the URL that an object's name follows.
func locate(address string) (base, region string, err error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "s3" || u.User != nil || u.Fragment != "" || !bucketName.MatchString(u.Host) {
		return "", "", errors.New("must be a URL such as s3://bucket/prefix?endpoint=https://host&region=us-east-1, with no keys in it")
	}
	prefix := strings.TrimSuffix(u.Path, "/")
	if !prefixPath.MatchString(prefix) {
		return "", "", errors.New("the prefix may hold only letters, digits, hyphens, underscores, dots and slashes")
	}
	query, err := url.ParseQuery(u.RawQuery)
	endpoint, region := query.Get("endpoint"), cmp.Or(query.Get("region"), "us-east-1")
	query.Del("endpoint")
	query.Del("region")
	if err != nil || len(query) > 0 || !regionName.MatchString(region) {
		return "", "", errors.New("the only parameters are endpoint, and a region such as us-east-1")
	}
	if endpoint == "" && !strings.Contains(u.Host, ".") { // no certificate covers a name with a dot
		return "https://" + u.Host + ".s3." + region + ".amazonaws.com" + prefix + "/", region, nil
	}
	e, err := url.Parse(cmp.Or(endpoint, "https://s3."+region+".amazonaws.com"))
	if err != nil || e.Host == "" || e.Scheme != "http" && e.Scheme != "https" || strings.TrimSuffix(e.String(), "/") != e.Scheme+"://"+e.Host {
		return "", "", errors.New("the endpoint must be http:// or https:// and a host, with nothing more")
	}
	return e.Scheme + "://" + e.Host + "/" + u.Host + prefix + "/", region, nil
}

// A Chain finds credentials for a bucket that is given no keys.
type Chain func(ctx context.Context, region string) (aws.CredentialsProvider, error)

// Open returns the bucket at an s3:// URL. It uses chain only if there are no keys.
func Open(ctx context.Context, address, accessKey, secretKey string, chain Chain) (*Bucket, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.DisableCompression = true
	b := &Bucket{signer: v4.NewSigner(), client: &http.Client{
		Transport: transport, Timeout: requestLimit,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	var err error
	switch b.base, b.region, err = locate(address); {
	case err != nil:
	case (accessKey == "") != (secretKey == ""):
		err = errors.New("set both WAKEFUL_S3_ACCESS_KEY and WAKEFUL_S3_SECRET_KEY, or neither")
	case accessKey != "":
		b.credentials = credentials.NewStaticCredentialsProvider(accessKey, secretKey, "")
	default:
		b.credentials, err = chain(ctx, b.region)
	}
	if err != nil {
		return nil, fmt.Errorf("blobs: %w", err)
	}
	return b, nil
}

// Put stores an object, which the service checks against its hash.
func (b *Bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.do(ctx, http.MethodPut, name, data, 0)
	return err
}

// Get returns at most limit bytes of an object, or [ErrNotFound].
func (b *Bucket) Get(ctx context.Context, name string, limit int64) ([]byte, error) {
	got, err := b.do(ctx, http.MethodGet, name, nil, limit)
	return got.data, err
}

// Has reports whether an object is known to be there. Any refusal counts as no, because
// AWS answers 403 for a missing object to keys that may not list the bucket.
func (b *Bucket) Has(ctx context.Context, name string) (bool, error) {
	_, err := b.do(ctx, http.MethodHead, name, nil, 0)
	if errors.Is(err, ErrUnavailable) {
		return false, err
	}
	return err == nil, nil
}

// Size returns an object's size without fetching it, or 0 if [Bucket.Has] would say no.
func (b *Bucket) Size(ctx context.Context, name string) (int64, error) {
	got, err := b.do(ctx, http.MethodHead, name, nil, 0)
	if errors.Is(err, ErrUnavailable) {
		return 0, err
	}
	return got.size, nil
}

// Address tells the bucket and its prefix from any other.
func (b *Bucket) Address() string { return b.base }

// Delete removes an object, if there is one.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	if _, err := b.do(ctx, http.MethodDelete, name, nil, 0); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Probe does all three with an object of its own.
func (b *Bucket) Probe(ctx context.Context) error {
	name := "probe-" + rand.Text()
	if err := b.Put(ctx, name, []byte(name)); err != nil {
		return err
	}
	_, err := b.Get(ctx, name, 0)
	return errors.Join(err, b.Delete(ctx, name))
}

// An object is what a reply has of one.
type object struct {
	data []byte
	size int64
}

func (b *Bucket) do(ctx context.Context, method, name string, body []byte, limit int64) (got object, err error) {
	for attempt := range attempts {
		select {
		case <-time.After(time.Duration(attempt) * 200 * time.Millisecond):
		case <-ctx.Done():
		}
		got, err = b.attempt(ctx, method, name, body, limit)
		if !errors.Is(err, ErrUnavailable) {
			break
		}
	}
	return got, err
}

func (b *Bucket) attempt(ctx context.Context, method, name string, body []byte, limit int64) (object, error) {
	req, err := http.NewRequestWithContext(ctx, method, b.base+name, bytes.NewReader(body))
	if err != nil {
		return object{}, err
	}
	keys, err := b.credentials.Retrieve(ctx)
	if err != nil {
		return object{}, fmt.Errorf("%w: there are no credentials for it (%w); set WAKEFUL_S3_ACCESS_KEY and WAKEFUL_S3_SECRET_KEY", ErrUnavailable, err)
	}
	sum := sha256.Sum256(body)
	req.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(sum[:]))
	if err := b.signer.SignHTTP(ctx, keys, req, hex.EncodeToString(sum[:]), "s3", b.region, time.Now()); err != nil {
		return object{}, err
	}
	res, err := b.client.Do(req)
	if err != nil {
		return object{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	defer res.Body.Close()
	data, err := io.ReadAll(io.LimitReader(res.Body, max(limit, 64<<10)))
	if err != nil {
		return object{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if res.StatusCode/100 == 2 {
		return object{data: data[:min(int64(len(data)), limit)], size: res.ContentLength}, nil
	}
	var refusal struct{ Code string }
	_ = xml.Unmarshal(data, &refusal) // the status says enough
	switch {
	case refusal.Code == "NoSuchKey":
		return object{}, ErrNotFound
	case res.StatusCode >= 500 || res.StatusCode == http.StatusTooManyRequests:
		return object{}, fmt.Errorf("%w: it answered %d %.64q", ErrUnavailable, res.StatusCode, refusal.Code)
	}
	return object{}, fmt.Errorf("the S3 service refused a %s with %d %.64q; check that the bucket exists, its region, and that the keys may put, get and delete", method, res.StatusCode, refusal.Code)
}
