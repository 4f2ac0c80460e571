package web

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	readability "codeberg.org/readeck/go-readability/v2"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// Readability cannot be interrupted, and its work grows with the size of each node
// times that node's depth. A page that is over either limit is read whole.
const (
	maxArticleElements = 20_000
	maxArticleWork     = 32 << 20
	nodeWork           = 64 // what a node costs beside its bytes
)

// indexAttr links each element of Readability's tree to the element that it was copied from.
const indexAttr = "data-index"

var articleType = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(schema\.org/|"@type"\s*:\s*\[?\s*")(\w*NewsArticle|Article|BlogPosting)"?`)
})

// declaresArticle reports whether a page's metadata calls it an article.
func declaresArticle(root *node) (found bool) {
	root.walk(func(n *node) bool {
		switch {
		case n.tag == "meta" && n.attr("property") == "og:type":
			found = found || n.attr("content") == "article"
		case n.tag == "script" && n.attr("type") == "application/ld+json" && len(n.children) > 0:
			found = found || articleType().MatchString(n.children[0].text)
		case n.attr("itemtype") != "":
			found = found || articleType().MatchString(n.attr("itemtype"))
		}
		return !found
	})
	return found
}

// aroundArticle returns the elements of content that surround its article, such
// as teasers, sharing links and sign-up boxes.
//
// Readability only says where the article is. Its own copy is not used, because the copy lacks
// the lists of links, tables and short blocks that Readability takes for clutter. Nothing is
// returned if the surrounding elements are over half the size of the article.
func aroundArticle(content []*node, skip map[*node]bool) []*node {
	c := copier{skip: skip}
	root := &node{tag: "body", children: content}
	body := c.copy(root, -1, 0)
	if len(c.elements) > maxArticleElements || c.work > maxArticleWork {
		return nil
	}
	kept := findArticle(body)
	if len(kept) == 0 {
		return nil
	}
	var around []*node
	outside := 0
	article := c.commonAncestor(kept)
	for i := article; i > 0; i = c.elements[i].parent {
		for _, sibling := range c.elements[c.elements[i].parent].children {
			if sibling != c.elements[i].node && !skip[sibling] && !mayBeContent(sibling) {
				around = append(around, sibling)
				outside += textSize(sibling, skip)
			}
		}
	}
	if outside > c.elements[article].prose/2 { // a discussion or an index, say
		return nil
	}
	return around
}

// textSize counts the bytes of text in an element, including the text of links.
func textSize(n *node, skip map[*node]bool) (size int) {
	n.walk(func(n *node) bool {
		size += len(strings.TrimSpace(n.text))
		return !skip[n]
	})
	return size
}

// mayBeContent reports whether n is to be kept even outside the article.
func mayBeContent(n *node) bool {
	tags := []string{"pre", "table", "dl", "h1"}
	return n.tag == "" || slices.Contains(tags, n.tag) || contains(n, tags...)
}

// findArticle returns the indexes of the elements that Readability keeps.
func findArticle(body *html.Node) (kept []int) {
	defer func() {
		if recover() != nil { // it expects only the trees that html.Parse builds
			kept = nil
		}
	}()
	doc := &html.Node{Type: html.DocumentNode}
	doc.AppendChild(newElement("html"))
	doc.FirstChild.AppendChild(body)
	parser := readability.NewParser()
	article, err := parser.ParseAndMutate(doc, nil)
	if err != nil || article.Node == nil {
		return nil
	}
	for _, n := range slices.AppendSeq([]*html.Node{article.Node}, article.Node.Descendants()) {
		for _, a := range n.Attr {
			if index, err := strconv.Atoi(a.Val); err == nil && a.Key == indexAttr {
				kept = append(kept, index)
			}
		}
	}
	return kept
}

// A copier turns our tree into Readability's, and numbers its elements in document order.
type copier struct {
	skip     map[*node]bool
	elements []element
	work     int
}

type element struct {
	*node
	parent int // its index
}

func (c *copier) copy(n *node, parent, depth int) *html.Node {
	c.work += depth * (nodeWork + len(n.text))
	if n.tag == "" {
		return &html.Node{Type: html.TextNode, Data: n.text}
	}
	index := len(c.elements)
	c.elements = append(c.elements, element{n, parent})
	out := newElement(n.tag)
	out.Attr = append(slices.Clone(n.attrs), html.Attribute{Key: indexAttr, Val: strconv.Itoa(index)})
	for _, a := range n.attrs {
		c.work += depth * len(a.Val)
	}
	for _, child := range n.children {
		if !c.skip[child] && len(c.elements) <= maxArticleElements {
			out.AppendChild(c.copy(child, index, depth+1))
		}
	}
	return out
}

func newElement(tag string) *html.Node {
	return &html.Node{Type: html.ElementNode, Data: tag, DataAtom: atom.Lookup([]byte(tag))}
}

// commonAncestor returns the innermost element that is or holds each of those
// given. In document order, that is the one that holds the first and the last.
func (c *copier) commonAncestor(indexes []int) int {
	first := slices.Min(indexes)
	ancestor := slices.Max(indexes)
	for ancestor > first {
		ancestor = c.elements[ancestor].parent
	}
	return ancestor
}
