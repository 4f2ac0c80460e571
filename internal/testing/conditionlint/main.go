// Command conditionlint reports each if statement that hides an unrelated statement
// in front of its condition, such as:
//
//	if s.idle = true; event.Thread == "" {
//
// A statement may stand there only to set something that the condition tests, as in
// "if err := f(); err != nil". None of golangci-lint's linters checks this.
package main

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"slices"
)

func main() {
	flag.Parse()
	files := token.NewFileSet()
	status := 0
	for _, name := range flag.Args() {
		file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
		if err != nil {
			log.Fatal(err)
		}
		for _, statement := range hiddenStatements(file) {
			fmt.Printf("%s: the condition does not test this statement; give it a line of its own\n", files.Position(statement.Pos()))
			status = 1
		}
	}
	os.Exit(status)
}

func hiddenStatements(file *ast.File) []ast.Stmt {
	var hidden []ast.Stmt
	for node := range ast.Preorder(file) {
		branch, ok := node.(*ast.IfStmt)
		if ok && branch.Init != nil && !setsWhatIsTested(branch.Init, branch.Cond) {
			hidden = append(hidden, branch.Init)
		}
	}
	return hidden
}

func setsWhatIsTested(statement ast.Stmt, condition ast.Expr) bool {
	assignment, ok := statement.(*ast.AssignStmt)
	if !ok || (assignment.Tok != token.ASSIGN && assignment.Tok != token.DEFINE) {
		return false
	}
	return slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		return mentions(condition, target)
	})
}

func mentions(condition, target ast.Expr) bool {
	for node := range ast.Preorder(condition) {
		if part, ok := node.(ast.Expr); ok && types.ExprString(part) == types.ExprString(target) {
			return true
		}
	}
	return false
}
