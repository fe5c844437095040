// Vault is a test agent that reads a secret before it gives up root.
package main

import (
	"context"
	"flag"
	"os"

	"github.com/pmdago/pmda"
)

func main() {
	path := flag.String("secret", "", "the `file` to read as root")
	var secret []byte
	agent := pmda.Agent{
		Name: "vault", Domain: 494,
		PrivilegedSetup: func(context.Context) (err error) {
			secret, err = os.ReadFile(*path)
			return err
		},
		// A metric that is registered this early gives the agent something to save while it is root.
		Wrap: func(reg *pmda.Registry) pmda.Handler {
			if err := reg.Register(pmda.Func(pmda.Metric{Name: "vault.uid"}, os.Geteuid)); err != nil {
				panic(err)
			}
			return reg
		},
	}
	agent.Main(func(_ context.Context, reg *pmda.Registry) error {
		uid := os.Geteuid()
		return reg.Register(
			pmda.Func(pmda.Metric{Name: "vault.setup_uid"}, func() int { return uid }),
			pmda.Func(pmda.Metric{Name: "vault.secret"}, func() string { return string(secret) }))
	})
}
