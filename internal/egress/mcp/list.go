package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

const (
	maxPages       = 200
	maxTools       = 2000
	maxName        = 512
	maxDescription = 32 << 10

	maxInstructions = 16 << 10
)

// List returns a server's tools. The error is an [*Error], or ctx's if that has ended.
func (p *Pool) List(ctx context.Context, s Server) (Listing, error) {
	c, err := p.acquire(s)
	if err != nil {
		return Listing{}, err
	}
	defer p.release(c)
	found, err := c.list(ctx)
	if err != nil {
		return Listing{}, failure(ctx, c.scrubber(s), err, false)
	}
	return found.listing(c.scrubber(s)), nil
}

// list retries with a new client if a reused client fails, since listing is safe to repeat. A
// server that is only busy keeps its client, and so the state of its MCP session.
func (c *conn) list(parent context.Context) (*catalog, error) {
	ctx, stop := withTimeout(parent, c.pool.limits.connect)
	defer stop()
	for first := true; ; first = false {
		cl, kept, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		found, err := cl.list(ctx)
		broken := err != nil && !isBusy(err)
		if broken && parent.Err() == nil {
			c.retire(cl)
		}
		cl.users.Done()
		if !broken || !first || !kept || ctx.Err() != nil || isUnauthorized(err) {
			return found, err
		}
	}
}

// A catalog is a server's tools as it sent them.
type catalog struct {
	tools           []listed
	truncatedReason string // why the rest was not read

	instructions string
	dynamic      bool
	headerParams map[string]headerParam
}

type listed struct {
	gjson.Result
	badHeaders bool
}

func (cl *client) list(ctx context.Context) (*catalog, error) {
	found := &catalog{instructions: cl.instructions, dynamic: cl.toolsChange, headerParams: map[string]headerParam{}}
	seen := map[string]bool{"": true}
	size := 0
	for cursor := ""; ; {
		page, err := cl.page(ctx, cursor, found)
		if err != nil {
			return nil, err
		}
		cursor = page.Get("nextCursor").Str
		size += len(page.Raw)
		switch {
		case found.truncatedReason != "" || seen[cursor]:
		case len(seen) == maxPages:
			found.truncatedReason = fmt.Sprintf("the list has more than %d pages", maxPages)
		case size > maxMessage:
			found.truncatedReason = fmt.Sprintf("the list is larger than %d MiB", maxMessage>>20)
		default:
			seen[cursor] = true
			continue
		}
		cl.headerParams.Store(&found.headerParams)
		return found, nil
	}
}

// page adds one page of tools to found.
func (cl *client) page(ctx context.Context, cursor string, found *catalog) (gjson.Result, error) {
	params := object{}
	if cursor != "" {
		params["cursor"] = cursor
	}
	page, err := cl.roundTrip(ctx, cl.newRequest(methodList, params))
	switch {
	case is[*rpcError](err) && !cl.hasTools:
		return page, nil // a server of prompts or resources only
	case err != nil:
		return page, err
	case !page.IsObject():
		return page, errNotMCP
	}
	found.addAll(page.Get("tools"), cl.stateless())
	return page, nil
}

func (c *catalog) addAll(tools gjson.Result, stateless bool) {
	for _, tool := range tools.ForEach {
		if len(c.tools) == maxTools {
			c.truncatedReason = fmt.Sprintf("the list has more than %d tools", maxTools)
			break
		}
		if tool.Type != gjson.Null {
			c.add(tool, stateless)
		}
	}
}

func (c *catalog) add(tool gjson.Result, stateless bool) {
	entry := listed{Result: tool}
	if stateless {
		params, valid := headerParamsIn(tool.Get("inputSchema").Raw)
		entry.badHeaders = !valid
		if valid && len(params.Properties) > 0 {
			c.headerParams[strings.Clone(tool.Get("name").Str)] = params
		}
	}
	c.tools = append(c.tools, entry)
}

func (c *catalog) listing(s scrubber) Listing {
	out := Listing{Dynamic: c.dynamic}
	out.Instructions = shorten(strings.TrimSpace(s.text(c.instructions)), maxInstructions)
	tools, first := map[string]Tool{}, map[string]string{}
	for _, entry := range c.tools {
		name := entry.Get("name").Str
		tool, err := entry.adapt(s)
		if raw, taken := first[name]; taken && name != "" {
			if raw == entry.Raw {
				continue // a page that came twice
			}
			err = errors.New("an earlier tool has the same name")
		} else {
			first[name] = entry.Raw
		}
		if err != nil {
			out.Dropped = append(out.Dropped, fmt.Sprintf("%s: %v", label(s.text(name)), err))
			continue
		}
		tools[name] = tool
	}
	out.Tools = slices.SortedFunc(maps.Values(tools), func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	slices.Sort(out.Dropped)
	if c.truncatedReason != "" {
		out.Dropped = append(out.Dropped, "(the remaining tools): "+c.truncatedReason)
	}
	return out
}

func label(name string) string {
	name = oneLine(name)
	if name == "" {
		return "(no name)"
	}
	return name
}

func (t listed) adapt(s scrubber) (Tool, error) {
	name, raw := t.Get("name").Str, t.Get("inputSchema").Raw
	switch {
	case name == "" || len(name) > maxName || strings.ContainsFunc(name, unicode.IsControl):
		return Tool{}, fmt.Errorf("its name must be 1 to %d bytes with no control character", maxName)
	case s.text(name) != name:
		return Tool{}, errors.New("its name holds a secret or is not UTF-8")
	case len(raw) > maxSchema:
		return Tool{}, errLargeSchema
	case t.badHeaders:
		return Tool{}, errors.New("its input schema has an invalid x-mcp-header")
	}
	schema, err := adaptSchema(s.json([]byte(raw)))
	description := shorten(s.text(t.Get("description").Str), maxDescription)
	return Tool{strings.Clone(name), strings.Clone(description), schema}, err // cloned, so that the page can be freed
}
