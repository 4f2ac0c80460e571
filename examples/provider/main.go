//go:build linux

// Command provider is a Wakeful server with a sandbox provider of its own, which only
// creates, dials, stops and destroys. Its sandboxes get the tools, checkpoints, mounts
// and the proxy from Wakeful.
//
// They are plain processes with no isolation, so the server has only the model
// "scripted", which is no AI and runs the lines of a message that begin with "$ ".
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
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/scripted"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/backend"
)

func main() {
	data := flag.String("data", "provider-data", "the data `folder`, whose absolute path must be short enough for a socket's")
	listen := flag.String("listen", "127.0.0.1:7420", "the `address` to serve on")
	flag.Parse()
	log.SetOutput(io.Discard) // net/http can quote a secret there
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := serve(ctx, *data, *listen)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "provider:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context, data, listen string) error {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	cfg, err := config(data)
	if err != nil {
		return err
	}
	server, err := wakeful.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Printf("Listening on http://%s, with the key in %s/api-key\n", listener.Addr(), data)
	return server.Serve(ctx, listener)
}

func config(data string) (wakeful.Config, error) {
	script, err := scripted.New(scripted.Config{})
	return wakeful.Config{
		DataDir: data,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, nil)),
		Models:  map[string]model.Provider{"scripted": script},
		Sandbox: func(_ context.Context, dir string) (sandbox.Provider, error) {
			dir, err := filepath.Abs(dir)
			return backend.NewProvider(processes{dir: dir}), err
		},
	}, err
}
