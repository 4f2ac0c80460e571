package wire

import (
	"errors"
	"fmt"
)

// A FieldError says what is wrong with a request, and where.
type FieldError struct {
	Path    string // such as "tools[0].name"; empty for the request as a whole
	Problem string
	Cause   string // the error type that a deployment's run shows for it, if there is one
}

func (e *FieldError) Error() string {
	if e.Path == "" {
		return e.Problem
	}
	return e.Path + ": " + e.Problem
}

// Invalid returns a [FieldError].
func Invalid(path, format string, args ...any) error {
	return &FieldError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

// Unusable is [Invalid] with a cause.
func Unusable(cause, path, format string, args ...any) error {
	return &FieldError{Path: path, Problem: fmt.Sprintf(format, args...), Cause: cause}
}

// Within places the error's path inside the field or index that holds it.
func (e *FieldError) Within(step string) error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	return &FieldError{Path: step + e.Path, Problem: e.Problem, Cause: e.Cause}
}

// Within is [FieldError.Within] for any error. It returns other kinds unchanged.
func Within(step string, err error) error {
	if field, ok := errors.AsType[*FieldError](err); ok {
		return field.Within(step)
	}
	return err
}

// Quote makes a client's text fit to be part of an error message.
func Quote(s string) string { return fmt.Sprintf("%.100q", s) }
