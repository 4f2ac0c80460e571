package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
)

var (
	// One page holds as many webhooks as a tenant may have.
	webhooks = &client.Resource{
		Noun: "webhook", Plural: "webhooks", Path: "v1/organizations/webhooks", Prefix: "whe_", NameField: "name",
		Columns: []terminal.Column{client.IDColumn, {Title: "STATE", Path: "state"}, {Title: "EVENTS", Path: "enabled_events.#"}, {Title: "URL", Path: "url"}, {Title: "NAME", Path: "name"}},
	}
	deliveries = &client.Resource{
		Noun: "delivery", Plural: "a webhook's deliveries, the newest first", Path: "wakeful/v1/webhooks/%s/deliveries", Parent: webhooks, Prefix: "event_", IDOnly: true,
		NameField: "event.data.type",
		Columns: []terminal.Column{
			client.IDColumn, {Title: "STATE", Path: "state"}, {Title: "TRIES", Path: "attempts"}, {Title: "AT", Path: "event.created_at", Format: terminal.AsTime},
			{Title: "EVENT", Path: "event.data.type"}, {Title: "OF", Path: "event.data.id"}, {Title: "RESULT", Path: "last_result"},
		},
	}
)

func webhooksCommand() *cobra.Command {
	rotate := resourceCommand(webhooks, "rotate", "WEBHOOK", "Replace a webhook's signing secret, and print the new one", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		id, err := r.Find(ctx, c, args[0])
		if err != nil {
			return err
		}
		return postForSigningSecret(ctx, c, r.At(id)+"/regenerate_signing_secret", client.Fields{})
	})
	resend := resourceCommand(deliveries, "resend", "DELIVERY", "Send a delivery again", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		delivery, err := c.Post(ctx, r.At(args[0])+"/resend", client.Fields{})
		if err != nil {
			return err
		}
		return c.Result(terminal.Raw(delivery), "Queued again.")
	})
	cmd := group("webhooks", "Have the server call you when something happens", `  secret=$(wakeful webhooks create alerts https://hooks.example.com/agents --event session.requires_action,deployment_run.failed)
  wakeful webhooks list
  wakeful webhooks show alerts
  wakeful webhooks deliveries alerts --state failed
  wakeful webhooks resend alerts event_0sj2…
  wakeful webhooks rotate alerts
  wakeful webhooks disable alerts
  wakeful webhooks enable alerts
  wakeful webhooks rm alerts`,
		standardCommands(webhooks, nil, createWebhookCommand(), rotate, resend,
			listCommand(deliveries, "deliveries", filter{"state", "state", "only those in this `state`: pending, delivered or failed", nil}),
			switchCommand(webhooks, "enable", "Have a webhook get deliveries again", "Enabled", "", client.Fields{"state": wire.Enabled}),
			switchCommand(webhooks, "disable", "Queue no more deliveries for a webhook, and hold those that wait", "Disabled", "", client.Fields{"state": "disabled"}))...)
	cmd.Long = cmd.Short + ".\n\nThese take an admin key. Deliveries go out only while `wakeful serve` runs."
	return cmd
}

func createWebhookCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME URL", Short: "Create a webhook, and print its signing secret, which is never shown again"}
	events := cmd.Flags().StringSlice("event", nil, "the `types` to deliver, such as session.status_idled (repeatable)")
	return apiCommand(cmd, nil, func(ctx context.Context, c *client.Client, args []string) error {
		if len(*events) == 0 {
			return errors.New("name what to deliver, as in --event session.status_idled,session.requires_action")
		}
		return postForSigningSecret(ctx, c, webhooks.Path, client.Fields{"name": args[0], "url": args[1], "enabled_events": *events})
	})
}

// postForSigningSecret prints the reply's secret alone, for a script to keep.
func postForSigningSecret(ctx context.Context, c *client.Client, path string, body client.Fields) error {
	reply, err := c.PostForSecret(ctx, path, body)
	if err != nil {
		return err
	}
	return c.Result(terminal.Raw(reply), reply.Get("signing_secret").Str)
}
