//go:build linux

package e2e

import (
	"fmt"
	"testing"
)

func TestApplyStoresARepositorysNewToken(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	url := site.repository("project")
	site.acceptGitToken("the-new-token")
	r.serve()
	const documents = `[{type: agent, name: a, model: scripted, tools: [{type: agent_toolset_20260401}]}, {type: environment, name: e},
		{type: deployment, name: d, agent: a, environment_id: e, resources: [{type: github_repository, url: "%s", authorization_token: %s}],
		initial_events: [{type: user.message, content: [{type: text, text: "$ git -C project rev-parse --is-inside-work-tree"}]}]}]`
	r.piped(fmt.Sprintf(documents, url, "the-old-token"), 0, "apply", "-f", "-")
	r.piped(fmt.Sprintf(documents, url, "the-new-token"), 0, "apply", "-f", "-")
	equal(t, "that the repository is cloned", r.cli("deployments", "run", "d", "--wait"), "true")
}
