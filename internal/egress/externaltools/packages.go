package externaltools

import (
	"context"
	_ "embed" // for packageScript
	"errors"
	"regexp"
	"slices"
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
	found sync.Map // provider and image to []string

	probing sync.Mutex // probes take turns, since they share a sandbox's id
	retryAt map[[2]string]time.Time
}

// findPackageHosts returns the hosts that the package managers are set to use. It asks them
// once for each image, in a separate sandbox, because in a session's sandbox the agent could
// point them at any host.
func (r *Runner) findPackageHosts(ctx context.Context, box store.Sandbox) []string {
	p := &r.packages
	key := [2]string{box.Provider, box.Image}
	known, ok := p.found.Load(key)
	if !ok {
		p.probing.Lock()
		defer p.probing.Unlock()
		known, ok = p.found.Load(key)
	}
	if ok {
		return known.([]string)
	}
	if time.Now().Before(p.retryAt[key]) {
		return nil
	}
	output, err := runInProbeSandbox(ctx, r.Providers[box.Provider], box.Image, packageScript)
	if err != nil {
		if ctx.Err() == nil { // else the sandbox that asked has gone, and the next one asks again
			p.retryAt[key] = time.Now().Add(probeTimeout)
			r.Log.Warn("cannot ask the package managers for their hosts, so allow_package_managers covers only --package-host", "error", err)
		}
		return nil
	}
	hosts := endpointsIn(output)
	p.found.Store(key, hosts)
	r.Log.Info("allow_package_managers covers these hosts, beside --package-host", "hosts", hosts)
	return hosts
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

func endpointsIn(text string) (endpoints []string) {
	for _, address := range origin.FindAllString(text, -1) {
		if host := endpoint(address); wire.CheckHostPatterns("", []string{host}) == nil {
			endpoints = append(endpoints, host)
		}
	}
	slices.Sort(endpoints)
	return slices.Compact(endpoints)
}
