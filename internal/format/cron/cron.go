// Package cron reads five-field cron expressions, and matches them against the wall
// clock of a time zone.
//
// When the zone's clocks change, a fixed time of day still matches once. A time that the
// clocks skip matches when they jump, and a time that they repeat matches only the first time.
// A schedule for every hour, or whose minutes begin with *, is an interval, and keeps its pace
// through the change.
package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // for machines that have none
)

// A Schedule is a set of minutes.
type Schedule struct {
	minutes, hours, days, months, weekdays set

	eitherDay bool // both fields for days are restricted, so one match is enough
	interval  bool // it names no fixed time of day
}

type set uint64

const everyHour set = 1<<24 - 1

func (s set) has(n int) bool { return s&(1<<n) != 0 }

type field struct {
	name     string
	from, to int
	words    string // for the values, in order
}

var fields = [...]field{
	{"minute", 0, 59, ""},
	{"hour", 0, 23, ""},
	{"day of the month", 1, 31, ""},
	{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
	{"day of the week", 0, 7, "sun mon tue wed thu fri sat"},
}

// Parse refuses an expression that no date matches.
func Parse(expression string) (s Schedule, err error) {
	parts := strings.Fields(strings.ToLower(expression))
	if len(parts) != len(fields) {
		return s, fmt.Errorf(`must have 5 fields, not %d: minute, hour, day of the month, month and day of the week, as in "0 9 * * 1-5"`, len(parts))
	}
	for i, into := range []*set{&s.minutes, &s.hours, &s.days, &s.months, &s.weekdays} {
		for item := range strings.SplitSeq(parts[i], ",") {
			values, err := fields[i].parse(item)
			if err != nil {
				return s, fmt.Errorf("has %.30q as its %s, which %w", item, fields[i].name, err)
			}
			*into |= values
		}
	}
	s.weekdays |= s.weekdays >> 7 // 7 is Sunday too
	s.eitherDay = parts[2][0] != '*' && parts[4][0] != '*'
	s.interval = s.hours == everyHour || parts[0][0] == '*'
	if s.Next(time.Unix(0, 0).UTC()).IsZero() {
		return s, errors.New("names a day that its months do not have")
	}
	return s, nil
}

var item = regexp.MustCompile(`^(?:\*|(\w+)(?:-(\w+))?)(?:/(\d+))?$`)

func (f field) parse(text string) (values set, _ error) {
	m := item.FindStringSubmatch(text)
	if m == nil {
		return 0, errors.New("is not *, a value or a range such as 1-5, with an optional step such as /2")
	}
	from, to, step := f.from, f.to, 1
	if m[1] != "" {
		from = f.value(m[1])
	}
	if m[2] != "" {
		to = f.value(m[2])
	} else if m[1] != "" && m[3] == "" {
		to = from
	}
	if m[2] == "sun" && from > 0 {
		to = 7
	} else if m[2] == "" && f.to == 7 { // a week has only one Sunday
		to = max(min(to, 6), from)
	}
	if m[3] != "" {
		step, _ = strconv.Atoi(m[3])
	}
	switch {
	case min(from, to) < f.from || max(from, to) > f.to:
		return 0, fmt.Errorf("is not from %d to %d", f.from, f.to)
	case from > to:
		return 0, errors.New("runs backward; write it as two ranges")
	case step < 1 || step > f.to-f.from+1:
		return 0, fmt.Errorf("needs a step from 1 to %d", f.to-f.from+1)
	}
	for n := from; n <= to; n += step {
		values |= 1 << n
	}
	return values, nil
}

// value returns the number that a word stands for, or -1 if the word is not valid.
func (f field) value(word string) int {
	if i := slices.Index(strings.Fields(f.words), word); i >= 0 {
		return f.from + i
	}
	if n, err := strconv.Atoi(word); err == nil {
		return n
	}
	return -1
}

// horizon is the most years between two leap days on the same weekday.
const horizon = 40

// Next returns the first match after t on the clock of its location, or the zero time.
func (s Schedule) Next(t time.Time) time.Time {
	end := t.AddDate(horizon, 0, 1)
	for t = t.Truncate(time.Minute).Add(time.Minute); t.Before(end); {
		var skip int // minutes
		hour, minute, _ := t.Clock()
		switch {
		case !s.interval && s.wasSkippedAt(t):
			return t
		case !s.hasDay(t):
			skip = (24-hour)*60 - minute
		case !s.hours.has(hour):
			skip = 60 - minute
		case !s.minutes.has(minute), !s.interval && isRepeat(t):
			skip = 1
		default:
			return t
		}
		// Past a change of the zone's offset, the clock is not what the skip counted on.
		next := t.Add(time.Duration(skip) * time.Minute)
		if _, change := t.ZoneBounds(); change.After(t) && change.Before(next) {
			next = change
		}
		t = next
	}
	return time.Time{}
}

// lastChange returns when the clocks of t's zone last changed, and how far they went forward.
func lastChange(t time.Time) (at time.Time, forward time.Duration) {
	at, _ = t.ZoneBounds()
	_, before := at.Add(-time.Second).Zone()
	_, after := at.Zone()
	return at, time.Duration(after-before) * time.Second
}

// isRepeat reports whether the clocks have gone back, and show t's time of day for the second time.
func isRepeat(t time.Time) bool {
	at, forward := lastChange(t)
	return t.Before(at.Add(-forward))
}

// wasSkippedAt reports whether the clocks jumped over a match at the instant t.
func (s Schedule) wasSkippedAt(t time.Time) bool {
	at, forward := lastChange(t)
	if !at.Equal(t) {
		return false
	}
	_, offset := t.Zone()
	clock := t.In(time.FixedZone("", offset))
	for skipped := clock.Add(-forward); skipped.Before(clock); skipped = skipped.Add(time.Minute) {
		if s.matches(skipped) {
			return true
		}
	}
	return false
}

func (s Schedule) matches(t time.Time) bool {
	return s.hasDay(t) && s.hours.has(t.Hour()) && s.minutes.has(t.Minute())
}

func (s Schedule) hasDay(t time.Time) bool {
	day, weekday := s.days.has(t.Day()), s.weekdays.has(int(t.Weekday()))
	return s.months.has(int(t.Month())) && (day && weekday || s.eitherDay && (day || weekday))
}

// zoneName leaves out the names that stand for this machine's zone.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)

// Zone returns a time zone by its IANA name.
func Zone(name string) (*time.Location, error) {
	if zoneName.MatchString(name) && name != "Local" {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.100q is not an IANA time zone, such as Europe/Berlin or UTC", name)
}
