package wire

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// An Environment is the recipe for a session's sandbox.
type Environment struct {
	Type        string            `json:"type"`
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	Description *string           `json:"description"`
	Scope       string            `json:"scope"`
	Config      EnvironmentConfig `json:"config"`
	Metadata    Metadata          `json:"metadata"`
	Dates
}

// SelfHosted reports whether workers run the calls of the environment's sessions.
func (e *Environment) SelfHosted() bool { return e.Config.Type == selfHosted }

const selfHosted = "self_hosted"

// SandboxOptions are what an environment asks for through its metadata, since the
// API has no fields for them. Empty is the default.
type SandboxOptions struct {
	Provider, Image string
	Setup           string // a script
	SetupFile       string // or the id of a file that holds one
}

// Sandbox returns the environment's options.
func (e *Environment) Sandbox() (o SandboxOptions, err error) {
	fields := map[string]*string{"wakeful.sandbox": &o.Provider, "wakeful.image": &o.Image, "wakeful.setup": &o.Setup, "wakeful.setup_file": &o.SetupFile}
	for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
		switch path := "metadata[" + Quote(key) + "]"; {
		case !strings.HasPrefix(key, "wakeful."):
		case e.SelfHosted():
			err = Invalid(path, "does not apply to a self_hosted environment, whose workers choose their own sandboxes")
		case fields[key] == nil:
			err = Invalid(path, "is not one of %s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		default:
			*fields[key] = e.Metadata[key]
		}
	}
	if o.Setup != "" && o.SetupFile != "" {
		err = Invalid("metadata", "give wakeful.setup or wakeful.setup_file, and not both")
	}
	return o, err
}

// Networking returns the rules for what the server reaches on the environment's behalf.
func (e *Environment) Networking() Networking {
	return *cmp.Or(e.Config.Networking, &Networking{Type: "unrestricted"})
}

// EnvironmentConfig says what a sandbox holds and may reach. Anthropic's cookbook
// spells its type anthropic_cloud.
type EnvironmentConfig struct {
	Type       string      `json:"type" is:"required,oneof=cloud|self_hosted,alias=anthropic_cloud>cloud"`
	Networking *Networking `json:"networking,omitempty" is:"only=cloud"`
	Packages   *Packages   `json:"packages,omitempty" is:"only=cloud"`
}

// Networking says which hosts a sandbox may reach.
type Networking struct {
	Type                 string   `json:"type" is:"required,oneof=unrestricted|limited"`
	AllowedHosts         []string `json:"allowed_hosts,omitzero" is:"only=limited,max=1000"`
	AllowMCPServers      *bool    `json:"allow_mcp_servers,omitempty" is:"only=limited"`
	AllowPackageManagers *bool    `json:"allow_package_managers,omitempty" is:"only=limited"`
}

func (n *Networking) finish() error { return CheckHostPatterns("allowed_hosts", n.AllowedHosts) }

// CheckHostPatterns checks a list of NAME or *.NAME, each with an optional :PORT.
func CheckHostPatterns(path string, hosts []string) error {
	return checkHosts(path, hosts, hostPattern)
}

// Limited reports whether only some hosts are allowed.
func (n Networking) Limited() bool { return n.Type == "limited" }

// over returns n with what it leaves out taken from old.
func (n Networking) over(old Networking) *Networking {
	if n.Limited() {
		if n.AllowedHosts == nil {
			n.AllowedHosts = append([]string{}, old.AllowedHosts...)
		}
		n.AllowMCPServers = cmp.Or(n.AllowMCPServers, old.AllowMCPServers, new(false))
		n.AllowPackageManagers = cmp.Or(n.AllowPackageManagers, old.AllowPackageManagers, new(false))
	}
	return &n
}

// environmentFields are the fields that creating and updating share.
type environmentFields struct {
	Description Opt[*string]       `json:"description" is:"max=1024"`
	Config      *EnvironmentConfig `json:"config"`
	Metadata    MetadataPatch      `json:"metadata" is:"max=64"`
	Scope       string             `json:"scope" is:"oneof=organization"`
}

func (f environmentFields) applyTo(e *Environment) (err error) {
	f.Description.assign(&e.Description)
	if f.Config != nil && f.Config.Type != e.Config.Type {
		return Invalid("config.type", "cannot change from %s, since sessions depend on it; create another environment", e.Config.Type)
	}
	if f.Config != nil && f.Config.Networking != nil {
		e.Config.Networking = f.Config.Networking.over(*e.Config.Networking)
	}
	if f.Config != nil && f.Config.Packages != nil {
		e.Config.Packages = f.Config.Packages.over(*e.Config.Packages)
	}
	if n := e.Networking(); n.Limited() && !*n.AllowPackageManagers && e.Config.Packages.Any() {
		return Invalid("config.packages", "cannot be installed under limited networking unless allow_package_managers is true")
	}
	e.Metadata, err = e.Metadata.patched(f.Metadata)
	return err
}

// CreateEnvironment is the body that creates an environment.
type CreateEnvironment struct {
	Name string `json:"name" is:"required,min=1,max=256"`
	environmentFields
}

// Environment returns the new environment.
func (p *CreateEnvironment) Environment(id string, now Time) (*Environment, error) {
	e := &Environment{
		Type: "environment", ID: id, Name: p.Name, Scope: "organization",
		Config: EnvironmentConfig{
			Type:       "cloud",
			Networking: &Networking{Type: "unrestricted"},
			Packages:   new(Packages).over(Packages{}),
		},
		Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	if p.Config != nil && p.Config.Type == selfHosted {
		e.Config = EnvironmentConfig{Type: selfHosted}
	}
	return e, p.applyTo(e)
}

// UpdateEnvironment is the body that updates an environment.
type UpdateEnvironment struct {
	Name string `json:"name" is:"min=1,max=256"`
	environmentFields
}

// Apply makes the changes to e.
func (p *UpdateEnvironment) Apply(e *Environment) error {
	e.Name = cmp.Or(p.Name, e.Name)
	for key, value := range p.Metadata {
		// Here, unlike elsewhere in the API, an empty value deletes too.
		if value.Value == "" {
			p.Metadata[key] = Opt[string]{Set: true, Null: true}
		}
	}
	return p.applyTo(e)
}
