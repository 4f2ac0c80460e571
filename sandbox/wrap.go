package sandbox

import "reflect"

// maxWrappers is how deep [As] looks, so that it ends even if a value wraps itself.
const maxWrappers = 64

// As returns the first T among a provider or hand and the values that it wraps. Wakeful finds
// optional interfaces and its own guest this way, so a wrapper keeps all that the wrapped
// value can do.
//
// A value wraps another if it is a struct that embeds the other as an interface, such as
// [Provider] or [Hand], or if it has a method Unwrap() Provider or Unwrap() Hand.
func As[T any](v any) (found T, ok bool) {
	for range maxWrappers {
		found, ok = v.(T)
		if ok || v == nil {
			break
		}
		v = unwrap(v)
	}
	return found, ok
}

// unwrap returns nil if v wraps nothing.
func unwrap(v any) any {
	switch wrapper := v.(type) {
	case interface{ Unwrap() Provider }:
		return wrapper.Unwrap()
	case interface{ Unwrap() Hand }:
		return wrapper.Unwrap()
	}
	// Embedding an interface passes on only its own methods, so the field must be read.
	value := reflect.Indirect(reflect.ValueOf(v))
	if value.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(value.Type()) {
		if !field.Anonymous || field.Type.Kind() != reflect.Interface || !isWrappable(field.Type) {
			continue
		}
		if inner, err := value.FieldByIndexErr(field.Index); err == nil && inner.CanInterface() {
			return inner.Interface()
		}
	}
	return nil
}

// isWrappable reports whether an interface is that of a hand, a provider or a backend,
// and not something else that a wrapper embeds, such as a logger.
func isWrappable(t reflect.Type) bool {
	_, destroys := t.MethodByName("Destroy")
	return destroys || t.Implements(reflect.TypeFor[Hand]())
}
