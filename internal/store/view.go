package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A View reads one tenant on behalf of one request.
type View struct {
	ctx     context.Context
	store   *Store
	db      reader
	tenant  string
	writing bool // it belongs to a [Tx]
}

// View returns a view of what is committed.
func (s *Store) View(ctx context.Context, tenant string) View {
	return View{ctx: ctx, store: s, db: s.engine, tenant: tenant}
}

// each calls fn for every row of a query.
func (v View) each(query string, args []any, fn func(*sql.Rows) error) error {
	// No row can match an argument that is not valid text, and PostgreSQL would reject it.
	for _, arg := range args {
		if s, ok := arg.(string); ok && (!utf8.ValidString(s) || strings.ContainsRune(s, 0)) {
			return nil
		}
	}
	return v.store.health.note(v.db.each(v.ctx, query, args, fn))
}

// column returns the one column of a query's rows.
func (v View) column(query string, args ...any) (values []string, err error) {
	err = v.each(query, args, func(rows *sql.Rows) error {
		values = append(values, "")
		return rows.Scan(&values[len(values)-1])
	})
	return values, err
}

type row struct {
	View
	query string
	args  []any
}

func (v View) row(query string, args ...any) row { return row{v, query, args} }

// scan reads the query's first row, or returns [ErrNotFound].
func (r row) scan(into ...any) error {
	found := false
	err := r.each(r.query, r.args, func(rows *sql.Rows) error {
		found = true
		if err := rows.Scan(into...); err != nil {
			return err
		}
		return errEnough
	})
	if err == nil && !found {
		return ErrNotFound
	}
	return err
}

// A clause collects the conditions of a query and numbers their arguments.
type clause struct {
	conditions []string
	args       []any
}

// and adds a condition, in which each ? stands for the next argument.
func (c *clause) and(condition string, args ...any) {
	for _, arg := range args {
		condition = strings.Replace(condition, "?", c.bind(arg), 1)
	}
	c.conditions = append(c.conditions, condition)
}

// andIf adds a condition on one argument only when it is wanted.
func (c *clause) andIf(wanted bool, condition string, arg any) {
	if wanted {
		c.and(condition, arg)
	}
}

func (c *clause) andIn(column string, values []string) {
	if len(values) == 0 {
		return
	}
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = c.bind(value)
	}
	c.and(column + " IN (" + strings.Join(marks, ", ") + ")")
}

func (c *clause) bind(arg any) string {
	c.args = append(c.args, arg)
	return "$" + strconv.Itoa(len(c.args))
}

// tail returns the query from WHERE on. A limit of 0 is none.
func (c *clause) tail(orderBy string, desc bool, limit int) string {
	text := " WHERE " + strings.Join(c.conditions, " AND ") + " ORDER BY " + orderBy
	if desc {
		text += " DESC"
	}
	if limit > 0 {
		text += " LIMIT " + c.bind(limit)
	}
	return text
}
