//go:build linux

package e2e

import (
	"testing"
)

func TestARetentionThatWouldSurpriseIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for value, cause := range map[string]string{
		"6m":      "minutes or months",
		"84m":     "minutes or months",
		"59m59s":  "at least an hour",
		"-1h":     "at least an hour",
		"30":      "such as 30d",
		"200000d": "such as 30d",
	} {
		r.env["WAKEFUL_RETENTION"] = value
		server := r.wakeful("serve", "--listen", "127.0.0.1:0")
		equal(t, "whether "+value+" is accepted", server.wait() == 0, false)
		contains(t, server.stderr.String(), cause)
	}
}
