// Package scripted is a model that is no AI and needs no key, for trying
// Wakeful and for testing apps offline.
//
// The model "scripted" runs the lines of a message that start with "$ " as shell commands and
// answers with their output. The model "scripted/NAME" plays a YAML script. Both work out
// where they are from the request alone, so a conversation carries on across restarts, servers
// and compactions.
package scripted

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/model"
)

const shellModel = "scripted"

// Config holds a [Provider]'s settings.
type Config struct {
	Scripts []string      // YAML files; NAME.yaml is served as "scripted/NAME"
	Delay   time.Duration // the wait before each reply; zero for none
}

// A Provider is a [model.Provider] for the scripted models.
type Provider struct {
	delay   time.Duration
	scripts map[string]*script // by model id
}

var _ model.Provider = (*Provider)(nil)

// New loads the scripts. An error names the file, the line and the cause.
func New(cfg Config) (*Provider, error) {
	p := &Provider{delay: cfg.Delay, scripts: map[string]*script{}}
	paths := map[string]string{}
	for _, path := range cfg.Scripts {
		s, err := load(path)
		if err != nil {
			return nil, fmt.Errorf("script %s: %w", path, err)
		}
		id := shellModel + "/" + strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if other, ok := paths[id]; ok && other != path {
			return nil, fmt.Errorf("scripts %s and %s would both be the model %s: rename one", other, path, id)
		}
		p.scripts[id] = s
		paths[id] = path
	}
	return p, nil
}

// Generate implements [model.Provider].
func (p *Provider) Generate(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	s, ok := p.scripts[req.Model]
	if !ok && req.Model != shellModel {
		return nil, &model.Error{Kind: model.Rejected, Message: fmt.Sprintf(
			"there is no model %q: use one of %s, or start the server with --script FILE",
			req.Model, strings.Join(p.ids(), ", "))}
	}
	var r responder = &shell{tools: req.Tools}
	if ok {
		r = &player{script: s}
	}
	steps, err := respond(req.Messages, r)
	if err != nil {
		return nil, &model.Error{Kind: model.Rejected, Message: "the conversation is unreadable: " + err.Error()}
	}
	if err := wait(ctx, p.delay); err != nil {
		return nil, err
	}
	return streamReply(ctx, req, steps, onDelta)
}

// Models implements [model.Provider].
func (p *Provider) Models(context.Context) ([]model.Info, error) {
	var infos []model.Info
	for _, id := range p.ids() {
		info, _ := p.Describe(id)
		infos = append(infos, info)
	}
	return infos, nil
}

// Describe implements [model.Provider]. It describes any "scripted/" id, since
// the script may be given at a later start.
func (p *Provider) Describe(id string) (model.Info, bool) {
	display := "Scripted (no AI): runs $ commands"
	if name, ok := strings.CutPrefix(id, shellModel+"/"); ok {
		display = "Scripted (no AI): plays " + name
	} else if id != shellModel {
		return model.Info{}, false
	}
	return model.Info{
		ID:             id,
		DisplayName:    display,
		Efforts:        []string{"low", "medium", "high", "xhigh", "max"},
		DefaultEffort:  "high",
		SystemMessages: true,
	}, true
}

func (p *Provider) ids() []string {
	return append([]string{shellModel}, slices.Sorted(maps.Keys(p.scripts))...)
}
