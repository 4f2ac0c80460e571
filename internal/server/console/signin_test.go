package console

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestALinkWorksOnceAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := new(Console)
		_, used, _ := strings.Cut(c.Link(), "=")
		_, late, _ := strings.Cut(c.Link(), "=")
		if !c.redeem(used) || c.redeem(used) || c.redeem("") {
			t.Error("a code did not work exactly once")
		}
		time.Sleep(linkLife)
		if c.redeem(late) {
			t.Error("an expired code worked")
		}
	})
}

func FuzzKeyID(f *testing.F) {
	const far = 1 << 40
	c := &Console{Signing: []byte("ours")}
	good := c.token("key_a", far)
	for _, token := range []string{good, good + "0", strings.Replace(good, "key_a", "key_b", 1), c.token("key_a", 1), (&Console{Signing: []byte("theirs")}).token("key_a", far), "..."} {
		f.Add(token)
	}
	f.Fuzz(func(t *testing.T, token string) {
		if id, ok := c.KeyID(token); ok != (token == good) || ok && id != "key_a" {
			t.Errorf("%q gave %q, %v", token, id, ok)
		}
	})
}
