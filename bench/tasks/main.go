// Tasks gives a model ten small jobs through `wakeful run --dir`, checks each
// result, and prints a table of passes, steps and tokens.
//
//	go run ./bench/tasks --model claude-haiku-5-5 --env ANTHROPIC_API_KEY
//	go run ./bench/tasks --model ollama/qwen3:32b --config ~/.config/wakeful/config.yaml sum-csv
//
// The agent works in one sandbox, and its patch is checked in another. So the
// agent never sees a check, and nothing that it wrote runs on the host.
//
// A job that the model gets wrong is a row of the table. The exit status is 1
// only if a job could not be run or checked.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	model    string
	config   string
	env      []string
	maxSteps int
	maxTime  time.Duration
	logs     string
	binary   string
	jobs     []string
}

func main() {
	var o options
	pflag.StringVar(&o.model, "model", "", "the model's `id`")
	pflag.StringVar(&o.config, "config", "", "take the settings for models from this configuration `file`")
	pflag.StringArrayVar(&o.env, "env", nil, "give the server this variable, as `NAME` or NAME=VALUE (repeatable)")
	pflag.IntVar(&o.maxSteps, "steps", 20, "the most model requests for one job")
	pflag.DurationVar(&o.maxTime, "time", 5*time.Minute, "the most time for one job")
	pflag.StringVar(&o.logs, "logs", "", "keep each job's events in this `folder`")
	pflag.StringVar(&o.binary, "wakeful", "", "the `binary` to run (default: one built from this module)")
	pflag.Parse()
	o.jobs = pflag.Args()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := benchmark(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tasks:", err)
		os.Exit(1)
	}
}

func benchmark(ctx context.Context, o options, out io.Writer) (err error) {
	if o.model == "" {
		return errors.New("name a model with --model, and give its provider's settings with --env or --config")
	}
	if o.maxSteps < 1 || o.maxTime <= 0 {
		return errors.New("--steps and --time must be above zero")
	}
	jobs, err := loadJobs(o.jobs)
	if err != nil {
		return err
	}
	s := &server{options: o}
	defer func() { err = errors.Join(err, s.close()) }()
	if err := s.open(ctx); err != nil {
		return err
	}

	results := table{out: out}
	results.printHeader()
	for _, j := range jobs {
		r, err := s.runJob(ctx, j)
		if err != nil {
			return fmt.Errorf("%s: %w", j.Name, err)
		}
		results.add(j.Name, r)
	}
	results.printTotal()
	return nil
}
