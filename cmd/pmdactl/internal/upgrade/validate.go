package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch/sandbox"
)

// Validate has the program pmlogrewrite check c.Rules, before they are put at
// rulesPath. It checks them on sample archives of both versions, alone and
// beside the other files of that folder, as two rules for one metric are an
// error. Env is the program's environment, or nil for ours.
func Validate(ctx context.Context, pmlogrewrite string, env []string, rulesPath string, c *Comparison) error {
	if c.Rules == nil {
		return nil
	}
	dir, removeDir, err := sandbox.TempDir()
	if err != nil {
		return err
	}
	defer func() { _ = removeDir() }() // The next run removes what is left.
	ours := filepath.Join(dir, filepath.Base(rulesPath))
	if err := os.WriteFile(ours, c.Rules, 0o600); err != nil {
		return err
	}
	archive := filepath.Join(dir, "sample")
	check := func(files ...string) error {
		args := []string{"-C"}
		for _, file := range files {
			args = append(args, "-c", file)
		}
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, pmlogrewrite, append(args, archive, filepath.Join(dir, "unused"))...)
		cmd.Env, cmd.Stderr = env, &stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%s: %w\n%s", pmlogrewrite, err, lastLines(stderr.String(), 4))
		}
		return nil
	}
	others := otherRules(rulesPath)
	for _, v := range []version{c.old, c.new} {
		if len(v) == 0 {
			continue
		}
		if err := writeSample(archive, v); err != nil {
			return err
		}
		if err := check(append(others, ours)...); err == nil {
			continue
		} else if alone := check(ours); alone != nil {
			return fmt.Errorf("the rewrite rules were not accepted: %w", alone)
		} else if check(others...) == nil { // A folder that is broken already is not our doing.
			return errors.Join(fmt.Errorf("the rewrite rules conflict with another file in %s; take these metrics out of that file", filepath.Dir(rulesPath)), err)
		}
	}
	return nil
}

// otherRules returns the files beside path that pmlogrewrite would read.
func otherRules(path string) []string {
	var others []string
	entries, _ := os.ReadDir(filepath.Dir(path)) // The folder need not exist yet.
	for _, entry := range entries {
		other := filepath.Join(filepath.Dir(path), entry.Name())
		if info, err := os.Stat(other); err == nil && info.Mode().IsRegular() && other != path && entry.Name()[0] != '.' {
			others = append(others, other)
		}
	}
	return others
}

// lastLines skips the warnings that pmlogrewrite prints for each rule that does not apply.
func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
