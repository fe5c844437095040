//go:build !linux

package sandbox

import (
	"errors"
	"os/exec"
)

func startIsolated(*exec.Cmd, Addresses, string) error {
	return errors.New("only Linux can keep a trial run away from the running agent's addresses")
}
