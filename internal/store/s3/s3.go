// Package s3 puts, gets and deletes whole objects in an S3-compatible bucket.
// It uses only the credentials that it is given or that the caller's [Chain] finds,
// and no error holds them.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

var (
	// ErrNotFound means that the bucket has no such object.
	ErrNotFound = errors.New("no such object")
	// ErrUnavailable means that a retry may work.
	ErrUnavailable = errors.New("the S3 service is unavailable")
)

const (
	requestLimit = 30 * time.Second
	attempts     = 3
)

// A Bucket is an S3 bucket, or the part of one below a prefix.
type Bucket struct {
	base, region string
	credentials  aws.CredentialsProvider
	signer       *v4.Signer
	client       *http.Client
}

// A Chain finds credentials and a region as AWS's tools do. It keeps a region that it is given.
type Chain func(ctx context.Context, region string) (aws.Config, error)

// Open returns the bucket at an s3:// URL. It uses chain only if there are no keys.
// The region is the first of the URL's, AWS_REGION, AWS_DEFAULT_REGION, the chain's and us-east-1.
func Open(ctx context.Context, url, accessKey, secretKey string, chain Chain) (*Bucket, error) {
	b, err := open(ctx, url, accessKey, secretKey, chain)
	if err != nil {
		return nil, fmt.Errorf("blobs: %w", err)
	}
	return b, nil
}

func open(ctx context.Context, url, accessKey, secretKey string, chain Chain) (*Bucket, error) {
	address, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	if (accessKey == "") != (secretKey == "") {
		return nil, errors.New("set both WAKEFUL_S3_ACCESS_KEY and WAKEFUL_S3_SECRET_KEY, or neither")
	}
	config := aws.Config{
		Region:      cmp.Or(address.region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	}
	if accessKey == "" {
		config, err = chain(ctx, config.Region)
		if err != nil {
			return nil, err
		}
	}
	region := cmp.Or(config.Region, DefaultRegion)
	if !regionName.MatchString(region) {
		return nil, fmt.Errorf("%.80q, from AWS_REGION or the AWS profile, is no region; add one such as ?region=us-east-1 to the URL", region)
	}

	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.DisableCompression = true
	client := &http.Client{
		Transport:     transport,
		Timeout:       requestLimit,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Bucket{base: address.base(region), region: region, credentials: config.Credentials, signer: v4.NewSigner(), client: client}, nil
}

// Put stores an object, which the service checks against its hash.
func (b *Bucket) Put(ctx context.Context, name string, data []byte) error {
	_, err := b.do(ctx, http.MethodPut, name, data, 0)
	return err
}

// Get returns at most limit bytes of an object, or [ErrNotFound].
func (b *Bucket) Get(ctx context.Context, name string, limit int64) ([]byte, error) {
	got, err := b.read(ctx, http.MethodGet, name, limit)
	return got.data, err
}

// Has reports whether an object is known to be there. Any refusal counts as no, so use it
// only where a wrong no is harmless, as when it causes a further upload.
func (b *Bucket) Has(ctx context.Context, name string) (bool, error) {
	_, err := b.do(ctx, http.MethodHead, name, nil, 0)
	if errors.Is(err, ErrUnavailable) {
		return false, err
	}
	return err == nil, nil
}

// Size returns an object's size without fetching it, or 0 if the object is missing.
func (b *Bucket) Size(ctx context.Context, name string) (int64, error) {
	got, err := b.read(ctx, http.MethodHead, name, 0)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	return got.size, err
}

// Address identifies the bucket and its prefix.
func (b *Bucket) Address() string { return b.base }

// Delete removes an object, if there is one.
func (b *Bucket) Delete(ctx context.Context, name string) error {
	if _, err := b.do(ctx, http.MethodDelete, name, nil, 0); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// Probe puts, gets and deletes an object of its own.
func (b *Bucket) Probe(ctx context.Context) error { return b.probe(ctx, "") }

// probe is [Bucket.Probe] within a folder, whose name must be empty or end in a slash.
func (b *Bucket) probe(ctx context.Context, folder string) error {
	name := folder + "probe-" + rand.Text()
	if err := b.Put(ctx, name, []byte(name)); err != nil {
		return err
	}
	_, err := b.do(ctx, http.MethodGet, name, nil, 0)
	return errors.Join(err, b.Delete(ctx, name))
}

// An object is the part of an S3 object that a reply carries.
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
	return object{}, b.errorOf(res, data)
}
