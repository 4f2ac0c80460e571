package modelapi

import "github.com/wakeful/wakeful/model"

// CountTokensPath is where the Messages API estimates a request's size.
const CountTokensPath = "/v1/messages/count_tokens"

const (
	bytesPerToken = 4

	// Media takes far fewer tokens than its size suggests. These are in bytes of text, and
	// match the weights by which the default harness compacts.
	imageWeight       = 6000
	pdfBytesPerWeight = 8
)

// CountTokens answers a request to [CountTokensPath] with an estimate.
func CountTokens(body []byte) Response {
	request, _, err := Decode(Messages, body)
	if err != nil {
		return Shape{Dialect: Messages}.Failure(&model.Error{Kind: model.Rejected, Message: err.Error()})
	}
	size := len(request.System)
	for _, tool := range request.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.InputSchema)
	}
	for _, message := range request.Messages {
		blocks, _ := message.Blocks() // Decode has just encoded them
		size += weigh(blocks)
	}
	return jsonResponse(statusOK, object{"input_tokens": size/bytesPerToken + 1})
}

// weigh returns how many bytes of text would take as many tokens as the blocks.
func weigh(blocks []model.Block) (size int) {
	for _, b := range blocks {
		size += len(b.Text) + len(thoughtOf(b)) + len(b.Name) + len(b.Input) + len(b.Data) + weigh(b.Content)
		switch {
		case b.Type == model.Image:
			size += imageWeight
		case b.Type == model.Document && b.Source.Type == "base64":
			size += imageWeight + len(b.Source.Data)/pdfBytesPerWeight
		case b.Type == model.Document:
			size += len(b.Source.Data)
		}
	}
	return size
}
