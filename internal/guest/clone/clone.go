// Package clone defines the call by which the default harness has the guest clone
// repositories, and report the instructions and skills of the projects in the workdir.
// Guests outlive an upgrade and results are logged, so the call's JSON may only gain fields.
package clone

// Tool names the call. It is never offered to a model. Its input is an [Input],
// and the text of its result is an [Output] in JSON.
//
// A repository that is there already is left as it is.
const Tool = "wakeful_clone"

// Input is the input of [Tool].
type Input struct {
	Repositories []Repository `json:"repositories"`

	// Survey says that the workdir is a project itself, which is to be reported on too.
	Survey bool `json:"survey,omitempty"`
}

// A Repository is one to clone. Its token is added outside the sandbox.
type Repository struct {
	ID     string `json:"id"`
	URL    string `json:"url"`
	Folder string `json:"folder"` // relative to the workdir
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// Output is the result of [Tool].
type Output struct {
	Failures     []Failure      `json:"failures,omitempty"`
	Notes        []string       `json:"notes,omitempty"`   // on what a clone lacks, such as a submodule
	Listing      string         `json:"listing,omitempty"` // of the workdir's top, if it was surveyed
	Instructions []Instructions `json:"instructions,omitempty"`
	Skills       []Skill        `json:"skills,omitempty"`
}

// Limits on an [Output].
const (
	MaxListingBytes     = 1000
	MaxNotes            = 20
	MaxSkills           = 100
	MaxInstructionFiles = 100

	MaxInstructionBytes    = 64 << 10  // of one file's text
	MaxAllInstructionBytes = 256 << 10 // further files are only named
)

// InstructionBytes returns the size of all instructions' text.
func (o *Output) InstructionBytes() (size int) {
	for _, file := range o.Instructions {
		size += len(file.Text)
	}
	return size
}

// Instructions are a file such as AGENTS.md.
type Instructions struct {
	Path string `json:"path"`
	Text string `json:"text,omitempty"`
	Cut  bool   `json:"cut,omitempty"` // the file has more

	// Subfolder is empty for a file at the top of a project. Otherwise it is the only folder
	// to which the instructions apply, relative to the workdir.
	Subfolder string `json:"subfolder,omitempty"`
}

// A Skill is one in a project's .claude/skills or .agents/skills. If it cannot be read, it has a Problem instead of a name.
type Skill struct {
	Path        string `json:"path"` // of its SKILL.md
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	Problem     string `json:"problem,omitempty"`
	Subfolder   string `json:"subfolder,omitempty"` // as in [Instructions]
}

// A Failure says why a repository is not in the workdir.
type Failure struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"` // authentication, forbidden, not_found, checkout, or clone for any other
	Message string `json:"message"`
}
