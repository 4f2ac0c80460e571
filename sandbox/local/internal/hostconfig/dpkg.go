package hostconfig

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const dpkgStatus = "/var/lib/dpkg/status"

// A shippedFile is a file in /etc, and its checksum in its package.
type shippedFile struct{ path, md5 string }

// distribution matches the maintainers of Debian's and Ubuntu's own packages. A company's
// package may well ship a password, as in a pip.conf for its mirror.
var distribution = regexp.MustCompile(`[@.](debian\.org|debian\.net|ubuntu\.com)>`)

// shippedFiles lists the configuration files of the distribution's packages. It is empty on a
// system without dpkg.
func shippedFiles(root string) (files []shippedFile) {
	status, _ := os.ReadFile(filepath.Join(root, dpkgStatus))
	for record := range strings.SplitSeq(string(status), "\n\n") {
		_, list, found := strings.Cut(record, "\nConffiles:\n")
		if !found || !strings.HasSuffix(field(record, "Status"), " installed") || !distribution.MatchString(field(record, "Maintainer")) {
			continue
		}
		for line := range strings.Lines(list) {
			if line[0] != ' ' {
				break
			}
			// A third word marks a file that the package no longer has.
			words := strings.Fields(line)
			if len(words) == 2 && strings.HasPrefix(words[0], "/etc/") && words[0] == filepath.Clean(words[0]) {
				files = append(files, shippedFile{words[0], words[1]})
			}
		}
	}
	return files
}

func field(record, name string) string {
	_, rest, _ := strings.Cut(record, "\n"+name+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
