package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/packaging"
)

// nativeFlags are the flags of package that only a deb or an rpm has a use for.
type nativeFlags struct {
	formats, arches     []string
	pmdactls, docs      []string
	version             string
	schemaPath, rulesIn string
	selinuxPath         string
	self                bool
}

// defaultTime dates packages when SOURCE_DATE_EPOCH does not, so that they are reproducible.
var defaultTime = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

func (c *packageCommand) addNativeFlags(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringSliceVar(&c.formats, "format", nil, "write packages in these `FORMATS`: deb, rpm")
	f.StringVar(&c.version, "version", "", "give the packages this `VERSION` (default: the manifest's)")
	f.StringSliceVar(&c.arches, "arch", nil, "write packages for these `ARCHES`, of "+strings.Join(packaging.Arches, ", ")+" (default: the first two, or an executable's own)")
	f.StringVar(&c.schemaPath, "schema", "", "ship the rewrite rules for the changes since the schema in `FILE`")
	f.StringVar(&c.rulesIn, "rules", "", "ship the rewrite rules in `FILE`, from check --rules")
	f.StringVar(&c.selinuxPath, "selinux", "", "have the rpm load the SELinux module in `FILE`, written in CIL")
	f.StringArrayVar(&c.docs, "doc", nil, "add the file or folder `PATH` to the packages' documentation (repeatable)")
	f.StringArrayVar(&c.pmdactls, "pmdactl", nil, "put this pmdactl-hook or pmdactl `FILE` in the packages of its architecture (repeatable)")
	f.BoolVar(&c.self, "self", false, "AGENT is a pmdactl, to be packaged as a plain command")
	cobra.CheckErr(errors.Join(f.MarkHidden("self"), f.MarkHidden("selinux"))) // They serve scripts/release.
	cmd.MarkFlagsMutuallyExclusive("format", "static")
}

func (c *packageCommand) checkNativeFlags(cmd *cobra.Command, agentArgs []string) error {
	for _, name := range []string{"version", "arch", "schema", "rules", "selinux", "doc", "pmdactl", "manifest", "self"} {
		if cmd.Flags().Changed(name) && len(c.formats) == 0 {
			return usagef("--%s needs --format deb, rpm or both", name)
		}
	}
	for _, arg := range agentArgs {
		if err := manifest.CheckArg(arg); err != nil && len(c.formats) > 0 {
			return usageError{err}
		}
	}
	for _, format := range c.formats {
		if !slices.Contains(packaging.Formats, format) {
			return usagef("--format: %q is neither deb nor rpm", format)
		}
	}
	for _, arch := range c.arches {
		if !slices.Contains(packaging.Arches, arch) {
			return usagef("--arch: %q is none of %s", arch, strings.Join(packaging.Arches, ", "))
		}
	}
	if err := manifest.CheckVersion(c.version); err != nil && cmd.Flags().Changed("version") {
		return usagef("--version: %w", err)
	}
	return nil
}

// writeNative writes a package for each format and architecture. It uses the folder work.
func (c *packageCommand) writeNative(cmd *cobra.Command, source string, args []string, work string) error {
	meta, err := c.metadata(args)
	if err != nil {
		return err
	}
	given, err := c.settleArches(source)
	if err != nil {
		return err
	}
	var agent packaging.Agent
	if !c.self {
		if agent, err = c.gather(cmd, &meta); err != nil {
			return err
		}
	}
	// Every package is put together before the first is written, so that a failure leaves no part of a release.
	var packages []*packaging.Package
	for _, arch := range c.arches {
		program := given
		if given == nil {
			if program, err = packaging.Compile(cmd.Context(), source, arch, work); err != nil {
				return err
			}
		}
		p, err := c.assemble(cmd.Context(), meta, arch, agent, program, work)
		if err != nil {
			return err
		}
		packages = append(packages, p)
	}
	for _, p := range packages {
		for _, format := range c.formats {
			path, err := p.Write(format, cmp.Or(c.output, "."))
			if err != nil {
				return fmt.Errorf("writing the %s: %w", format, err)
			}
			cmd.Printf("Wrote %s\n", path)
		}
	}
	return nil
}

// metadata returns the manifest as a host is to read it. Args join its own, so that the host can add more.
func (c *packageCommand) metadata(args []string) (meta packaging.Metadata, err error) {
	if err := c.loadManifest(); err != nil {
		return meta, err
	}
	meta = packaging.Metadata{Manifest: *cmp.Or(c.config.Manifest, new(manifest.Manifest)), Time: defaultTime}
	meta.Version, meta.Args = cmp.Or(c.version, meta.Version), slices.Concat(meta.Args, args)
	if meta.Version == "" {
		return meta, usagef("a package needs a version: give --version, or set it in %s", manifest.FileName)
	}
	if epoch := os.Getenv("SOURCE_DATE_EPOCH"); epoch != "" {
		seconds, err := strconv.ParseUint(epoch, 10, 32)
		if err != nil {
			return meta, fmt.Errorf("SOURCE_DATE_EPOCH is %q, not a number of seconds", epoch)
		}
		meta.Time = time.Unix(int64(seconds), 0).UTC()
	}
	return meta, nil
}

// settleArches decides what to build for. It returns the agent's program, unless that is to be compiled for each.
func (c *packageCommand) settleArches(source string) (given *packaging.Executable, err error) {
	if !c.program.Built {
		if given, err = packaging.ReadExecutable(c.program.Path, c.program.Interpreter != ""); err != nil {
			return nil, err
		}
	}
	switch {
	case given != nil && given.Arch != "":
		if slices.ContainsFunc(c.arches, func(arch string) bool { return arch != given.Arch }) {
			return nil, usagef("%s is built for %s only; name its source folder to have it built for --arch", source, given.Arch)
		}
		c.arches = []string{given.Arch}
	case len(c.arches) == 0:
		c.arches = packaging.DefaultArches
	}
	c.arches = slices.Compact(slices.Sorted(slices.Values(c.arches)))
	return given, nil
}

func (c *packageCommand) hookFor(ctx context.Context, arch, work string) (*packaging.Executable, error) {
	for _, path := range c.pmdactls {
		if e, err := packaging.ReadExecutable(path, false); err != nil || e.Arch == arch || e.Arch == "" {
			return e, err
		}
	}
	return packaging.Hook(ctx, arch, release, work)
}

// assemble adds the hook and the documentation to a program.
func (c *packageCommand) assemble(ctx context.Context, meta packaging.Metadata, arch string, agent packaging.Agent, program *packaging.Executable, work string) (p *packaging.Package, err error) {
	hook, err := c.hookFor(ctx, arch, work)
	if err != nil {
		return nil, err
	}
	if c.self {
		p = packaging.ForPmdactl(meta, program, hook)
	} else if p, err = packaging.ForAgent(meta, arch, agent, program, hook); err != nil {
		return nil, err
	}
	if license := filepath.Join(c.program.Home, "LICENSE"); !isEmpty(license) {
		err = p.AddDocs(license)
	}
	for _, doc := range c.docs {
		err = errors.Join(err, p.AddDocs(doc))
	}
	return p, err
}
