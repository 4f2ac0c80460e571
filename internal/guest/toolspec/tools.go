package toolspec

import "errors"

// label is the field in which a model says what a command is for. It is for the
// people who read the call's event.
const label = "description"

// The values of grep's output_mode.
const (
	Content          = "content"
	FilesWithMatches = "files_with_matches"
	Count            = "count"
)

var (
	filePath = field{
		name: "file_path", aliases: []string{"path", "filePath", "filename", "file"}, kind: aString, required: true,
		description: "Absolute, or relative to the workspace (not to the shell's directory).",
	}
	noIgnore = field{
		name: "no_ignore", aliases: []string{"include_ignored"}, kind: aBoolean, extension: true,
		description: "Include what git ignores.",
	}
)

// Bash runs a command.
var Bash = Tool{
	Name: "bash",
	summary: `Run a command in a persistent bash shell: the directory and variables carry over to the next call. ` +
		`No one can type into it, so pass the flags that turn off prompts.`,
	details: `Returns stdout and stderr together, and the exit status if it is not 0. ` +
		`Of output over 30,000 bytes you get both ends, and the path of a file with the rest.
A command is killed after 10 minutes, unless timeout_ms says otherwise. ` +
		`Start servers in the background, with their output in a file: cmd >/tmp/cmd.log 2>&1 &`,
	fields: []field{
		{name: "command", aliases: []string{"cmd"}, kind: aString, description: "The command; it may span many lines. Required unless restart is true."},
		{name: "restart", kind: aBoolean, description: "Replace the shell with a fresh one."},
		{name: "timeout_ms", aliases: []string{"timeoutMs"}, kind: aCount, description: "How long the command may run, in milliseconds."},
		{name: label, kind: aString, extension: true},
	},
}

// Read reads a file.
var Read = Tool{
	Name:     "read",
	ReadOnly: true,
	summary:  `Read a file.`,
	details: `Text comes without line numbers (grep gives those), up to 100,000 bytes at a time; a note then says how to continue. ` +
		`PNG, JPEG, GIF and WebP files come as images, and PDFs as documents. For other binary files, use bash.`,
	fields: []field{
		filePath,
		{name: "view_range", kind: aRange, description: "The first and last line to read, counted from 1, such as [10, 40]. A last line of 0 means to the end."},
		{name: "offset", aliases: []string{"start_line"}, kind: aCount},
		{name: "end_line", kind: aCount},
		{name: "limit", kind: aCount},
	},
	rewrite: rewriteRead,
}

// rewriteRead converts offset, with end_line or limit, to a view_range.
func rewriteRead(in Input) error {
	first, _ := in.take("offset").(float64)
	last, _ := in.take("end_line").(float64)
	limit, _ := in.take("limit").(float64)
	first = max(first, 1)
	if limit > 0 {
		if last > 0 && last != first+limit-1 {
			return errors.New(`"limit" and "end_line" disagree; give "view_range" alone`)
		}
		last = min(first+limit-1, 1<<53)
	}
	if first == 1 && last == 0 {
		return nil
	}
	return in.set("view_range", []any{first, last})
}

// Write writes a whole file.
var Write = Tool{
	Name:    "write",
	summary: `Create a file, or replace all of its content. To change part of a file, use edit.`,
	details: `Missing directories are created. An existing file keeps its permissions, byte order mark, UTF-16 encoding and CRLF line endings.`,
	fields: []field{
		filePath,
		{name: "content", aliases: []string{"contents", "file_text"}, kind: aString, required: true, description: "The whole new content."},
	},
}

// Edit replaces a piece of a file.
var Edit = Tool{
	Name: "edit",
	summary: `Replace a piece of text in a file. old_string must match exactly, indentation included, ` +
		`and only once unless replace_all is true: add neighbouring lines to make it unique.`,
	details: `LF matches CRLF, and the file keeps its line endings and encoding.`,
	fields: []field{
		filePath,
		{name: "old_string", aliases: []string{"old_str", "oldString", "old_text", "oldText"}, kind: aString, required: true, description: "The text to find. Not a pattern, and not empty."},
		{name: "new_string", aliases: []string{"new_str", "newString", "new_text", "newText"}, kind: aString, required: true, description: "The text to put in its place. Empty deletes it."},
		{name: "replace_all", aliases: []string{"replaceAll"}, kind: aBoolean, description: "Replace every occurrence."},
	},
}

// Glob finds files by name.
var Glob = Tool{
	Name:     "glob",
	ReadOnly: true,
	summary:  `Find files by name, newest first. * stays within one directory and ** crosses any number: "**/*.go" finds every Go file.`,
	details: `?, [a-z] and {a,b} work too. Lists up to 1,000 paths, with a slash after directories. ` +
		`Leaves out .git and what git ignores, unless the pattern or path names it.`,
	fields: []field{
		{name: "pattern", aliases: []string{"glob"}, kind: aString, required: true, description: "Matched against whole paths below the directory searched."},
		{name: "path", kind: aString, description: "The directory to search. The default is the workspace."},
		noIgnore,
	},
}

// Grep searches the content of files. Its fields are named as in other agents' tools, except
// for names that begin with a dash, which not every model service accepts.
var Grep = Tool{
	Name:     "grep",
	ReadOnly: true,
	summary:  `Search the content of files with a regular expression. Gives each matching line as path:line:text.`,
	details: `The syntax is RE2: no lookaround or backreferences. Returns up to 30,000 bytes. ` +
		`Leaves out binary files and, unless path names them, symbolic links, .git and what git ignores.`,
	fields: []field{
		{name: "pattern", aliases: []string{"regex"}, kind: aString, required: true, description: "Matched against each line."},
		{name: "path", aliases: []string{"file_path"}, kind: aString, description: "The directory or file to search. The default is the workspace."},
		{
			name: "glob", aliases: []string{"include", "file_pattern"}, kind: aString, extension: true,
			description: `Search only the files that match, such as "*.py" or "src/**/*.{ts,tsx}".`,
		},
		{
			name: "ignore_case", aliases: []string{"-i", "case_insensitive", "ignoreCase"}, kind: aBoolean, extension: true,
			description: "Match upper and lower case alike.",
		},
		{
			name: "context", aliases: []string{"-C", "context_lines"}, kind: aCount, extension: true,
			description: "How many lines to show before and after each match.",
		},
		{
			name: "output_mode", kind: oneOf(Content, FilesWithMatches, Count), extension: true,
			description: "Give matching lines (the default), only the files' names, or a count for each file.",
		},
		noIgnore,
		{name: "before_context", aliases: []string{"-B", "before"}, kind: aCount, extension: true},
		{name: "after_context", aliases: []string{"-A", "after"}, kind: aCount, extension: true},
		{name: "head_limit", aliases: []string{"limit", "max_results"}, kind: aCount, extension: true},
		{name: "case_sensitive", kind: aBoolean},
		{name: "names_only", aliases: []string{"-l", "files_only", FilesWithMatches}, kind: aBoolean},
		{name: "-n", aliases: []string{"line_numbers"}, kind: aBoolean},
	},
	rewrite: rewriteGrep,
}

func rewriteGrep(in Input) error {
	if in.take("names_only") == true {
		if err := in.set("output_mode", FilesWithMatches); err != nil {
			return err
		}
	}
	showsLines := in["output_mode"] == nil || in["output_mode"] == Content
	if in.take("-n") == false && showsLines {
		return errors.New("line numbers cannot be turned off; leave that field out")
	}
	if sensitive, given := in.take("case_sensitive").(bool); given {
		return in.set("ignore_case", !sensitive)
	}
	return nil
}
