//go:build !linux

package tools

import "os"

func openNoMagicLinks(path string, flag int) (*os.File, error) { return os.OpenFile(path, flag, 0o666) }
