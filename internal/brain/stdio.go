package brain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/egress/mcp"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/guest/stdiomcp"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

const maxReceipt = 100

// usesStdio reports whether an action is for MCP servers that run in the sandbox.
func usesStdio(want *harness.Execute) bool { return want.Server.URL != "" || len(want.List) > 0 }

// stdioCall rewrites a call for the guest's hidden tool.
func stdioCall(call sandbox.Call, want *harness.Execute) sandbox.Call {
	var in stdiomcp.Input
	for _, server := range want.List {
		in.List = append(in.List, stdioServer(server))
	}
	if in.List == nil {
		in.Call = &stdiomcp.Call{Server: stdioServer(want.Server), Tool: want.Name, Arguments: want.Input}
	} else {
		// A server's program may be in /mnt, so a listing syncs those folders. As a caller of
		// its own, it takes no report on them away from the model.
		call.Thread += stdiomcp.ListerSuffix
	}
	call.Name = stdiomcp.Tool
	call.Input = wire.JSON(in)
	return call
}

func stdioServer(server harness.MCPServer) stdiomcp.Server {
	command, _ := session.MCPServer{URL: server.URL}.Command()
	return stdiomcp.Server{Name: server.Name, Command: command}
}

// readStdio replaces the receipt in an outcome's result with what the servers have answered.
func (d *driver) readStdio(ctx context.Context, want *harness.Execute, o *harness.Outcome) {
	answers, notes, err := d.readAnswers(ctx, want.Sandbox, *o)
	if len(want.List) > 0 {
		o.Listings = map[string]harness.Outcome{}
		for i, server := range want.List {
			o.Listings[server.Name] = listingOf(answers.Get(strconv.Itoa(i)), err)
		}
		return
	}
	var result sandbox.Result
	if err == nil {
		result, err = mcp.StdioResult(ctx, answers.Get("0"))
	}
	if err != nil {
		o.Fault = faultOf(err)
	}
	result.Content = append(result.Content, notes...)
	o.Result = &result
}

// readAnswers returns the answers that a result has a receipt for, and the notes that the
// sandbox has added to the result.
func (d *driver) readAnswers(ctx context.Context, sandboxID string, o harness.Outcome) (answers gjson.Result, notes []model.Block, _ error) {
	content := o.Result.Content
	if len(content) == 0 || !strings.HasPrefix(content[0].Text, stdiomcp.ReceiptPrefix) || len(content[0].Text) > maxReceipt {
		said := modeltext.Plain(content)
		if strings.Contains(said, strconv.Quote(stdiomcp.Tool)) {
			return answers, nil, &mcp.Error{Message: "this sandbox cannot run MCP servers. If an earlier version of Wakeful started it, it can once it has stopped and started again"}
		}
		return answers, nil, fmt.Errorf("the sandbox answered: %.500s", said)
	}
	output, err := d.sandboxes.ReadMCPOutput(ctx, sandboxID, hands.Instance(o.Instance), content[0].Text)
	if err == nil && !json.Valid(output) {
		err = errors.New("it is not JSON")
	}
	if err != nil {
		return answers, content[1:], fmt.Errorf("the server's answer could not be read from the sandbox: %w", withoutOutageDetails(err))
	}
	return gjson.GetBytes(output, "answers"), content[1:], nil
}

func listingOf(answer gjson.Result, err error) harness.Outcome {
	var listing mcp.Listing
	if err == nil {
		listing, err = mcp.StdioListing(answer)
	}
	if err != nil {
		return harness.Outcome{Err: faultOf(err)}
	}
	o := harness.Outcome{Dropped: listing.Dropped, Instructions: listing.Instructions, DynamicTools: listing.Dynamic}
	for _, t := range listing.Tools {
		o.Tools = append(o.Tools, model.Tool{Name: t.Name, Description: t.Description, InputSchema: t.InputSchema})
	}
	return o
}

// faultOf assumes that the call may have run, unless the error says otherwise.
func faultOf(err error) *harness.Fault {
	if known, ok := errors.AsType[*mcp.Error](err); ok {
		return &harness.Fault{Message: known.Message, Sent: known.Sent}
	}
	return &harness.Fault{Message: err.Error(), Sent: true}
}
