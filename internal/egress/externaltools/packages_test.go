package externaltools

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
)

// A stalling provider starts no sandbox, and waits until its caller gives up.
type stalling struct {
	sandbox.Provider
	asked chan struct{}
}

func (stalling) Destroy(context.Context, string) error { return nil }

func (s stalling) Provision(ctx context.Context, _ sandbox.Spec) (sandbox.Hand, error) {
	s.asked <- struct{}{}
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAProbeCostsOtherSandboxesNothing(t *testing.T) {
	provider := stalling{asked: make(chan struct{})}
	w, err := New(Config{Log: slog.New(slog.DiscardHandler), Providers: map[string]sandbox.Provider{"": provider}})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"npm.example.com:443"}
	w.packages.found.Store([2]string{"", "known"}, survey{present: registries{hosts: want}})
	for range 2 {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan []string, 1)
		go func() { done <- w.findRegistries(ctx, store.Sandbox{Image: "new"}).hosts }()
		select {
		case <-provider.asked:
		case <-done:
			t.Fatal("a probe that was given up counted as a failure")
		}
		if got := w.findRegistries(t.Context(), store.Sandbox{Image: "known"}).hosts; !slices.Equal(got, want) || len(done) > 0 {
			t.Errorf("during another image's probe, got %q", got)
		}
		cancel()
		<-done
	}
}

func TestAnAgentProgramsLayerGivesASessionNoMoreRegistries(t *testing.T) {
	db, err := store.Config{Dir: t.TempDir()}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	r := &Runner{Config: Config{Store: db}}
	packages := wire.Packages{NPM: []string{"agent@1.0.0"}}
	for _, c := range []struct {
		recipe   store.Recipe
		building bool
		want     bool
	}{
		{store.Recipe{Program: &packages}, false, false},
		{store.Recipe{Program: &packages}, true, true},
		{store.Recipe{Program: &packages, Setup: "true"}, false, true},
		{store.Recipe{Packages: packages}, false, true},
	} {
		box := store.Sandbox{Building: c.building}
		err := db.Write(t.Context(), store.DefaultTenant, func(tx *store.Tx) error { return tx.ChooseLayer(&box, c.recipe) })
		if got := r.mayGainManagers(t.Context(), box); err != nil || got != c.want {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

const managersSay = "https://npm.example.com/\n*** SOURCES ***\nhttps://me:pass@go.example.com:8443,direct|http://b.example.com\n'http://b.example.com\n`https://c.example.com/config.json`"

func TestEndpointsAreFoundAndCredentialsAreNot(t *testing.T) {
	want := []string{"b.example.com:80", "c.example.com:443", "go.example.com:8443", "npm.example.com:443"}
	if got := endpointsIn(managersSay); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheFixedPartOfACrateTemplateIsAllowed(t *testing.T) {
	for template, want := range map[string]string{
		"https://static.example.com/crates":              "https://static.example.com/crates/",
		"https://s3.example.com/bucket/c-{crate}.crate":  "https://s3.example.com/bucket/",
		"https://{prefix}.example.com/{crate}":           "",
		"https://example.com{prefix}/{crate}":            "",
		"https://example.com/get?path=/{crate}/download": "",
		"": "",
	} {
		if got := baseOfTemplate(template); got != want {
			t.Errorf("%q gave %q", template, got)
		}
	}
}

func FuzzEndpointsIn(f *testing.F) {
	f.Add(managersSay)
	f.Add("https://%@a:999999 http://*.example.com")
	f.Fuzz(func(t *testing.T, text string) {
		for _, host := range endpointsIn(text) {
			if strings.Contains(host, "*") || wire.CheckHostPatterns("", []string{host}) != nil {
				t.Errorf("%q is not one host", host)
			}
		}
	})
}
