package scripts

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
)

const goodReports = `{"Request":{"number":1,"name":"a","input":{"b":1}}}` + "\n" + `{"Output":"c","End":{"value":2}}` + "\n"

func TestBadReportsAreRefused(t *testing.T) {
	t.Parallel()
	if _, err := newReportReader(strings.NewReader(goodReports)).readStep(false); err != nil {
		t.Fatal(err)
	}
	for _, change := range [][2]string{
		{`"number":1`, `"number":2`},
		{`"a"`, `""`},
		{`{"b":1}`, `[1]`},
		{`{"b":1}`, `{"b": 1}`},
		{`"b"`, "\"\xff\""},
		{`{"b":1}`, `{"b":` + strings.Repeat("[", 64) + strings.Repeat("]", 64) + "}"},
		{`"c"`, `"` + strings.Repeat("c", script.MaxOutput+1) + `"`},
		{`"value":2`, `"value":2,"error":"d"`},
		{`"value":2`, `"error":"` + strings.Repeat("d", 9000) + `"`},
		{`{"Output"`, `"Output"`},
	} {
		reports := strings.Replace(goodReports, change[0], change[1], 1)
		if _, err := newReportReader(strings.NewReader(reports)).readStep(false); !errors.Is(err, errBadReport) {
			t.Errorf("%.40q: got %v", change[1], err)
		}
	}
}

func FuzzReports(f *testing.F) {
	f.Add(goodReports, false)
	f.Add(`{"Requests":3}`, true)
	f.Fuzz(func(t *testing.T, reports string, logged bool) {
		step, err := newReportReader(strings.NewReader(reports)).readStep(logged)
		if err != nil {
			return
		}
		if entry := wire.JSON(step); !utf8.Valid(entry) || !json.Valid(entry) {
			t.Errorf("the log would get %q", entry)
		}
		for i, request := range step.Requests {
			if request.Number != i+1 || request.Input[0] != '{' || wire.TooDeep(request.Input) {
				t.Errorf("accepted the request %+v", request)
			}
		}
	})
}
