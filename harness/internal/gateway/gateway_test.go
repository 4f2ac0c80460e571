package gateway

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/wire"
)

func FuzzMCP(f *testing.F) {
	f.Add(`{"id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}`)
	f.Add(`{"id":"a","method":"tools/call","params":{"name":"n","arguments":{"a":"\ud800"}}}`)
	f.Add(`{"method":"notifications/initialized"}`)
	f.Add(`[`)
	f.Fuzz(func(t *testing.T, body string) {
		request := Read(&program.Request{Path: MCPPath, Body: body})
		if (request.Response == nil) == (request.MCP == nil) {
			t.Fatalf("got %+v", request)
		}
		if stored := wire.JSON(request); !utf8.Valid(stored) || !json.Valid(stored) {
			t.Fatalf("the log cannot hold %s", stored)
		}
	})
}
