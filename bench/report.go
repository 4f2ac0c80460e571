package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"io"
	"slices"
	"strings"
)

// perSecond is the one unit of which more is better.
const perSecond = "a second"

// A row's first figure is Wakeful's.
type row struct {
	work, unit string
	figures    []figure
	targets    []target
}

type figure struct {
	who   string
	value float64
}

// A target bounds the ratio of Wakeful's figure to another, or else the figure itself.
type target struct {
	who   string
	bound float64
}

// percentile is by nearest rank.
func percentile(values []float64, p int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*p+99)/100-1]
}

func median(values []float64) float64 { return percentile(values, 50) }

func (r row) show(f figure) string {
	decimals := 2
	if f.value >= 100 || r.unit == perSecond || r.unit == "" {
		decimals = 0
	}
	return strings.TrimSpace(fmt.Sprintf("%.*f %s", decimals, f.value, r.unit))
}

func (r row) verdict(t target) string {
	outcome := map[bool]string{true: "met", false: "**missed**"}
	if t.who == "" {
		return fmt.Sprintf("under %g %s: %s", t.bound, r.unit, outcome[r.figures[0].value < t.bound])
	}
	ratio := r.figures[0].value / r.figures[slices.IndexFunc(r.figures, func(f figure) bool { return f.who == t.who })].value
	side, met := "at most", ratio <= t.bound
	if r.unit == perSecond {
		side = "at least"
		met = ratio >= t.bound
	}
	return fmt.Sprintf("%.2f × %s (%s %g: %s)", ratio, t.who, side, t.bound, outcome[met])
}

const tableHead = "| Work | Wakeful | Beside it | Ratio and target |\n|---|--:|---|---|"

func printRows(w io.Writer, rows []row) {
	for _, r := range rows {
		var others, verdicts []string
		for _, f := range r.figures[1:] {
			others = append(others, f.who+": "+r.show(f))
		}
		for _, t := range r.targets {
			verdicts = append(verdicts, r.verdict(t))
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", r.work, r.show(r.figures[0]), strings.Join(others, "; "), strings.Join(verdicts, "; "))
	}
}

// plot draws the rows that have LangGraph in them, each to its own scale.
func plot(rows []row) []byte {
	const left, widest = 100, 420
	var bars bytes.Buffer
	y := 8
	for _, r := range rows {
		if !slices.ContainsFunc(r.figures, func(f figure) bool { return f.who == peer }) {
			continue
		}
		y += 24
		better := map[bool]string{true: "more", false: "less"}[r.unit == perSecond]
		fmt.Fprintf(&bars, `<text x="16" y="%d" font-weight="bold">%s <tspan font-weight="normal" fill="#5d666c">(%s is better)</tspan></text>`+"\n", y, html.EscapeString(r.work), better)
		most := slices.MaxFunc(r.figures, func(a, b figure) int { return cmp.Compare(a.value, b.value) }).value
		for _, f := range r.figures {
			y += 20
			width, colour := f.value/most*widest, map[string]string{ours: "#0f766e", peer: "#8049b8", bare: "#9ba5ac"}[f.who]
			fmt.Fprintf(&bars, `<text x="16" y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/><text x="%.1f" y="%[1]d">%[8]s</text>`+"\n",
				y, f.who, left, y-12, width, colour, left+width+6, r.show(f))
		}
		y += 10
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="640" height="%d" font-family="sans-serif" font-size="13" fill="#1c2124">`+"\n"+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", y+10, &bars)
}
