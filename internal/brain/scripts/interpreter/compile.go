package interpreter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"

	"github.com/wakeful/wakeful/internal/wire/script"
)

// fileName tells the script's frames from the prelude's.
const fileName = "script"

const onlyCalls = "a script has no modules, timers, files or network, and acts only through its calls"

var (
	// exportedMeta matches the "export" of an "export const meta" that only comments precede.
	exportedMeta = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^((?:\s|//.*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*)export(\s+const\s+meta\b)`)
	})
	moduleSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(import|export)\b`) })
)

// compile returns a program whose value is an async function with the source as its body.
func compile(source string) (*goja.Program, error) {
	if len(source) > script.MaxSource {
		return nil, fmt.Errorf("the script has %d bytes, and the limit is %d KiB", len(source), script.MaxSource>>10)
	}
	source = exportedMeta().ReplaceAllString(source, "$1$2")
	// The function opens on the source's first line, so that line numbers are the script's own.
	// With source maps on, a comment in the script could make the parser read any file.
	tree, err := goja.Parse(fileName, "(async function () {"+source+"\n})", parser.WithDisableSourceMaps)
	if err != nil {
		return nil, syntaxError(source, err)
	}
	if !isOneFunction(tree) {
		return nil, errors.New("SyntaxError: the script has a } that closes nothing")
	}
	program, err := goja.CompileAST(tree, false)
	if err != nil {
		return nil, syntaxError(source, err)
	}
	return program, nil
}

func isOneFunction(tree *ast.Program) bool {
	if len(tree.Body) != 1 {
		return false
	}
	statement, ok := tree.Body[0].(*ast.ExpressionStatement)
	if !ok {
		return false
	}
	_, ok = statement.Expression.(*ast.FunctionLiteral)
	return ok
}

func syntaxError(source string, err error) error {
	syntax, ok := errors.AsType[*goja.CompilerSyntaxError](err)
	if !ok || syntax.File == nil {
		return err
	}
	lines := strings.Split(source, "\n")
	line := syntax.File.Position(syntax.Offset).Line
	switch {
	case line < 1 || line > len(lines):
		return errors.New("SyntaxError: the script's brackets do not match: it ends with one open, or has one too many")
	case moduleSyntax().MatchString(lines[line-1]):
		return fmt.Errorf("SyntaxError: %s (line %d); %s", syntax.Message, line, onlyCalls)
	}
	return fmt.Errorf("SyntaxError: %s (line %d)", syntax.Message, line)
}
