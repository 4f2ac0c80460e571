package price

// Date is when the list was last compared with Anthropic's pricing page.
const Date = "2026-12"

const (
	dollar = 1_000_000
	cent   = dollar / 100
)

// list holds the prices that need no configuration.
var list = Table{
	"claude-fable-5-2":  claude(8*dollar, 40*dollar, 20*cent),
	"claude-fable-5-1":  claude(10*dollar, 50*dollar, 25*cent),
	"claude-fable-5":    claude(10*dollar, 50*dollar, 1*dollar),
	"claude-opus-5-6":   claude(4*dollar, 20*dollar, 20*cent), // unconfirmed: from a third party
	"claude-opus-5-5":   claude(4*dollar, 20*dollar, 20*cent),
	"claude-opus-5":     claude(5*dollar, 25*dollar, 50*cent),
	"claude-opus-4-8":   claude(5*dollar, 25*dollar, 50*cent),
	"claude-opus-4-7":   claude(5*dollar, 25*dollar, 50*cent),
	"claude-opus-4-6":   claude(5*dollar, 25*dollar, 50*cent),
	"claude-opus-4-5":   claude(5*dollar, 25*dollar, 50*cent),
	"claude-sonnet-5-6": claude(2*dollar, 10*dollar, 20*cent), // cache reads unconfirmed: the dearer of its predecessors'
	"claude-sonnet-5-5": claude(2*dollar, 10*dollar, 10*cent),
	"claude-sonnet-5":   claude(2*dollar, 10*dollar, 20*cent),
	"claude-sonnet-4-6": claude(3*dollar, 15*dollar, 30*cent),
	"claude-haiku-5-5":  claude(10*cent, 50*cent, 1*cent).withLongPromptFactor(100_000, 5),
	"claude-haiku-4-5":  claude(1*dollar, 5*dollar, 10*cent),

	"scripted":   {},
	"scripted/*": {},
}

func claude(input, output, cacheRead Rate) Price {
	p := New(input, output)
	p.CacheRead = cacheRead
	return p
}

func (p Price) withLongPromptFactor(promptTokens, factor int64) Price {
	p.longPrompt = promptTokens
	p.longFactor = factor
	return p
}
