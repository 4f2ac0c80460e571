package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestProseThatACommentCutsIsRefused(t *testing.T) {
	t.Parallel()
	const agent = "type: agent # real\nname: reviewer # real\nmodel: scripted #real\n"
	if _, err := Parse("a.yaml", []byte(agent+"system: 'Fix issue #12 first' # real\n")); err != nil {
		t.Error(err)
	}
	for _, rest := range []string{
		"system: Fix issue #12 first",
		"description: Sorts #support",
		"metadata: {channel: team #ops\n }",
		"tools: [{type: custom, name: a, input_schema: {type: object}, description: Opens issue #1\n }]",
	} {
		_, err := Parse("a.yaml", []byte(agent+rest))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "a.yaml: line 4: ") || !strings.Contains(got, "for a comment") {
			t.Errorf("%q: got %v", rest, err)
		}
	}
}
