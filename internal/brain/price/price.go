// Package price turns tokens into list cost, in whole billionths of a dollar
// and with no floating point on the way.
package price

import (
	"fmt"
	"math"
	"regexp"

	"github.com/wakeful/wakeful/internal/brain/modelid"
	"github.com/wakeful/wakeful/model"
)

// These limits keep a request's cost within an int64.
const (
	maxDollars = 10_000      // for a million tokens
	maxTokens  = 100_000_000 // of one kind, in one request
	maxFast    = 10          // times the standard price
)

// A Rate is what a million tokens cost, in millionths of a dollar.
type Rate int64

// RateOf converts dollars per million tokens.
func RateOf(dollars float64) (Rate, error) {
	rate := math.Round(dollars * dollar)
	if !(dollars >= 0 && dollars <= maxDollars) || math.Abs(rate-dollars*dollar) > 1e-3 {
		return 0, fmt.Errorf("%v is not a price: give dollars per million tokens, from 0 to %d, with at most 6 decimals", dollars, maxDollars)
	}
	return Rate(rate), nil
}

// FastPercentOf converts a multiple of the standard price.
func FastPercentOf(multiple float64) (int64, error) {
	percent := math.Round(multiple * 100)
	if !(multiple >= 1 && multiple <= maxFast) || math.Abs(percent-multiple*100) > 1e-6 {
		return 0, fmt.Errorf("%v is not a multiple for the fast speed: give one from 1 to %d, with at most 2 decimals", multiple, maxFast)
	}
	return int64(percent), nil
}

// A Price is what a model charges.
type Price struct {
	Input, Output, CacheRead, CacheWrite Rate

	// FastPercent is what the fast speed costs, as a percentage of the standard price.
	FastPercent int64

	// A prompt of more than longPrompt tokens multiplies every rate.
	longPrompt, longFactor int64
}

// New returns a price with no discount for reading the cache, and Anthropic's
// surcharge of a quarter for writing it, so that a budget errs on the safe side.
// The fast speed costs double, as in each price that Anthropic lists for it.
func New(input, output Rate) Price {
	return Price{Input: input, Output: output, CacheRead: input, CacheWrite: (input*5 + 3) / 4, FastPercent: 200}
}

// Cost returns the cost of one request in billionths of a dollar, rounded up.
// It fails for counts that no request can have.
func (p Price) Cost(u model.Usage) (int64, bool) {
	if min(u.Input, u.Output, u.CacheRead, u.CacheWrite) < 0 || max(u.Input, u.Output, u.CacheRead, u.CacheWrite) > maxTokens {
		return 0, false
	}
	pico := u.Input*int64(p.Input) + u.Output*int64(p.Output) + u.CacheRead*int64(p.CacheRead) + u.CacheWrite*int64(p.CacheWrite)
	if p.longPrompt > 0 && u.Input+u.CacheRead+u.CacheWrite > p.longPrompt {
		pico *= p.longFactor
	}
	nano := (pico + 999) / 1000
	if u.Speed == model.Fast {
		nano = (nano*p.FastPercent + 99) / 100
	}
	return nano, true
}

// A Table holds prices by [modelid] pattern, which extend and override the list
// of [Date]. The zero Table is that list alone.
type Table map[string]Price

// claudeID finds the family in the ids of dated models, Bedrock and Vertex, as in
// bedrock/us.anthropic.claude-opus-4-5-20251101-v1:0 and vertex/claude-opus-4-5@20251101.
var claudeID = regexp.MustCompile(`(?:^|[/.])(claude-[a-z]+(?:-\d{1,2}){1,2})(?:[-@]\d{8})?(?:-v\d+(?::\d+)?)?$`)

// Find returns a model's own price, or else its family's.
func (t Table) Find(modelID string) (Price, bool) {
	names := []string{modelID}
	if found := claudeID.FindStringSubmatch(modelID); found != nil {
		names = append(names, found[1])
	}
	for _, table := range []Table{t, list} {
		for _, name := range names {
			if key, ok := modelid.Match(table, name); ok {
				return table[key], true
			}
		}
	}
	return Price{}, false
}

// Cost is [Price.Cost] for a model. It fails if the model has no price.
func (t Table) Cost(modelID string, u model.Usage) (int64, bool) {
	if p, ok := t.Find(modelID); ok {
		return p.Cost(u)
	}
	return 0, false
}
