package web

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// A page is a document as a model reads it.
type page struct {
	title, text string
	cut         bool // the document goes on past a limit
}

// readHTML returns the content of a page at u as Markdown.
func readHTML(source string, u *url.URL) page {
	root, cut := parseHTML(source)
	title, base, refresh := readHead(root, u)
	isArticle := declaresArticle(root)
	prune(root, false)

	skip := clutter(root)
	content := mainContent(root, skip)
	if isArticle {
		for _, n := range aroundArticle(content, skip) {
			skip[n] = true
		}
	}
	w := &markdown{base: base, skip: skip}
	for _, n := range content {
		w.node(n)
		w.lines(2)
	}
	if len(w.out) == 0 { // a table of contents, say
		w = &markdown{base: base}
		w.node(root)
	}
	if target := w.link(refresh); target != "" {
		w.lines(2)
		w.word("The page forwards to " + target)
	}
	return page{title: title, text: string(w.out), cut: cut || w.full()}
}

func readHead(root *node, u *url.URL) (title string, base *url.URL, refresh string) {
	root.walk(func(n *node) bool {
		switch {
		case n.tag == "title" && title == "" && len(n.children) > 0:
			title = oneLine(n.children[0].text)
		case n.tag == "base" && base == nil && n.attr("href") != "":
			base, _ = resolve(u, n.attr("href"))
			base = cmp.Or(base, u)
		case n.tag == "meta" && strings.EqualFold(n.attr("http-equiv"), "refresh"):
			_, refresh, _ = strings.Cut(n.attr("content"), "=")
		}
		return !among(n.tag, "svg", "template", "noscript")
	})
	return title, cmp.Or(base, u), strings.Trim(refresh, `'" `)
}

// prune removes what a reader would not see, and measures the rest.
func prune(n *node, inLink bool) {
	n.children = slices.DeleteFunc(n.children, isHidden)
	n.central = isMain(n) || n.tag == "h1"
	if !inLink {
		n.prose = len(strings.TrimSpace(n.text))
	}
	for _, child := range n.children {
		prune(child, inLink || n.attr("href") != "")
		n.prose += child.prose
		n.central = n.central || child.central
	}
}

func isHidden(n *node) bool {
	switch n.tag {
	case "":
		return false
	case "script", "style", "template", "title", "svg", "canvas", "iframe", "noembed", "noframes", "audio", "video",
		"select", "datalist", "annotation", "annotation-xml", "rp":
		return true
	case "dialog":
		if _, open := n.lookup("open"); !open {
			return true
		}
	}
	if value, hidden := n.lookup("hidden"); hidden && value != "until-found" || n.attr("aria-hidden") == "true" {
		return true
	}
	style := ";" + strings.ToLower(strings.Join(strings.Fields(n.attr("style")), ""))
	return strings.Contains(style, ";display:none") || strings.Contains(style, ";visibility:hidden")
}

func isMain(n *node) bool { return n.tag == "main" || n.attr("role") == "main" }

// clutter returns the elements that surround a page's content. Markup is often wrong, so an
// element that holds the heading or most of the prose is not among them.
func clutter(root *node) map[*node]bool {
	found := map[*node]bool{}
	var search func(parent *node, inContent bool)
	search = func(parent *node, inContent bool) {
		for _, n := range parent.children {
			if isBoilerplate(n, inContent) && !n.central && (n.prose <= root.prose/2 || n.prose < 200) {
				found[n] = true
			} else {
				search(n, inContent || isMain(n) || among(n.tag, "article", "section", "pre"))
			}
		}
	}
	search(root, false)
	return found
}

func isBoilerplate(n *node, inContent bool) bool {
	if n.tag == "nav" || among(n.attr("role"), "navigation", "banner", "contentinfo", "search", "menubar") {
		return true
	}
	if inContent || !among(n.tag, "header", "footer", "aside", "div", "ul") {
		return false
	}
	for name := range strings.FieldsSeq(strings.ToLower(n.tag + " " + n.attr("id") + " " + n.attr("class"))) {
		if among(name, "header", "footer", "aside", "nav", "navbar", "navigation", "sidebar", "breadcrumb", "breadcrumbs", "cookie-banner") {
			return true
		}
	}
	return false
}

// mainContent returns what the page marks as its content, if that is a fair
// part of its prose, and otherwise the whole.
func mainContent(root *node, skip map[*node]bool) []*node {
	var mains []*node
	inside := 0
	all := root.prose
	root.walk(func(n *node) bool {
		if skip[n] {
			all -= n.prose
		} else if isMain(n) {
			mains = append(mains, n)
			inside += n.prose
		}
		return !skip[n] && !isMain(n)
	})
	if inside == 0 || inside < all/4 {
		return []*node{root}
	}
	return mains
}
