package openai

import (
	"cmp"
	"context"
	"fmt"
	"time"
	"unicode"

	"github.com/wakeful/wakeful/model"
)

const (
	// No server runs with a smaller window, so a smaller count has another cause.
	minWindow = 1000
	// A token count below this percentage of the prompt's lower bound shows that the server
	// truncated the prompt.
	truncatedBelowPercent = 75

	truncationWarning = "the model service read %d tokens of a prompt that has at least %d, so it cut the prompt and the model did not see all of it: " +
		"raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp), " +
		"or set the provider's window to the length that it has"
)

// measure sets a reply's window, and warns if the server cut the prompt.
func (p *Provider) measure(ctx context.Context, pr *prompt, reply *model.Reply) {
	w := p.windows.await(ctx, pr.Model)
	if time.Since(w.truncatedAt) > truncationMemory { // after a recent truncation, each session keeps the window that it measured
		reply.Window = cmp.Or(w.size(), p.cfg.Window)
	}
	u := reply.Usage
	read := int(min(u.Input+u.CacheRead+u.CacheWrite, maxWindow))
	all, fresh := pr.tokenBounds()
	switch known := w.size(); {
	case read == 0 || p.official:
		return
	case known > 0 && read <= known && known < all.least*9/10:
		reply.Window = known
	case read < minWindow || read >= all.least*truncatedBelowPercent/100:
		return
	case u.CacheRead == 0 && fresh.allows(read):
		return // some servers count only what was not in their cache
	default:
		// The window is only a guess from one prompt, so other sessions do not get it.
		reply.Window = read
		p.windows.update(pr.Model, func(w *window) { w.truncatedAt = time.Now() })
	}
	reply.Warning = fmt.Sprintf(truncationWarning, read, all.least)
}

// A tokenBounds is a lower and an upper bound on the tokens in some text, estimated without a
// tokenizer.
type tokenBounds struct{ least, most int }

// Generous figures for what a template adds to a message, and for an image or a PDF.
const (
	maxFramingTokens = 32
	maxMediaTokens   = 4000
)

func (e tokenBounds) allows(tokens int) bool {
	return e.least*truncatedBelowPercent/100 <= tokens && tokens <= e.most
}

// add counts a token for each word, and more for very long words and for
// scripts without spaces. Spaces and signs may cost next to nothing.
func (e *tokenBounds) add(text string) {
	const longWord = 16 // bytes
	e.most += len(text)/2 + maxFramingTokens
	run := 0
	for _, r := range text {
		switch {
		case !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r):
			run = 0
			continue
		case run == 0 || run >= longWord:
			e.least++
			run = 0
		}
		run++
		if r > unicode.MaxLatin1 {
			run++
		}
	}
}

func (e *tokenBounds) addParts(parts []part) {
	for _, p := range parts {
		e.add(p.text)
		if p.text == "" {
			e.most += maxMediaTokens
		}
	}
}

// tokenBounds measures the whole prompt, and its fresh end, which no cache can hold. Media,
// reasoning and schemas add nothing to the lower bound, because templates may leave them out.
func (p *prompt) tokenBounds() (all, fresh tokenBounds) {
	all.add(p.System)
	for _, t := range p.Tools {
		all.add(t.Description)
	}
	for _, t := range p.turns {
		var e tokenBounds
		for _, u := range t.output {
			e.add(u.Text[u.reasoningBytes:])
			e.most += u.reasoningBytes / 2
			e.add(string(u.Input))
			if u.Thinking != nil {
				e.most += len(*u.Thinking) / 2
			}
		}
		for _, r := range t.results {
			e.addParts(r.parts)
		}
		e.addParts(t.parts)
		all.least += e.least
		if t.role == model.Assistant {
			fresh = tokenBounds{most: e.most} // the server may have cached this reply while generating it
		} else {
			fresh = tokenBounds{fresh.least + e.least, fresh.most + e.most}
		}
	}
	return all, fresh
}
