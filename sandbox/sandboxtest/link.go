package sandboxtest

import (
	"bufio"
	"cmp"
	"io"
	"path"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox"
)

// linkTests cover what passes over a sandbox's link besides calls and checkpoints.
var linkTests = []test{
	{"files go into a mount and come out of one", func(b *box) {
		const outputs = "session/outputs"
		b.spec.Mounts = []sandbox.Mount{{Name: mnt.Uploads}, {Name: outputs, Writable: true}}
		b.replace()
		dir := cmp.Or(b.link().Shelf(), mnt.Dir)
		if dir != mnt.Dir {
			b.own(dir)
		}
		b.place(upload("in", "one\n"), "one\n")
		b.prints("cat '"+path.Join(dir, mnt.Uploads, "in")+"' >'"+path.Join(dir, outputs, "out")+"'", "")

		items, _, err := b.link().List(b.ctx, outputs)
		if err != nil || len(items) != 1 || items[0].Path != "out" || items[0].Hash != upload("", "one\n").Hash {
			b.Errorf("the outputs are %+v, %v", items, err)
		}
	}},
	{"connections to the proxy come over the link", func(b *box) {
		b.link().SetNetwork(guest.Network{})
		wait := b.start(b.ctx, b.command(`exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:} && echo ping >&3 && head -n 1 <&3`))
		go func(link *guest.Link) {
			conn, err := link.Outbound().Accept() // which fails when the test closes the link
			if err != nil {
				return
			}
			defer conn.Close()
			line, _ := bufio.NewReader(conn).ReadString('\n')
			_, _ = io.WriteString(conn, "got "+line) // the command's output shows a failure
		}(b.link())
		b.await(wait).is("got ping\n")
	}},
	{"an agent program reaches its gateway, and outlives a link", testProgram},
}

// link returns the link to the guest behind the hand.
func (b *box) link() *guest.Link {
	b.Helper()
	link, ok := sandbox.As[*guest.Link](b.hand)
	if !ok {
		b.Fatalf("a %T does not lead to Wakeful's guest, so it would get no checkpoints, mounts or proxy: "+
			"a wrapper must embed sandbox.Hand, or have a method Unwrap() sandbox.Hand", b.hand)
	}
	return link
}
