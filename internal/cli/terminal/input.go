package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/format/yamlfile"
)

// MaxInput is the most text that is read from a pipe or a file.
const MaxInput = 8 << 20

// ReadText reads a file, or standard input for "-", in any Unicode encoding.
func ReadText(ctx context.Context, path string) (string, error) {
	in, err := OpenInput(path)
	if err != nil {
		return "", err
	}
	defer in.Close()
	if path == "-" {
		path = "standard input"
		patience, hint := 2*time.Second, "Reading standard input to its end. If there is none to give, add </dev/null."
		if IsTerminal(os.Stdin) {
			patience = 0
			hint = "Type the text, and end it with Ctrl-D."
		}
		defer time.AfterFunc(patience, func() { fmt.Fprintln(os.Stderr, hint) }).Stop()
	}
	text, err := readUntilCancelled(ctx, func() (string, error) {
		data, err := io.ReadAll(io.LimitReader(in, MaxInput+1))
		return string(data), err
	})
	if err != nil {
		return "", err
	} else if len(text) > MaxInput {
		return "", fmt.Errorf("%s is over %d MB; give it as a file instead, with `wakeful run --file`", path, MaxInput>>20)
	}
	data, err := yamlfile.Decode([]byte(text))
	if err != nil || !utf8.Valid(data) {
		return "", fmt.Errorf("%s is not text in UTF-8 or UTF-16", path)
	}
	return string(data), nil
}

// ReadMessage joins the words of a command line and whatever is piped in.
func ReadMessage(ctx context.Context, words []string) (string, error) {
	message := strings.Join(words, " ")
	if IsTerminal(os.Stdin) {
		return strings.TrimSpace(message), nil
	}
	piped, err := ReadText(ctx, "-")
	return strings.TrimSpace(message + "\n\n" + piped), err
}

// maxTyped is the longest line that a [term.Terminal] accepts.
const maxTyped = 4096

// ReadSecret asks without echo on a terminal, and otherwise reads standard input.
func ReadSecret(ctx context.Context, prompt string) (secret string, err error) {
	if IsTerminal(os.Stdin) {
		secret, err = (&Keyboard{hidden: true}).Line(ctx, prompt)
		if utf8.RuneCountInString(secret) >= maxTyped {
			return "", errors.New("the secret is too long for a prompt, which would cut it; pipe it to standard input")
		}
	} else {
		secret, err = ReadText(ctx, "-")
	}
	return strings.TrimSpace(secret), err
}

// readUntilCancelled waits for a read that nothing can cancel, but only until ctx ends.
func readUntilCancelled(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ErrInterrupted
	}
}

// OpenInput opens a file, or standard input for "-".
func OpenInput(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(path)
}
