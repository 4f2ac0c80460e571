package sandboxtest

import (
	"encoding/json"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/program"
)

// callsGateway is an agent program that makes one request, and prints the response's body.
const callsGateway = `
	address=${WAKEFUL_GATEWAY#http://}
	exec 3<>/dev/tcp/${address/://}
	printf 'POST /mcp HTTP/1.1\r\nX-Api-Key: %s\r\nContent-Length: 4\r\n\r\nping' "$WAKEFUL_GATEWAY_KEY" >&3
	tail -n 1 <&3`

// testProgram runs with the gateway on each of its two addresses.
func testProgram(b *box) {
	for _, proxied := range [][]string{nil, guest.Loopback} {
		b.link().SetNetwork(guest.Network{Proxied: proxied})
		result := b.use(program.Tool, args{"script": callsGateway}).succeeds()
		var started program.Output
		if err := json.Unmarshal([]byte(result.Content[0].Text), &started); err != nil {
			b.Fatal(err)
		}
		e := program.Exchange{Session: b.session, Process: started.Process}
		if item := b.nextItem(e); item.Text() != "ping" {
			b.Fatalf("the program began with %+v (exit: %+v)", item, item.Exit)
		}

		b.hand.Close()
		b.attach()
		e.After = 1
		e.Sends = []program.Send{{Seq: 1, Response: &program.Response{To: 1, Status: 200, Body: "pong"}}}
		if item := b.nextItem(e); item.Line != "pong" {
			b.Fatalf("the program went on with %+v (exit: %+v)", item, item.Exit)
		}
	}
}

func (b *box) nextItem(e program.Exchange) program.Item {
	b.Helper()
	batch, err := b.link().Exchange(b.ctx, e)
	if err != nil || batch.Gone {
		b.Fatalf("Exchange: %+v, %v", batch, err)
	}
	return batch.Items[0]
}
