package modeltest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/bedrock"
	"github.com/wakeful/wakeful/model/internal/modeltest"
	"github.com/wakeful/wakeful/model/vertex"
)

// Both are given their credentials, so neither turns to its cloud's chain.

func TestBedrock(t *testing.T) {
	modeltest.Run(t, modeltest.Subject{Model: "us.anthropic.claude-opus-5-6-v1", Start: func(t *testing.T, s modeltest.Setup) model.Provider {
		url := serve(t, &standin.Bedrock{Messages: standin.New(standin.Config{Respond: s.Respond}), APIKey: s.Key})
		p, err := bedrock.New(bedrock.Config{Region: "us-east-1", APIKey: s.Key, BaseURL: url, Headers: s.Headers, ByteTimeout: s.ByteTimeout, ContentTimeout: s.ContentTimeout})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}})
}

func TestVertex(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	modeltest.Run(t, modeltest.Subject{Model: "claude-opus-5-6", Start: func(t *testing.T, s modeltest.Setup) model.Provider {
		url := serve(t, &standin.Vertex{Messages: standin.New(standin.Config{Respond: s.Respond}), Project: "acme", Region: "global", Token: s.Key})
		file := filepath.Join(t.TempDir(), "credentials.json")
		if err := os.WriteFile(file, standin.VertexCredentials(url), 0o600); err != nil {
			t.Fatal(err)
		}
		p, err := vertex.New(vertex.Config{Project: "acme", CredentialsFile: file, BaseURL: url, Headers: s.Headers, ByteTimeout: s.ByteTimeout, ContentTimeout: s.ContentTimeout})
		if err != nil {
			t.Fatal(err)
		}
		return p
	}})
}
