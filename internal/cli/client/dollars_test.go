package client

import (
	"testing"
)

func TestDollars(t *testing.T) {
	for text, cents := range map[string]Dollars{
		"5": 500, "2.5": 250, "$0.07": 7, ".50": 50, "0": 0, "": 0, "0.001": 0, "1,5": 0, "-1": 0, "1e3": 0, "9999999999": 0,
	} {
		var d Dollars
		if err := d.Set(text); d != cents || (err == nil) != (cents > 0) {
			t.Errorf("%q: got %d, %v", text, d, err)
		}
	}
}
