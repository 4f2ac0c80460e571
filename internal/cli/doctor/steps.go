package doctor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math/rand/v2"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const trialSystem = "You are helping to test a connection. Do just what each message asks, and be brief."

var lookupTool = client.Fields{
	"type": session.CustomTool, "name": "lookup", "description": "Returns the entry that is stored under a name.",
	"input_schema": client.Fields{"type": "object", "properties": client.Fields{"name": client.Fields{"type": "string"}}, "required": []string{"name"}},
}

// window is the context window of the conversation, in tokens. The first message
// fills just over half of it, which must be enough to be cached: 4,096 tokens for
// some Claude models, and 1,024 for OpenAI's. The smaller size also fits a local
// server that was started with 4,096.
func (u *checkup) window() int {
	if u.claude {
		return 8000
	}
	return 4000
}

// runSteps goes on after a failure, unless the model does not answer at all.
func (u *checkup) runSteps(ctx context.Context) {
	u.code = fmt.Sprint(1000 + rand.IntN(9000))
	steps := []func(context.Context) finding{u.checkAnswer, u.checkTools, u.checkCache, u.checkImage, u.checkCompaction}
	for i, step := range steps {
		f := step(ctx)
		if ctx.Err() != nil {
			return
		}
		u.report(f)
		if i == 0 && f.Status == failed {
			return
		}
	}
}

// failed returns the finding for a turn that ended early. The given fix is used if the error
// suggests none.
func (t *trialTurn) failed(check, fix string) finding {
	return finding{check, failed, t.failure.detail, cmp.Or(t.failure.fix, fix)}
}

// passed returns the finding of a turn that did what was asked.
func (t *trialTurn) passed(check, detail string) finding {
	if t.retried != nil {
		return finding{check, warned, detail + ", but only on a second attempt: " + t.retried.detail, t.retried.fix}
	}
	return finding{check, passed, detail, ""}
}

// said quotes the start of the answer.
func (t *trialTurn) said() string { return fmt.Sprintf("%.100q", strings.TrimSpace(t.answer)) }

func (u *checkup) entry() string { return "The code of the door is " + u.code + "." }

const toolsFix = "choose a model that is trained to call tools, and have its server parse calls: " +
	"--jinja for llama.cpp, or --enable-auto-tool-choice and --tool-call-parser for vLLM"

// aboutWindow recognizes a context overflow by its message, because the API has no error type for it.
var aboutWindow = regexp.MustCompile(`(?i)context (length|size|window)|too long`)

func (u *checkup) checkAnswer(ctx context.Context) finding {
	// This is a question, because a very small model that is given an order continues the padding instead.
	const request = "That text is only padding. What is the capital of France? Answer in one sentence."
	turn := u.talk.ask(ctx, u.entry, model.TextBlock(padding(4*u.window()*53/100)+"\n\n"+request))
	var f finding
	switch {
	case turn.failure != nil && aboutWindow.MatchString(turn.failure.detail):
		f = turn.failed("models", "give the model a larger context window, such as 32768 tokens; even this short conversation needs 4096")
	case turn.failure != nil && strings.Contains(turn.failure.detail, "tool"):
		f = turn.failed("models", toolsFix)
	case turn.failure != nil:
		f = turn.failed("models", modelFix)
	case turn.pieces == 0: // a stream skips the previews of a reply that has ended before they are read
		return turn.passed("models", fmt.Sprintf("%s answered in %s", u.id, terminal.AsDuration(turn.took)))
	case turn.pieces == 1:
		return finding{"models", warned, fmt.Sprintf("%s answered in %s, but all at once: %s", u.id, terminal.AsDuration(turn.took), turn.said()),
			"turn streaming on in any gateway on the way, or a long reply may time out"}
	default:
		return turn.passed("models", fmt.Sprintf("%s answered in %s, streamed in %d pieces", u.id, terminal.AsDuration(turn.took), turn.pieces))
	}
	f.Detail = u.id + ": " + f.Detail + "\nThe other steps were not tried."
	return f
}

func (u *checkup) checkTools(ctx context.Context) finding {
	turn := u.talk.ask(ctx, u.entry, model.TextBlock(`Call the lookup tool with the name "door". Then tell me the code that it returns.`))
	switch {
	case turn.failure != nil && len(turn.calls) > 0:
		return turn.failed("tools", "the service refuses a call's result: update it or its chat template; behind a gateway, try the provider's setting api: responses")
	case turn.failure != nil:
		return turn.failed("tools", toolsFix)
	case len(turn.calls) == 0:
		return finding{"tools", failed, "the model made no call, and said " + turn.said(), toolsFix}
	case !strings.Contains(strings.ToLower(turn.calls[0].Get("input.name").Str), "door"):
		return finding{"tools", failed, fmt.Sprintf("the model's call has the wrong input: %.100s", turn.calls[0].Get("input").Raw), toolsFix}
	case !strings.Contains(turn.answer, u.code):
		return finding{"tools", failed, "the model made the call, but its answer lacks the result: " + turn.said(),
			"check that the server's chat template shows tool results to the model, or choose a stronger model"}
	}
	u.gaveCode = true
	return turn.passed("tools", "the model made a call and used its result, in "+terminal.AsDuration(turn.took))
}

// checkCache reads the usage of the requests so far, each of which extends the first.
func (u *checkup) checkCache(context.Context) finding {
	var counted []model.Usage
	for _, r := range u.talk.requests {
		if promptTokens(r) > 0 {
			counted = append(counted, r)
		}
	}
	switch len(counted) {
	case 0:
		return finding{"cache", warned, "the service reports no token counts, so a cache cannot be seen",
			"have it honour stream_options.include_usage; until then, costs and the context's size are estimates"}
	case 1:
		return finding{"cache", warned, "there was no second step to read it", "mend the failure above, and run this again"}
	}
	first, best := counted[0], counted[1]
	for _, r := range counted[2:] {
		if r.CacheRead > best.CacheRead {
			best = r
		}
	}
	detail := fmt.Sprintf("a later step read %s of its %s tokens from the cache", humanize.Comma(best.CacheRead), humanize.Comma(promptTokens(best)))
	switch {
	case best.CacheRead >= promptTokens(first)/3: // some services cache in steps of 1,024 tokens
		return finding{"cache", passed, detail, ""}
	case u.claude || first.CacheWrite > 0:
		return finding{"cache", failed, detail + ", although this model has one; each step is billed in full",
			"have any gateway pass cache_control on and keep to one account and region, and reach Claude by a provider of type anthropic, bedrock or vertex"}
	}
	return finding{"cache", warned, detail + ": this service has none, or does not report it",
		"sessions work without one, but each step reads the whole conversation; turn on prefix caching if the server has it"}
}

func (u *checkup) checkImage(ctx context.Context) finding {
	const question = "This image has two colours. Name both."
	turn := u.picture.ask(ctx, u.entry, greenAndYellow(), model.TextBlock(question))
	answer := strings.ToLower(turn.answer)
	var detail string
	switch {
	case turn.failure != nil && turn.failure.kind == mediaRejected:
		detail = "the service takes no images for this model: " + turn.failure.detail
	case turn.failure != nil:
		return turn.failed("image", "the service fails on an image without saying that it takes none: see its log")
	case strings.Contains(answer, "green") && strings.Contains(answer, "yellow"):
		return turn.passed("image", "the model named an image's colours, in "+terminal.AsDuration(turn.took))
	default:
		detail = "the model did not see a green and yellow image, and said " + turn.said()
	}
	if u.claude {
		return finding{"image", failed, detail, "Claude sees images, so have any gateway on the way pass them on"}
	}
	return finding{"image", warned, detail, "sessions work without images; if agents need them, choose a model with vision (llama.cpp also needs its --mmproj file)"}
}

// checkCompaction fills the window with a call's result, so that the summary falls
// between a call and the next request, where providers' rules are strictest.
func (u *checkup) checkCompaction(ctx context.Context) finding {
	const (
		question = "tell me the code of the door again."
		fix      = "the service refuses a summary's request or what follows it, so long sessions will fail: see its log, or choose another model"
	)
	t := u.talk
	padded := false
	tool := func() string {
		if padded || t.compacted {
			return "There is no such entry."
		}
		padded = true
		return u.paddingToCompact()
	}
	turn := t.ask(ctx, tool, model.TextBlock(`Call the lookup tool with the name "story". Then `+question))
	// A model that makes no call gets the padding in messages.
	for try := 0; try < 2 && !t.compacted && turn.failure == nil; try++ {
		turn = t.ask(ctx, tool, model.TextBlock(u.paddingToCompact()+"\n\nIgnore that padding, and "+question))
	}
	switch {
	case turn.failure != nil:
		return turn.failed("compaction", fix)
	case !t.compacted:
		return finding{"compaction", failed, "the window was filled, but no compaction came", "upgrade the server, and check that the service counts tokens correctly"}
	}
	last, err := t.Get(ctx, "wakeful/"+client.Sessions.At(t.SessionID)+"/context")
	switch {
	case err != nil:
		return finding{"compaction", failed, "the request after the summary cannot be read: " + client.Explain(err).Error(), "see the server's log"}
	case strings.Contains(last.Raw, "No summary could be made"): // the harness goes on without one
		return finding{"compaction", failed, "the model wrote no summary, so the history was dropped", fix}
	case u.gaveCode && !strings.Contains(turn.answer, u.code):
		return finding{"compaction", warned, "a request worked after the summary, but the model had lost an earlier result, and said " + turn.said(),
			"for long sessions, choose a stronger model or a larger window"}
	}
	return turn.passed("compaction", "the model summed up the conversation and went on, in "+terminal.AsDuration(turn.took))
}

// paddingToCompact returns text that fills the context window to just over 80%, where the
// harness compacts. Much more would leave no room to request the summary within the same
// conversation, as real sessions do. The harness estimates one token for every 3 new bytes.
func (u *checkup) paddingToCompact() string {
	window := u.window()
	used := window * 3 / 4 // by that count, if the service gives none
	for _, r := range u.talk.requests {
		if tokens := promptTokens(r); tokens > 0 {
			used = int(tokens)
		}
	}
	missing := window*82/100 - used
	return padding(3 * min(max(missing, window/12), window/3))
}

// padding returns at least so many bytes of plain sentences. Their words have
// three letters, so that any tokenizer counts about a token for 4 bytes.
func padding(size int) string {
	kinds := []string{"old", "big", "shy", "wet", "sly"}
	animals := []string{"dog", "cat", "fox", "hen", "owl", "pig", "bee"}
	verbs := []string{"saw", "met", "fed"}
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "The %s %s %s the %s and the %s but not the %s. ",
			kinds[i%len(kinds)], animals[i%len(animals)], verbs[i%len(verbs)],
			animals[(i+2)%len(animals)], animals[(i+3)%len(animals)], animals[(i+5)%len(animals)])
	}
	return text.String()
}

// greenAndYellow returns an image of two colours that a model is unlikely to guess.
func greenAndYellow() model.Block {
	const side = 224
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.Draw(picture, picture.Bounds(), image.NewUniform(color.RGBA{R: 255, G: 255, A: 255}), image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(0, 0, side/2, side), image.NewUniform(color.RGBA{G: 160, A: 255}), image.Point{}, draw.Src)
	var data bytes.Buffer
	_ = png.Encode(&data, picture) // a buffer takes any write
	source := &model.Source{Type: "base64", MediaType: "image/png", Data: base64.StdEncoding.EncodeToString(data.Bytes())}
	return model.Block{Type: model.Image, Source: source}
}
