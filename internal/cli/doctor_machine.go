package cli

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

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
)

// examineMachine opens each part as a server would, but alone, so that no failure hides another.
func (d *doctor) examineMachine(ctx context.Context) {
	s := d.settings
	bucket, noBucket := s.openBucket(ctx)
	db, err := store.Config{Dir: s.data, Database: s.database, Bucket: bucket}.Open(ctx)
	if err == nil {
		defer db.Close()
		datadir.ClearAddress(s.data)
		err = d.inspectFile(ctx)
	}
	detail, fix := "SQLite in "+s.data+" is sound, and has room", storageFix
	if s.database != "" {
		detail = "PostgreSQL answers"
		fix = "start PostgreSQL, or correct WAKEFUL_DATABASE; " + s.data + " must be writable too"
	}
	d.judge("storage", detail, err, fix)
	if db != nil && noBucket == nil {
		noBucket = db.CheckBucket(ctx)
	}
	if noBucket != nil || db != nil && bucket != nil {
		d.judge("storage", "the bucket is the database's, and takes blobs", noBucket, "correct --blobs, WAKEFUL_S3_ACCESS_KEY and WAKEFUL_S3_SECRET_KEY")
	}
	d.checkKeys(ctx, db)
	d.checkKeyFiles()
	d.checkCertificate()
	d.checkSandboxes(ctx, db != nil)
	d.checkProviders(ctx)
}

const storageFix = "make the data folder writable and free some space there, or choose another with --data; replace a damaged database with `wakeful restore`"

func (d *doctor) inspectFile(ctx context.Context) error {
	if d.settings.database != "" {
		return nil
	}
	return store.Inspect(ctx, d.settings.data)
}

// checkKeys generates and replaces none. Without a database it cannot try the vault key.
func (d *doctor) checkKeys(ctx context.Context, db *store.Store) {
	s := d.settings
	var err error
	detail := "the API key is set"
	if s.apiKey != "" {
		_, err = datadir.FirstKey(s.data, s.apiKey)
	} else if _, err = datadir.Key(s.data); errors.Is(err, fs.ErrNotExist) || err != nil && db == nil {
		detail = "the first server will generate an API key"
		err = nil
	} else {
		detail = "the API key is in " + datadir.KeyFile(s.data)
	}
	d.judge("keys", detail, err, "correct WAKEFUL_API_KEY, or unset it and make the key's file readable")
	if db != nil {
		err := vault.Check(ctx, vault.Config{Store: db, Dir: s.data, Key: s.vaultKey, OldKey: s.oldVaultKey})
		d.judge("keys", "no stored secret lacks its vault key", err,
			"put the key that sealed the secrets in WAKEFUL_VAULT_KEY, or in "+string(datadir.VaultKey(s.data)))
	}
}

func (d *doctor) checkKeyFiles() {
	for _, path := range append(d.settings.secretFiles(), datadir.KeyFile(d.settings.data), string(datadir.VaultKey(d.settings.data))) {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm()&0o004 != 0 {
			d.report(finding{"keys", warned, "the mode of " + path + " lets every user read it", "chmod 600 " + shellQuote(path)})
		}
	}
}

func (d *doctor) checkCertificate() {
	const fix = "renew the certificate, or correct --tls-cert and --tls-key"
	s := d.settings
	if err := s.loadTLS(slog.New(slog.DiscardHandler)); err != nil {
		d.judge("keys", "", err, fix)
	} else if s.keyPair != nil {
		leaf, now := s.keyPair.current().Leaf, time.Now()
		detail := fmt.Sprintf("the TLS certificate is valid from %s until %s", leaf.NotBefore.Format(time.DateOnly), leaf.NotAfter.Format(time.DateOnly))
		if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
			err = errors.New(detail + ", so clients refuse it now")
		}
		d.judge("keys", detail, err, fix)
	}
}

var unisolated = finding{"sandbox", warned, "commands run as you, with no isolation and no limits", "unless you trust all that agents read, use --sandbox local or --sandbox docker"}

// checkSandboxes relies on each provider's running a command in a trial sandbox as it opens.
func (d *doctor) checkSandboxes(ctx context.Context, inData bool) {
	const fix = "remove the blocker that is named there, or choose another provider with --sandbox"
	dir := d.settings.data
	if !inData {
		var err error
		if dir, err = os.MkdirTemp("", "wakeful-doctor-"); err != nil {
			d.judge("sandbox", "", err, "mend the storage first")
			return
		}
		defer os.RemoveAll(dir)
	}
	all, err := d.settings.openSandboxes(ctx, dir)
	for _, line := range all.lines {
		if strings.HasPrefix(line, "none") {
			d.report(unisolated)
		} else {
			d.judge("sandbox", line, nil, "")
		}
	}
	if err != nil {
		d.judge("sandbox", "", err, fix)
	}
}

func (d *doctor) checkProviders(ctx context.Context) {
	s := d.settings
	providers, err := s.openModels()
	if err != nil {
		d.judge("models", "", err, "correct that under providers or aliases in the settings file")
		return
	}
	ids := d.models
	if ids == nil {
		names := slices.Sorted(maps.Keys(s.named()))
		if s.anthropicAPIKey != "" {
			names = append([]string{""}, names...)
		}
		if len(names) == 0 {
			d.report(finding{"models", failed, "there is only scripted, a stand-in with no AI", modelAdvice})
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
				d.judge("models", "", err, "correct that setting, or set TMPDIR to a folder that can be written")
			}
			continue
		}
		target, _ := s.aliases.Resolve(id)
		name, bare, _ := strings.Cut(target, "/")
		if providers[name] == nil {
			name = ""
			bare = target
		} else if name == scriptedModel || bare == "" {
			bare = target
		}
		began := time.Now()
		d.judgeModel(id, began, ask(ctx, providers[name], bare))
	}
}

// modelOf chooses the model that an alias stands for, or else the provider's first. It reports why there is none.
func (d *doctor) modelOf(ctx context.Context, name string, p model.Provider) string {
	for _, target := range slices.Sorted(maps.Values(d.settings.aliases)) {
		if strings.HasPrefix(target, name+"/") && !strings.HasSuffix(target, "*") {
			return target
		}
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	listed, err := p.Models(ctx)
	switch {
	case err != nil:
		d.judge("models", "", fmt.Errorf("the provider %s: %w", name, err), modelFix)
	case len(listed) == 0:
		d.report(finding{"models", warned, "the provider " + name + " lists no models, so it was not tried", "name one with --model " + name + "/MODEL"})
	default:
		return strings.TrimPrefix(name+"/"+listed[0].ID, "/")
	}
	return ""
}

// ask hangs up once the reply begins, which shows all that there is to show.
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
