package modelapi

import (
	"encoding/base64"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// Claude signs its thinking over all that precedes it, and refuses a request in which that has
// changed. Callers do change it: they add tools, trim old results, or force a tool for one step.
// Most cannot recover from the refusal. So thinking goes out with a stamp, which is a hash of its
// request, and comes back into a request only after the very same prefix.
const (
	// markPrefix begins a signature that has a stamp, and an encrypted_content that holds a block.
	// Claude's own signatures are base64, so none has it.
	markPrefix = "wakeful:"

	// unboundStamp fits any prefix. It carries [model.Block.Unbound], for which no dialect has a field.
	unboundStamp = "unbound"
)

func isThinking(block model.Block) bool {
	return block.Type == model.Thinking || block.Type == model.RedactedThinking
}

// signatureOf returns the field of a thinking block that is opaque to callers.
func signatureOf(block *model.Block) *string {
	if block.Type == model.RedactedThinking {
		return &block.Data
	}
	return &block.Signature
}

// stamped returns thinking as a caller gets it.
func stamped(block model.Block, stamp string) model.Block {
	if block.Unbound {
		stamp = unboundStamp
	}
	signature := signatureOf(&block)
	*signature = markPrefix + stamp + ":" + *signature
	return block
}

// unstamped returns a caller's thinking with only the fields that it may have. It reports whether a
// provider may take the block after the prefix with the given stamp. A block with no stamp did not
// come through this gateway, and is left for the provider to judge.
func unstamped(sent model.Block, prefixStamp string) (block model.Block, valid bool) {
	signature := *signatureOf(&sent)
	stamp := prefixStamp
	if rest, ok := strings.CutPrefix(signature, markPrefix); ok {
		stamp, signature, _ = strings.Cut(rest, ":")
	}
	block.Type = sent.Type
	*signatureOf(&block) = signature
	if block.Type == model.Thinking {
		block.Thinking = new(thoughtOf(sent))
		block.Unbound = stamp == unboundStamp
	}
	return block, signature != "" && (block.Unbound || stamp == prefixStamp)
}

func thoughtOf(block model.Block) string {
	if block.Thinking == nil {
		return ""
	}
	return *block.Thinking
}

// packThinking returns a whole block as the encrypted_content of the Responses API.
func packThinking(block model.Block) string {
	return markPrefix + base64.StdEncoding.EncodeToString(wire.JSON(block))
}

// unpackThinking returns the zero block for anything that packThinking did not write.
func unpackThinking(packed string) model.Block {
	encoded, ours := strings.CutPrefix(packed, markPrefix)
	data, err := base64.StdEncoding.DecodeString(encoded)
	if !ours || err != nil || wire.Exceeds(data, 1, maxFields) {
		return model.Block{}
	}
	if block := wire.As[model.Block](data); isThinking(block) {
		return block
	}
	return model.Block{}
}
