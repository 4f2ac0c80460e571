package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// sessionSettings hold for every connection, unless the URL says otherwise.
var sessionSettings = map[string]string{
	"application_name":   "wakeful",
	"client_encoding":    "UTF8",
	"synchronous_commit": "on",
	"statement_timeout":  "60s",
	"lock_timeout":       "20s",
	// A frozen node loses its locks at about the same time as its leases.
	"idle_in_transaction_session_timeout": "7s",
}

var (
	// A second @, or one after a / or ?, may be a password that was not escaped.
	// Part of it would be taken for the host or the database, and be printed.
	plainURL = regexp.MustCompile(`^postgres(ql)?://([^@/?]*@)?[^@]*$`)

	// A parameter's name may be percent-encoded.
	withPassword = regexp.MustCompile(`(?i)://.*:.*@|password *=|[?&][^=&]*%`)
)

// HasPassword reports whether a database's URL may hold a password.
func HasPassword(url string) bool { return withPassword.MatchString(url) }

// parseDatabase never repeats the URL in an error.
func parseDatabase(url string) (*pgx.ConnConfig, error) {
	if !plainURL.MatchString(url) {
		return nil, errors.New("database: must be a URL such as postgres://user@host/name, with any @, / or ? in a password percent-encoded")
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, errors.New("database: the URL cannot be used; check its port, its percent-encoding, its parameters and the files that they name")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 5*time.Second)
	for name, value := range sessionSettings {
		config.RuntimeParams[name] = cmp.Or(config.RuntimeParams[name], value)
	}
	return config, nil
}

// startupParameters are the only settings sent when a connection starts. PgBouncer accepts
// the first two, and options cannot be set later.
var startupParameters = []string{"application_name", "client_encoding", "options"}

// setAfterConnect returns a config that makes its settings, and any overrides, with a
// statement once it has connected. A pooler refuses most of them as start-up parameters.
func setAfterConnect(config *pgx.ConnConfig, overrides map[string]string) *pgx.ConnConfig {
	config = config.Copy()
	maps.Copy(config.RuntimeParams, overrides)
	var calls []string
	var args [][]byte
	for _, name := range slices.Sorted(maps.Keys(config.RuntimeParams)) {
		if slices.Contains(startupParameters, name) {
			continue
		}
		args = append(args, []byte(name), []byte(config.RuntimeParams[name]))
		calls = append(calls, fmt.Sprintf("set_config($%d, $%d, false)", len(args)-1, len(args)))
		delete(config.RuntimeParams, name)
	}
	statement := "SELECT " + strings.Join(calls, ", ")
	config.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		_, err := conn.ExecParams(ctx, statement, args, nil, nil, nil).Close()
		return err
	}
	return config
}
