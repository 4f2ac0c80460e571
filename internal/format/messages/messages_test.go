package messages

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestVersionIsTheSDKs(t *testing.T) {
	sent := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		sent <- r.Header.Get("Anthropic-Version")
	}))
	defer server.Close()
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(server.URL), option.WithAPIKey("key"))
	if err := client.Get(t.Context(), "v1/models", nil, nil); err != nil {
		t.Fatal(err)
	}
	if got := <-sent; got != Version {
		t.Errorf("the SDK sends version %s, and we send %s", got, Version)
	}
}
