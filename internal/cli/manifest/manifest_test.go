package manifest

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"

	"github.com/wakeful/wakeful/internal/wire"
)

const team = `type: agent
name: lead
model: claude-opus-5-6
system: |
  Plan first.
  Be brief.
metadata: {release: 1.10, zip: 01234}
tools:
  - type: agent_toolset_20260401
    configs:
      - name: bash
        enabled: no
multiagent:
  type: coordinator
  agents: [helper, {type: self}]
---
type: environment
name: build
config:
  type: cloud
  networking: {type: limited, allowed_hosts: [example.com]}
---
{type: agent, name: helper, model: {id: claude-haiku-5-5, effort: low}}
`

func find(_, name string) (gjson.Result, error) {
	return gjson.ParseBytes(wire.JSON(map[string]any{"id": "id of " + name, "version": 3})), nil
}

func planOf(t *testing.T, text string, old gjson.Result) Plan {
	t.Helper()
	docs, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := docs[0].Plan(old, find)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestValuesMeanWhatWasTyped(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(team)
	for form, text := range map[string]string{"plain": team, "Notepad": "\ufeff" + strings.ReplaceAll(team, "\n", "\r\n"), "PowerShell": utf16} {
		got := gjson.GetBytes(planOf(t, text, gjson.Result{}).Body, "[system,metadata,tools.0.configs.0.enabled,multiagent.agents.0]").Raw
		if want := `["Plan first.\nBe brief.\n",{"release":"1.10","zip":"01234"},false,"id of helper"]`; got != want {
			t.Errorf("%s: got %s, want %s", form, got, want)
		}
	}
}

func TestAWholeNumberMayBeQuotedOrHaveAPoint(t *testing.T) {
	for _, number := range []string{`"500"`, "500.0"} {
		text := `{type: Agent, name: a, model: m, tools: [{type: agent_toolset_20260401, configs: [{name: web_fetch, max_content_tokens: ` + number + `}]}]}`
		if got := gjson.GetBytes(planOf(t, text, gjson.Result{}).Body, "tools.0.configs.0.max_content_tokens").Raw; got != "500" {
			t.Errorf("%s became %s", number, got)
		}
	}
}

func TestDocumentsFollowThoseThatTheyName(t *testing.T) {
	const a, b = "{\n\t\"type\": \"agent\", \"name\": \"a\\/b\", \"model\": \"m\"}", `{"type": "environment", "name": "e"}`
	for text, want := range map[string]string{team: "build helper lead", a + "\n" + b + "\n": "e a/b", "[" + a + "," + b + "]": "e a/b"} {
		docs, err := Parse("f", []byte(text))
		var names []string
		err = errors.Join(err, Order(docs))
		for _, d := range docs {
			names = append(names, d.Name)
		}
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
}

func TestASlipIsNamedWithItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"system:", "sysstem:", `line 4: unknown field "sysstem"`},
		{"enabled: no", "enabeld: no", `line 12: tools[0].configs[0]: unknown field "enabeld"`},
		{"enabled: no", "enabled: never", "line 12: tools[0].configs[0].enabled: must be true or false"},
		{"name: bash", "name: bsh", "line 11: tools[0].configs[0].name"},
		{"zip:", "wakeful.contxt:", `line 7: metadata["wakeful.contxt"]`},
		{"type: environment\nname: build", "name: build\ntype: environments", `line 18: type: must be one of environment, memory_store, agent`},
		{"type: environment\n", "", "line 17: the field type is missing"},
		{"name: build\n", "", "line 17: name: is required"},
		{"[example.com]", "[https://example.com]", "line 21: config.networking.allowed_hosts"},
		{"---\ntype: environment", "type: environment", `line 16: "type" appears twice`},
		{"name: helper", "name: lead", `line 23: name: the agent "lead" is also at line 1 of f.yaml`},
		{team, "{\n\t\"type\": \"agent\"\n\t\"name\": \"a\"\n}", "line 3 is not JSON"},
		{team, "{\n\t// the lead\n\t\"type\": \"agent\"\n}", "line 2 is a comment"},
		{team, "{\"type\": \"environment\", \"name\": \"e\"}\n{\"type\": \"agent\",\n\t\"nme\": 1}", `line 3: unknown field "nme"`},
	} {
		docs, err := Parse("f.yaml", []byte(strings.Replace(team, c[0], c[1], 1)))
		if err = errors.Join(err, Order(docs)); err == nil || !strings.HasPrefix(err.Error(), "f.yaml: ") || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %s", c[1], err, c[2])
		}
	}
}

func TestChangesShowOnlyWhatDiffers(t *testing.T) {
	old := planOf(t, team, gjson.Result{}).Object
	edited := strings.NewReplacer("  Be brief.", "  Test.\n  Be brief.", ", zip: 01234", "", "[helper,", "[other, helper,", "opus", "sonnet").Replace(team)
	var got []string
	for _, change := range planOf(t, edited, old).Changes {
		got = append(got, change.Lines()...)
	}
	want := []string{
		`- model.id: "claude-opus-5-6"`, `+ model.id: "claude-sonnet-5-6"`, "~ system:", "  + Test.",
		`+ multiagent.agents[0]: {"type":"agent","id":"id of other","version":3}`, `- metadata.zip: "01234"`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

var located = regexp.MustCompile(`^f: (line \d+: |.*\((check the indentation|line \d+ ))`)

func FuzzParse(f *testing.F) {
	f.Add(team)
	f.Add(`[{"type": "environment", "name": 1}] {"type": "agent", "name": "a", "model": "m", "tools": [{"type": "custom", "name": "t", "description": "d", "input_schema": {"type": "object"}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := Parse("f", []byte(text))
		if err != nil && !located.MatchString(strings.ReplaceAll(err.Error(), "\n", " ")) {
			t.Fatal("the error names no place:", err)
		}
		for _, d := range docs {
			first, err := d.Plan(gjson.Result{}, find)
			if err != nil {
				continue
			}
			again, err := d.Plan(first.Object, find)
			if err != nil || len(again.Changes) > 0 || !gjson.ValidBytes(first.Body) {
				t.Fatalf("%s is not settled once it is applied: %s, %v", first.Body, again.Changes, err)
			}
		}
	})
}
