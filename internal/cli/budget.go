package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tidwall/gjson"
)

// dollars is a flag such as 2.50. It holds cents.
type dollars int64

var dollarsForm = regexp.MustCompile(`^\$?(\d{0,9})(?:\.(\d{1,2}))?$`)

func (d *dollars) Set(text string) error {
	var cents int64
	if parts := dollarsForm.FindStringSubmatch(text); parts != nil {
		cents, _ = strconv.ParseInt(parts[1]+(parts[2] + "00")[:2], 10, 64)
	}
	*d = dollars(cents)
	if cents == 0 {
		return errors.New("write dollars from 0.01 up, such as 5 or 2.50")
	}
	return nil
}

func (d *dollars) String() string {
	if *d == 0 {
		return ""
	}
	return inDollars(int64(*d))
}

func (*dollars) Type() string { return "dollars" }

func (d dollars) limit() fields {
	return fields{"type": "limit", "max_list_cost": fields{"currency": "USD", "amount": strconv.FormatInt(int64(d), 10)}}
}

func inDollars(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }

// overBudget says why a session stopped, from its last session.usage event.
func overBudget(event gjson.Result) error {
	spent := event.Get("usage.list_cost.amount")
	if !spent.Exists() {
		return errors.New("the session used tokens that have no price, which its budget cannot measure; remove the budget through the API to go on")
	}
	return fmt.Errorf("the session has cost %s and reached its budget of %s; raise that through the API to go on, or run again with a higher --budget",
		inDollars(spent.Int()), inDollars(event.Get("budget.max_list_cost.amount").Int()))
}
