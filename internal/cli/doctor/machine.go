package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/settings"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// examineMachine opens each part as a server would, but one at a time, so that one failure
// cannot hide another.
func (d *doctor) examineMachine(ctx context.Context) {
	s := d.Settings
	bucket, noBucket := s.OpenBucket(ctx)
	db, err := store.Config{Dir: s.DataDir, Database: s.Database, Bucket: bucket}.Open(ctx)
	if err == nil {
		defer db.Close()
		datadir.ClearAddress(s.DataDir)
		err = d.inspectFile(ctx)
	}
	detail, fix := "SQLite in "+s.DataDir+" is sound, and has room", storageFix
	if s.Database != "" {
		detail = "PostgreSQL answers"
		fix = "start PostgreSQL, or correct WAKEFUL_DATABASE; " + s.DataDir + " must be writable too"
	}
	d.record("storage", detail, err, fix)
	if db != nil && noBucket == nil {
		noBucket = db.CheckBucket(ctx)
	}
	if noBucket != nil || db != nil && bucket != nil {
		d.record("storage", "the bucket is the database's, and takes blobs", noBucket, "correct --blobs, WAKEFUL_S3_ACCESS_KEY and WAKEFUL_S3_SECRET_KEY")
	}
	d.checkKeys(ctx, db)
	d.checkKeyFiles()
	d.checkCertificate()
	d.checkSandboxes(ctx, db != nil)
	d.checkProviders(ctx)
}

const storageFix = "make the data folder writable and free some space there, or choose another with --data; replace a damaged database with `wakeful restore`"

func (d *doctor) inspectFile(ctx context.Context) error {
	if d.Settings.Database != "" {
		return nil
	}
	return store.Inspect(ctx, d.Settings.DataDir)
}

// checkKeys checks the keys without creating or replacing any. It needs a database to check the vault key.
func (d *doctor) checkKeys(ctx context.Context, db *store.Store) {
	s := d.Settings
	var err error
	detail := "the API key is set"
	if s.APIKey != "" {
		_, err = datadir.FirstKey(s.DataDir, s.APIKey)
	} else if _, err = datadir.Key(s.DataDir); errors.Is(err, fs.ErrNotExist) || err != nil && db == nil {
		detail = "the first server will generate an API key"
		err = nil
	} else {
		detail = "the API key is in " + datadir.KeyFile(s.DataDir)
	}
	d.record("keys", detail, err, "correct WAKEFUL_API_KEY, or unset it and make the key's file readable")
	if db != nil {
		err := vault.Check(ctx, vault.Config{Store: db, Dir: s.DataDir, Key: s.VaultKey, OldKey: s.OldVaultKey})
		d.record("keys", "no stored secret lacks its vault key", err,
			"put the key that sealed the secrets in WAKEFUL_VAULT_KEY, or in "+string(datadir.VaultKey(s.DataDir)))
	}
}

func (d *doctor) checkKeyFiles() {
	for _, path := range append(d.Settings.SecretFiles(), datadir.KeyFile(d.Settings.DataDir), string(datadir.VaultKey(d.Settings.DataDir))) {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o004 != 0 {
			d.report(finding{"keys", warned, "the mode of " + path + " lets every user read it", "chmod 600 " + terminal.ShellQuote(path)})
		}
	}
}

func (d *doctor) checkCertificate() {
	const fix = "renew the certificate, or correct --tls-cert and --tls-key"
	s := d.Settings
	if err := s.LoadTLS(slog.New(slog.DiscardHandler)); err != nil {
		d.record("keys", "", err, fix)
	} else if s.KeyPair != nil {
		leaf, now := s.KeyPair.Current().Leaf, time.Now()
		detail := fmt.Sprintf("the TLS certificate is valid from %s until %s", leaf.NotBefore.Format(time.DateOnly), leaf.NotAfter.Format(time.DateOnly))
		if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
			err = errors.New(detail + ", so clients refuse it now")
		}
		d.record("keys", detail, err, fix)
	}
}

var unisolated = finding{"sandbox", warned, "commands run as you, with no isolation and no limits", "unless you trust all that agents read, use --sandbox local or --sandbox docker"}

// checkSandboxes opens each provider. Opening one runs a command in a trial sandbox.
func (d *doctor) checkSandboxes(ctx context.Context, inData bool) {
	const fix = "remove the blocker that is named there, or choose another provider with --sandbox"
	dir := d.Settings.DataDir
	if !inData {
		var err error
		if dir, err = os.MkdirTemp("", "wakeful-doctor-"); err != nil {
			d.record("sandbox", "", err, "mend the storage first")
			return
		}
		defer os.RemoveAll(dir)
	}
	all, err := d.Settings.OpenSandboxes(ctx, dir)
	for _, line := range all.Lines {
		if strings.HasPrefix(line, "none") {
			d.report(unisolated)
		} else {
			d.record("sandbox", line, nil, "")
		}
	}
	if err != nil {
		d.record("sandbox", "", err, fix)
	}
	if d.Settings.OpenedLocal() {
		d.reportUnseen(d.Settings.UnseenToolchains(ctx))
	}
}

func (d *doctor) reportUnseen(unseen settings.Toolchains) {
	if len(unseen) > 0 {
		d.report(finding{"sandbox", warned, "sandboxes cannot see " + unseen.String(), "if agents need that, start the server with " + unseen.Flags()})
	}
}

func (d *doctor) checkProviders(ctx context.Context) {
	s := d.Settings
	providers, err := s.OpenModels()
	if err != nil {
		d.record("models", "", err, "correct that under providers or aliases in the settings file")
		return
	}
	ids := d.models
	if ids == nil {
		names := slices.Sorted(maps.Keys(s.Named()))
		if s.AnthropicAPIKey != "" {
			names = append([]string{""}, names...)
		}
		if len(names) == 0 {
			d.report(finding{"models", failed, "there is only scripted, a stand-in with no AI", settings.ModelAdvice})
		}
		for _, name := range names {
			if id := d.modelOf(ctx, name, providers[name]); id != "" {
				ids = append(ids, id)
			}
		}
	}
	for _, id := range ids {
		if d.wantsCheckup(id) {
			if err := d.checkModelAlone(ctx, providers, id); err != nil {
				d.record("models", "", err, "correct that setting, or set TMPDIR to a folder that can be written")
			}
			continue
		}
		target, _ := s.Aliases.Resolve(id)
		name, bare, _ := strings.Cut(target, "/")
		if providers[name] == nil {
			name = ""
			bare = target
		} else if name == client.ScriptedModel || bare == "" {
			bare = target
		}
		began := time.Now()
		d.recordModel(id, began, ask(ctx, providers[name], bare))
	}
}

// modelOf chooses a provider's model to test: an alias's target, or else the first listed. If
// there is none, it reports why.
func (d *doctor) modelOf(ctx context.Context, name string, p model.Provider) string {
	for _, target := range slices.Sorted(maps.Values(d.Settings.Aliases)) {
		if strings.HasPrefix(target, name+"/") && !strings.HasSuffix(target, "*") {
			return target
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	listed, err := p.Models(ctx)
	switch {
	case err != nil:
		d.record("models", "", fmt.Errorf("the provider %s: %w", name, err), modelFix)
	case len(listed) == 0:
		d.report(finding{"models", warned, "the provider " + name + " lists no models, so it was not tried", "name one with --model " + name + "/MODEL"})
	default:
		return strings.TrimPrefix(name+"/"+listed[0].ID, "/")
	}
	return ""
}

// ask sends a request and cancels it as soon as the reply starts, which is enough to show that
// the model works.
func ask(ctx context.Context, p model.Provider, id string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, checkLimit, errNoAnswer)
	defer cancel()
	req := &model.Request{Model: id, Messages: []model.Message{{Role: model.User}}}
	req.Messages[0].Content = append(req.Messages[0].Content, wire.JSON(model.TextBlock(probeText)))
	answered := false
	_, err := p.Generate(ctx, req, func(model.Delta) {
		answered = true
		cancel()
	})
	if answered {
		return nil
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

var errNoAnswer = fmt.Errorf("no answer came in %v", checkLimit)
