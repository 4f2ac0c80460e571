package openai

import (
	"crypto/rand"
	"regexp"

	"github.com/wakeful/wakeful/model"
)

const maxCallID = 40

var mistralID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)

// callIDs follows the ids of the calls in a request and in its reply.
//
// A server's id goes back to it, since some models read it (Kimi's name the tool)
// and some gateways find a signature by it. The log needs ids that are unique and
// that every provider takes, so any other id gets one of ours there, and travels in
// the [seal] of the reply's thinking.
type callIDs struct {
	taken    map[string]bool
	original map[string]string // the server's id, by ours
}

func newCallIDs() callIDs {
	return callIDs{taken: map[string]bool{}, original: map[string]string{}}
}

// addReply notes the calls of an assistant's message.
func (c callIDs) addReply(said []utterance) {
	for _, u := range said {
		if u.Type == model.ToolUse {
			c.taken[u.ID] = true
		}
		for ours, theirs := range u.seal.IDs {
			if !c.taken[theirs] {
				c.taken[theirs] = true
				c.original[ours] = theirs
			}
		}
	}
}

// admit returns the id for the log of a new call that the server gave the id
// theirs, and whether theirs has to be sealed.
func (c callIDs) admit(theirs string) (id string, sealed bool) {
	if theirs == "" || c.taken[theirs] {
		return "call_" + rand.Text(), false
	}
	c.taken[theirs] = true
	if shorten(theirs, maxCallID) == theirs {
		return theirs, false
	}
	return "call_" + rand.Text(), true
}

// sent returns the id by which the server is to know a call of the log.
func (c callIDs) sent(id string, d dialect) string {
	switch {
	case d.shortIDs && mistralID.MatchString(id):
		return id
	case d.shortIDs:
		return digest(id)[:9]
	case c.original[id] != "" && !d.ownIDs:
		return c.original[id]
	}
	return shorten(id, maxCallID)
}
