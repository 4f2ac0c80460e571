package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
	"github.com/wakeful/wakeful/internal/hands/oci"
)

// fromFile takes from the YAML file each setting that no flag or variable has set.
func (s *Settings) fromFile() error {
	path := s.ConfigFile
	if path == "" {
		dir, _ := os.UserConfigDir()
		if dir == "" {
			return nil
		}
		path = filepath.Join(dir, "wakeful", "config.yaml")
	}
	data, err := yamlfile.Read(path)
	if s.ConfigFile == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	s.ConfigFile = path
	if err == nil {
		err = s.fromYAML(data, filepath.Dir(path))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// fromYAML reads a file that lies in dir, to which its paths are relative.
func (s *Settings) fromYAML(data []byte, dir string) error {
	root, err := yamlfile.Parse(data)
	if root == nil || err != nil {
		return err
	}
	if root.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: write each setting as `name: value`", root.Line)
	}

	seen := map[string]bool{}
	for pair := range slices.Chunk(root.Content, 2) {
		name := strings.ReplaceAll(pair[0].Value, "_", "-")
		if sections[name] != "" {
			if err := s.readSection(name, pair[1], dir); err != nil {
				return err
			}
			continue
		}
		var err error
		switch flag := s.Flags.Lookup(name); {
		case flag == nil || name == "config":
			err = errors.New("is not a setting; `wakeful serve --help` lists them")
		case seen[name]:
			err = errors.New("is set twice")
		case !flag.Changed:
			err = setFromNode(flag, pair[1], dir)
		}
		if err != nil {
			return fmt.Errorf("line %d: %q %w", pair[0].Line, pair[0].Value, err)
		}
		seen[name] = true
	}
	return nil
}

func setFromNode(flag *pflag.Flag, node *yaml.Node, dir string) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode && repeatable(flag) {
		items = node.Content
	}
	for _, item := range items {
		if d, ok := flag.Value.(*destinations); ok && item.Kind == yaml.MappingNode {
			if err := d.setFields(item); err != nil {
				return fmt.Errorf("cannot be set: line %d: %w", item.Line, err)
			}
			continue
		}
		if item.Kind != yaml.ScalarNode && repeatable(flag) {
			form, _ := pflag.UnquoteUsage(flag)
			return fmt.Errorf("must be a list, with lines such as `- %s`", form)
		}
		if item.Kind != yaml.ScalarNode {
			return errors.New("must be a single value")
		}
		if item.ShortTag() == "!!null" {
			continue
		}
		value := strings.TrimSpace(item.Value)
		if slices.Contains(pathSettings, flag.Name) || flag.Name == "sandbox-image" && oci.IsFile(value) {
			value = resolvePath(value, dir)
		}
		if err := set(flag, value); err != nil {
			return fmt.Errorf("cannot be set: %w", err)
		}
	}
	return nil
}

func resolvePath(path, dir string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
