package claude

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/model"
)

// The values of a request's "thinking" field. Summaries are asked for because newer models
// return their notes between tool calls as thinking, which is otherwise empty, and because
// they show that a model that thinks for long is still working.
const (
	adaptive     = `{"type":"adaptive","display":"summarized"}`
	budgetFormat = `{"type":"enabled","budget_tokens":%d}`

	defaultBudget, minBudget = 16_000, 1024
)

var budgeted = fmt.Sprintf(budgetFormat, defaultBudget)

// plainMaxTokens is a reply size that any model behind a gateway should allow.
const plainMaxTokens = 8192

var (
	allEfforts = []string{"low", "medium", "high", "xhigh", "max"}
	noXHigh    = []string{"low", "medium", "high", "max"}
	upToHigh   = []string{"low", "medium", "high"}

	// What Bedrock and Vertex put around an id, and the date of a snapshot.
	idPrefix = regexp.MustCompile(`^(arn:.*/)?([a-z-]+\.)?anthropic\.`)
	idSuffix = regexp.MustCompile(`(-\d{8})?(-v\d+(:\w+)*)?(@\w+)?$`)

	// Ids have two forms: claude-3-5-haiku and claude-haiku-4-5.
	before4  = regexp.MustCompile(`^claude-([a-z]+-)?[1-3]\b`)
	before46 = regexp.MustCompile(`^claude-([a-z]+-)?([1-3]\b|4([-.][0-5]\b|-\d{8}|-[a-z]|$))`)
)

// A profile is what a request must know of its model.
type profile struct {
	id, name      string
	input, output int // tokens; input is 0 if it is not known
	efforts       []string
	defaultEffort string
	thinking      string
	system        bool // it takes system messages within a conversation
}

// profiles lists the known models. The first is the newest and the default.
var profiles = []profile{
	{"claude-opus-5-6", "Claude Opus 5.6", 1_000_000, 128_000, allEfforts, "medium", adaptive, true},
	{"claude-sonnet-5-6", "Claude Sonnet 5.6", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-fable-5-2", "Claude Fable 5.2", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-haiku-5-5", "Claude Haiku 5.5", 1_000_000, 128_000, allEfforts, "medium", adaptive, true},
	{"claude-opus-5-5", "Claude Opus 5.5", 1_000_000, 128_000, allEfforts, "medium", adaptive, true},
	{"claude-sonnet-5-5", "Claude Sonnet 5.5", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-fable-5-1", "Claude Fable 5.1", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-opus-5", "Claude Opus 5", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-sonnet-5", "Claude Sonnet 5", 1_000_000, 128_000, allEfforts, "high", adaptive, false},
	{"claude-fable-5", "Claude Fable 5", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-opus-4-8", "Claude Opus 4.8", 1_000_000, 128_000, allEfforts, "high", adaptive, true},
	{"claude-opus-4-7", "Claude Opus 4.7", 1_000_000, 128_000, allEfforts, "high", adaptive, false},
	{"claude-opus-4-6", "Claude Opus 4.6", 1_000_000, 128_000, noXHigh, "high", adaptive, false},
	{"claude-sonnet-4-6", "Claude Sonnet 4.6", 1_000_000, 64_000, noXHigh, "high", adaptive, false},
	{"claude-opus-4-5", "Claude Opus 4.5", 200_000, 64_000, upToHigh, "high", budgeted, false},
	{"claude-haiku-4-5", "Claude Haiku 4.5", 200_000, 64_000, nil, "", budgeted, false},
}

// fastModels lists the models that have a fast speed on Anthropic's own API.
var fastModels = []string{"claude-fable-5-2", "claude-mythos-5-2", "claude-opus-5-5", "claude-opus-5"}

// plainID returns a model's id without its date, and as Anthropic spells it.
func plainID(id string) string {
	return idSuffix.ReplaceAllString(idPrefix.ReplaceAllString(id, ""), "")
}

// lookup returns the profile to use for id, and whether id names a Claude.
func lookup(id string) (profile, bool) {
	plain := plainID(id)
	if !strings.HasPrefix(plain, "claude-") {
		return profile{id: id, output: plainMaxTokens}, false
	}
	var p profile
	switch i := slices.IndexFunc(profiles, func(p profile) bool { return p.id == plain }); {
	case i >= 0:
		p = profiles[i]
	// An older model gets the lowest limits of its generation.
	case before4.MatchString(plain):
		p = profile{input: 200_000, output: 4096}
	case before46.MatchString(plain):
		p = profile{input: 200_000, output: 32_000, thinking: budgeted}
	default:
		p = profiles[0]
		p.name = ""
		p.input = 0
	}
	p.id = id
	p.name = cmp.Or(p.name, id)
	return p, true
}

// limitedTo returns the profile with a limit on its replies, unless that is zero. A
// Claude's own limit cannot be raised.
func (p profile) limitedTo(tokens int) profile {
	isClaude := strings.HasPrefix(plainID(p.id), "claude-")
	if tokens == 0 || isClaude && tokens >= p.output {
		return p
	}
	p.output = tokens
	if p.thinking == budgeted {
		// The budget is a part of the limit, and has to leave room for the answer.
		p.thinking = ""
		if budget := min(defaultBudget, tokens/2); budget >= minBudget {
			p.thinking = fmt.Sprintf(budgetFormat, budget)
		}
	}
	return p
}

func (p *Provider) info(of profile) model.Info {
	return model.Info{
		ID:              of.id,
		DisplayName:     of.name,
		MaxInputTokens:  cmp.Or(p.cfg.Window, of.input),
		MaxOutputTokens: of.limitedTo(p.cfg.MaxOutputTokens).output,
		Efforts:         slices.Clone(of.efforts),
		DefaultEffort:   of.defaultEffort,
		NoInferenceGeo:  p.cloud != nil || before46.MatchString(plainID(of.id)),
		Fast:            p.cloud == nil && slices.Contains(fastModels, plainID(of.id)),
		SystemMessages:  of.system,
	}
}

// Models implements [model.Provider], without I/O. It lists nothing if there
// is no key, or on a [Cloud], where ids differ by region and account.
func (p *Provider) Models(context.Context) ([]model.Info, error) {
	if p.cfg.APIKey == "" {
		return nil, nil
	}
	infos := make([]model.Info, len(profiles))
	for i, known := range profiles {
		infos[i] = p.info(known)
	}
	return infos, nil
}

// Describe implements [model.Provider], for the ids of Claude only.
func (p *Provider) Describe(id string) (model.Info, bool) {
	found, ok := lookup(id)
	if !ok {
		return model.Info{}, false
	}
	return p.info(found), true
}
