package api

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/wire"
)

// A query hands out a request's parameters, and remembers the first bad one.
type query struct {
	values url.Values // the parameters not yet asked for
	known  []string
	err    error
}

func parseQuery(r *request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{values: values}
	if err != nil {
		q.err = refusal.Invalid("the query string cannot be read: %v", err)
	}
	delete(values, "beta") // older SDKs add it to every path
	return q
}

// done reports a bad parameter, or one that nothing asked for.
func (q *query) done() error {
	if q.err == nil && len(q.values) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(q.values)))
		return refusal.Invalid("unknown query parameter %s; this route takes %s", wire.Quote(name), cmp.Or(strings.Join(q.known, ", "), "none"))
	}
	return q.err
}

func (q *query) reject(name, format string, args ...any) {
	if q.err == nil {
		q.err = wire.Invalid(name, format, args...)
	}
}

func (q *query) take(name string) []string {
	values := q.values[name]
	delete(q.values, name)
	return values
}

func (q *query) text(name string) string {
	q.known = append(q.known, name)
	values := q.take(name)
	switch {
	case len(values) == 0:
	case len(values) > 1:
		q.reject(name, "appears twice")
	case !plainText(values[0]):
		q.reject(name, "is not text")
	default:
		return values[0]
	}
	return ""
}

func plainText(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// list returns the distinct values of a repeated parameter, with or without its brackets. If
// allowed is empty, any value is accepted.
func (q *query) list(name string, allowed ...string) []string {
	q.known = append(q.known, name+"[]")
	values := slices.Compact(slices.Sorted(slices.Values(append(q.take(name+"[]"), q.take(name)...))))
	for _, value := range values {
		if allowed != nil {
			q.allow(name+"[]", value, allowed)
		}
	}
	return values
}

func (q *query) oneOf(name string, allowed ...string) string {
	value := q.text(name)
	if value != "" {
		q.allow(name, value, allowed)
	}
	return value
}

func (q *query) allow(name, value string, allowed []string) {
	if !slices.Contains(allowed, value) {
		q.reject(name, "%s is not one of %s", wire.Quote(value), strings.Join(allowed, ", "))
	}
}

func (q *query) includeArchived() bool { return q.oneOf("include_archived", "true", "false") == "true" }

// number returns a parameter from 1 to most, or fallback if it is absent.
func (q *query) number(name string, fallback, most int) int {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		q.reject(name, "must be a whole number from 1 to %d, not %s", most, wire.Quote(text))
	}
	return n
}

// created returns the created_at bounds as an inclusive span of microseconds.
func (q *query) created() (since, until time.Time) {
	for _, op := range []string{"gte", "gt", "lte", "lt"} {
		name := "created_at[" + op + "]"
		text := q.text(name)
		if text == "" {
			continue
		}
		// The + of an offset that was not escaped arrives as a space.
		t, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "+", 1))
		if err != nil {
			q.reject(name, "must be a time such as 2030-01-31T09:00:00Z, not %s", wire.Quote(text))
		}
		if op == "gte" || op == "lt" {
			t = t.Add(-time.Nanosecond)
		}
		t = t.Truncate(time.Microsecond)
		if op[0] == 'g' && t.Add(time.Microsecond).After(since) {
			since = t.Add(time.Microsecond)
		} else if op[0] == 'l' && (until.IsZero() || t.Before(until)) {
			until = t
		}
	}
	return since, until
}
