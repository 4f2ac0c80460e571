package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

func memoryCommand() *cobra.Command {
	get := resourceCommand(client.Memories, "get", "PATH", "Print a memory", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		memory, err := r.Fetch(ctx, c, absolutePath(args[0]))
		if err != nil {
			return err
		} else if c.JSON {
			return c.Object(memory)
		}
		return c.Content(memory.Get("content").Str)
	})
	put := resourceCommand(client.Memories, "put", "PATH [FILE]", "Write a memory, from a file or standard input", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		content, err := terminal.ReadText(ctx, append(args, "-")[1])
		if err != nil {
			return err
		}
		old, err := r.Named(ctx, c, absolutePath(args[0]))
		if err != nil {
			return err
		} else if old.Exists() {
			return c.PrintID(c.Post(ctx, r.At(old.Get("id").Str), client.Fields{"content": content}))
		}
		return c.PrintID(c.Post(ctx, r.Path, client.Fields{"path": absolutePath(args[0]), "content": content}))
	})
	forget := resourceCommand(client.Memories, "forget", "PATH", "Delete a memory, whose earlier versions stay", func(ctx context.Context, c *client.Client, r *client.Resource, args []string) error {
		id, err := r.Find(ctx, c, absolutePath(args[0]))
		if err != nil {
			return err
		}
		reply, err := c.Delete(ctx, r.At(id))
		if err != nil {
			return err
		}
		return c.Result(terminal.Raw(reply), "Deleted the memory "+terminal.Cell(absolutePath(args[0]))+".")
	})
	return group("memory", "Keep memory stores, and read and write what is in them", `  wakeful memory create notes
  echo "Prefers tabs." | wakeful memory put notes /style.md
  wakeful memory paths notes
  wakeful memory get notes /style.md
  wakeful memory forget notes /style.md
  wakeful memory list
  wakeful memory show notes
  wakeful memory rm notes`, standardCommands(client.MemoryStores, nil, createCommand(client.MemoryStores), listCommand(client.Memories, "paths"), get, put, forget)...)
}

func absolutePath(path string) string { return "/" + strings.TrimPrefix(path, "/") }
