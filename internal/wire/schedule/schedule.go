// Package schedule evaluates the cron schedule of a deployment.
package schedule

import (
	"time"

	"github.com/wakeful/wakeful/internal/format/cron"
	"github.com/wakeful/wakeful/internal/wire"
)

// upcomingRuns is how many future runs a deployment shows.
const upcomingRuns = 5

// Check returns a [wire.FieldError] if a request's schedule cannot be evaluated.
// A nil schedule is valid.
func Check(c *wire.Cron) error {
	if c == nil {
		return nil
	}
	_, err := Ticks(*c)
	return wire.Within("schedule", err)
}

// Ticks returns a function that gives the schedule's first time after any other, or
// the zero time if there is none.
func Ticks(c wire.Cron) (func(after time.Time) time.Time, error) {
	parsed, err := cron.Parse(c.Expression)
	if err != nil {
		return nil, wire.Invalid("expression", "%v", err)
	}
	zone, err := cron.Zone(c.Timezone)
	if err != nil {
		return nil, wire.Invalid("timezone", "%v", err)
	}
	return func(after time.Time) time.Time { return parsed.Next(after.In(zone)) }, nil
}

// WithUpcoming fills in a deployment's next runs, as if it were not paused, and
// returns it.
func WithUpcoming(d *wire.Deployment, now wire.Time) *wire.Deployment {
	s := d.Schedule
	if s == nil {
		return d
	}
	s.Upcoming = []wire.Time{}
	next, err := Ticks(s.Cron)
	if err != nil || d.ArchivedAt != nil {
		return d
	}
	for at := next(now.Time); !at.IsZero(); at = next(at) {
		s.Upcoming = append(s.Upcoming, wire.Time{Time: at})
		if len(s.Upcoming) == upcomingRuns {
			break
		}
	}
	return d
}
