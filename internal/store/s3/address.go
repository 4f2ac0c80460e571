package s3

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// DefaultRegion is the region of a bucket for which nothing names one.
const DefaultRegion = "us-east-1"

var (
	bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)
	prefixPath = regexp.MustCompile(`^(/[\w-][\w.-]*)*$`)
	regionName = regexp.MustCompile(`^[\w-]{1,64}$`)
)

// An address holds the parts of an s3:// URL. All but the bucket may be empty.
type address struct {
	bucket, prefix   string
	endpoint, region string
}

func parseAddress(text string) (address, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "s3" || u.User != nil || u.Fragment != "" || !bucketName.MatchString(u.Host) {
		return address{}, errors.New("must be a URL such as s3://bucket/prefix?endpoint=https://host&region=us-east-1, with no keys in it")
	}
	a := address{bucket: u.Host, prefix: strings.TrimSuffix(u.Path, "/")}
	if !prefixPath.MatchString(a.prefix) {
		return address{}, errors.New("the prefix may hold only letters, digits, hyphens, underscores, dots and slashes")
	}
	query, err := url.ParseQuery(u.RawQuery)
	endpoint := query.Get("endpoint")
	a.region = query.Get("region")
	query.Del("endpoint")
	query.Del("region")
	if err != nil || len(query) > 0 || a.region != "" && !regionName.MatchString(a.region) {
		return address{}, errors.New("the only parameters are endpoint, and a region such as us-east-1")
	}
	if endpoint == "" {
		return a, nil
	}
	e, err := url.Parse(endpoint)
	if err != nil || e.Host == "" || e.Scheme != "http" && e.Scheme != "https" || strings.TrimSuffix(e.String(), "/") != e.Scheme+"://"+e.Host {
		return address{}, errors.New("the endpoint must be http:// or https:// and a host, with nothing more")
	}
	a.endpoint = e.Scheme + "://" + e.Host
	return a, nil
}

// base returns the URL that an object's name follows.
func (a address) base(region string) string {
	host := "s3." + region + ".amazonaws.com"
	if a.endpoint == "" && !strings.Contains(a.bucket, ".") { // no certificate covers a name with a dot
		return "https://" + a.bucket + "." + host + a.prefix + "/"
	}
	return cmp.Or(a.endpoint, "https://"+host) + "/" + a.bucket + a.prefix + "/"
}
