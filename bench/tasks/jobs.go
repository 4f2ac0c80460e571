package main

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed jobs/*.yaml
var jobFiles embed.FS

// A job is a small project, a task in it, and a check of the result. Its scripts are for bash, in the project's folder.
type job struct {
	Name  string `yaml:"-"`
	Task  string
	Files map[string]string

	// Check runs under `set -e`, with the agent's last message in $ANSWER.
	Check string

	// The tests show that Check passes after Solution, and fails after Mistake. What they print is their answer.
	Solution string
	Mistake  string
}

// loadJobs returns the named jobs, or all of them, easiest first.
func loadJobs(names []string) ([]job, error) {
	entries, err := jobFiles.ReadDir("jobs")
	if err != nil {
		return nil, err
	}
	var jobs []job
	var known []string
	for _, entry := range entries {
		j, err := loadJob(entry.Name())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		known = append(known, j.Name)
		if len(names) == 0 || slices.Contains(names, j.Name) {
			jobs = append(jobs, j)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no job %q; the jobs are %s", name, strings.Join(known, ", "))
		}
	}
	return jobs, nil
}

// loadJob reads a file named NUMBER-NAME.yaml.
func loadJob(file string) (job, error) {
	var j job
	data, err := jobFiles.ReadFile("jobs/" + file)
	if err != nil {
		return j, err
	}
	_, j.Name, _ = strings.Cut(strings.TrimSuffix(file, ".yaml"), "-")
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	err = decoder.Decode(&j)
	return j, err
}

// writeFiles writes files into dir, with any folders that they need.
func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}
