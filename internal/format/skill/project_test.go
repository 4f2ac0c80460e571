package skill

import (
	"testing"
	"unicode/utf8"
)

func FuzzParseInProject(f *testing.F) {
	f.Add("# Title\r\n\r\nWhat it does.")
	f.Add("#")
	f.Add("---\ndescription: d\n---")
	f.Fuzz(func(t *testing.T, text string) {
		card, err := ParseInProject(text, "folder")
		length := utf8.RuneCountInString(card.Description)
		if err == nil && (card.Name == "" || length == 0 || length > maxDescription) {
			t.Errorf("took %+v", card)
		}
	})
}
