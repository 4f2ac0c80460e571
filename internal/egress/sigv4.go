package egress

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An AWS client never sends its secret key. It signs each request with it (Signature Version 4),
// so in a sandbox it signs with a placeholder. The proxy finds out which placeholder by checking
// the signature, and signs again with that secret. The SDK's signer cannot do the check, because
// it chooses the headers to sign by itself.

// Limits on the bodies that have to be read before they can be signed. S3's never are,
// because a header holds their hash.
const (
	maxSignedBody        = 16 << 20
	maxLargeSignedBodies = 8 // over maxBuffered, that a sandbox has in memory at once
)

const (
	secretKeyName     = "AWS_SECRET_ACCESS_KEY"
	sigV4             = "AWS4-HMAC-SHA256"
	payloadHashHeader = "X-Amz-Content-Sha256"
)

var sigV4Header = regexp.MustCompile(`^` + sigV4 + ` Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,A-Z]+), ?Signature=([0-9a-f]{64})$`)

// A signature is a request's Authorization header, and what else it takes to make it again.
type signature struct {
	keyID, scope, value string
	headers             []string

	path, payloadHash string
	secret            Secret
}

func parseSignature(h http.Header) *signature {
	parts := sigV4Header.FindStringSubmatch(h.Get("Authorization"))
	if parts == nil {
		return nil
	}
	// AWS requires each name once, in order. A repeated name would multiply what has to be hashed.
	headers := strings.Split(parts[3], ";")
	if !slices.Equal(headers, slices.Compact(slices.Sorted(slices.Values(headers)))) {
		return nil
	}
	return &signature{keyID: parts[1], scope: parts[2], headers: headers, value: parts[4]}
}

// onlySigns reports whether a secret is never swapped for its placeholder. AWS has no use for
// a secret key in a request, and S3 would store it as a tag, or quote it in hexadecimal in an error.
func (s Secret) onlySigns() bool { return s.Name == secretKeyName }

// hasLargeSignedBody reports whether [exchange.payloadHash] may hold much of a request in memory.
func hasLargeSignedBody(r *http.Request) bool {
	isLarge := r.ContentLength < 0 || r.ContentLength > maxBuffered
	return isLarge && r.Header.Get(payloadHashHeader) == "" && parseSignature(r.Header) != nil
}

var errSignedRange = refuse("a signed Range is passed on only to S3, with a secret named as AWS_SECRET_ACCESS_KEY is and limited to its hosts")

// readsObject reports whether the request asks S3 for an object. S3's clients fetch a large object
// in ranges, and check its bytes against a checksum, so it must arrive as it is stored. No secret
// is swapped into a signed body, so an object is no echo of one.
func (x *exchange) readsObject() bool {
	s := x.signature
	return s != nil && x.in.Method == http.MethodGet && strings.HasSuffix(s.scope, "/s3/aws4_request") &&
		strings.HasSuffix(s.secret.Name, "SECRET_ACCESS_KEY") && s.secret.Hosts.Limited && isObjectQuery(x.in.URL.Query())
}

// isObjectQuery rules out an object's tags and the like, which hold what earlier requests had in their headers.
func isObjectQuery(query url.Values) bool {
	for name := range query {
		if !slices.Contains([]string{"partNumber", "versionId", "x-id"}, name) && !strings.HasPrefix(name, "response-") {
			return false
		}
	}
	return true
}

// isStoredObject tells an object from an answer that a host has made up for this request. The
// sandbox chooses the service that it signs for, so the host need not be S3.
func isStoredObject(resp *http.Response) bool {
	isContent := resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent
	return isContent && resp.Header.Get("Etag") != "" && resp.Header.Get("Last-Modified") != ""
}

// findSignature returns the request's signature if one of the secrets' placeholders has made it.
func (x *exchange) findSignature(secrets []Secret) (*signature, error) {
	s := parseSignature(x.in.Header)
	if s == nil || len(secrets) == 0 {
		return nil, nil
	}
	var err error
	s.payloadHash, err = x.payloadHash()
	if err != nil {
		return nil, err
	}
	// S3 signs the path as it is sent. Other services escape it once more.
	sent := cmp.Or(x.in.URL.EscapedPath(), "/")
	for _, path := range []string{sent, strings.ReplaceAll(awsEscape(sent), "%2F", "/")} {
		s.path = path
		for _, secret := range secrets {
			if s.compute(x.in, secret.Placeholder) == s.value {
				s.secret = secret
				return s, nil
			}
		}
	}
	return nil, nil
}

// payloadHash returns the hash that a signature covers. It may have to read the body.
func (x *exchange) payloadHash() (string, error) {
	if stated := x.in.Header.Get(payloadHashHeader); stated != "" {
		return stated, nil
	}
	var body []byte
	if x.out.Body != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(x.out.Body, maxSignedBody+1))
		if err != nil || len(body) > maxSignedBody {
			return "", refuse("a request that is signed for AWS needs a whole body of at most %d MiB, or the header %s", maxSignedBody>>20, payloadHashHeader)
		}
		x.out.Body = io.NopCloser(bytes.NewReader(body))
	}
	return hexSum(body), nil
}

// signAgain signs the outbound request with the secret. Other placeholders, as for the key's
// id and the session's token, must have been swapped already.
func (x *exchange) signAgain(s *signature) error {
	if strings.HasPrefix(s.payloadHash, "STREAMING-"+sigV4) {
		return refuse("this upload signs each chunk, which the proxy cannot do again: use an https endpoint, or turn chunked signing off")
	}
	if swapped := parseSignature(x.out.Header); swapped != nil {
		s.keyID = swapped.keyID
	}
	s.headers = slices.DeleteFunc(s.headers, func(name string) bool { return headerValues(x.out, name) == nil }) // the proxy drops some
	value := s.compute(x.out, s.secret.Value)
	x.out.Header.Set("Authorization", sigV4+" Credential="+s.keyID+"/"+s.scope+", SignedHeaders="+strings.Join(s.headers, ";")+", Signature="+value)
	x.redactions[value] = s.value // whoever has it can repeat the request for a while
	x.used = append(x.used, s.secret.ID)
	return nil
}

func (s *signature) compute(r *http.Request, secret string) string {
	canonical := []string{r.Method, s.path, canonicalQuery(r.URL.RawQuery)}
	for _, name := range s.headers {
		canonical = append(canonical, name+":"+strings.Join(strings.Fields(strings.Join(headerValues(r, name), ",")), " "))
	}
	canonical = append(canonical, "", strings.Join(s.headers, ";"), s.payloadHash)
	signed := []string{sigV4, r.Header.Get("X-Amz-Date"), s.scope, hexSum([]byte(strings.Join(canonical, "\n")))}

	key := []byte("AWS4" + secret)
	for _, message := range append(strings.SplitN(s.scope, "/", 4), strings.Join(signed, "\n")) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(message))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

// headerValues also returns the headers that net/http keeps elsewhere.
func headerValues(r *http.Request, name string) []string {
	switch {
	case name == "host":
		return []string{r.Host}
	case name == "content-length" && r.ContentLength > 0:
		return []string{strconv.FormatInt(r.ContentLength, 10)}
	case name == "transfer-encoding":
		return r.TransferEncoding
	}
	return r.Header.Values(name)
}

func canonicalQuery(raw string) string {
	values, _ := url.ParseQuery(raw) // what it skips makes the signature differ
	var pairs [][]string
	for name, all := range values {
		for _, value := range all {
			pairs = append(pairs, []string{awsEscape(name), awsEscape(value)})
		}
	}
	slices.SortFunc(pairs, slices.Compare)
	var fields []string
	for _, pair := range pairs {
		fields = append(fields, strings.Join(pair, "="))
	}
	return strings.Join(fields, "&")
}

func awsEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func hexSum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
