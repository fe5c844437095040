package ctl

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/launch"
)

type packageCommand struct {
	describer
	nativeFlags
	output string
}

func newPackageCommand() *cobra.Command {
	var c packageCommand
	cmd := &cobra.Command{
		Use:   "package AGENT [flags] [-- AGENT-ARGS...]",
		Short: "Write deb and rpm packages, or an agent directory",
		Long: `With --format, package writes deb and rpm packages of AGENT. Installing one adds
the agent to pmcd and has it recorded, as pmdactl install does. The manifest,
pmda.yaml, gives the version and the licence, and names the agent's own files.

Without --format, it writes PCP's conventional directory for AGENT. On the target
host that belongs in $PCP_PMDAS_DIR, where ./Install and ./Remove work without
pmdactl or Go. The agent serves its own names and help, unless --static freezes
them in files. Given --name, --domain and --root, the agent is not run, so it
may be built for another architecture.`,
		Example: `  pmdactl package --format deb,rpm --version 1.0.0 ./acme
  pmdactl package --format deb --arch amd64 --schema schema.json ./acme
  pmdactl package ./acme                # writes pmdas/acme
  pmdactl package ./acme --static -o buildroot/var/lib/pcp/pmdas
  GOARCH=arm64 pmdactl package ./acme --name acme --domain 400 --root acme`,
		Args: agentThenArgs,
		RunE: c.run,
	}
	c.addFlags(cmd)
	cmd.Flags().StringVarP(&c.output, "output", "o", "", "write inside `DIR` (default: pmdas, or . with --format)")
	cmd.Flags().BoolVar(&c.static, "static", false, "write a static pmns that lists every metric, and a help file")
	cmd.MarkFlagsMutuallyExclusive("static", "root")
	c.addNativeFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagDirname("output"))
	return cmd
}

func (c *packageCommand) run(cmd *cobra.Command, args []string) error {
	if launch.IsAddress(args[0]) {
		return usagef("a running service cannot be packaged; add it to pmcd with: pmdactl install %s", args[0])
	}
	if err := c.checkNativeFlags(cmd, args[1:]); err != nil {
		return err
	}
	return c.withProgram(cmd, args[0], func(work string) error {
		if len(c.formats) > 0 {
			return c.writeNative(cmd, args[0], args[1:], work)
		}
		return c.writeDirectory(cmd, args[1:])
	})
}

func (c *packageCommand) writeDirectory(cmd *cobra.Command, args []string) error {
	a, err := c.describe(cmd.Context(), args)
	if err != nil {
		return err
	}
	a.Domain = cmp.Or(c.domain, a.Domain)
	dir := filepath.Join(cmp.Or(c.output, "pmdas"), a.Name)
	files, err := agentdir.Write(dir, a)
	if err != nil {
		return err
	}
	cmd.Printf("Wrote %s: %s\n", dir, strings.Join(files, " "))
	cmd.Printf("Put it in $PCP_PMDAS_DIR (usually /var/lib/pcp/pmdas), and run ./Install there as root.\n")
	return nil
}
