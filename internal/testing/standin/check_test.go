package standin

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/model"
)

const (
	hi     = `{"type":"text","text":"hi"}`
	marked = `{"type":"text","text":"hi","cache_control":{"type":"ephemeral"}}`
	useA   = `{"type":"tool_use","id":"a","name":"bash","input":{}}`
	doneA  = `{"type":"tool_result","tool_use_id":"a","content":"ok"}`
	aTool  = `{"name":"t","input_schema":{"type":"object"}}`
)

func message(role string, blocks ...string) string {
	return fmt.Sprintf(`{"role":%q,"content":[%s]}`, role, strings.Join(blocks, ","))
}
func user(blocks ...string) string      { return message("user", blocks...) }
func assistant(blocks ...string) string { return message("assistant", blocks...) }

// body returns a request with further fields, each followed by a comma.
func body(fields string, messages ...string) string {
	if !strings.Contains(fields, `"model"`) {
		fields += `"model":"claude-opus-5-6",`
	}
	return `{` + fields + `"max_tokens":2000,"stream":true,"messages":[` + strings.Join(messages, ",") + `]}`
}
func chat(messages ...string) string { return body("", messages...) }
func with(fields string) string      { return body(fields+",", user(hi)) }
func withSchema(s string) string     { return with(`"tools":[{"name":"t","input_schema":` + s + `}]`) }

func picture(mediaType string, width int) string {
	var b bytes.Buffer
	if err := png.Encode(&b, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
		panic(err)
	}
	return fmt.Sprintf(`{"type":"image","source":{"type":"base64","media_type":%q,"data":%q}}`,
		mediaType, base64.StdEncoding.EncodeToString(b.Bytes()))
}

func pictures(firstWidth, n int) string {
	rest := slices.Repeat([]string{picture("image/png", 1)}, n-1)
	return chat(user(picture("image/png", firstWidth)), user(rest...))
}

func accept(t *testing.T, body string) *Request {
	t.Helper()
	req, err := Rules{}.Check([]byte(body))
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	return req
}

// thought returns a thinking block for the reply to a request.
func thought(t *testing.T, body string) string {
	t.Helper()
	return fmt.Sprintf(`{"type":"thinking","thinking":"hm","signature":%q}`, accept(t, body).Sign("hm")[0])
}

// verdict checks that body gets an error that holds want, or none if want is empty.
func verdict(t *testing.T, body, want string) {
	t.Helper()
	_, err := Rules{Window: 10_000}.Check([]byte(body))
	if _, typed := errors.AsType[*Error](err); want == "" && err != nil || want != "" && (!typed || !strings.Contains(err.Error(), want)) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestRules(t *testing.T) {
	think := thought(t, chat(user(hi)))
	for name, c := range map[string]struct{ body, want string }{
		"a tool loop":        {chat(user(hi), assistant(think, useA), user(doneA, hi)), ""},
		"split user turn":    {chat(user(hi), assistant(useA), user(doneA), user(hi)), ""},
		"string content":     {chat(`{"role":"user","content":"hi"}`), ""},
		"four marks":         {chat(user(marked, marked, marked, marked)), ""},
		"20 with one large":  {pictures(2400, 20), ""},
		"21 at the limit":    {pictures(2000, 21), ""},
		"not JSON":           {`{"model":`, "400: body: not valid JSON"},
		"not UTF-8":          {with(`"system":"` + "\xe2" + `"`), "not valid JSON in UTF-8"},
		"too large":          {strings.Repeat(" ", 32<<20+1), "413"},
		"unknown field":      {with(`"temperature":0`), "body.temperature: extra"},
		"repeated field":     {with(`"stream":true`), "appears twice"},
		"missing field":      {`{"model":"claude-opus-5-6","messages":[]}`, "max_tokens: field required"},
		"wrong type":         {with(`"system":3`), "system: must be of type"},
		"no stream":          {strings.Replace(chat(user(hi)), "true", "false", 1), "only streams"},
		"unknown model":      {with(`"model":"gpt"`), "404: model: gpt"},
		"max_tokens":         {strings.Replace(chat(user(hi)), "2000", "128001", 1), "max_tokens: 128001"},
		"no messages":        {chat(), "at least one message"},
		"unknown role":       {chat(message("robot", hi)), "must be user, assistant or system"},
		"assistant first":    {chat(assistant(hi), user(hi)), "first message"},
		"empty content":      {chat(user()), "must not be empty"},
		"blank text":         {chat(user(`{"type":"text","text":" \n"}`)), "whitespace"},
		"blank system":       {with(`"system":" "`), "system.0.text"},
		"block field":        {chat(user(`{"type":"text","text":"a","id":"x"}`)), "content.0.id: extra"},
		"block type":         {chat(user(useA)), `"tool_use" is not allowed in user`},
		"prefill":            {chat(user(hi), assistant(hi)), "must end with a user message"},
		"ends in thinking":   {chat(user(hi), assistant(think), user(hi)), "cannot end with thinking"},
		"no result":          {chat(user(hi), assistant(useA), user(hi)), "no tool_result"},
		"text before":        {chat(user(hi), assistant(useA), user(hi, doneA)), "no tool_result"},
		"one result of two":  {chat(user(hi), assistant(useA, strings.Replace(useA, `"a"`, `"b"`, 1)), user(doneA)), "after: b"},
		"no call":            {chat(user(doneA)), "answers no open tool_use"},
		"two results":        {chat(user(hi), assistant(useA), user(doneA, doneA)), "answers no open tool_use"},
		"repeated id":        {chat(user(hi), assistant(useA), user(doneA), assistant(useA), user(doneA)), "unique"},
		"bad id":             {chat(user(hi), assistant(strings.Replace(useA, `"a"`, `"a.b"`, 1))), "id: must match"},
		"nameless call":      {chat(user(hi), assistant(strings.Replace(useA, "bash", "", 1))), "name: must have"},
		"input as text":      {chat(user(hi), assistant(strings.Replace(useA, "{}", `"x"`, 1))), "input: must be of type object"},
		"empty error":        {chat(user(hi), assistant(useA), user(`{"type":"tool_result","tool_use_id":"a","is_error":true}`)), "cannot be empty"},
		"blank result":       {chat(user(hi), assistant(useA), user(strings.Replace(doneA, "ok", " ", 1))), "whitespace"},
		"tool name":          {with(`"tools":[` + strings.Replace(aTool, `"t"`, `"a.b"`, 1) + `]`), "name: must match"},
		"repeated tool":      {with(`"tools":[` + aTool + "," + aTool + `]`), "must be unique"},
		"schema type":        {withSchema(`{"type":"string"}`), `must be "object"`},
		"schema oneOf":       {withSchema(`{"type":"object","oneOf":[{}]}`), "top level"},
		"schema property":    {withSchema(`{"type":"object","properties":{"a b":{}}}`), "keys must match"},
		"invalid schema":     {withSchema(`{"type":"object","properties":{"a":{"type":"text"}}}`), "draft 2020-12"},
		"thinking off":       {with(`"thinking":{"type":"disabled"}`), `does not support "disabled"`},
		"adaptive on 4.5":    {with(`"model":"claude-haiku-4-5","thinking":{"type":"adaptive"}`), `does not support "adaptive"`},
		"budget":             {with(`"model":"claude-haiku-4-5","thinking":{"type":"enabled","budget_tokens":2000}`), "less than max_tokens"},
		"display":            {with(`"thinking":{"type":"adaptive","display":"updates"}`), "thinking.display"},
		"effort":             {with(`"model":"claude-opus-4-6","output_config":{"effort":"xhigh"}`), `effort "xhigh"`},
		"five marks":         {body(`"cache_control":{"type":"ephemeral"},`, user(marked, marked, marked, marked)), "at most 4"},
		"bad mark":           {chat(user(strings.Replace(marked, "ephemeral", "forever", 1))), "must be ephemeral"},
		"mark on thinking":   {chat(user(hi), assistant(`{"cache_control":{"type":"ephemeral"},`+think[1:], hi), user(hi)), "cache_control: extra"},
		"media type":         {chat(user(picture("image/jpeg", 1))), "the data is image/png"},
		"not base64":         {chat(user(`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"?"}}`)), "base64"},
		"not an image":       {chat(user(`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}`)), "could not process"},
		"heavy image":        {chat(user(`{"type":"image","source":{"type":"base64","media_type":"image/png","data":"` + strings.Repeat("A", 10<<20+4) + `"}}`)), "10 MB"},
		"wide image":         {chat(user(picture("image/png", 8001))), "over 8000"},
		"21 with one large":  {pictures(2400, 21), "over 2000"},
		"too many images":    {pictures(1, 601), "over 600"},
		"not a PDF":          {chat(user(`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"AAAA"}}`)), "valid PDF"},
		"cut PDF":            {chat(user(`{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"JVBERi0x"}}`)), "valid PDF"},
		"geo on 4.5":         {with(`"model":"claude-haiku-4-5","inference_geo":"us"`), "inference_geo"},
		"image in an error":  {chat(user(hi), assistant(useA), user(`{"type":"tool_result","tool_use_id":"a","is_error":true,"content":[`+picture("image/png", 1)+`]}`)), "must be text"},
		"mixed search":       {chat(user(hi), assistant(useA), user(`{"type":"tool_result","tool_use_id":"a","content":[`+hi+`,{"type":"search_result","source":"s","title":"t","content":[`+hi+`]}]}`)), "all must be"},
		"document type":      {chat(user(`{"type":"document","source":{"type":"base64","media_type":"text/csv","data":"AAAA"}}`)), "must be text/plain"},
		"system last":        {chat(user(hi), message("system", hi), message("system", marked)), ""},
		"system mid-turn":    {chat(user(hi), assistant(useA), user(doneA), message("system", hi), assistant(hi), user(hi)), ""},
		"system first":       {chat(message("system", hi), user(hi)), "must follow the user's"},
		"system in a call":   {chat(user(hi), assistant(useA), message("system", hi), user(doneA)), "must follow the user's"},
		"system, then user":  {chat(user(hi), message("system", hi), user(hi)), "must follow the user's"},
		"system on Sonnet 5": {body(`"model":"claude-sonnet-5",`, user(hi), message("system", hi)), "does not take system"},
		"overflow":           {with(`"system":"` + strings.Repeat("a", 50_000) + `"`), "prompt is too long"},
	} {
		t.Run(name, func(t *testing.T) { verdict(t, c.body, c.want) })
	}
}

func TestThinkingIsBoundToItsConversation(t *testing.T) {
	history := func(thoughts ...string) []string {
		messages := []string{user(hi)}
		for _, thought := range thoughts {
			messages = append(messages, assistant(strings.TrimPrefix(thought+","+hi, ",")), user(hi))
		}
		return messages
	}
	a := thought(t, chat(history()...))
	b := thought(t, chat(history(a)...))
	c := thought(t, chat(history(a, b)...))
	const unbound = "different conversation"

	for name, c := range map[string]struct{ body, want string }{
		"intact":          {chat(history(a, b, c)...), ""},
		"oldest dropped":  {chat(history("", b, c)...), ""},
		"newest dropped":  {chat(history(a, b, "")...), ""},
		"all dropped":     {chat(history("", "", "")...), ""},
		"marks and order": {chat(user(`{"cache_control":{"type":"ephemeral"},"text":"h\u0069","type":"text"}`), assistant(a, hi), user(hi)), ""},
		"other effort":    {body(`"output_config":{"effort":"low"},`, history(a)...), ""},
		"older model":     {body(`"model":"claude-opus-5","system":"new",`, history(a)...), ""},
		"gap":             {chat(history(a, "", c)...), unbound},
		"new system":      {body(`"system":"new",`, history(a)...), unbound},
		"new tool":        {body(`"tools":[`+aTool+`],`, history(a)...), unbound},
		"edited message":  {chat(user(hi, hi), assistant(a, hi), user(hi)), unbound},
		"edited thinking": {chat(history(strings.Replace(a, `"hm"`, `"ha"`, 1))...), "invalid `signature`"},
	} {
		t.Run(name, func(t *testing.T) { verdict(t, c.body, c.want) })
	}
}

func TestCacheAccounting(t *testing.T) {
	long := `"system":"` + strings.Repeat("a", 4000) + `",`
	grown := func(fields string, n int) *Request {
		return accept(t, body(fields, user(append(slices.Repeat([]string{hi}, n), marked)...)))
	}
	first := grown(long, 0)
	for name, c := range map[string]struct {
		next *Request
		read int
	}{
		"the same":          {first, first.Tokens},
		"within lookback":   {grown(long, 19), first.Tokens},
		"beyond lookback":   {grown(long, 20), 0},
		"with a new effort": {grown(long+`"output_config":{"effort":"low"},`, 0), 0},
	} {
		store := cache{}
		store.account(first)
		want := model.Usage{CacheRead: int64(c.read), CacheWrite: int64(c.next.Tokens - c.read)}
		if got := store.account(c.next); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	short := grown("", 0)
	if got := (cache{}).account(short); got != (model.Usage{Input: int64(short.Tokens)}) {
		t.Errorf("a short prompt was cached: %+v", got)
	}
}

func TestCheckRequest(t *testing.T) {
	req := &model.Request{Model: "any", Messages: []model.Message{{Role: model.User, Content: []json.RawMessage{[]byte(hi)}}}}
	if got, err := (Rules{}).CheckRequest(req); err != nil || got.LastUserText() != "hi" {
		t.Fatalf("got %+v, %v", got, err)
	}
	req.Messages = append(req.Messages, model.Message{Role: model.Assistant, Content: req.Messages[0].Content})
	if _, err := (Rules{}).CheckRequest(req); err == nil {
		t.Error("a prefill was accepted")
	}
	if _, err := (Rules{Paused: true}).CheckRequest(req); err != nil {
		t.Errorf("after a pause: %v", err)
	}
}
