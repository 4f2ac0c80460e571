package price

import "github.com/wakeful/wakeful/model"

// Figures that err high for prose and images, so that a budget holds.
const (
	bytesPerToken = 3
	mediaTokens   = 4000
)

// Billable returns the usage to pay for. Every request has a prompt, so if the service
// reported no prompt tokens, Billable estimates them. Otherwise a budget would never be
// reached.
func Billable(req *model.Request, reply *model.Reply) model.Usage {
	u := reply.Usage
	if u.Input != 0 || u.CacheRead != 0 || u.CacheWrite != 0 {
		return u
	}
	prompt := len(req.System)
	for _, t := range req.Tools {
		prompt += len(t.Name) + len(t.Description) + len(t.InputSchema)
	}
	for _, m := range req.Messages {
		blocks, _ := m.Blocks() // the provider has already accepted them
		prompt += estimateBytes(blocks)
	}
	u.Input = tokensIn(prompt)
	if u.Output == 0 {
		u.Output = tokensIn(estimateBytes(reply.Content))
	}
	return u
}

func tokensIn(bytes int) int64 { return int64(bytes+bytesPerToken-1) / bytesPerToken }

func estimateBytes(blocks []model.Block) (bytes int) {
	for _, b := range blocks {
		bytes += len(b.Text) + len(b.Name) + len(b.Input) + estimateBytes(b.Content)
		switch {
		case b.Thinking != nil:
			bytes += len(*b.Thinking)
		case b.Source != nil && b.Source.Type == "base64":
			bytes += mediaTokens * bytesPerToken
		case b.Source != nil:
			bytes += len(b.Source.Data)
		}
	}
	return bytes
}
