package modeltext

import (
	"strings"

	"github.com/wakeful/wakeful/model"
)

// Plain joins the text blocks of some content with newlines, and drops all other blocks.
func Plain(content []model.Block) string {
	var texts []string
	for _, block := range content {
		if block.Type == model.Text {
			texts = append(texts, block.Text)
		}
	}
	return strings.Join(texts, "\n")
}
