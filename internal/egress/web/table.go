package web

import (
	"strconv"
	"strings"
)

const maxSpan = 100

// table writes a data table with pipes. For a layout table it writes only the contents.
func (w *markdown) table(table *node) {
	var rows, loose []*node
	table.walk(func(n *node) bool {
		group := among(n.tag, "thead", "tbody", "tfoot", "form")
		if n.tag == "tr" {
			rows = append(rows, n)
		} else if !group {
			loose = append(loose, n)
		}
		return group
	})
	if len(rows) < 2 || table.attr("role") == "presentation" || table.central || contains(table, "table", "pre", "h2", "blockquote") {
		w.children(table)
		return
	}
	w.children(&node{children: loose}) // the caption, and what browsers put before the table
	w.lines(2)
	var covered []int // for each column, the first row that no cell above reaches
	for i, row := range rows {
		w.lines(1)
		columns := w.row(row, i, &covered)
		if i == 0 {
			w.lines(1)
			w.word("|" + strings.Repeat(" --- |", columns))
		}
	}
}

// row leaves a cell empty where another spans it, so that columns line up.
func (w *markdown) row(row *node, index int, covered *[]int) (columns int) {
	w.word("|")
	w.inCell = true
	endCell := func() {
		w.space = true
		w.word("|")
		w.space = true
		columns++
	}
	w.space = true
	for _, cell := range row.children {
		if w.full() {
			break
		}
		if !isCell(cell) {
			w.node(cell)
			continue
		}
		for columns < len(*covered) && (*covered)[columns] > index {
			endCell()
		}
		w.children(cell)
		until := index + span(cell, "rowspan")
		for range span(cell, "colspan") {
			if columns < len(*covered) {
				(*covered)[columns] = until
			} else if columns < maxSpan {
				*covered = append(*covered, until)
			}
			endCell()
		}
	}
	w.inCell = false
	return columns
}

func span(cell *node, name string) int {
	n, _ := strconv.Atoi(cell.attr(name))
	return min(max(n, 1), maxSpan)
}
