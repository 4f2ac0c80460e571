package kubernetes

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/guest"
)

func TestALinkNeedsBothKeys(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{})
	r.provision(p)
	found, err := p.find(t.Context(), testSpec.ID)
	must(t, err)
	key, err := p.serverKey(t.Context())
	must(t, err)
	address := fmt.Sprint(found.Status.PodIP, ":", linkPort)

	_, err = dial(t.Context(), address, key, base64.StdEncoding.EncodeToString(newKey().Public().(ed25519.PublicKey)))
	fails(t, err, "does not have the expected key")
	_, err = dial(t.Context(), address, newKey(), found.guestKey())
	fails(t, err, "attach to the sandbox's guest")
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"no TLS":         func(c net.Conn) net.Conn { return c },
		"no certificate": func(c net.Conn) net.Conn { return tls.Client(c, &tls.Config{InsecureSkipVerify: true}) },
	} {
		conn, err := net.Dial("tcp", address)
		must(t, err)
		if _, err := guest.Attach(t.Context(), wrap(conn)); err == nil {
			t.Errorf("the guest served a link with %s", name)
		}
	}
	link, err := dial(t.Context(), address, key, found.guestKey())
	must(t, err)
	link.Close()
	if strings.Contains(r.pod().Raw, base64.StdEncoding.EncodeToString(key.Seed())[:40]) {
		t.Error("the pod holds the servers' key")
	}
}

func TestANewKeyReplacesTheRunningPods(t *testing.T) {
	r := newRig(t)
	r.node()
	p := r.open(Config{})
	old := r.provision(p)
	secret := "PATCH " + p.api.secrets() + "/" + secretName
	r.Do(secret, object{"data": object{secretField: "c2hvcnQ="}})
	_, err := p.Join(t.Context(), testSpec.ID)
	fails(t, err, "is not of 32 bytes")

	r.Do(secret, object{"data": nil})
	p.answerLimit = 0
	if r.provision(p).Instance() == old.Instance() {
		t.Error("the old hand took the new key")
	}
}
