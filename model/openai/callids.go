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
// A server's id is sent back to that server, since some models read it (Kimi's ids name the
// tool) and some gateways find a signature by it. The log needs ids that are unique and that
// every provider accepts. Any other id is replaced in the log by one of ours, and the original
// is kept in the [signatureData] of the reply's thinking.
type callIDs struct {
	taken    map[string]bool
	original map[string]string // the server's id, by ours
}

func newCallIDs() callIDs {
	return callIDs{taken: map[string]bool{}, original: map[string]string{}}
}

// addReply notes the calls of an assistant's message.
func (c callIDs) addReply(output []assistantBlock) {
	for _, u := range output {
		if u.Type == model.ToolUse {
			c.taken[u.ID] = true
		}
		for ours, serverID := range u.signatureData.IDs {
			if !c.taken[serverID] {
				c.taken[serverID] = true
				c.original[ours] = serverID
			}
		}
	}
}

// admit returns the id under which the log records a new call, given the server's id. It also
// reports whether the server's id has to be kept in a signature.
func (c callIDs) admit(serverID string) (id string, mustStore bool) {
	if serverID == "" || c.taken[serverID] {
		return "call_" + rand.Text(), false
	}
	c.taken[serverID] = true
	if shorten(serverID, maxCallID) == serverID {
		return serverID, false
	}
	return "call_" + rand.Text(), true
}

// sent returns the id to send to the server for a call in the log.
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
