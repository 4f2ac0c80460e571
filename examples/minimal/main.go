// Command minimal is a Wakeful server with a harness that is written from scratch. An agent
// chooses it with the metadata {"wakeful.harness": "minimal"}.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
)

func main() {
	data := flag.String("data", "minimal-data", "the data `folder`")
	listen := flag.String("listen", "127.0.0.1:7420", "the `address` to serve on")
	flag.Parse()
	if err := serve(*data, *listen); err != nil {
		fmt.Fprintln(os.Stderr, "minimal:", err)
		os.Exit(1)
	}
}

func serve(data, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	log.SetOutput(io.Discard) // net/http would quote there what a host sends unasked, secrets and all

	claude := anthropic.New(anthropic.Config{APIKey: os.Getenv("WAKEFUL_ANTHROPIC_API_KEY"), BaseURL: os.Getenv("WAKEFUL_ANTHROPIC_BASE_URL")})
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir:   data,
		Models:    map[string]model.Provider{"": claude},
		Harnesses: map[string]harness.Harness{"minimal": newLoop},
		Logger:    slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return err
	}
	defer server.Close()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("Listening on http://%s, with the key in %s\n", listener.Addr(), filepath.Join(data, "api-key"))
	return server.Serve(ctx, listener)
}
