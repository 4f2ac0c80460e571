package outside

import (
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Input returns what an entry of [InputTypes] has for the loop, with files and URLs replaced by their content.
func Input(e session.Entry) []model.Block { panic("unwritten") }
