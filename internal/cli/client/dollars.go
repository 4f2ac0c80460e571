package client

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// Dollars is a flag such as 2.50. It holds cents.
type Dollars int64

var dollarsForm = regexp.MustCompile(`^\$?(\d{0,9})(?:\.(\d{1,2}))?$`)

// Set parses an amount.
func (d *Dollars) Set(text string) error {
	var cents int64
	if parts := dollarsForm.FindStringSubmatch(text); parts != nil {
		cents, _ = strconv.ParseInt(parts[1]+(parts[2] + "00")[:2], 10, 64)
	}
	*d = Dollars(cents)
	if cents == 0 {
		return errors.New("write dollars from 0.01 up, such as 5 or 2.50")
	}
	return nil
}

func (d *Dollars) String() string {
	if *d == 0 {
		return ""
	}
	return terminal.InDollars(int64(*d))
}

// Type implements pflag.Value.
func (*Dollars) Type() string { return "dollars" }

// Limit returns the amount as a session's budget.
func (d Dollars) Limit() Fields {
	return Fields{"type": "limit", "max_list_cost": Fields{"currency": "USD", "amount": strconv.FormatInt(int64(d), 10)}}
}
