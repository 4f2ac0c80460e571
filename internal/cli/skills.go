package cli

import (
	"archive/zip"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"mime/multipart"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
)

func skillsCommand() *cobra.Command {
	upload := &cobra.Command{Use: "upload PATH", Short: "Upload a folder or a zip as a skill of your workspace, and print its id"}
	of := upload.Flags().String("version-of", "", "the name or id of a `skill` that this is a new version of")
	apiCommand(upload, nil, func(ctx context.Context, c *client.Client, args []string) error {
		route := client.Skills.Path
		if *of != "" {
			id, err := client.Skills.Find(ctx, c, *of)
			if err != nil {
				return err
			}
			route = client.Skills.At(id) + "/versions"
		}
		return c.PrintID(sendSkill(ctx, c, route, args[0]))
	})
	install := apiCommand(&cobra.Command{
		Use:   "install PATH",
		Short: "Install a folder or a zip for every workspace, under the name in its SKILL.md",
		Long:  "Install a skill that agents name with the type anthropic, and that every\nworkspace sees. This takes the operator's key.",
	}, nil, func(ctx context.Context, c *client.Client, args []string) error {
		installed, err := sendSkill(ctx, c, "wakeful/v1/skills", args[0])
		if err != nil {
			return err
		}
		return c.Result(terminal.Raw(installed), fmt.Sprintf(`Installed. Agents name it as {"type": "anthropic", "skill_id": %q}.`, installed.Get("id").Str))
	})
	remove := apiCommand(&cobra.Command{Use: "remove NAME", Short: "Remove an installed skill from every workspace, with all its versions"}, nil,
		func(ctx context.Context, c *client.Client, args []string) error {
			reply, err := c.Delete(ctx, "wakeful/"+client.Skills.At(args[0]))
			if err != nil {
				return err
			}
			return c.Result(terminal.Raw(reply), "Removed the skill "+terminal.Cell(args[0])+".")
		})
	return group("skills", "Upload your workspace's skills, or install them for all", `  wakeful skills upload ./house-style
  wakeful skills upload ./house-style --version-of house-style
  wakeful skills list
  wakeful skills show house-style
  wakeful skills rm house-style
  wakeful skills install ./xlsx
  wakeful skills remove xlsx`, standardCommands(client.Skills, nil, upload, install, remove)...)
}

func sendSkill(ctx context.Context, c *client.Client, route, path string) (gjson.Result, error) {
	var reply []byte
	err := c.Conn.PostForm(ctx, route, &reply, func(form *multipart.Writer) error { return packSkill(form, path) })
	return gjson.ParseBytes(reply), err
}

// packSkill writes a skill as a zip, which keeps the files' modes. A skill that is already a
// zip is sent unchanged.
func packSkill(form *multipart.Writer, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	part, err := form.CreateFormFile("files", filepath.Base(path))
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return client.CopyFile(part, path)
	}
	archive := zip.NewWriter(part)
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		header := &zip.FileHeader{Name: filepath.Base(path) + "/" + name}
		header.SetMode(info.Mode())
		file, err := archive.CreateHeader(header)
		if err != nil || !info.Mode().IsRegular() { // the server says why it takes no other
			return err
		}
		return client.CopyFile(file, filepath.Join(path, name))
	})
	return cmp.Or(err, archive.Close())
}
