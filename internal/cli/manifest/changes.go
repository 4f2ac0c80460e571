package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
)

// serverFields are the paths in an object that no document sets.
var serverFields = []string{
	"type", "id", "version", "created_at", "updated_at", "archived_at",
	"status", "paused_reason", "schedule.last_run_at", "schedule.upcoming_runs_at", "state", "disabled_reason", "signing_secret",
}

// omitted is the only field that the API omits when it is unset. All others are null.
const omitted = "budget"

// A Change is a field's old and new value. One of them is nil if the field is added or removed.
type Change struct {
	Path string          `json:"path"`
	From json.RawMessage `json:"from"`
	To   json.RawMessage `json:"to"`
}

// Compare lists the fields in which two states of an object differ. It skips fields that only
// the old state has, because a newer server may have added them.
func Compare(old, next gjson.Result) []Change {
	changes, was := []Change{}, old.Map()
	for key, value := range next.ForEach {
		changes = compare(changes, key.Str, was[key.Str], value)
	}
	if !next.Get(omitted).Exists() {
		changes = compare(changes, omitted, was[omitted], gjson.Result{})
	}
	return changes
}

func compare(changes []Change, path string, old, next gjson.Result) []Change {
	switch {
	case slices.Contains(serverFields, path):
	case path == "schedule" && old.IsObject() != next.IsObject(): // field by field, to leave the server's out
		return compare(changes, path, asObject(old), asObject(next))
	case path == "url" && old.Str != next.Str: // a webhook's, which may hold a token
		changes = append(changes, Change{path, withoutPath(old), withoutPath(next)})
	case old.IsObject() && next.IsObject():
		was, is := old.Map(), next.Map()
		for key, value := range old.ForEach {
			changes = compare(changes, path+"."+key.Str, value, is[key.Str])
		}
		for key, value := range next.ForEach {
			if !was[key.Str].Exists() {
				changes = compare(changes, path+"."+key.Str, gjson.Result{}, value)
			}
		}
	case old.IsArray() && next.IsArray():
		was, is := old.Array(), next.Array()
		// Ignoring the common suffix makes an inserted or removed item count as one change.
		for len(was) != len(is) && min(len(was), len(is)) > 0 && bytes.Equal(compact(was[len(was)-1]), compact(is[len(is)-1])) {
			was = was[:len(was)-1]
			is = is[:len(is)-1]
		}
		for i := range max(len(was), len(is)) {
			changes = compare(changes, fmt.Sprintf("%s[%d]", path, i), itemAt(was, i), itemAt(is, i))
		}
	case old.Type == gjson.String && next.Type == gjson.String && old.Str == next.Str, old.Raw == next.Raw:
	default:
		changes = append(changes, Change{path, compact(old), compact(next)})
	}
	return changes
}

func asObject(value gjson.Result) gjson.Result {
	if !value.IsObject() {
		return gjson.Parse("{}")
	}
	return value
}

func withoutPath(address gjson.Result) json.RawMessage {
	u, err := url.Parse(address.Str)
	if err != nil || u.Host == "" {
		return nil
	}
	return wire.JSON(u.Scheme + "://" + u.Host + "/…")
}

func compact(value gjson.Result) json.RawMessage {
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Get("@ugly").Raw)
}

func itemAt(items []gjson.Result, i int) gjson.Result {
	if i < len(items) {
		return items[i]
	}
	return gjson.Result{}
}

// Lines shows a change as a diff does. Of a long text it shows only the lines that differ.
func (c Change) Lines() (lines []string) {
	from, to := gjson.ParseBytes(c.From), gjson.ParseBytes(c.To)
	if strings.Contains(from.Str+to.Str, "\n") {
		split := func(text string) []string { return slices.Collect(strings.Lines(text)) }
		return append([]string{"~ " + c.Path + ":"}, diff(split(from.Str), split(to.Str))...)
	}
	if c.From != nil && (from.Type != gjson.Null || c.To == nil) {
		lines = append(lines, "- "+c.Path+": "+from.Raw)
	}
	if c.To != nil && (to.Type != gjson.Null || c.From == nil) {
		lines = append(lines, "+ "+c.Path+": "+to.Raw)
	}
	return lines
}

// diff walks both texts. Where they differ, it drops the line that does not appear again in
// the other text, or that appears later. The result is correct but not always minimal.
func diff(old, next []string) (lines []string) {
	mark := func(sign string, from *[]string) {
		lines = append(lines, "  "+sign+" "+strings.TrimSuffix((*from)[0], "\n"))
		*from = (*from)[1:]
	}
	for len(old) > 0 || len(next) > 0 {
		switch {
		case len(old) == 0:
			mark("+", &next)
		case len(next) == 0:
			mark("-", &old)
		case old[0] == next[0]:
			old = old[1:]
			next = next[1:]
		default:
			kept, known := slices.Index(next, old[0]), slices.Index(old, next[0])
			if kept < 0 || known >= 0 && known <= kept {
				mark("-", &old)
			} else {
				mark("+", &next)
			}
		}
	}
	return lines
}
