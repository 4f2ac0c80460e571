package web

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

const (
	maxTokens = 600_000 // tags and runs of text
	maxDepth  = 200
)

// A node is an element, or text if it has no tag.
type node struct {
	tag, text string
	attrs     []html.Attribute
	children  []*node

	prose   int  // bytes of text in it, outside links
	central bool // it is or holds the main element or a top heading
}

func (n *node) lookup(name string) (string, bool) {
	for _, a := range n.attrs {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func (n *node) attr(name string) string {
	value, _ := n.lookup(name)
	return value
}

// walk visits n's descendants in order, and enters those for which visit returns true.
func (n *node) walk(visit func(*node) bool) {
	for _, child := range n.children {
		if visit(child) {
			child.walk(visit)
		}
	}
}

func among(s string, list ...string) bool { return slices.Contains(list, s) }

// parseHTML builds a tree, and reports whether it stopped at maxTokens.
//
// html.Parse is not used because it has no such bound: it copies all unclosed
// formatting elements into every later paragraph, so that a few hundred
// kilobytes take gigabytes. It also refuses deep pages, which browsers show.
func parseHTML(source string) (root *node, cut bool) {
	b := builder{open: []*node{{tag: "html"}}}
	z := html.NewTokenizer(strings.NewReader(source))
	for range maxTokens {
		switch kind := z.Next(); kind {
		case html.ErrorToken:
			return b.open[0], false
		case html.TextToken:
			b.add(&node{text: string(z.Text())})
		case html.StartTagToken, html.SelfClosingTagToken:
			n := readElement(z)
			empty := kind == html.SelfClosingTagToken
			if empty || n.tag == "noscript" { // no script runs here
				z.NextIsNotRawText()
			}
			b.start(n, empty)
		case html.EndTagToken:
			tag, _ := z.TagName()
			b.end(string(tag))
		}
	}
	return b.open[0], true
}

func readElement(z *html.Tokenizer) *node {
	tag, more := z.TagName()
	n := &node{tag: string(tag)}
	for more {
		var key, value []byte
		key, value, more = z.TagAttr()
		switch string(key) {
		case "href", "src", "alt", "alttext", "class", "id", "role", "style", "hidden", "aria-hidden",
			"open", "start", "colspan", "rowspan", "http-equiv", "content", "property", "type", "itemtype":
			if _, repeated := n.lookup(string(key)); !repeated {
				n.attrs = append(n.attrs, html.Attribute{Key: string(key), Val: string(value)})
			}
		}
	}
	return n
}

// A builder knows where HTML lets authors leave end tags out.
type builder struct{ open []*node }

func (b *builder) add(n *node) {
	parent := b.open[len(b.open)-1]
	parent.children = append(parent.children, n)
}

func (b *builder) start(n *node, empty bool) {
	switch n.tag {
	case "html", "head", "body": // what a head holds is known by its own tags
		return
	case "li":
		b.close([]string{"li"}, "ul", "ol", "menu", "table")
	case "dt", "dd":
		b.close([]string{"dt", "dd"}, "dl", "table")
	case "td", "th", "tr", "thead", "tbody", "tfoot":
		b.close([]string{"td", "th", "caption"}, "table")
		if !isCell(n) {
			b.close([]string{"tr"}, "table")
		}
	case "a", "button":
		b.close([]string{n.tag}, "table")
	}
	if isBlock(n.tag) {
		b.close([]string{"p"}, "table", "button")
	}
	if len(b.open) == maxDepth { // as in browsers, deeper elements become siblings
		b.open = b.open[:maxDepth-1]
	}
	b.add(n)
	if !empty && !among(n.tag, "area", "base", "br", "col", "embed", "frame", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr") {
		b.open = append(b.open, n)
	}
}

var headings = []string{"h1", "h2", "h3", "h4", "h5", "h6"}

func (b *builder) end(tag string) {
	switch {
	case tag == "template":
		b.close([]string{tag})
	case slices.Contains(headings, tag):
		b.close(headings, "table", "template")
	default:
		b.close([]string{tag}, "table", "template")
	}
}

// close ends the innermost open element that has one of the tags. The search stops at an
// element whose tag is among the fences.
func (b *builder) close(tags []string, fences ...string) {
	for i := len(b.open) - 1; i > 0; i-- {
		if tag := b.open[i].tag; slices.Contains(tags, tag) {
			b.open = b.open[:i]
			return
		} else if slices.Contains(fences, tag) {
			return
		}
	}
}

func isCell(n *node) bool { return n.tag == "td" || n.tag == "th" }

func isBlock(tag string) bool {
	switch tag {
	case "address", "article", "aside", "blockquote", "center", "dd", "details", "dialog", "div", "dl", "dt",
		"fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header",
		"hgroup", "hr", "li", "main", "menu", "nav", "ol", "p", "pre", "section", "summary", "table", "ul":
		return true
	}
	return false
}
