package mnt

import (
	"os"

	"golang.org/x/sys/unix"
)

func syncDisk(root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
