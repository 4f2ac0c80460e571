// Package service holds Wakeful's rules: what a request or a schedule may do,
// and what is stored when it does. It knows nothing of serving HTTP.
//
// Each package below this one is named for the objects whose rules it holds.
// Two are shared by the rest: resource has the create, update, archive and
// delete that most objects have in common, and refusal has the errors that a
// client may read.
//
// A function that changes something takes a [store.Tx] and leaves the commit to
// its caller. So the API can store a reply in the same transaction as its
// effect, and the scheduler can store a run with its session. A transaction may
// run twice and must not block, so slow work, such as a download, is a separate
// step that the caller takes first.
//
// This package only connects those packages to each other.
package service

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/service/agents"
	"github.com/wakeful/wakeful/internal/service/deployments"
	"github.com/wakeful/wakeful/internal/service/dreams"
	"github.com/wakeful/wakeful/internal/service/environments"
	"github.com/wakeful/wakeful/internal/service/export"
	"github.com/wakeful/wakeful/internal/service/fork"
	"github.com/wakeful/wakeful/internal/service/input"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/service/vaults"
	"github.com/wakeful/wakeful/internal/service/wakes"
	"github.com/wakeful/wakeful/internal/service/webhook"
	"github.com/wakeful/wakeful/internal/service/workqueue"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Config holds what the services need from the rest of the server.
type Config struct {
	Store  *store.Store
	Vault  *vault.Vault
	Models model.Provider
	Log    *slog.Logger

	// Tools names the standard tools that this server can provide.
	Tools []string
	// Harnesses names the harnesses that an agent may choose.
	Harnesses []string
	// OwnDefault says that the harness of agents that choose none is not Wakeful's.
	OwnDefault bool
	// Programs holds the packages of each of those harnesses that is an agent program.
	Programs map[string]wire.Packages
	// Sandboxes holds the providers that an environment may choose. The default is "".
	Sandboxes map[string]sandbox.Provider
	// WorkdirSize is the size of the largest workdir that can be imported, in bytes.
	WorkdirSize int64

	// Priced reports whether a model has a price.
	Priced func(modelID string) bool
	// Download fetches a URL that a message names.
	Download input.Download
	// CheckWebhook returns an error if no delivery could go to a URL.
	CheckWebhook func(ctx context.Context, tenant, url string) error
}

// Services holds the services that need configuration. The others are plain functions.
type Services struct {
	Agents       *agents.Service
	Environments *environments.Service
	Credentials  *vaults.Credentials
	Endpoints    *webhook.Endpoints
	Work         *workqueue.Queue
	Wakes        *wakes.Service

	Sessions  *sessions.Service
	Hands     *sessions.Hands
	Resources *sessions.Resources
	Input     *input.Sender
	Content   *input.Fetcher

	Deployments *deployments.Service
	Scheduler   *deployments.Scheduler
	Dreams      *dreams.Service
	DreamRunner *dreams.Runner
	Forks       *fork.Service
	Imports     *export.Importer
}

// New connects the services. It starts nothing.
func New(cfg Config) Services {
	var s Services
	s.Agents = &agents.Service{
		Models: cfg.Models, Priced: cfg.Priced, Tools: cfg.Tools, Harnesses: cfg.Harnesses, OwnDefault: cfg.OwnDefault, Log: cfg.Log,
		Programs:           slices.Collect(maps.Keys(cfg.Programs)),
		ArchiveDeployments: deployments.ArchiveAllOf,
	}
	s.Environments = &environments.Service{Providers: cfg.Sandboxes}
	s.Credentials = &vaults.Credentials{Secrets: cfg.Vault}
	s.Endpoints = &webhook.Endpoints{Store: cfg.Store, Secrets: cfg.Vault, Reachable: cfg.CheckWebhook}
	s.Work = &workqueue.Queue{Store: cfg.Store}
	s.Wakes = &wakes.Service{Store: cfg.Store}

	s.Hands = &sessions.Hands{Environments: s.Environments, Programs: cfg.Programs}
	s.Resources = &sessions.Resources{Secrets: cfg.Vault}
	s.Input = &input.Sender{Models: cfg.Models}
	s.Content = &input.Fetcher{Store: cfg.Store, Download: cfg.Download}
	s.Sessions = &sessions.Service{Agents: s.Agents, Environments: s.Environments, Hands: s.Hands, Resources: s.Resources, Input: s.Input}

	s.Deployments = &deployments.Service{Sessions: s.Sessions, Content: s.Content, Secrets: cfg.Vault}
	s.Scheduler = &deployments.Scheduler{Store: cfg.Store, Deployments: s.Deployments, Log: cfg.Log}
	s.Dreams = &dreams.Service{Sessions: s.Sessions}
	s.DreamRunner = &dreams.Runner{Store: cfg.Store, Dreams: s.Dreams, Log: cfg.Log}
	s.Forks = &fork.Service{Store: cfg.Store, Secrets: cfg.Vault, Agents: s.Agents, Hands: s.Hands}
	s.Imports = &export.Importer{Store: cfg.Store, Agents: s.Agents, Forks: s.Forks, WorkdirSize: cfg.WorkdirSize}
	return s
}
