// Package selinux says when SELinux is the likely cause of a denial.
package selinux

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Hint names SELinux as the likely cause, and says how to be sure.
const Hint = "SELinux is enforcing, and is the likely cause; on the host, ausearch -m avc -ts recent shows what it denied"

// Enforcing reports whether SELinux is enforcing, as far as this process can tell.
func Enforcing() bool { return enforcing(os.DirFS("/")) }

func enforcing(root fs.FS) bool {
	if mode, err := fs.ReadFile(root, "sys/fs/selinux/enforce"); err == nil {
		return bytes.HasPrefix(mode, []byte("1"))
	}
	// Containers and confined services cannot read the mode, but can read their own user:role:type.
	context, _ := fs.ReadFile(root, "proc/self/attr/current")
	return bytes.Contains(context, []byte("_r:"))
}

// Explain adds [Hint] to an error of permission if SELinux is enforcing. It returns any other error as it is.
func Explain(err error) error { return explain(os.DirFS("/"), err) }

func explain(root fs.FS, err error) error {
	if errors.Is(err, fs.ErrPermission) && enforcing(root) {
		return fmt.Errorf("%w (%s)", err, Hint)
	}
	return err
}
