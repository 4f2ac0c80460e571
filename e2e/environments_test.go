//go:build linux

package e2e

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
)

func TestEnvironments(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	plain := r.post("/v1/environments", obj{"name": "plain"})
	has(t, plain, obj{"config.type": "cloud", "config.networking.type": "unrestricted", "description": nil, "metadata": obj{}})
	limited := r.post("/v1/environments", obj{
		"name": "limited", "description": "One host.", "metadata": obj{"a": "1", "b": "2", "c": "3"},
		"config": obj{"type": "cloud", "networking": obj{"type": "limited", "allowed_hosts": list{"example.com"}}},
	})
	has(t, limited, obj{"config.networking.allowed_hosts": list{"example.com"}, "config.networking.allow_package_managers": false})
	plainID, limitedID := plain.Get("id").Str, limited.Get("id").Str
	path := "/v1/environments/" + limitedID
	equal(t, "the environment fetched", r.get(path).Raw, limited.Raw)

	has(t, r.post(path, obj{"name": "renamed", "metadata": obj{"a": nil, "b": ""}}),
		obj{"name": "renamed", "description": "One host.", "metadata": obj{"c": "3"}, "config.networking.type": "limited"})
	has(t, r.post(path, obj{"description": ""}), obj{"description": ""})
	has(t, r.post(path, obj{"description": nil}), obj{"description": nil})
	equal(t, "the list", r.all("/v1/environments?limit=1").ids(), []string{limitedID, plainID})

	session := obj{"agent": r.create("/v1/agents", obj{"name": "a", "model": claude}), "environment_id": limitedID}
	user := r.create("/v1/sessions", session)
	r.refuses(400, user, "DELETE "+path, nil)

	_, err := r.sdk.Beta.Environments.Archive(t.Context(), limitedID, anthropic.BetaEnvironmentArchiveParams{})
	must(t, err)
	equal(t, "the live ones", r.all("/v1/environments").ids(), []string{plainID})
	equal(t, "all of them", r.all("/v1/environments?include_archived=true").ids(), []string{limitedID, plainID})
	r.refuses(400, "archived", "POST /v1/sessions", session)
	r.refuses(400, "archived", "POST "+path, obj{"name": "again"})

	deleted, err := r.sdk.Beta.Environments.Delete(t.Context(), plainID, anthropic.BetaEnvironmentDeleteParams{})
	must(t, err)
	equal(t, "the id deleted", deleted.EnvironmentID, plainID)
	r.refuses(404, plainID, "GET /v1/environments/"+plainID, nil)
}
