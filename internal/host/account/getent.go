package account

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// getentTimeout bounds the wait for a directory server that does not answer.
const getentTimeout = 10 * time.Second

// getent returns the entry for key in one of the host's databases. It returns
// "" if there is none, or if the host has no getent, and so no name service.
func getent(database, key string) (string, error) {
	program, err := exec.LookPath("/usr/bin/getent") // An agent may have no PATH.
	if err != nil {
		program, err = exec.LookPath("getent")
	}
	if err != nil || key == "" || key[0] == '-' || strings.Contains(key, "\x00") {
		return "", nil //nolint:nilerr // As the comment above says, that is no failure.
	}
	ctx, cancel := context.WithTimeout(context.Background(), getentTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, database, key)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	const notFound = 2 // getent's exit status
	switch {
	case err == nil:
		line, _, _ := strings.Cut(string(out), "\n")
		return line, nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("getent %s gave no answer within %v", database, getentTimeout)
	case errors.As(err, new(*exec.ExitError)) && cmd.ProcessState.ExitCode() == notFound:
		return "", nil
	}
	return "", fmt.Errorf("getent %s: %w", database, err)
}
