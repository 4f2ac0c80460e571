package egress

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

const formType = "application/x-www-form-urlencoded"

// swapped returns a body as its host gets it, having checked that its chunks make no difference.
func swapped(t rapid.TB, contentType, body string) string {
	t.Helper()
	format := formatOf(http.Header{"Content-Type": {contentType}})
	if format == nil {
		return body
	}
	secrets := secretFor("api.test").Secrets
	whole := must(io.ReadAll(newFieldSwapper(strings.NewReader(body), format, secrets)))
	inBytes := must(io.ReadAll(newFieldSwapper(iotest.OneByteReader(strings.NewReader(body)), format, secrets)))
	if !bytes.Equal(whole, inBytes) {
		t.Fatalf("%q became %q at once, and %q byte by byte", body, whole, inBytes)
	}
	return string(whole)
}

func TestOnlyAWholeFieldIsSwapped(t *testing.T) {
	const (
		parts     = "multipart/form-data; boundary=b"
		partStart = "--b\r\nContent-Disposition: form-data; name=\"key\""
	)
	// SWAP and KEEP each stand for the placeholder.
	for contentType, bodies := range map[string][]string{
		formType: {
			"key=SWAP", "a=1&user[key]=SWAP&b=KEEP+too", "text=two words&key=SWAP",
			"report: TOKEN=KEEP", "report=TOKEN=KEEP", "A=1\nTOKEN=KEEP", "TOKEN=KEEP\n", "KEEP=1", "KEEP", "key=KEEPKEEP", "",
			`{"text":"see https://api.test/?a=1&key=KEEP&b=2"}`, ` ["not quite JSON&key=KEEP&`,
		},
		"application/json": {
			`{"key":"SWAP"}`, "{\n  \"key\": \"SWAP\"\n}", `{"params":["db","SWAP",1]}`,
			`{"text":"report: KEEP"}`, `{"text":"KEEP "}`, `{"a":1,"KEEP":2}`, `{"file":"{\"key\":\"KEEP\"}"}`, `{"text":"a: \"KEEP"}`,
		},
		"application/soap+xml": {
			`<a><w:key type="x">SWAP</w:key></a>`, `<a b="c" key="SWAP"/>`, `<a key='SWAP'>`,
			`<a>key="KEEP"</a>`, `<a>see KEEP</a>`, `<a><br/>KEEP</a>`, `<a b='key="KEEP"'/>`,
			`<!DOCTYPE a><a><![CDATA[my settings: <key>KEEP</key>]]><key>SWAP</key></a>`, `<!-- <a key="KEEP"/> --><a>SWAP</a>`,
			`<a><![CDATA[` + strings.Repeat("--> ", lookBehind) + `<key>KEEP</key>]]></a>`,
		},
		parts: {
			partStart + "\r\n\r\nSWAP\r\n--b--\r\n", partStart + "\r\nContent-Type: text/plain\r\n\r\nSWAP\r\n--b--\r\n",
			partStart + "\r\n\r\nTOKEN=KEEP\r\n--b--\r\n", partStart + "\r\n\r\nKEEP\r\nmore\r\n--b--\r\n",
			partStart + "; filename=\"env\"\r\n\r\nKEEP\r\n--b--\r\n",
		},
		"multipart/form-data":      {partStart + "\r\n\r\nKEEP\r\n--b--\r\n"},
		"text/plain":               {"KEEP", "key=KEEP", `{"key":"KEEP"}`},
		"application/octet-stream": {"key=KEEP"},
		"application/grpc+json":    {`{"key":"KEEP"}`},
	} {
		for _, body := range bodies {
			sent := strings.NewReplacer("SWAP", placeholder, "KEEP", placeholder).Replace(body)
			want := sent
			if strings.Contains(body, "SWAP") {
				escaped := formatOf(http.Header{"Content-Type": {contentType}}).escape(secret)
				want = strings.NewReplacer("SWAP", escaped, "KEEP", placeholder).Replace(body)
			}
			if got := swapped(t, contentType, sent); got != want {
				t.Errorf("%s: %q became %q", contentType, body, got)
			}
		}
	}
}

func TestJSONThatIsSentAsAFormIsRecognized(t *testing.T) {
	got := swapped(t, formType, ` {"key":"`+placeholder+`"}`)
	if want := ` {"key":"` + escapeJSON(secret) + `"}`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The standard library's encoders and parsers say what a field is.
func TestSwappingEqualsEncodingTheSecret(t *testing.T) {
	pieces := []string{placeholder, placeholder, placeholder[:9], `"`, `\`, ":", ",", "[", "}", "=", "&", "key", " ", "\r\n", "--"}
	value := rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 4).Draw(t, "pieces"), "")
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(value, 1, 4).Draw(t, "values")
		var want []string
		for _, v := range sent {
			if v == placeholder {
				v = secret
			}
			want = append(want, v)
		}
		for contentType, encode := range map[string]func([]string) string{
			"application/json":                func(values []string) string { return string(must(json.Marshal(values))) },
			formType:                          func(values []string) string { return url.Values{"key": values}.Encode() },
			"multipart/form-data; boundary=b": encodeParts,
		} {
			if got := swapped(t, contentType, encode(sent)); got != encode(want) {
				t.Fatalf("%s: got %q, want %q", contentType, got, encode(want))
			}
		}
	})
}

func encodeParts(values []string) string {
	var body strings.Builder
	parts := multipart.NewWriter(&body)
	must(0, parts.SetBoundary("b"))
	for _, value := range values {
		must(0, parts.WriteField("key", value))
	}
	must(0, parts.Close())
	return body.String()
}

func FuzzSwapFields(f *testing.F) {
	f.Add(formType, "a=1&key=", "&b=2")
	f.Add("application/json", `{"key": "`, `"}`)
	f.Add("multipart/form-data; boundary=\"\xff\"", "--", "\r\n")
	f.Fuzz(func(t *testing.T, contentType, before, after string) {
		if strings.Contains(before+after, placeholder) {
			return
		}
		got := swapped(t, contentType, before+placeholder+after)
		if !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) {
			t.Fatalf("more than the placeholder changed: %q", got)
		}
	})
}

func BenchmarkSwapFields(b *testing.B) {
	for name, size := range map[string]int{"1MB": 1 << 20, "10MB": 10 << 20} {
		body := `{"image":"` + strings.Repeat("aGVsbG8gd29ybGQh", size/16) + `","key":"` + placeholder + `"}`
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				must(io.Copy(io.Discard, newFieldSwapper(strings.NewReader(body), jsonBody, secretFor("api.test").Secrets)))
			}
		})
	}
}
