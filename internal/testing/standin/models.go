package standin

import (
	"cmp"
	"errors"
	"net/http"
)

// PlainModel is a model such as a gateway serves: it has no thinking and no
// effort, and its replies are short.
const PlainModel = "plain-model"

// traits holds what a model accepts. Lists are separated by spaces.
type traits struct {
	window, maxTokens int
	minCache          int // the fewest tokens that it caches
	thinking, efforts string
	thinksUnasked     bool
	showsThinking     bool // without being asked for a summary
	bindsThinking     bool // to the conversation before it
	systemMessages    bool
	noGeo             bool // it refuses inference_geo
	fast              bool // it has a fast speed
	fastIsBeta        bool // which needs the beta header
}

var models = func() map[string]traits {
	v45 := traits{
		window: 200_000, maxTokens: 64_000, minCache: 4096,
		thinking: "enabled disabled", showsThinking: true, noGeo: true,
	}
	v46 := traits{
		window: 1_000_000, maxTokens: 128_000, minCache: 4096,
		thinking: "enabled adaptive disabled", efforts: "low medium high max", showsThinking: true,
	}
	v47 := traits{
		window: 1_000_000, maxTokens: 128_000, minCache: 2048,
		thinking: "adaptive disabled", efforts: "low medium high xhigh max",
	}
	opus45, sonnet46, opus48, opus5 := v45, v46, v47, v47
	opus45.efforts = "low medium high"
	sonnet46.minCache = 1024
	opus48.minCache = 1024
	opus48.systemMessages = true
	opus5.systemMessages = true
	opus5.minCache = 512
	opus5.thinksUnasked = true
	sonnet5, fable5, haiku55 := opus5, opus5, opus5
	sonnet5.minCache = 1024
	sonnet5.systemMessages = false
	fable5.thinking = "adaptive"
	haiku55.bindsThinking = true
	current := fable5
	current.bindsThinking = true
	opus5.fast = true
	opus5.fastIsBeta = true
	withFast := current
	withFast.fast = true

	return map[string]traits{
		PlainModel:         {window: 128_000, maxTokens: 8192, minCache: 1024},
		"claude-haiku-4-5": v45, "claude-haiku-4-5-20251001": v45,
		"claude-sonnet-4-5": v45, "claude-sonnet-4-5-20250929": v45,
		"claude-opus-4-5": opus45, "claude-opus-4-5-20251101": opus45,
		"claude-opus-4-6": v46, "claude-sonnet-4-6": sonnet46,
		"claude-opus-4-7": v47, "claude-opus-4-8": opus48,
		"claude-opus-5": opus5, "claude-sonnet-5": sonnet5, "claude-fable-5": fable5,
		"claude-opus-5-5": withFast, "claude-sonnet-5-5": current, "claude-haiku-5-5": haiku55,
		"claude-opus-5-6": current, "claude-sonnet-5-6": current,
		"claude-fable-5-1": current, "claude-fable-5-2": withFast,
	}
}()

// describe serves a model's limits. It counts as no request and no refusal.
func (s *Server) describe(w http.ResponseWriter, r *http.Request, id string) {
	t, known := models[id]
	if refusal, ok := errors.AsType[*Error](checkHeaders(r.Header, s.cfg.Key)); ok {
		refusal.write(w)
		return
	}
	if !known {
		(&Error{Status: http.StatusNotFound, Message: "model: " + id}).write(w)
		return
	}
	writeJSON(w, http.StatusOK, object{
		"type": "model", "id": id, "display_name": id,
		"max_input_tokens": cmp.Or(s.cfg.Window, t.window), "max_tokens": t.maxTokens,
	})
}
