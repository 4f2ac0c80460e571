package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const day = 24 * time.Hour

// retention is the value of --retention: a number of days, or a duration.
type retention time.Duration

var (
	wholeDays = regexp.MustCompile(`^(\d{1,5})d$`)
	// A reader may take 84m for seven years, and a mistake deletes sessions for good.
	minutesOrMonths = regexp.MustCompile(`^[\d.]+[mM]$`)
)

func (r *retention) Set(text string) error {
	if minutesOrMonths.MatchString(text) {
		return errors.New("m could mean minutes or months; give days, such as 180d, or hours, such as 12h")
	}
	if match := wholeDays.FindStringSubmatch(text); match != nil {
		days, err := strconv.Atoi(match[1])
		*r = retention(time.Duration(days) * day)
		return err
	}
	duration, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("give whole days, such as 30d, or hours, such as 12h")
	}
	*r = retention(duration)
	return nil
}

func (r *retention) String() string {
	duration := time.Duration(*r)
	switch {
	case duration == 0:
		return ""
	case duration%day == 0:
		return fmt.Sprintf("%dd", duration/day)
	case duration%time.Hour == 0:
		return fmt.Sprintf("%dh", duration/time.Hour)
	}
	return duration.String()
}

func (*retention) Type() string { return "duration" }

// Describe returns the text for the start-up banner.
func (r *retention) Describe() string {
	if *r == 0 {
		return "kept until you delete them"
	}
	return "deleted after " + r.String() + " without activity"
}
