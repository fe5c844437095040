package launch

import (
	"bytes"
	"context"
	"strings"
)

// Usage returns what the program prints for --help. It is empty for an agent
// that takes no standard flags, since that might ignore the flag and start.
func (a *Agent) Usage(ctx context.Context) (string, error) {
	if !a.Program.takesFlags {
		return "", nil
	}
	cmd, log, err := a.command([]string{"--help"})
	if err != nil {
		return "", err
	}
	defer log.Close()
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	p, err := a.startProcess(cmd)
	if err != nil {
		return "", err
	}
	defer context.AfterFunc(ctx, p.kill)()
	p.wait(a.o.Wait) // Its exit status says nothing: programs differ on whether help is a failure.
	p.kill()
	// A default may lie in the sandbox, whose path is different in every run.
	settings := strings.NewReplacer(a.sandbox.varDir(), "$PCP_VAR_DIR", a.sandbox.workDir(), "$PCP_LOG_DIR",
		a.sandbox.tmpDir(), "$PCP_TMP_DIR", a.sandbox.sysconfDir(), "$PCP_SYSCONF_DIR")
	return settings.Replace(printed.String()), context.Cause(ctx)
}
