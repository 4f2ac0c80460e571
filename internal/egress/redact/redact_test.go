package redact

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

// slowly is the definition. With more to come, it stops where a key could still begin.
func slowly(pairs map[string]string, text string, more bool) (out string, matched []string) {
	found := map[string]bool{}
	for text != "" {
		best := ""
		for key := range pairs {
			if more && len(key) > len(text) && strings.HasPrefix(key, text) {
				return out, slices.Sorted(maps.Keys(found))
			}
			if len(key) > len(best) && strings.HasPrefix(text, key) {
				best = key
			}
		}
		if best == "" {
			out += text[:1]
			text = text[1:]
		} else {
			out += pairs[best]
			text = text[len(best):]
			found[best] = true
		}
	}
	return out, slices.Sorted(maps.Keys(found))
}

func checkChunks(t rapid.TB, pairs map[string]string, chunks []string) {
	r := New(pairs)
	s, text := r.Stream(), ""
	var out []byte
	var readers []io.Reader
	for _, chunk := range chunks {
		text += chunk
		out = s.Push(out, []byte(chunk))
		readers = append(readers, strings.NewReader(chunk))
		if want, _ := slowly(pairs, text, true); string(out) != want {
			t.Fatalf("after %q the stream has given %q, want %q", text, out, want)
		}
	}
	want, matched := slowly(pairs, text, false)
	read, err := io.ReadAll(r.Reader(io.MultiReader(readers...)))
	for name, got := range map[string]string{"Stream": string(s.Flush(out)), "String": r.String(text), "Reader": string(read)} {
		if got != want || err != nil {
			t.Fatalf("%s of %q: %q, %v; want %q", name, text, got, err, want)
		}
	}
	if !slices.Equal(s.Matched(), matched) {
		t.Fatalf("matched %q, want %q", s.Matched(), matched)
	}
}

func TestAnyChunkingGivesTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.SampledFrom([]rune("aab"))
		shortest := rapid.SampledFrom([]int{0, 1, 2, 3, 4, 5, 9, 13, 17, 33}).Draw(t, "shortest")
		keys := rapid.SliceOfN(rapid.StringOfN(letters, shortest, shortest+8, -1), 1, 6).Draw(t, "keys")
		pairs, pieces := map[string]string{}, []string{"a", "b", "-", strings.Repeat("-", 40)}
		for i, key := range keys {
			pairs[key] = fmt.Sprintf("<a%d>", i)
			pieces = append(pieces, key, key[:len(key)/2], key[len(key)/2:], key[:max(0, len(key)-1)])
		}
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "text"), "")
		var chunks []string
		for text != "" {
			n := rapid.IntRange(1, len(text)).Draw(t, "chunk")
			chunks = append(chunks, text[:n])
			text = text[n:]
		}
		checkChunks(t, pairs, chunks)
	})
}

func FuzzReplace(f *testing.F) {
	f.Add("a,aaab,ab", "aaaaabaa", uint8(1))
	f.Add("abcdx,b,cd,cdy", "abcdzabcdy", uint8(3))
	f.Add("secret-one,secret-one-two", "a secret-one-tw and a secret-one-two", uint8(20))
	f.Fuzz(func(t *testing.T, keys, text string, size uint8) {
		pairs := map[string]string{}
		for i, key := range strings.Split(keys[:min(len(keys), 200)], ",") {
			pairs[key] = fmt.Sprint("<", i, ">")
		}
		var chunks []string
		for chunk := range slices.Chunk([]byte(text[:min(len(text), 300)]), int(size)+1) {
			chunks = append(chunks, string(chunk))
		}
		checkChunks(t, pairs, chunks)
	})
}

func TestSecretsInEachForm(t *testing.T) {
	const secret = `k/+ <"é'>&???~~~=`
	r := Secrets(map[string]string{secret: "HIDDEN", "": "never"})
	for _, form := range []string{
		secret,
		`k%2F%2B+%3C%22%C3%A9%27%3E%26%3F%3F%3F~~~%3D`,
		`k%2F%2B%20%3C%22%C3%A9%27%3E%26%3F%3F%3F~~~%3D`,
		`k%2F+%20%3C%22%C3%A9%27%3E&%3F%3F%3F~~~=`,
		`k/+%20%3C%22%C3%A9%27%3E&%3F%3F%3F~~~=`,
		`k/+ <\"é'>&???~~~=`,
		`k\/+ <\"é'>&???~~~=`,
		"k/+ \\u003c\\\"é'\\u003e\\u0026???~~~=",
		`k/+ &lt;&#34;é&#39;&gt;&amp;???~~~=`,
		`k/+ &lt;&quot;é&#x27;&gt;&amp;???~~~=`,
		escapeSlashes(base64.StdEncoding.EncodeToString([]byte(secret))),
	} {
		s := r.Stream()
		if got := string(s.Flush(s.Push(nil, []byte("["+form+"]")))); got != "[HIDDEN]" || !slices.Equal(s.Matched(), []string{secret}) {
			t.Errorf("%s became %s, and matched %q", form, got, s.Matched())
		}
	}
}

func TestSecretsInBase64(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.SliceOfN(rapid.Byte(), minEmbedded, 50).Draw(t, "secret")
		around := rapid.SliceOfN(rapid.Byte(), 0, 7)
		text := slices.Concat(around.Draw(t, "before"), secret, around.Draw(t, "after"))
		r := Secrets(map[string]string{string(secret): "#"})
		for _, e := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding} {
			if got := r.String(e.EncodeToString(secret)); got != "#" {
				t.Fatalf("alone: %q", got)
			}
			// At most a character that the secret shares stays at either end.
			encoded := e.EncodeToString(text)
			if got := r.String(encoded); len(got) > len(encoded)-len(secret)*8/6+2 {
				t.Fatalf("%q became %q", encoded, got)
			}
		}
	})
}

func TestASecretThatIsAFormOfAnotherKeepsItsPlaceholder(t *testing.T) {
	if got := Secrets(map[string]string{"a b": "1", "a+b": "2"}).String("a b, a+b"); got != "1, 2" {
		t.Error(got)
	}
}

func TestAFailedSourceKeepsTheTail(t *testing.T) {
	for _, failure := range []error{io.ErrUnexpectedEOF, fmt.Errorf("cut: %w", io.EOF)} {
		src := io.MultiReader(strings.NewReader("one hunter2 two hunter"), iotest.ErrReader(failure))
		got, err := io.ReadAll(New(map[string]string{"hunter2": "*"}).Reader(iotest.DataErrReader(src)))
		if string(got) != "one * two " || !errors.Is(err, failure) {
			t.Errorf("%q, %v", got, err)
		}
	}
}

func TestAReaderPassesOnAnEventWithoutReadingFurther(t *testing.T) {
	src := iotest.TimeoutReader(strings.NewReader("data: hunter2\n\n")) // the second read fails
	got := make([]byte, 100)
	n, err := New(map[string]string{"hunter2": "*"}).Reader(src).Read(got)
	if _, next := src.Read(got[n:]); string(got[:n]) != "data: *\n\n" || err != nil || !errors.Is(next, iotest.ErrTimeout) {
		t.Errorf("%q, %v, then %v", got[:n], err, next)
	}
}

func TestReaderKeepsTheContract(t *testing.T) {
	r := New(map[string]string{"ab": "a longer text"})
	if err := iotest.TestReader(r.Reader(strings.NewReader("xabya")), []byte("xa longer textya")); err != nil {
		t.Error(err)
	}
}

var threeSecrets = map[string]string{
	"ghp_Zk3v9QpL0aXw7RtY2mNc8BdE5sHj1UoI4fGq":                 "placeholder-1",
	"sk-live-9f8e7d6c5b4a/39281706+f5e4d3c2b1a0ZYXWVUTSRQPONM": "placeholder-2",
	"correct horse battery":                                    "placeholder-3",
}

func BenchmarkReader(b *testing.B) {
	const size = 16 << 20
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	run := func(name string, r *Replacer, text []byte) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				_, _ = io.Copy(io.Discard, r.Reader(struct{ io.Reader }{bytes.NewReader(text)}))
			}
		})
	}
	r := Secrets(threeSecrets)
	run("no secrets", New(nil), random)
	run("random", r, random)
	run("base64", r, []byte(base64.StdEncoding.EncodeToString(random)))
	run("prose", r, bytes.Repeat([]byte("The better course is to correct the record, as the live session goes on. "), size/73))
	// The cost of a byte must not grow with the key.
	for _, n := range []int{16, 4096} {
		hostile := New(map[string]string{"a": "x", strings.Repeat("a", n) + "b": "y"})
		run(fmt.Sprint("hostile ", n), hostile, bytes.Repeat([]byte("a"), size))
	}
}

func BenchmarkSecrets(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		Secrets(threeSecrets)
	}
}
