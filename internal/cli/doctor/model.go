package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/launch"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire/apiclient"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	// budgetFactor multiplies the estimated cost, to leave room for a model that thinks at length.
	budgetFactor = 3

	// defaultTrialBudget is for a session whose price only the server knows.
	defaultTrialBudget client.Dollars = 50

	billionthsPerCent = 10_000_000
)

// A checkup is the conversation that `doctor --model` holds with one model. It uses real
// sessions through the public API, so that it takes the same path as a user's sessions.
type checkup struct {
	*doctor
	id     string
	prices wakeful.Config // this machine's, which a running server need not share

	// claude says that the model is known to have a prompt cache and to see
	// images, so that a lack of either is a fault of the set-up.
	claude bool

	// The image gets its own session, because the first session's context window is too small for it.
	talk, picture *trial

	code     string // what the tool returns, which the model cannot guess
	gaveCode bool   // the model has repeated it
}

// checkModel prints the estimated cost, runs each step of the checkup, and prints the actual cost.
func (d *doctor) checkModel(ctx context.Context, c *client.Client, id string) {
	u := &checkup{doctor: d, id: id, prices: wakeful.Config{Aliases: d.Settings.Aliases, Prices: d.Settings.Prices}}
	if ctx.Err() != nil {
		return
	}
	u.claude = strings.Contains(u.target(ctx, c), "claude-")

	// Seven requests in all, none of them counted as read from the cache.
	talkUsage := model.Usage{Input: int64(u.window()) * 9 / 2, Output: 1500}
	pictureUsage := model.Usage{Input: 1000, Output: 200}
	var err error
	u.talk, err = u.open(ctx, c, u.talkPlan(), talkUsage)
	if err == nil {
		defer u.talk.Discard(ctx)
		u.picture, err = u.open(ctx, c, &client.SessionPlan{Tools: []client.Fields{}}, pictureUsage)
	}
	if err != nil {
		d.recordModel(id, time.Now(), err)
		return
	}
	defer u.picture.Discard(ctx)

	u.announceCost(model.Usage{Input: talkUsage.Input + pictureUsage.Input, Output: talkUsage.Output + pictureUsage.Output})
	u.runSteps(ctx)
	u.reportCost(ctx)
}

// target returns the model's id, or the id that it points to if it is an alias.
func (u *checkup) target(ctx context.Context, c *client.Client) string {
	listed, _ := c.Get(ctx, client.ServedModels.At(u.id)) // a server need not list all that it serves
	if target, isAlias := strings.CutPrefix(listed.Get("display_name").Str, "Alias of "); isAlias {
		return target
	}
	target, _ := u.Settings.Aliases.Resolve(u.id)
	return target
}

func (u *checkup) talkPlan() *client.SessionPlan {
	return &client.SessionPlan{
		Tools:    []client.Fields{lookupTool},
		Metadata: client.Fields{"wakeful.context": string(harness.Summarize), "wakeful.context_window": fmt.Sprint(u.window())},
	}
}

// open makes a session, with a budget unless the server has no price for the model.
func (u *checkup) open(ctx context.Context, c *client.Client, p *client.SessionPlan, expected model.Usage) (*trial, error) {
	p.Model = u.id
	p.System = trialSystem
	p.Budget = defaultTrialBudget
	if cost, priced := u.prices.Cost(u.id, expected); priced {
		p.Budget = client.Dollars(max(inCents(budgetFactor*cost), 1))
	}
	v, err := openTrialSession(ctx, c, p)
	refusal, refused := errors.AsType[*apiclient.Error](err)
	if refused && refusal.Code == "model_not_budgetable" {
		p.Budget = 0
		v, err = openTrialSession(ctx, c, p)
	}
	if err != nil {
		return nil, err
	}
	t := &trial{Conversation: v, budget: p.Budget, patience: localLimit}
	if u.claude {
		t.patience = checkLimit
	}
	return t, nil
}

// inCents rounds billionths of a dollar up.
func inCents(cost int64) int64 { return (cost + billionthsPerCent - 1) / billionthsPerCent }

func (u *checkup) announceCost(expected model.Usage) {
	f := finding{Check: "cost", Status: passed}
	f.Detail = fmt.Sprintf("the conversation with %s will take about %s tokens", u.id, humanize.Comma(expected.Input+expected.Output))
	budget := u.talk.budget + u.picture.budget
	cost, priced := u.prices.Cost(u.id, expected)
	switch {
	case budget == 0:
		f.Status = warned
		f.Detail += fmt.Sprintf(", and stops after %d requests; the model's price is unknown", 2*maxTrialRequests)
		f.Fix = "give its price under prices in the server's settings file, or free for a local model; budgets need one"
	case !priced:
		f.Detail += ", at a price that only the server knows; it stops at " + budget.String()
	case cost == 0:
		f.Detail += ", which are free"
	default:
		f.Detail += fmt.Sprintf(": %s at list price, or less with a cache; it stops at %s", terminal.InDollars(inCents(cost)), budget.String())
	}
	u.report(f)
	if u.JSON { // whose findings are printed only at the end
		u.Remark("%s", f.Detail)
	}
}

// reportCost also reports on a conversation that was interrupted.
func (u *checkup) reportCost(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), client.CleanUpLimit)
	defer cancel()
	var tokens, cents int64
	priced := u.talk.budget > 0
	for _, t := range []*trial{u.talk, u.picture} {
		for _, r := range t.requests {
			tokens += promptTokens(r) + r.Output
		}
		spent, err := t.Get(ctx, client.Sessions.At(t.SessionID))
		amount := spent.Get("usage.list_cost.amount")
		priced = priced && err == nil && (amount.Exists() || len(t.requests) == 0)
		cents += amount.Int()
	}
	cost := "at an unknown price"
	if priced {
		cost = terminal.InDollars(cents) + " at list price, to the cent"
	}
	u.record("cost", fmt.Sprintf("it took %s tokens, %s", humanize.Comma(tokens), cost), nil, "")
}

// checkModelAlone runs the checkup on a temporary server, which has this machine's model
// settings and none of its data.
func (d *doctor) checkModelAlone(ctx context.Context, providers map[string]model.Provider, id string) error {
	dir, err := os.MkdirTemp("", "wakeful-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	s := d.Settings
	srv := &launch.Server{Dir: dir}
	srv.Server, err = wakeful.Open(ctx, wakeful.Config{
		DataDir: dir, Temporary: true, Logger: slog.New(slog.DiscardHandler),
		Models: providers, Aliases: s.Aliases, Prices: s.Prices, ContextWindow: s.ContextWindow,
		Sandbox: func(context.Context, string) (sandbox.Provider, error) { return noSandboxes{}, nil },
	})
	if err != nil {
		return err
	}
	if err := srv.Listen(settings.API{}, true); err != nil {
		return errors.Join(err, srv.Close())
	}
	c := &client.Client{Printer: d.Printer, Settings: &settings.Settings{DataDir: dir}, Conn: client.Embed(ctx, srv)}
	d.checkModel(ctx, c, id)
	return c.Conn.Close()
}

// noSandboxes is the provider of a server that must run no command. It lets a
// model be checked on a machine whose sandboxes are broken.
type noSandboxes struct{}

func (noSandboxes) Tools() []sandbox.Tool                 { return nil }
func (noSandboxes) Stop(context.Context, string) error    { return nil }
func (noSandboxes) Destroy(context.Context, string) error { return nil }

func (noSandboxes) Provision(context.Context, sandbox.Spec) (sandbox.Hand, error) {
	return nil, errors.ErrUnsupported
}

func (noSandboxes) Join(context.Context, string) (sandbox.Hand, error) {
	return nil, sandbox.ErrNotRunning
}
