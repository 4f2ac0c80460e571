package cron

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func in(t *testing.T, name string, at time.Time) time.Time {
	t.Helper()
	zone, err := Zone(name)
	if err != nil {
		t.Fatal(err)
	}
	return at.In(zone)
}

func TestTheNextRuns(t *testing.T) {
	for _, c := range []struct{ why, expression, zone, after, want string }{
		{"weekdays", "0 9 * * 1-5", "UTC", "2027-01-01T09:00:00Z", "2027-01-04T09:00:00Z 2027-01-05T09:00:00Z"},
		{"a skipped time", "30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z", "2027-03-13T02:30:00-05:00 2027-03-14T03:00:00-04:00 2027-03-15T02:30:00-04:00"},
		{"a repeated time", "30 1 * * *", "America/New_York", "2027-11-07T00:00:00Z", "2027-11-07T01:30:00-04:00 2027-11-08T01:30:00-05:00"},
		{"within a repeated hour", "30 1 * * *", "America/New_York", "2027-11-07T06:10:00Z", "2027-11-08T01:30:00-05:00"},
		{"far in the future", "30 2 * * *", "Europe/Berlin", "2060-03-27T12:00:00Z", "2060-03-28T03:00:00+02:00 2060-03-29T02:30:00+02:00"},
		{"hourly, as the clocks go back", "30 * * * *", "America/New_York", "2027-11-07T05:00:00Z", "2027-11-07T01:30:00-04:00 2027-11-07T01:30:00-05:00"},
		{"hourly, as they go forward", "30 * * * *", "America/New_York", "2027-03-14T06:00:00Z", "2027-03-14T01:30:00-05:00 2027-03-14T03:30:00-04:00"},
		{"an interval within an hour", "*/40 1 * * *", "America/New_York", "2027-11-07T05:30:00Z", "2027-11-07T01:40:00-04:00 2027-11-07T01:00:00-05:00"},
		{"a skipped midnight", "0 0,1 * * *", "America/Havana", "2027-03-13T12:00:00Z", "2027-03-14T01:00:00-04:00 2027-03-15T00:00:00-04:00"},
		{"a shift of half an hour", "15,45 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00:00Z", "2027-10-03T02:30:00+11:00 2027-10-03T02:45:00+11:00 2027-10-04T02:15:00+11:00"},
		{"7 is Sunday", "0 0 * * 7", "UTC", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"},
		{"a step from a weekday", "0 0 * * 1/2", "UTC", "2027-01-02T00:00:00Z", "2027-01-04T00:00:00Z 2027-01-06T00:00:00Z"},
		{"names", " 0\t0 * Feb SAT-sun ", "UTC", "2027-01-01T00:00:00Z", "2027-02-06T00:00:00Z 2027-02-07T00:00:00Z 2027-02-13T00:00:00Z"},
		{"either day", "0 0 13 * fri", "UTC", "2027-01-07T00:00:00Z", "2027-01-08T00:00:00Z 2027-01-13T00:00:00Z"},
		{"both days, after a star", "0 0 */2 * fri", "UTC", "2027-01-02T00:00:00Z", "2027-01-15T00:00:00Z"},
		{"a step from a value", "50/5 0 * * *", "UTC", "2027-01-01T00:00:00Z", "2027-01-01T00:50:00Z 2027-01-01T00:55:00Z 2027-01-02T00:50:00Z"},
		{"a century without a leap day", "0 0 29 2 *", "Europe/Berlin", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00+01:00"},
	} {
		s, err := Parse(c.expression)
		if err != nil {
			t.Fatal(c.why, err)
		}
		at, _ := time.Parse(time.RFC3339, c.after)
		at = in(t, c.zone, at)
		for want := range strings.FieldsSeq(c.want) {
			at = s.Next(at)
			if at.Format(time.RFC3339) != want {
				t.Errorf("%s: got %s, want %s", c.why, at.Format(time.RFC3339), want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	for expression, why := range map[string]string{
		"@daily": "5 fields, not 1", "0 0 9 * * *": "5 fields, not 6", "60 * * * *": "from 0 to 59", "* * 0 * *": "from 1 to 31",
		"* * L * *": `"l" as its day of the month`, "* * ? * 1": "is not *", "* * * * 1#2": "is not *", "1,,2 * * * *": "is not *",
		"*/0 * * * *": "step", "*/90 * * * *": "step", "* 22-2 * * *": "two ranges", "0 0 30 2 *": "do not have",
	} {
		if _, err := Parse(expression); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%q: got %v, want an error about %q", expression, err, why)
		}
	}
	for _, name := range []string{"", "Local", "localtime", "PST", "+02:00", "../UTC", "Europe", "Mars/Olympus"} {
		if _, err := Zone(name); err == nil {
			t.Errorf("%q is taken for a zone", name)
		}
	}
}

// nextOnTheClock is a slow Next for fixed times of day. It follows the latest time
// that the clock has shown, and stops when that passes a match.
func nextOnTheClock(s Schedule, after time.Time) time.Time {
	clock := func(t time.Time) time.Time {
		_, offset := t.Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	t := after.Add(-3 * time.Hour)
	for latest := clock(t); ; t = t.Add(time.Minute) {
		for latest.Before(clock(t)) {
			latest = latest.Add(time.Minute)
			if t.After(after) && s.matches(latest) {
				return t
			}
		}
	}
}

func TestEachTimeOfDayComesOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"America/Santiago", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Chatham", "Antarctica/Troll", "Asia/Beirut"}
	for range 300 {
		expression := fmt.Sprintf("%d/%d %d,23 * * %d", random.IntN(60), 1+random.IntN(60), random.IntN(4), []int{0, 6}[random.IntN(2)])
		s, err := Parse(expression)
		if err != nil {
			t.Fatal(err)
		}
		_, change := in(t, zones[random.IntN(len(zones))], time.Date(2020+random.IntN(5), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, time.UTC)).ZoneBounds()
		after := change.Add(-time.Duration(random.IntN(2000)) * time.Minute)
		want := nextOnTheClock(s, after)
		if got := s.Next(after); !got.Equal(want) {
			t.Fatalf("%q after %v: got %v, want %v", expression, after, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("*/5 1-3,7 29 feb sun")
	f.Add("0 0 31 4 *")
	f.Fuzz(func(t *testing.T, expression string) {
		after := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		if s, err := Parse(expression); err == nil && !s.Next(after).After(after) {
			t.Fatalf("%q is accepted, and never comes", expression)
		}
	})
}
