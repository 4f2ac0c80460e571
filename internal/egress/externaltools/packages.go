package externaltools

import (
	"context"
	_ "embed" // for packageScript
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/ids"
	"github.com/wakeful/wakeful/sandbox"
)

//go:embed packages.sh
var packageScript string

const (
	probeSandbox = "pristine"
	probeTimeout = time.Minute // also the pause after a probe that failed
)

// packages holds what is known of each provider's images.
type packages struct {
	found   sync.Map // provider and image to survey
	indexes sync.Map // tenant and URL to *indexAnswer

	probing sync.Mutex // probes take turns, since they share a sandbox's id
	retryAt map[[2]string]time.Time
}

// registries are where package managers get their packages.
type registries struct {
	hosts        []string // as HOST:PORT
	goProxies    []string // URLs, each with a final slash
	cargoConfigs []string // the URL of each index's config.json
}

// A survey holds the registries of an image's package managers.
type survey struct {
	present registries // of the managers that it has
	all     registries // also those that the other managers would use
}

// findRegistries returns the registries that a sandbox may use. An environment with packages
// or a set-up script may install any manager, and use it in the same build.
func (r *Runner) findRegistries(ctx context.Context, box store.Sandbox) registries {
	s := r.surveyImage(ctx, box)
	if r.mayGainManagers(ctx, box) {
		return s.all
	}
	return s.present
}

// mayGainManagers reports whether a sandbox's layer may bring managers that its image lacks.
// An agent program's packages count only in the build, so that the choice of a harness does not
// widen what a session reaches.
func (r *Runner) mayGainManagers(ctx context.Context, box store.Sandbox) bool {
	if box.Layer == "" {
		return false
	}
	if box.Building {
		return true
	}
	recipe, err := r.Store.Recipe(ctx, box)
	return err == nil && (recipe.Packages.Any() || recipe.Setup != "")
}

// surveyImage asks the package managers once for each image, in a separate sandbox with no
// layer. Anywhere else, an agent or a package could point them at any host.
func (r *Runner) surveyImage(ctx context.Context, box store.Sandbox) survey {
	p := &r.packages
	key := [2]string{box.Provider, box.Image}
	known, ok := p.found.Load(key)
	if !ok {
		p.probing.Lock()
		defer p.probing.Unlock()
		known, ok = p.found.Load(key)
	}
	if ok {
		return known.(survey)
	}
	if time.Now().Before(p.retryAt[key]) {
		return survey{}
	}
	output, err := runInProbeSandbox(ctx, r.Providers[box.Provider], box.Image, packageScript)
	if err != nil {
		if ctx.Err() == nil { // else the sandbox that asked has gone, and the next one asks again
			p.retryAt[key] = time.Now().Add(probeTimeout)
			r.Log.Warn("cannot ask the package managers for their hosts, so allow_package_managers covers only --package-host", "error", err)
		}
		return survey{}
	}
	s := survey{present: registriesIn(absentLine.ReplaceAllString(output, "")), all: registriesIn(output)}
	p.found.Store(key, s)
	r.Log.Info("allow_package_managers covers these hosts, beside --package-host", "hosts", s.present.hosts, "with_packages", s.all.hosts)
	return s
}

func runInProbeSandbox(ctx context.Context, provider sandbox.Provider, image, script string) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := provider.Destroy(ctx, probeSandbox); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, provider.Destroy(context.WithoutCancel(ctx), probeSandbox)) }()
	hand, err := provider.Provision(ctx, sandbox.Spec{ID: probeSandbox, Image: image})
	if err != nil {
		return "", err
	}
	defer hand.Close()
	result, err := hand.Execute(ctx, sandbox.Call{
		ID: ids.New("probe"), Session: probeSandbox, Name: "bash", Input: wire.JSON(map[string]string{"command": script}),
	})
	for _, block := range result.Content {
		output += block.Text
	}
	if result.IsError {
		err = errors.New(wire.Quote(output))
	}
	return output, err
}

var origin = regexp.MustCompile(`https?://([^\s/]*@)?[\w.-]+(:\d+)?`)

// The lines of the script's output that say more than an address.
var (
	absentLine = regexp.MustCompile(`(?m)^absent .*`)
	goLine     = regexp.MustCompile(`(?m)^(?:absent )?go (.*)`)
	cargoLine  = regexp.MustCompile(`(?m)^(?:absent )?cargo (http\S+/config\.json)$`)
)

func registriesIn(text string) registries {
	found := registries{hosts: endpointsIn(text)}
	for _, match := range goLine.FindAllStringSubmatch(text, -1) {
		for _, proxy := range strings.FieldsFunc(match[1], func(r rune) bool { return r == ',' || r == '|' }) {
			if strings.HasPrefix(proxy, "http") {
				found.goProxies = append(found.goProxies, strings.TrimSuffix(proxy, "/")+"/")
			}
		}
	}
	for _, match := range cargoLine.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(found.cargoConfigs, match[1]) {
			found.cargoConfigs = append(found.cargoConfigs, match[1])
		}
	}
	return found
}

func endpointsIn(text string) (endpoints []string) {
	for _, address := range origin.FindAllString(text, -1) {
		if host := endpoint(address); wire.CheckHostPatterns("", []string{host}) == nil {
			endpoints = append(endpoints, host)
		}
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}
