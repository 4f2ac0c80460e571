package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
)

// A job is to find the overdue orders, one in fifty, among some pages of them.
type job struct{ pages, size int }

const (
	task         = "Which orders are overdue? There are %d pages."
	overdueEvery = 50
)

var listOrders = object{
	"type": "custom", "name": "list_orders", "description": "Lists one page of orders, as a JSON array. Each has an id and a status.",
	"input_schema": object{"type": "object", "properties": object{"page": object{"type": "integer"}}},
}

func orderID(n int) string { return fmt.Sprintf("ord_%05d", n) }

func (j job) page(page int) string {
	var orders []object
	for n := page * j.size; n < (page+1)*j.size; n++ {
		status := "paid"
		if n%overdueEvery == 0 {
			status = "overdue"
		}
		orders = append(orders, object{
			"id": orderID(n), "status": status, "customer": fmt.Sprintf("customer%d@example.com", n*7919%1000),
			"cents": 500 + n*104729%90000, "placed": fmt.Sprintf("2026-%02d-%02d", 1+n%12, 1+n%28),
		})
	}
	return string(wire.JSON(orders))
}

func (j job) answer() string {
	var ids []string
	for n := 0; n < j.pages*j.size; n += overdueEvery {
		ids = append(ids, orderID(n))
	}
	return strings.Join(ids, " ")
}

const filter = `const pages = await Promise.all(Array.from({length: %d}, (_, page) => tools.list_orders({page})))
console.log(pages.flatMap((text) => JSON.parse(text)).filter((order) => order.status === "overdue").map((order) => order.id).join(" "))`

var printedID = regexp.MustCompile(`ord_\d+`)

// respond is a model that wastes nothing either way: it asks for all pages in one reply, and
// then answers from what it has been sent.
func respond(r *standin.Request) standin.Reply {
	scripts := slices.Contains(r.Tools, "run_script")
	if r.Step() > 0 {
		return standin.Answer(standin.Say(strings.Join(overdueIn(r.LastResults(), scripts), " ")))
	}
	var pages int
	if _, err := fmt.Sscanf(r.LastUserText(), task, &pages); err != nil {
		return standin.Fail(400, "the task cannot be read: "+err.Error())
	}
	if scripts {
		return standin.Answer(standin.Call("run_script", string(wire.JSON(object{"script": fmt.Sprintf(filter, pages)}))))
	}
	var calls []standin.Block
	for page := range pages {
		calls = append(calls, standin.Call("list_orders", fmt.Sprintf(`{"page":%d}`, page)))
	}
	return standin.Answer(calls...)
}

func overdueIn(results []standin.Block, printed bool) (ids []string) {
	for _, result := range results {
		if printed {
			ids = append(ids, printedID.FindAllString(result.Text, -1)...)
			continue
		}
		for _, id := range gjson.Get(result.Text, `#(status=="overdue")#.id`).Array() {
			ids = append(ids, id.Str)
		}
	}
	return ids
}
