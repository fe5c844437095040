//go:build !linux

package launch

import (
	"errors"
	"os/exec"
)

func startIsolated(*exec.Cmd, Addresses, string) error {
	return errors.New("only Linux can keep a trial run away from the running agent's addresses")
}
