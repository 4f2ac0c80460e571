package projection

import (
	"slices"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Hand returns the hand with a name, or nil.
func (s *State) Hand(name string) *wire.Hand {
	return s.findHand(func(h wire.Hand) bool { return h.Name == name })
}

// Worker returns the hand that a self-hosted environment's worker serves, or nil.
func (s *State) Worker() *wire.Hand {
	return s.findHand(func(h wire.Hand) bool { return h.Worker })
}

func (s *State) findHand(match func(wire.Hand) bool) *wire.Hand {
	if i := slices.IndexFunc(s.Hands, match); i >= 0 {
		return &s.Hands[i]
	}
	return nil
}

func (s *State) applyHand(e session.Entry) {
	switch e.Type {
	case session.Created, session.Forked:
		s.Hands = []wire.Hand{{Name: wire.MainHand}}
	case session.HandAttached:
		h := wire.As[wire.Hand](e.Private)
		switch known := s.Hand(h.Name); {
		case (h.Name == wire.MainHand) != (h.Sandbox == ""):
		case known == nil:
			s.Hands = append(s.Hands, h)
		case h.Name == wire.MainHand:
			*known = h
		}
	case session.HandDetached:
		if name := wire.As[wire.Hand](e.Private).Name; name != wire.MainHand {
			s.Hands = slices.DeleteFunc(s.Hands, func(h wire.Hand) bool { return h.Name == name })
		}
	case session.OperatorCall:
		s.Operations++
	case session.OperatorStarted:
		s.Operating = true
	case session.OperatorResult:
		s.Operations = max(s.Operations-1, 0)
		s.Operating = false
	}
}
