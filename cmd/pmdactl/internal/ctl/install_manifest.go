package ctl

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

func (d *describer) addManifestFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.manifestPath, "manifest", "", "read the manifest from `FILE` (default: "+manifest.FileName+" beside AGENT)")
}

// loadManifest sets the manifest of the prepared agent, if it has one.
func (d *describer) loadManifest() (err error) {
	switch {
	case d.program.Path == "" && d.manifestPath != "":
		return usagef("a running service takes no --manifest")
	case d.manifestPath != "":
		d.config.Manifest, err = manifest.Load(d.manifestPath)
	case d.program.Path != "":
		d.config.Manifest, err = d.program.FindManifest()
	}
	d.config.Name = cmp.Or(d.name, d.program.Name)
	return err
}

// readManifest applies the manifest, and any rules that came with the agent, to an install.
func (c *installCommand) readManifest() error {
	err := c.loadManifest()
	if m := c.config.Manifest; err == nil && m != nil && m.Replace {
		c.options.Force = true
	}
	if err == nil && c.rulesPath != "" {
		c.options.ShippedRules, err = os.ReadFile(c.rulesPath)
	}
	return err
}

// withEmptySecrets adds to an install's failure the secrets that the agent may have lacked.
func withEmptySecrets(err error, m *manifest.Manifest, configDir string) error {
	if err == nil || m == nil {
		return err
	}
	var empty []string
	for _, name := range m.Secrets {
		if path := filepath.Join(configDir, name); isEmpty(path) && isEmpty(m.Source(name)) {
			empty = append(empty, path)
		}
	}
	if len(empty) == 0 {
		return err
	}
	return fmt.Errorf("%w\nIf the agent lacks a secret, put that in %s", err, strings.Join(empty, " or "))
}

func isEmpty(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Size() == 0
}
