package price

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/wakeful/wakeful/model"
)

func TestCost(t *testing.T) {
	const none = -1
	used := model.Usage{Input: 1000, Output: 100, CacheRead: 10_000, CacheWrite: 2000}
	const opus45 = 1000*5000 + 100*25_000 + 10_000*500 + 2000*6250
	own := Table{"local/*": {}, "local/big*": New(2*dollar, 0), "local/big-1": New(dollar, 0), "claude-haiku-4-5": New(0, dollar)}
	for _, tc := range []struct {
		table Table
		id    string
		used  model.Usage
		want  int64
	}{
		{nil, "claude-opus-4-5", used, opus45},
		{nil, "claude-opus-4-5-20251101", used, opus45},
		{nil, "aws/us.anthropic.claude-opus-4-5-20251101-v1:0", used, opus45},
		{nil, "aws/arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-opus-4-6-v1", used, opus45},
		{nil, "gcp/claude-opus-4-5@20251101", used, opus45},
		{nil, "claude-opus-5-20260101", used, opus45},
		{nil, "claude-opus-5", model.Usage{Input: 1000, Output: 100, CacheRead: 10_000, Speed: model.Fast}, 1000*10_000 + 100*50_000 + 10_000*1000},
		{nil, "claude-opus-5-9", used, none},
		{nil, "local/not-claude-opus-5", used, none},
		{nil, "local/claude-opus-5-distilled", used, none},
		{nil, "scripted", used, 0},
		{nil, "scripted/claude-opus-5", used, 0},

		{nil, "claude-haiku-5-5", model.Usage{Input: 1, CacheRead: 99_998, CacheWrite: 1, Output: 10}, 100 + 999_980 + 125 + 5000},
		{nil, "claude-haiku-5-5", model.Usage{Input: 2, CacheRead: 99_998, CacheWrite: 1, Output: 10}, 5 * (200 + 999_980 + 125 + 5000)},
		{nil, "claude-opus-5", model.Usage{Input: -1}, none},
		{nil, "claude-opus-5", model.Usage{Output: math.MaxInt64}, none},

		{own, "claude-opus-4-5", used, opus45},
		{own, "local/claude-opus-4-5", used, 0},
		{own, "local/big-1", used, 13_500_000},
		{own, "local/big-2", used, 27_000_000},
		{own, "gcp/claude-haiku-4-5@20251001", used, 100_000},
	} {
		if got, ok := tc.table.Cost(tc.id, tc.used); ok != (tc.want != none) || ok && got != tc.want {
			t.Errorf("%s, %+v: got %d, %v; want %d", tc.id, tc.used, got, ok, tc.want)
		}
	}
}

func TestCostIsExactUpToTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(limit int64) int64 { return limit - random.Int64N(limit+1)>>random.IntN(40) }
	for range 10_000 {
		var rates [4]Rate
		var tokens [4]int64
		exact := new(big.Rat)
		for i := range rates {
			micro := upTo(maxDollars * dollar)
			rates[i], _ = RateOf(float64(micro) / dollar)
			tokens[i] = upTo(maxTokens)
			exact.Add(exact, new(big.Rat).Mul(big.NewRat(micro, 1000), big.NewRat(tokens[i], 1)))
		}
		p := Price{Input: rates[0], Output: rates[1], CacheRead: rates[2], CacheWrite: rates[3]}
		got, _ := p.Cost(model.Usage{Input: tokens[0], Output: tokens[1], CacheRead: tokens[2], CacheWrite: tokens[3]})
		if big.NewRat(got, 1).Cmp(exact) < 0 || big.NewRat(got-1, 1).Cmp(exact) >= 0 {
			t.Fatalf("%v at %v: got %d, want %s rounded up", tokens, rates, got, exact.FloatString(3))
		}
	}
}

func TestWhatIsNotARate(t *testing.T) {
	for _, dollars := range []float64{-1, maxDollars + 1, 1.5e-7, math.NaN(), math.Inf(1)} {
		if rate, err := RateOf(dollars); err == nil {
			t.Errorf("%v gave %d", dollars, rate)
		}
	}
}
