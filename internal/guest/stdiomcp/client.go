package stdiomcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// statelessVersion is the version of MCP that has no handshake. Each of its requests
// carries what the handshake carried in earlier versions.
const statelessVersion = "2026-07-28"

// sessionVersions are the versions that begin with "initialize", the newest first.
var sessionVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

var clientInfo = object{"name": "wakeful", "version": "1"}

const (
	maxPages        = 200
	maxTools        = 2000
	maxInstructions = 32 << 10 // more than a model is shown
)

// A client speaks MCP over a conn.
type client struct {
	*conn
	stateless bool
	greeting  greeting
}

// A greeting is the result of "initialize" or "server/discover".
type greeting struct {
	Version      string   `json:"protocolVersion"`
	Versions     []string `json:"supportedVersions"`
	Instructions string   `json:"instructions"`
	Capabilities struct {
		Tools *struct {
			ListChanged bool `json:"listChanged"`
		} `json:"tools"`
	} `json:"capabilities"`
}

// handshake tries "initialize" first, because an older server may exit or stay silent at
// any other first request.
func (cl *client) handshake(ctx context.Context) error {
	params := object{"protocolVersion": sessionVersions[0], "clientInfo": clientInfo, "capabilities": object{}}
	response, _, err := cl.ask(ctx, "initialize", params)
	if err != nil {
		return err
	}
	if response.refused() {
		return cl.discover(ctx, response.Error)
	}
	_ = json.Unmarshal(response.Result, &cl.greeting) // a field of the wrong type stays empty
	if !slices.Contains(sessionVersions, cl.greeting.Version) {
		return fmt.Errorf("the server speaks a version of MCP that Wakeful does not: %.40q", cl.greeting.Version)
	}
	cl.notify(message{Method: "notifications/initialized", Params: json.RawMessage("{}")})
	return nil
}

// discover greets a server that has refused "initialize".
func (cl *client) discover(ctx context.Context, refusal json.RawMessage) error {
	cl.stateless = true
	response, _, _ := cl.ask(ctx, "server/discover", object{}) // the first refusal explains any failure
	_ = json.Unmarshal(response.Result, &cl.greeting)
	if !slices.Contains(cl.greeting.Versions, statelessVersion) {
		return fmt.Errorf("the server refused the handshake: %.500s", refusal)
	}
	return nil
}

func (cl *client) ask(ctx context.Context, method string, params object) (_ message, sent bool, _ error) {
	if cl.stateless {
		params["_meta"] = object{
			"io.modelcontextprotocol/protocolVersion":    statelessVersion,
			"io.modelcontextprotocol/clientInfo":         clientInfo,
			"io.modelcontextprotocol/clientCapabilities": object{},
		}
	}
	return cl.request(ctx, method, params)
}

// list reads the server's tools, up to room bytes of them.
func (cl *client) list(ctx context.Context, room int) (Listing, error) {
	declared := cl.greeting.Capabilities.Tools
	listing := Listing{
		Instructions: fmt.Sprintf("%.*s", maxInstructions, cl.greeting.Instructions),
		Dynamic:      declared != nil && declared.ListChanged,
	}
	size := len(encode(listing))
	params := object{}
	seen := map[string]bool{"": true}
	for range maxPages {
		response, _, err := cl.ask(ctx, "tools/list", params)
		if err != nil {
			return Listing{}, err
		}
		if response.refused() && declared == nil {
			return listing, nil // a server of prompts or resources only
		}
		var page struct {
			Tools      []json.RawMessage `json:"tools"`
			NextCursor string            `json:"nextCursor"`
		}
		if response.refused() || json.Unmarshal(response.Result, &page) != nil {
			return Listing{}, fmt.Errorf("the server did not list its tools, and answered: %.500s%.500s", response.Error, response.Result)
		}
		for _, tool := range page.Tools {
			size += len(tool) + 1
			if size > room || len(listing.Tools) == maxTools {
				listing.Truncated = fmt.Sprintf("the list has more than %d tools or %d KiB", maxTools, room>>10)
				return listing, nil
			}
			listing.Tools = append(listing.Tools, tool)
		}
		if seen[page.NextCursor] {
			return listing, nil
		}
		seen[page.NextCursor] = true
		params = object{"cursor": page.NextCursor}
	}
	listing.Truncated = fmt.Sprintf("the list has more than %d pages", maxPages)
	return listing, nil
}
