package hub

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/host/account"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/protocol/publish"
)

func (c *Command) defineFlags(fs *flag.FlagSet) {
	fs.StringVar(&c.listen, "listen", "", "the `path` of the socket that services dial (default $PCP_TMP_DIR/hub/hub.socket)")
	fs.Func("r", "the `name` that services lie below (default hub)", func(root string) error {
		if c.options.Root = root; !ident.ValidPath(root) {
			return errors.New("each part between dots must be a letter followed by letters, digits and underscores")
		}
		return nil
	})
	fs.Func("allow", "only these `users` and @groups may publish under names that are not bound", c.access.addAllowed)
	fs.Func("bind", "give a service's name to users and @groups, as `NAME=USER,@GROUP`; repeatable", c.access.addBinding)
	fs.Func("record", "the `services` that pmdactl install --record records, within a budget", func(list string) error {
		for _, name := range split(list) {
			if err := publish.CheckNames(name, ""); err != nil {
				return err
			}
			if name = publish.Component(name); !slices.Contains(c.record, name) {
				c.record = append(c.record, name)
			}
		}
		return nil
	})
	fs.Func("forget-after", "forget a service that has been gone for this `time` (default 168h)", atLeast(time.Second, &c.options.Forget))
	fs.Func("timeout", "the `time` that a request may take, of which a service has half (default 2s)", atLeast(100*time.Millisecond, &c.Agent.Timeout))
	c.otlp.AddFlags(fs)
}

func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func atLeast(least time.Duration, field *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *field, err = time.ParseDuration(text); err == nil && *field < least {
			err = fmt.Errorf("it must be at least %v", least)
		}
		return err
	}
}

// accessFlags holds accounts by name. They are looked up when the hub starts, where
// one that has been deleted since the hub was installed must not stop it.
type accessFlags struct {
	allowed []string
	bound   map[string][]string
}

var errNoAccounts = errors.New("it needs at least one user or @group")

func (a *accessFlags) addAllowed(list string) error {
	if len(split(list)) == 0 {
		return errNoAccounts
	}
	a.allowed = append(a.allowed, split(list)...)
	return nil
}

func (a *accessFlags) addBinding(text string) error {
	name, list, _ := strings.Cut(text, "=")
	if len(split(list)) == 0 {
		return errNoAccounts
	}
	if a.bound == nil {
		a.bound = map[string][]string{}
	}
	name = publish.Component(strings.TrimSpace(name))
	a.bound[name] = append(a.bound[name], split(list)...)
	return publish.CheckNames(name, "")
}

func (a *accessFlags) resolve(log *slog.Logger) services.Access {
	access := services.Access{Bound: map[string]services.Accounts{}}
	if a.allowed != nil {
		access.Allow = new(lookUpAccounts(a.allowed, log))
	}
	for name, accounts := range a.bound {
		access.Bound[name] = lookUpAccounts(accounts, log)
	}
	return access
}

func lookUpAccounts(names []string, log *slog.Logger) (accounts services.Accounts) {
	for _, name := range names {
		lookUp, ids := account.UID, &accounts.Users
		if group, ok := strings.CutPrefix(name, "@"); ok {
			name, lookUp, ids = group, account.GID, &accounts.Groups
		}
		if id, err := lookUp(name); err != nil {
			log.Error("an account in --allow or --bind is left out", "error", err)
		} else {
			*ids = append(*ids, id)
		}
	}
	return accounts
}
