package e2e

import (
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestClaudeThroughBedrockAndVertex(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	aws := httptest.NewServer(&standin.Bedrock{Messages: r.model, Region: "eu-west-1", KeyID: modelKey, Secret: "aws-secret"})
	t.Cleanup(aws.Close)
	vertex := &standin.Vertex{Messages: r.model, Project: "acme", Region: "us-east5", Token: modelKey}
	google := httptest.NewServer(vertex)
	t.Cleanup(google.Close)

	settings := filepath.Join(r.home, "wakeful.yaml")
	writeFile(t, filepath.Join(r.home, "google.json"), string(standin.VertexCredentials(google.URL)))
	writeFile(t, settings, fmt.Sprintf(`providers:
  aws: {type: bedrock, region: eu-west-1, base-url: %q}
  google: {type: vertex, project: acme, region: us-east5, credentials-file: google.json, base-url: %q}
`, aws.URL, google.URL))
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = ""
	r.env["AWS_ACCESS_KEY_ID"] = modelKey
	r.env["AWS_SECRET_ACCESS_KEY"] = "aws-secret"
	r.env["AWS_EC2_METADATA_DISABLED"] = "true"
	r.env["GCE_METADATA_HOST"] = google.Listener.Addr().String()
	r.serve("--config", settings)
	equal(t, "tokens fetched at start-up", vertex.Issued.Load(), 0)

	for id, served := range map[string]string{
		"aws/eu.anthropic." + claude + "-v1": claude,
		"google/claude-opus-4-5@20251101":    "claude-opus-4-5-20251101",
	} {
		s := r.sessionOn(id)
		// The sandbox has none of the server's credentials.
		contains(t, s.turn("$ echo found ${AWS_SECRET_ACCESS_KEY:-nothing}").answer(), "found nothing")
		equal(t, "the model served", r.lastRequest().Model, served)
		r.restart(syscall.SIGTERM)
		s.reconnect()
		s.stillWorks()
	}
}
