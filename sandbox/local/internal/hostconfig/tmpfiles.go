package hostconfig

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const maxRunDirs = 64

// runDirLine matches a line of tmpfiles.d that makes a folder in /run, and its name, mode and owner.
var runDirLine = regexp.MustCompile(`(?m)^[dD]!?[ \t]+(?:/var)?/run/(\w[\w.-]*)/?[ \t]+(\S+)[ \t]+(\S+)`)

// runDirs returns the folders in /run that packages declare for a service's user, or for all
// users. Whatever needs root would not run in a sandbox anyway.
func runDirs(root string) []string {
	names := []string{"lock"}                                                   // which the init system makes, and no package
	files, _ := filepath.Glob(filepath.Join(root, "usr/lib/tmpfiles.d/*.conf")) // the pattern is valid
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for _, match := range runDirLine.FindAllStringSubmatch(string(text), -1) {
			name, mode, owner := match[1], match[2], match[3]
			if strings.HasSuffix(mode, "777") || !slices.Contains([]string{"root", "0", "-"}, owner) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), maxRunDirs)]
}
