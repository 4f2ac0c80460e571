package standin

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"slices"
)

// The key is fixed so that signatures outlive a stand-in, as real ones do.
var signingKey = []byte("wakeful stand-in")

// A signature has three parts of this size: the conversation before the reply,
// the previous thinking block, and a keyed hash over those two and the text.
const partSize = 12

// A signer signs and verifies a conversation's thinking blocks, in order. The
// prefix leaves thinking out and each block names only the one before it, so
// the oldest or newest blocks can be dropped, but none from the middle.
type signer struct {
	prefix   digest // tools, system and messages, up to the latest user block
	previous []byte // the last part of the latest signature
}

func (s *signer) sign(text string) string {
	context := make([]byte, 2*partSize)
	copy(context, s.prefix[:partSize])
	copy(context[partSize:], s.previous)
	s.previous = seal(context, text)
	return base64.StdEncoding.EncodeToString(slices.Concat(context, s.previous))
}

// verify checks a block's text, and its place too if the model binds thinking.
func (s *signer) verify(path, text, signature string, bound bool) error {
	const bad = "invalid `signature` in `thinking` block"
	parts, err := base64.StdEncoding.DecodeString(signature)
	if err != nil || len(parts) != 3*partSize || !hmac.Equal(parts[2*partSize:], seal(parts[:2*partSize], text)) {
		return invalid(path, bad)
	}
	if bound && !bytes.Equal(parts[:partSize], s.prefix[:partSize]) {
		return invalid(path, bad+": it is bound to a different conversation (the tools, system or earlier messages changed)")
	}
	if bound && s.previous != nil && !bytes.Equal(parts[partSize:2*partSize], s.previous) {
		return invalid(path, bad+": it is bound to a different conversation (the thinking before it has a gap)")
	}
	s.previous = parts[2*partSize:]
	return nil
}

func seal(context []byte, text string) []byte {
	mac := hmac.New(sha256.New, signingKey)
	mac.Write(context)
	mac.Write([]byte(text))
	return mac.Sum(nil)[:partSize]
}
