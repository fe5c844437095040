package ctl

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/packaging"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// HookMain is [Main] for a program that only packages run, and that links none of the other commands.
func HookMain(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{Use: "pmdactl", Version: version(), SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(newHookCommand())
	return executeUntilSignal(root, args, stdout, stderr)
}

// newHookCommand returns what a package's scripts run. It is install or remove,
// adapted to the state of pmcd. A package has its own pmdactl, so this can change freely.
func newHookCommand() *cobra.Command {
	return &cobra.Command{
		Use:                packaging.HookCommand + " {install NAME SCRIPT AGENT [flags] | repair NAME SCRIPT | remove NAME}",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := agentdir.CheckName(args[1]); err != nil {
				return usageError{err}
			}
			switch {
			case args[0] == "install" && len(args) >= 4:
				return installPackaged(cmd, args[1], args[2], args[3], args[4:])
			case args[0] == "repair" && len(args) == 3:
				return onSite(repairPackaged)(cmd, args[1:])
			case args[0] == "remove":
				return removePackaged(cmd, args[1])
			}
			return usagef("this command is for the scripts of packages")
		},
	}
}

// imageRoot returns the folder into which dpkg is installing from outside, or "".
// The PCP in there cannot be run, and the host's must be left alone.
func imageRoot() string {
	if os.Getenv("PCP_CONF") != "" || os.Getenv("PCP_DIR") != "" {
		return ""
	}
	return strings.TrimRight(os.Getenv("DPKG_ROOT"), "/")
}

func openPackageSite() (*install.Site, error) {
	root := imageRoot()
	if root == "" {
		return openSite()
	}
	conf, err := pcpconf.ReadFile(filepath.Join(root, "etc/pcp.conf"))
	if err != nil {
		return nil, err
	}
	return install.NewSite(func(setting string) string { return filepath.Join(root, conf.Get(setting)) }), nil
}

func installPackaged(cmd *cobra.Command, name, script, program string, flags []string) error {
	site, err := openPackageSite()
	if err != nil {
		return err
	}
	if imageRoot() == "" {
		err = site.Check(cmd.Context())
	}
	switch {
	case imageRoot() != "" || errors.Is(err, install.ErrNoNamespace):
		if err := site.Defer(name, strings.TrimPrefix(script, imageRoot())); err != nil {
			return err
		}
		cmd.Printf("%s will be installed when pmcd next starts.\n", name)
		return nil
	case errors.Is(err, install.ErrNoPMCD):
		flags = append([]string{"--offline"}, flags...)
	case err != nil:
		return err
	}
	if err := runAsChild(cmd, newInstallCommand(), append([]string{program}, flags...)); err != nil {
		state := "The package is unpacked, but pmcd does not use this version."
		if installed, _, _ := site.Installed(name); installed.Program == program {
			state = fmt.Sprintf(replacedInPlace, filepath.Base(filepath.Dir(script)))
		}
		return fmt.Errorf("%w\n%s\nTo try again, with any flags of pmdactl install, run: %s", err, state, agentdir.Quote(script))
	}
	return site.CancelDeferred(name)
}

const replacedInPlace = `If this was an upgrade, the old program has been replaced already. It serves on if it is running, but pmcd's next start runs the new one.
To go back, install the previous version of the package: dnf downgrade %s, or apt install %[1]s=VERSION`

// repairPackaged installs the agent again if it is meant to be in pmcd, as another package may have taken it out.
func repairPackaged(cmd *cobra.Command, site *install.Site, args []string) error {
	name, script := args[0], args[1]
	if installed, err := site.Manages(name); err != nil || !installed {
		return err
	}
	again := exec.CommandContext(cmd.Context(), script)
	again.Stdout, again.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
	return again.Run()
}

// removePackaged succeeds if the agent never got into pmcd, as the package could not be removed otherwise.
func removePackaged(cmd *cobra.Command, name string) error {
	site, err := openPackageSite()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := site.CancelDeferred(name); err != nil {
		return err
	}
	if installed, err := site.Manages(name); err != nil || !installed {
		return err
	}
	if imageRoot() != "" {
		return fmt.Errorf("%s is in the pmcd.conf of %s; remove the package from inside it", name, imageRoot())
	}
	return runAsChild(cmd, newRemoveCommand(), []string{name})
}

// runAsChild runs another command with the context and the output of cmd.
func runAsChild(cmd, child *cobra.Command, args []string) error {
	child.SetArgs(args)
	child.SetOut(cmd.OutOrStdout())
	child.SetErr(cmd.ErrOrStderr())
	child.SilenceErrors, child.SilenceUsage = true, true
	return child.ExecuteContext(cmd.Context())
}
