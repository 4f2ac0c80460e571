package web

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var pageURL = &url.URL{Scheme: "https", Host: "site.example", Path: "/docs/page"}

func TestMarkdown(t *testing.T) {
	long := strings.TrimSpace(strings.Repeat("Prose. ", 50))
	for name, c := range map[string][2]string{
		"spaces":   {"<p> a\n b<b>c</b> <i>d </i>e&nbsp;&amp;<br>f<p>g", "a bc d e &\nf\n\ng"},
		"headings": {`<h1>One<a href="#one">¶</a></h1><h3></h3>text<h2><div>Two</div></h3>more`, "# One\n\ntext\n\n## Two\n\nmore"},
		"lists": {"<ul><li>a<ol start=9><li><p>b<li>c<br>d</ol><li><li><ul><li>e</ul></ul>f",
			"- a\n  9. b\n\n  10. c\n      d\n- - e\n\nf"},
		"a list straight in a list": {"<ul><li>a</li><ul><li>b</ul><li>c</ul>", "- a\n  - b\n- c"},
		"quotes and terms":          {"a<blockquote>b<br>c</blockquote><dl><dt>t<dd>d<dt>u</dl>", "a\n\n> b\n> c\n\nt\n: d\nu"},
		"code": {"<p>Run <code>go <kbd>vet</kbd></code>:<pre>\n<code class=language-go>if a &lt; b {\n\n\t<i>f</i>()\n}\n</code><button>Copy</button></pre>",
			"Run `go vet`:\n\n```go\nif a < b {\n\n\tf()\n}\n```"},
		"a fence in code": {"<pre><div>```</div><div>x</div></pre>", "````\n```\nx\n````"},
		"links": {`<a href="../a b?q=1&amp;r=é"> one </a>, <a href="//other.example/Go_(x)#y">two</a> <a href="javascript:f()">three</a> <a href="#top">four</a><a href="/icon"><svg/></a>`,
			"[one](https://site.example/a%20b?q=1&r=%C3%A9) , [two](https://other.example/Go_%28x%29#y) three four"},
		"a base":   {`<base href="/v2/"><a href=x><h2>Card</h2></a>`, "## [Card](https://site.example/v2/x)"},
		"images":   {`<img src=a.png alt="A chart"><img src=dot.gif> <img src="data:image/png;base64,AAAA" alt=inline>`, "![A chart](https://site.example/docs/a.png) inline"},
		"notation": {`10<sup>3</sup> <del>$5</del> <math alttext="x^2"><mi>x</mi></math>`, "10^3 ~~$5~~ x^2"},
		"a table": {"<table><caption>Sizes<thead><tr><th>a<th colspan=2>b<tbody><tr><td rowspan=2>1|2<td><p>x<p>y<td><tr><td>3<td>4</table>z",
			"Sizes\n\n| a | b | |\n| --- | --- | --- |\n| 1\\|2 | x y | |\n| | 3 | 4 |\n\nz"},
		"a layout table": {"<table><tr><td><h2>News</h2><p>one<tr><td>two<td>three</table>", "## News\n\none\n\ntwo three"},
		"hidden": {`a<script>x("<p>")</script><style>x</style><template><p>x</template><p hidden>x<p style="color:red; DISPLAY : none">x</p>` +
			`<!-- x --><svg><title>x</title><path/></svg><span aria-hidden=true>x</span><dialog>x</dialog><noscript><b>b</b></noscript>`, "ab"},
		"main": {"<nav><a href=/>Home</a></nav><div>Offer</div><main><header>By me</header><nav>Up</nav>" + long + "</main><footer>Legal</footer>",
			"By me\n\n" + long},
		"no main":          {`<header>Site</header><div class="x sidebar">Tags</div><div>` + long + `</div><div id=footer>Legal</div>`, long},
		"a hollow main":    {"<main>Loading</main><div>" + long + "</div>", "Loading\n\n" + long},
		"an unclosed nav":  {"Top<nav><p>" + long, "Top\n\n" + long},
		"a header's title": {"<header><h1>Title</h1><nav>Menu</nav></header>Text", "# Title\n\nText"},
		"only navigation":  {"<nav><a href=a>A</a></nav>", "[A](https://site.example/docs/a)"},
		"a refresh":        {`<meta http-equiv=Refresh content="0; URL='new/'">`, "The page forwards to https://site.example/docs/new/"},
		"deep":             {strings.Repeat("<div><font>", 5000) + "a<script>x</script> b", "a b"},
	} {
		if got := readHTML(c[0], pageURL); got.text != c[1] || got.cut {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got.text, c[1])
		}
	}
}

func TestArticles(t *testing.T) {
	const (
		declared = `<meta property="og:type" content="article">`
		teaser   = `<div class=promo><p>Subscribe today!</div>`
	)
	paragraph := "<p>" + strings.Repeat("A sentence of the story, which goes on for a while. ", 8)
	story := func(inside string) string {
		return "<div><h1>Headline</h1></div><div class=story>" + strings.Repeat(paragraph, 3) + inside + strings.Repeat(paragraph, 3) + "</div>"
	}
	links := `<ul><li><a href=a>First link</a><li><a href=b>Second link</a></ul>`
	for name, c := range map[string]struct {
		source string
		teaser bool // whether it is kept
		kept   string
	}{
		"Open Graph":      {declared + story("") + teaser, false, "Headline"},
		"JSON-LD":         {`<script type="application/ld+json">{"@type": "NewsArticle"}</script>` + story("") + teaser, false, "Headline"},
		"microdata":       {`<div itemtype="https://schema.org/BlogPosting">` + story("") + "</div>" + teaser, false, "Headline"},
		"not declared":    {story("") + teaser, true, "Headline"},
		"links inside":    {declared + story("<div>"+links+"</div>") + teaser, false, "Second link"},
		"code outside":    {declared + story("") + teaser + "<div class=extra><pre>make all</pre></div>", false, "make all"},
		"a table outside": {declared + story("") + teaser + "<div class=extra><table><tr><td>Size<tr><td>12</table></div>", false, "| Size |"},
		"an index":        {declared + story("") + teaser + strings.Repeat(links, 100), true, "Second link"},
		"a discussion":    {declared + story("") + teaser + strings.Repeat("<div class=comment><p>I disagree, and here is why.</div>", 100), true, "I disagree"},
		"many elements":   {declared + story(strings.Repeat("<br>", maxArticleElements)) + teaser, true, "Headline"},
		"deep and long":   {declared + strings.Repeat("<div>", 190) + story(strings.Repeat(paragraph, 500)) + teaser, true, "Headline"},
	} {
		got := readHTML(c.source, pageURL).text
		if strings.Contains(got, "Subscribe") != c.teaser || !strings.Contains(got, c.kept) || strings.Count(got, "A sentence") < 6*8 {
			t.Errorf("%s: got\n%.4000s", name, got)
		}
	}
}

// costly returns pages whose tree or text would be far larger than they are.
func costly(n int) map[string]string {
	var formatting strings.Builder
	for i := range 400 {
		fmt.Fprintf(&formatting, "<b id=%d>", i)
	}
	base := `<base href="/` + strings.Repeat("a", 8000) + `/">`
	return map[string]string{
		"formatting":  "<p>" + formatting.String() + strings.Repeat("<p>x", n),
		"indents":     strings.Repeat("<blockquote>", 300) + "<pre>" + strings.Repeat("x\n", n),
		"links":       base + strings.Repeat("<a href=b>x", n),
		"empty links": base + strings.Repeat("<a href=b> ", n),
		"spans":       "<table>" + strings.Repeat("<tr><td colspan=999 rowspan=999>", n),
		"end tags":    strings.Repeat("<div>", 300) + strings.Repeat("</p>", 2*n),
	}
}

func TestCostlyPagesAreCut(t *testing.T) {
	for name, source := range costly(maxTokens/2 + 1) {
		if got := readHTML(source, pageURL); !got.cut || len(got.text) > maxText+2*maxURL {
			t.Errorf("%s: %d bytes, cut: %v", name, len(got.text), got.cut)
		}
	}
}

func TestAnyNestingKeepsEveryWord(t *testing.T) {
	tags := strings.Fields("p div span b a ul ol li dl dt dd table tbody tr td th caption form pre code h2 blockquote br section sup")
	rapid.Check(t, func(t *rapid.T) {
		source, want := "", []string{}
		for i, tag := range rapid.SliceOfN(rapid.SampledFrom(tags), 0, 60).Draw(t, "tags") {
			source += fmt.Sprintf(rapid.SampledFrom([]string{"<%s>", "<%s href=x>", "</%s>"}).Draw(t, "form"), tag)
			if rapid.Bool().Draw(t, "text") {
				want = append(want, fmt.Sprintf("w%02d", i))
				source += want[len(want)-1]
			}
		}
		got := regexp.MustCompile(`w\d\d`).FindAllString(readHTML(source, pageURL).text, -1)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("%s gives %q", source, got)
		}
	})
}

func FuzzReadHTML(f *testing.F) {
	f.Add([]byte(`<title>t</title><main><ol><li><a href="/x">a<table><tr><td rowspan=2>b<tr><td><ul><li><pre>c`))
	f.Add([]byte("<meta charset=gbk><base href=//é.example><blockquote><dd><img alt=\xd6\xd0 src=x>"))
	f.Add([]byte(`<meta property=og:type content=article><div><p>One, two and three, at some length.<br><br>Four</div><div>Share`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if p := readHTML(decode(body, "", true), pageURL); !utf8.ValidString(p.title+p.text) || strings.Contains(p.text, "\x00") {
			t.Fatalf("%+v", p)
		}
	})
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"http://ＢÜcher。example.:80/a b?c d#e", "https://[2001:DB8::1]:8/", "http://xn--a.example", "http://0\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		u, err := parseURL(s)
		if err != nil {
			return
		}
		// What is sent and printed must name the host that was judged.
		if again, err := parseURL(u.String()); err != nil || again.Host != u.Host {
			t.Fatalf("%q is %q, and then %v, %v", s, u, again, err)
		}
	})
}

func BenchmarkReadHTML(b *testing.B) {
	pages := costly(maxTokens / 2)
	pages["article"] = strings.Repeat(`<h2 id=a>A heading</h2><p class=text>Some words, <a href="/wiki/link">a link</a> and <code>code</code>, then more words to end the sentence.</p>`, 7000)
	for name, source := range pages {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(source)))
			b.ReportAllocs()
			for b.Loop() {
				readHTML(source, pageURL)
			}
		})
	}
}
