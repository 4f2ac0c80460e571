package mcp

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress/redact"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// maxStdioFailure leaves room for a cause, and the ends of both of a server's outputs.
const maxStdioFailure = 6000

// stdioScrubber knows no secret, since a sandbox never has one.
var stdioScrubber = scrubber{redact.Secrets(nil)}

// StdioListing reads a guest's answer to a listing, within the limits for a remote
// server. The error is an [*Error].
func StdioListing(answer gjson.Result) (Listing, error) {
	listing := answer.Get("result")
	if !listing.IsObject() {
		return Listing{}, stdioFailure(answer)
	}
	found := &catalog{
		instructions:    listing.Get("instructions").Str,
		dynamic:         listing.Get("dynamic").Bool(),
		truncatedReason: oneLine(stdioScrubber.text(listing.Get("truncated").Str)),
	}
	found.addAll(listing.Get("tools"), false)
	return found.listing(stdioScrubber), nil
}

// StdioResult reads a guest's answer to a call, as [Pool.Call] reads a remote server's.
func StdioResult(ctx context.Context, answer gjson.Result) (result sandbox.Result, err error) {
	switch {
	case answer.Get("error").Exists():
		refusal := &rpcError{new(jsonrpc.Error)}
		_ = json.Unmarshal([]byte(answer.Get("error").Raw), refusal.answer) // it is a refusal in any shape
		result = errorResult(refusal.describe(stdioScrubber))
	case answer.Get("result").IsObject():
		result, err = convert(ctx, stdioScrubber, answer.Get("result"))
	default:
		err = stdioFailure(answer)
	}
	if answer.Get("restarted").Bool() {
		note := modeltext.Aside("the MCP server had ended, and was started again for this call. What it held in memory is gone.")
		result.Content = append([]model.Block{note}, result.Content...)
	}
	return result, err
}

func stdioFailure(answer gjson.Result) *Error {
	cause := answer.Get("failure").Str
	if cause == "" {
		return &Error{Sent: true, Message: "the server's answer is not an MCP result"}
	}
	lines := strings.Split(shorten(stdioScrubber.text(cause), maxStdioFailure), "\n")
	for i, line := range lines {
		lines[i] = oneLine(line)
	}
	return &Error{Sent: answer.Get("sent").Bool(), Message: strings.Join(lines, "\n")}
}
