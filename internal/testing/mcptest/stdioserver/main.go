// Command stdioserver is a real MCP server on standard input and output, built on the official
// SDK, for tests to run inside a sandbox. Its argument is the only version of MCP that it speaks.
package main

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"image/png"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// input holds the arguments of all the tools.
type input struct {
	Command string `json:"command,omitempty"`
	URL     string `json:"url,omitempty"`
	Size    int    `json:"size,omitempty"`
}

var (
	server *sdk.Server
	count  atomic.Int64
)

func main() {
	options := &sdk.ServerOptions{PageSize: 3, Instructions: "Count before you draw.", SupportedProtocolVersions: os.Args[1:]}
	server = sdk.NewServer(&sdk.Implementation{Name: "stdioserver", Version: "1"}, options)
	for _, name := range []string{"count", "ask", "hidden"} {
		addText(name, countCalls)
	}
	addText("shell", shell)
	addText("fetch", fetch)
	addText("long", func(_ context.Context, in input) (string, error) { return strings.Repeat("<", in.Size), nil })
	addText("grow", func(context.Context, input) (string, error) {
		addText("grown", countCalls)
		return "grew", nil
	})
	addText("crash", func(context.Context, input) (string, error) {
		log.Fatal("out of luck")
		return "", nil
	})
	sdk.AddTool(server, &sdk.Tool{Name: "draw"}, draw)

	fmt.Println("A banner, as many servers print.")
	if err := server.Run(context.Background(), &sdk.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

func addText(name string, run func(context.Context, input) (string, error)) {
	sdk.AddTool(server, &sdk.Tool{Name: name}, func(ctx context.Context, _ *sdk.CallToolRequest, in input) (*sdk.CallToolResult, any, error) {
		text, err := run(ctx, in)
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil, err
	})
}

func countCalls(context.Context, input) (string, error) { return fmt.Sprint(count.Add(1)), nil }

func shell(ctx context.Context, in input) (string, error) {
	output, err := exec.CommandContext(ctx, "bash", "-c", in.Command).CombinedOutput()
	return string(output), err
}

// fetch gets a URL with the token in $API_TOKEN.
func fetch(ctx context.Context, in input) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, in.URL, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", os.Getenv("API_TOKEN"))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// draw returns a square of noise, which does not compress.
func draw(_ context.Context, _ *sdk.CallToolRequest, in input) (*sdk.CallToolResult, any, error) {
	noise := image.NewGray(image.Rect(0, 0, in.Size, in.Size))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix) // it never fails
	var data bytes.Buffer
	err := png.Encode(&data, noise)
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.ImageContent{Data: data.Bytes(), MIMEType: "image/png"}}}, nil, err
}
