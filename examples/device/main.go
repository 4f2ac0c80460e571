// Command device is a Wakeful server with a hand that is no shell: a simulated
// kettle. An environment chooses it with the metadata {"wakeful.sandbox": "kettle"}.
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
	"syscall"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/sandbox"
)

func main() {
	data := flag.String("data", "device-data", "the data `folder`")
	listen := flag.String("listen", "127.0.0.1:7420", "the `address` to serve on")
	flag.Parse()
	log.SetOutput(io.Discard) // net/http would quote there what a host sends unasked, secrets and all
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := serve(ctx, *data, *listen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "device:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context, data, listen string) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: data,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, nil)),
		Models: map[string]model.Provider{
			"": anthropic.New(anthropic.Config{APIKey: os.Getenv("WAKEFUL_ANTHROPIC_API_KEY"), BaseURL: os.Getenv("WAKEFUL_ANTHROPIC_BASE_URL")}),
		},
		Sandboxes: func(context.Context) (map[string]sandbox.Provider, error) {
			return map[string]sandbox.Provider{"kettle": new(kitchen)}, nil
		},
	})
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Printf("Listening on http://%s, with the key in %s/api-key\n", listener.Addr(), data)
	return server.Serve(ctx, listener)
}
