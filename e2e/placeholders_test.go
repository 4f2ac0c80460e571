//go:build linux

package e2e

import (
	"strings"
	"testing"
)

func TestASecretStaysOutOfWhatAnAgentPosts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	vault, credentials := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t", "api."+here))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	s.needs("curl")
	placeholder := strings.TrimSpace(s.sh("echo $TOKEN"))
	post := func(options string) string {
		s.sh(`curl -sS -H "Authorization: $TOKEN" ` + options + " " + site.url("api", "/echo"))
		return strings.Join(site.drain(), "\n")
	}
	const report = `-d "report: $(env | grep ^TOKEN)"`
	equal(t, "a report", post(report), "api /echo s3cr3t report: TOKEN="+placeholder)
	equal(t, "a field, by default", post("-d key=$TOKEN"), "api /echo s3cr3t key="+placeholder)

	put := []string{"vaults", "credentials", "put", vault, "TOKEN"}
	r.piped("s3cr3t", 0, append(put, "--location", "header,body")...)
	r.piped("s3cr3t", 0, put...) // a rotation keeps the location
	has(t, r.get(credentials[0]), obj{"auth.injection_location": obj{"header": true, "body": true}})
	equal(t, "a report, with the body enabled", post(report), "api /echo s3cr3t report: TOKEN="+placeholder)
	equal(t, "a field", post("-d key=$TOKEN"), "api /echo s3cr3t key=s3cr3t")
	parts := post(`-F key=$TOKEN -F "note=see $TOKEN"`)
	contains(t, parts, "\r\n\r\ns3cr3t\r\n")
	contains(t, parts, "see "+placeholder)
}

func TestAPlaceholderInAFileWorksInAFork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	vault, _ := r.serve().vaultWith(secretFor("TOKEN", "s3cr3t", "api."+here))
	parent := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})
	parent.needs("curl")
	parent.sh(`echo "Authorization: $TOKEN" > headers`)
	grandchild := parent.fork(obj{}).fork(obj{})
	grandchild.sh("true") // the first result has the fork's note
	answer := grandchild.sh("curl -sS -H @headers " + site.url("api", "/echo"))
	equal(t, "what the host got", site.drain(), []string{"api /echo s3cr3t"})
	equal(t, "the answer", answer, "api /echo "+grandchild.sh("echo $TOKEN"))
}
