package wakeful

import (
	"cmp"
	"fmt"

	"github.com/wakeful/wakeful/internal/brain/modelid"
	"github.com/wakeful/wakeful/internal/brain/price"
)

// A Price is what a model charges, in dollars per million tokens. The zero
// Price is free.
type Price struct {
	Input, Output float64

	// CacheRead is Input by default, and CacheWrite a quarter more.
	CacheRead, CacheWrite *float64

	// FastMultiplier multiplies every rate for a request at the fast speed. It is 2 by default.
	FastMultiplier *float64
}

func priceTable(prices map[string]Price) (price.Table, error) {
	table := price.Table{}
	for pattern, given := range prices {
		err := modelid.Check(pattern)
		rate := func(dollars float64) price.Rate {
			rate, invalid := price.RateOf(dollars)
			err = cmp.Or(err, invalid)
			return rate
		}
		p := price.New(rate(given.Input), rate(given.Output))
		if given.CacheRead != nil {
			p.CacheRead = rate(*given.CacheRead)
		}
		if given.CacheWrite != nil {
			p.CacheWrite = rate(*given.CacheWrite)
		}
		if given.FastMultiplier != nil && err == nil {
			p.FastPercent, err = price.FastPercentOf(*given.FastMultiplier)
		}
		if err != nil {
			return nil, fmt.Errorf("the price of %q: %w", pattern, err)
		}
		table[pattern] = p
	}
	return table, nil
}
