package redact

// A trie finds leftmost-longest matches without ever reading a byte twice, as plain
// Aho-Corasick must after a match. The algorithm is LinMaxMatch (Song et al., "Fast WordPiece
// Tokenization"). A dead end is a byte for which a node has no child. Each node records which
// matches in its text are certain at a dead end, and which node stands for the rest of its
// text.
type trie struct {
	nodes   []node     // the root is 0, which elsewhere means none
	first   [256]int32 // the root's children
	matches []match    // 0 means none
}

// A node stands for the text rules[rule].from[:depth].
type node struct {
	rule, depth    int32
	child, sibling int32
	rest           int32 // the node of the tail that stays open at a dead end
	last           int32 // the last match before that tail
	label          byte
}

// Matches form lists from right to left, so a child shares its parent's list.
type match struct {
	at, rule int32
	before   int32
}

func (t *trie) build(rules []rule) {
	size := 1
	for _, r := range rules {
		size += len(r.from)
	}
	t.nodes = make([]node, 1, size)
	t.matches = make([]match, 1, len(rules)+1)
	for i, r := range rules {
		t.insert(r.from, int32(i))
	}
	// Breadth first, because a node's failure link depends on the links of shorter texts.
	queue := make([]int32, 1, len(t.nodes))
	for i := 0; i < len(queue); i++ {
		parent := queue[i]
		for n := t.nodes[parent].child; n != 0; n = t.nodes[n].sibling {
			if isKey := t.nodes[n].last != 0; parent != 0 && !isKey {
				t.link(parent, n)
			}
			queue = append(queue, n)
		}
	}
}

func (t *trie) insert(key string, rule int32) {
	var at int32
	for i := range len(key) {
		next := t.next(at, key[i])
		if next == 0 {
			next = int32(len(t.nodes))
			t.nodes = append(t.nodes, node{rule: rule, depth: int32(i + 1), sibling: t.nodes[at].child, label: key[i]})
			t.nodes[at].child = next
			if at == 0 {
				t.first[key[i]] = next
			}
		}
		at = next
	}
	t.nodes[at].last = t.add(match{rule: rule})
}

// link computes the failure link of a node that is not a key. It does what a stream would do
// with the node's last byte after a dead end at its parent.
func (t *trie) link(parent, child int32) {
	p, n := t.nodes[parent], &t.nodes[child]
	n.last = p.last
	for at := p.rest; ; at = t.nodes[at].rest {
		n.rest = t.next(at, n.label)
		if n.rest != 0 || at == 0 {
			return
		}
		n.last = t.extend(n.last, t.nodes[at].last, p.depth-t.nodes[at].depth)
	}
}

// extend returns list followed by the matches of more, moved right by shift.
func (t *trie) extend(list, more, shift int32) int32 {
	if more == 0 {
		return list
	}
	m := t.matches[more]
	return t.add(match{m.at + shift, m.rule, t.extend(list, m.before, shift)})
}

func (t *trie) add(m match) int32 {
	t.matches = append(t.matches, m)
	return int32(len(t.matches) - 1)
}

func (t *trie) next(at int32, c byte) int32 {
	if at == 0 {
		return t.first[c]
	}
	n := t.nodes[at].child
	for n != 0 && t.nodes[n].label != c {
		n = t.nodes[n].sibling
	}
	return n
}
