package wakeful

import "github.com/wakeful/wakeful/model"

// Cost returns the list price of a model's tokens under the configuration's
// aliases and prices, in billionths of a dollar. It reports false if the model
// has no price, or if [Open] would refuse those settings.
func (cfg Config) Cost(modelID string, usage model.Usage) (cost int64, priced bool) {
	models, err := newRouter(cfg)
	if err != nil {
		return 0, false
	}
	rates, priced := models.price(modelID)
	if !priced {
		return 0, false
	}
	return rates.Cost(usage)
}
