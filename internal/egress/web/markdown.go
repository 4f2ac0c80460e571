package web

import (
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// maxText bounds the output, which indents and absolute links can make far
// longer than the page.
const maxText = maxBody

// markdown writes nodes in one pass. Breaks and opening marks wait for the next
// word, so an empty element leaves nothing behind. Text is not escaped: the
// reader is a model, not a parser.
type markdown struct {
	base *url.URL
	skip map[*node]bool
	out  []byte
	work int // bytes of the base URL that resolving links has copied, shown or not

	indent string // of each line
	inCell bool   // where a break is only a space
	inCode bool

	breaks int
	space  bool
	bullet string // the indent of the next line, if it differs
	marks  string
}

func (w *markdown) full() bool { return len(w.out) >= maxText || w.work >= 4*maxText }

func (w *markdown) lines(n int) {
	if w.inCell {
		w.space = true
	} else if w.bullet == "" || w.breaks == 0 {
		w.breaks = max(w.breaks, n)
	}
}

func (w *markdown) word(s string) {
	if w.full() {
		return
	}
	switch {
	case len(w.out) == 0 || w.breaks > 0:
		if len(w.out) > 0 {
			w.out = append(w.out, "\n\n"[:w.breaks]...)
		}
		w.out = append(append(w.out, w.bullet...), w.indent[len(w.bullet):]...)
	case w.space:
		w.out = append(w.out, ' ')
	}
	w.out = append(append(w.out, w.marks...), s...)
	w.breaks = 0
	w.space = false
	w.bullet = ""
	w.marks = ""
}

func (w *markdown) text(s string) {
	if w.inCell {
		s = strings.ReplaceAll(s, "|", `\|`)
	}
	w.space = w.space || strings.TrimLeftFunc(s, unicode.IsSpace) != s
	for word := range strings.FieldsSeq(s) {
		w.word(word)
		w.space = true
	}
	if s != "" {
		w.space = strings.TrimRightFunc(s, unicode.IsSpace) != s
	}
}

func (w *markdown) children(n *node) {
	for _, child := range n.children {
		w.node(child)
	}
}

func (w *markdown) node(n *node) {
	if w.skip[n] || w.full() {
		return
	}
	gap := w.gapAround(n.tag)
	if gap > 0 {
		w.lines(gap)
		defer w.lines(gap)
	}
	switch n.tag {
	case "":
		w.text(n.text)
	case "h1", "h2", "h3", "h4", "h5", "h6":
		w.wrap(strings.Repeat("#", int(n.tag[1]-'0'))+" ", n, "")
	case "a":
		w.anchor(n)
	case "img":
		w.image(n)
	case "code", "kbd", "samp", "tt":
		w.code(n)
	case "sup":
		w.wrap("^", n, "")
	case "del", "s", "strike":
		w.wrap("~~", n, "~~")
	case "math":
		w.text(n.attr("alttext"))
		if n.attr("alttext") == "" {
			w.children(n)
		}
	case "pre":
		w.pre(n)
	case "blockquote":
		w.indented("> ", "> ", n)
	case "dd":
		w.indented(": ", "  ", n)
	case "li":
		w.indented("- ", "  ", n)
	case "ul", "ol":
		w.list(n)
	case "table":
		w.table(n)
	case "button", "label", "td", "th":
		w.space = true
		w.children(n)
		w.space = true
	default:
		w.children(n)
	}
}

// gapAround returns how many line breaks set an element apart.
func (w *markdown) gapAround(tag string) int {
	switch {
	case among(tag, "br", "div", "li", "dt", "dd", "tr", "caption"), among(tag, "ul", "ol") && w.indent != "":
		return 1
	case isBlock(tag):
		return 2
	}
	return 0
}

// wrap writes n's children between two marks, if they have any text.
func (w *markdown) wrap(before string, n *node, after string) {
	marks := w.marks
	size := len(w.out)
	w.marks += before
	if before[0] == '#' {
		w.marks = before + marks // a heading inside a link still begins its line
	}
	w.children(n)
	if len(w.out) == size {
		w.marks = marks
	} else if !w.full() {
		w.out = append(w.out, after...)
	}
}

// link returns ref as an absolute URL, or "" if it leads to no other page.
func (w *markdown) link(ref string) string {
	if ref == "" || ref[0] == '#' {
		return ""
	}
	w.work += len(w.base.Host) + len(w.base.Path) + len(w.base.RawQuery)
	u, err := resolve(w.base, ref)
	if err != nil {
		return ""
	}
	// Without parentheses, it is plain where the URL ends.
	return strings.ReplaceAll(strings.ReplaceAll(u.String(), "(", "%28"), ")", "%29")
}

func (w *markdown) anchor(n *node) {
	href := n.attr("href")
	if len(n.children) == 0 || strings.HasPrefix(href, "#") && len(n.children) == 1 && among(n.children[0].text, "¶", "#", "§") {
		return
	}
	if target := w.link(href); target != "" {
		w.wrap("[", n, "]("+target+")")
	} else {
		w.children(n)
	}
}

// image leaves out an image with no description, which is how pages mark decoration.
func (w *markdown) image(n *node) {
	alt := &node{children: []*node{{text: strings.TrimSpace(n.attr("alt"))}}}
	if alt.children[0].text == "" {
		return
	}
	if target := w.link(n.attr("src")); target != "" {
		w.wrap("![", alt, "]("+target+")")
	} else {
		w.children(alt)
	}
}

func (w *markdown) code(n *node) {
	// Some pages put a code block inside a code element.
	if w.inCode || contains(n, "pre") {
		w.children(n)
		return
	}
	w.inCode = true
	w.wrap("`", n, "`")
	w.inCode = false
}

func contains(n *node, tags ...string) (found bool) {
	n.walk(func(n *node) bool {
		found = found || among(n.tag, tags...)
		return !found
	})
	return found
}

func (w *markdown) indented(bullet, indent string, n *node) {
	if w.inCell {
		w.children(n)
		return
	}
	outer := w.indent
	pending := w.bullet
	size := len(w.out)
	w.bullet = pending + outer[len(pending):] + bullet
	w.indent = outer + indent
	w.children(n)
	w.indent = outer
	w.bullet = ""
	if len(w.out) == size {
		w.bullet = pending
	}
}

func (w *markdown) list(list *node) {
	number, err := strconv.Atoi(list.attr("start"))
	if err != nil {
		number = 1
	}
	for _, n := range list.children {
		switch {
		case among(n.tag, "ul", "ol"): // meant to be inside the item before it
			w.indented("  ", "  ", &node{children: []*node{n}})
		case n.tag == "li" && list.tag == "ol" && !w.skip[n]:
			bullet := strconv.Itoa(number) + ". "
			w.lines(1)
			w.indented(bullet, strings.Repeat(" ", len(bullet)), n)
			number++
		default:
			w.node(n)
		}
	}
}

func (w *markdown) pre(n *node) {
	var b strings.Builder
	language := languageOf(n)
	n.walk(func(n *node) bool {
		if n.tag == "code" && language == "" {
			language = languageOf(n)
		}
		// Highlighters often make each line a div.
		if n.tag == "br" || n.tag == "div" && !strings.HasSuffix(b.String(), "\n") {
			b.WriteByte('\n')
		}
		b.WriteString(n.text)
		return n.tag != "button"
	})
	code := strings.TrimLeft(strings.TrimRightFunc(b.String(), unicode.IsSpace), "\n")
	if code == "" {
		return
	}
	fence := "```"
	for strings.Contains(code, fence) && len(fence) < 10 {
		fence += "`"
	}
	for line := range strings.SplitSeq(fence+language+"\n"+code+"\n"+fence, "\n") {
		w.word(line)
		w.lines(1)
	}
}

func languageOf(n *node) string {
	for class := range strings.FieldsSeq(n.attr("class")) {
		if language, ok := strings.CutPrefix(class, "language-"); ok {
			return language
		}
	}
	return ""
}
