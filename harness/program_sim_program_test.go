package harness_test

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/guest/program"
)

// A simProgram is an agent program together with its guest. It does several things at once, asks
// for some calls and not for others, gives up on requests, and sometimes ignores a cancellation.
type simProgram struct {
	w  *world
	id string

	items     []program.Item
	delivered int64
	exited    bool
	whole     bool // each batch has all the items

	prompt  string // the id of the open prompt
	budget  int    // how many more things it begins for that prompt
	deaf    bool
	frozen  bool   // it takes no notice of any send, even a kill
	told    string // the last prompt
	texts   []string
	tasks   []func()
	waiting map[string]func(gjson.Result) // by the id of a request, or the number of its item

	endSeq int64 // of the item that ended the last prompt, until the log has it
}

func (p *simProgram) add(item program.Item) int64 {
	item.Seq = int64(len(p.items) + 1)
	if !p.exited {
		p.items = append(p.items, item)
	}
	return item.Seq
}

func (p *simProgram) say(format string, args ...any) int64 {
	return p.add(program.Item{Line: fmt.Sprintf(format, args...)})
}

func (p *simProgram) update(format string, args ...any) {
	p.say(`{"method":"session/update","params":{"update":{%s}}}`, fmt.Sprintf(format, args...))
}

func (p *simProgram) exit() {
	if p != nil {
		p.add(program.Item{Exit: &program.Exit{Cause: "exited with status 1"}})
		p.exited = true
	}
}

func (p *simProgram) exchange(e program.Exchange) program.Batch {
	for _, send := range e.Sends {
		if send.Seq > p.delivered+1 {
			p.w.fail("the send %d follows %d", send.Seq, p.delivered)
		}
		if send.Seq > p.delivered {
			p.delivered = send.Seq
			p.receive(send)
		}
	}
	items := p.items[e.After:]
	if !p.whole {
		items = items[:min(len(items), 1+p.w.rand.IntN(4))]
	}
	if slices.ContainsFunc(items, func(item program.Item) bool { return item.Seq == p.endSeq }) {
		p.w.said = append(p.w.said, p.texts...)
		p.texts = nil
	}
	return program.Batch{Items: items, Delivered: p.delivered}
}

func (p *simProgram) receive(send program.Send) {
	line := gjson.Parse(send.Line)
	id := line.Get("id").Raw
	if send.Response != nil {
		id = fmt.Sprint(send.Response.To)
	}
	switch method := line.Get("method").Str; {
	case p.exited, p.frozen:
	case send.Kill:
		p.exit()
	case method == "session/prompt" && p.prompt != "":
		p.w.fail("a second prompt is sent")
	case method == "session/prompt":
		p.prompt = id
		p.told = send.Line
		p.budget = 1 + p.w.rand.IntN(6)
		p.deaf = false
	case method == "session/cancel" && p.w.oneIn(3):
		p.deaf = p.prompt != ""
	case method == "session/cancel":
		p.finish("cancelled")
	case method == "session/resume" && (p.w.forgetful || p.w.oneIn(4)):
		p.say(`{"id":%s,"error":{"message":"no such session"}}`, id)
	case method != "":
		p.say(`{"id":%s,"result":{"protocolVersion":1,"sessionId":"s","agentCapabilities":{"sessionCapabilities":{"resume":{}},"mcpCapabilities":{"http":true}}}}`, id)
	case p.waiting[id] != nil:
		answered := p.waiting[id]
		delete(p.waiting, id)
		answered(line)
	}
}

func (p *simProgram) finish(reason string) {
	if p.prompt != "" {
		p.endSeq = p.say(`{"id":%s,"result":{"stopReason":%q}}`, p.prompt, reason)
	}
	p.prompt = ""
	p.tasks = nil
	clear(p.waiting)
}

func (p *simProgram) move() bool {
	switch {
	case p.exited || p.prompt == "" || p.deaf:
		return false
	case len(p.tasks) > 0:
		task := p.tasks[0]
		p.tasks = p.tasks[1:]
		task()
	case p.budget > 0:
		p.budget--
		p.begin()
	case len(p.waiting) == 0 || p.w.oneIn(100):
		p.finish("end_turn")
	default:
		return false
	}
	return true
}

func (p *simProgram) begin() {
	name := fmt.Sprintf("<%s %d>", p.id, len(p.items))
	switch p.w.rand.IntN(6) {
	case 0:
		p.texts = append(p.texts, name)
		p.update(`"sessionUpdate":"agent_message_chunk","content":{"text":%q}`, name)
	case 1:
		p.request("/mcp", `{"id":1,"method":"tools/call","params":{"name":"lookup"}}`)
	case 2, 3:
		p.request("/v1/messages", `{"model":"m","max_tokens":1,"tools":[{"name":"t","input_schema":{"type":"object"}}],"messages":[{"role":"user","content":"Hi"}]}`)
	default:
		p.call(name)
	}
}

func (p *simProgram) request(path, body string) {
	seq := p.add(program.Item{Request: &program.Request{Method: "POST", Path: path, Body: body}})
	p.waiting[fmt.Sprint(seq)] = func(gjson.Result) {}
	if p.w.oneIn(8) {
		p.tasks = append(p.tasks, func() {
			delete(p.waiting, fmt.Sprint(seq))
			p.add(program.Item{Withdrawn: seq})
		})
	}
}

func (p *simProgram) call(command string) {
	status := []string{"pending", "in_progress"}[p.w.rand.IntN(2)]
	p.update(`"sessionUpdate":"tool_call","toolCallId":%[1]q,"kind":"execute","status":%q,"rawInput":{"command":%[1]q}`, command, status)
	id := fmt.Sprintf("%q", command)
	end := func() {
		delete(p.waiting, id)
		p.update(`"sessionUpdate":"tool_call_update","toolCallId":%q,"status":"completed"`, command)
	}
	if p.w.oneIn(5) {
		p.tasks = append(p.tasks, end)
		return
	}
	p.say(`{"id":%[1]s,"method":"session/request_permission","params":{"toolCall":{"toolCallId":%[1]s},"options":[{"kind":"allow_once","optionId":"yes"}]}}`, id)
	p.waiting[id] = func(answer gjson.Result) {
		if answer.Get("result.outcome.optionId").Str == "yes" {
			p.w.ran = append(p.w.ran, command)
		}
		p.tasks = append(p.tasks, end)
	}
	if p.w.oneIn(8) {
		p.tasks = append(p.tasks, end)
	}
}
