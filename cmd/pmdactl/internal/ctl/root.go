// Package ctl is the command line of pmdactl: flags, help and output.
// The work itself is done by the packages that it calls.
package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/install"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/view"
	"github.com/pmdago/pmda/internal/host/pcpconf"
)

// Exit statuses other than success.
const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs pmdactl and returns its exit status. An interrupt cancels the
// command's context, so that it can undo its work and stop its agent.
func Main(args []string, stdout, stderr io.Writer) int {
	return executeUntilSignal(newRootCommand(), args, stdout, stderr)
}

func executeUntilSignal(root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A reader that leaves early, as head does, must not end us while we hold PCP's lock.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return executeRoot(ctx, root, args, stdout, stderr)
}

func executeRoot(ctx context.Context, root *cobra.Command, args []string, stdout, stderr io.Writer) int {
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command's own code runs is a mistake in the command line.
	started := false
	for _, cmd := range root.Commands() {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "pmdactl: %s\n", view.EscapeLines(err.Error())) // it may quote an agent's log
	if !started || errors.As(err, new(usageError)) {
		fmt.Fprintf(stderr, "Run '%s --help' for usage and examples.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "pmdactl",
		Short: "Create, try, check and install PCP agents",
		Long: `Pmdactl takes a Performance Co-Pilot agent (PMDA) from an empty folder to a
running pmcd. Wherever a command asks for AGENT, give a Go package folder or an
executable.`,
		Example: `  pmdactl new acme          # write a small agent, with a test
  pmdactl run ./acme        # see its metrics; needs no PCP
  pmdactl check ./acme      # test it for what pmcd and pmlogger need
  pmdactl install ./acme    # add it to pmcd, as root`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(commands()...)
	root.SetFlagErrorFunc(explainFlag)
	return root
}

// explainFlag adds the usual cause of an unknown flag: it was meant for the agent.
func explainFlag(cmd *cobra.Command, err error) error {
	if errors.As(err, new(*pflag.NotExistError)) && strings.Contains(cmd.Use, "[-- ") {
		return fmt.Errorf("%w\nIf it is the agent's own, put it after --", err)
	}
	return err
}

// commands returns the subcommands.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newNewCommand(), newRunCommand(), newCheckCommand(), newDocCommand(),
		newInstallCommand(), newStatusCommand(), newRecordCommand(), newRestartCommand(), newProfileCommand(),
		newRemoveCommand(), newPackageCommand(), newHookCommand(),
	}
}

// usageError marks a mistake in the command line that only the command itself can see.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func openSite() (*install.Site, error) {
	conf, err := pcpconf.Load()
	if err != nil {
		return nil, fmt.Errorf("%w\nSet PCP_CONF to a readable pcp.conf", err)
	}
	return install.NewSite(conf.Get), nil
}

// onSite makes a command's function of one that needs the host's PCP.
func onSite(run func(cmd *cobra.Command, site *install.Site, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		site, err := openSite()
		if err != nil {
			return err
		}
		return run(cmd, site, args)
	}
}

// release is set by scripts/release, through the linker.
var release string

// version is the text of --version.
func version() string {
	number := release
	if info, ok := debug.ReadBuildInfo(); ok && number == "" {
		number = info.Main.Version
	}
	if number == "" {
		number = "(devel)"
	}
	return fmt.Sprintf("%s %s %s/%s", number, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
