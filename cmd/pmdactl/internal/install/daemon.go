package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/proc"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/internal/host/pcpconf"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// ErrNoPMCD means that the site's pmcd is not running.
var ErrNoPMCD = errors.New("cannot reach pmcd")

// A PMCD is a connection to the site's pmcd.
type PMCD struct {
	*pmcd.Client
	address string
	process proc.Process // 0 if unknown
}

// Dial connects to the site's pmcd. The caller closes the connection.
func (s *Site) Dial(ctx context.Context) (*PMCD, error) { return s.dial(ctx, 0) }

func (s *Site) dial(ctx context.Context, timeout time.Duration) (*PMCD, error) {
	var failures []string
	for _, e := range proc.Endpoints(s.get) {
		c, err := dialEndpoint(ctx, e, max(timeout, 2*pmcd.AnswerLimit))
		if err == nil {
			d := &PMCD{Client: c, address: e.Address}
			d.process = d.findProcess(ctx, e)
			if err := s.checkReads(d); err != nil {
				d.Close()
				return nil, err
			}
			return d, nil
		}
		if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOENT) {
			return nil, err
		}
		failures = append(failures, e.Address)
	}
	return nil, fmt.Errorf("%w at %s\nStart it (systemctl start pmcd), or say where it is with PMCD_SOCKET or PMCD_PORT", ErrNoPMCD, strings.Join(failures, " or "))
}

// dialEndpoint returns a connection whose replies are in step with its requests.
//
// If pmcd fails to pass a new client's credentials to some agent, as when that
// has just died, it sends an error that nobody asked for, and each later reply
// is one behind. A request that cannot otherwise fail shows this.
func dialEndpoint(ctx context.Context, e proc.Endpoint, timeout time.Duration) (c *pmcd.Client, err error) {
	retry.Until(ctx, timeout, func() bool {
		if c, err = pmcd.Dial(ctx, e.Network, e.Address, pmcd.Options{Timeout: timeout}); err != nil {
			return true
		}
		if _, _, err = c.Children(ctx, ""); err != nil {
			c.Close()
			err = fmt.Errorf("the pmcd at %s does not list its names: %w", e.Address, err)
		}
		return !pmcd.IsRefusal(err)
	})
	return c, err
}

// findProcess asks the kernel who listens, and then pmcd for its id. An id
// is used only if that process is a pmcd, as pmcd may be in a container with other ids.
func (d *PMCD) findProcess(ctx context.Context, e proc.Endpoint) proc.Process {
	if p := e.Listener(); p.IsPMCD() {
		return p
	}
	if pid, _ := d.Values(ctx, "pmcd.pid")[""].Float64(); proc.Process(pid).IsPMCD() {
		return proc.Process(pid)
	}
	return 0
}

// checkReads refuses a pmcd that is known to read other files than the site's.
func (s *Site) checkReads(d *PMCD) error {
	p := d.process
	confPath := cmp.Or(p.PathOption("-c", "--config"), p.Getenv("PCP_PMCDCONF_PATH"))
	if confPath == "" && len(p.Environ()) > 0 {
		if conf, err := pcpconf.ReadFile(cmp.Or(p.Getenv("PCP_CONF"), p.Getenv("PCP_DIR")+"/etc/pcp.conf")); err == nil {
			confPath = conf.Get("PCP_PMCDCONF_PATH")
		}
	}
	for _, file := range []struct{ theirs, ours, setting string }{
		{confPath, s.confPath, "PCP_PMCDCONF_PATH"},
		{cmp.Or(p.PathOption("-n", "--namespace", "-N", "--uniqnames"), p.Getenv("PMNS_DEFAULT")), s.namespacePath, "PMNS_DEFAULT"},
	} {
		theirs, err1 := os.Stat(file.theirs)
		ours, err2 := os.Stat(file.ours)
		if err1 == nil && err2 == nil && !os.SameFile(theirs, ours) {
			return fmt.Errorf("the pmcd at %s reads %s, not %s\nSet PMCD_SOCKET to reach the right pmcd, or %s to edit this one's file",
				d.address, file.theirs, file.ours, file.setting)
		}
	}
	return nil
}

// reload makes this pmcd, and no other, reread its files, and waits until it has.
func (d *PMCD) reload(ctx context.Context) error {
	// Asked this way, pmcd signals itself between requests. A signal from outside
	// can find PCP 6 waiting for some other agent, which it then drops.
	id, err := d.Lookup(ctx, "pmcd.control.sighup")
	if err == nil {
		err = d.Store(ctx, pcp.Sample{PMID: id, Instance: pcp.NoInstance, Value: pcp.ValueOf(int32(1))})
	}
	if pmcd.IsRefusal(err) {
		if d.process == 0 {
			return fmt.Errorf("cannot find the process of the pmcd at %s\nSet PMCD_SOCKET to its socket, or use --offline and send it SIGHUP yourself", d.address)
		}
		err = syscall.Kill(int(d.process), syscall.SIGHUP)
	}
	// pmcd reloads at the end of a round of requests, so the second of these follows the reload.
	for range 2 {
		if err == nil || pmcd.IsRefusal(err) {
			_, err = d.Desc(ctx, pmcd.UnknownPMID(0))
		}
	}
	if err != nil && !pmcd.IsRefusal(err) {
		return fmt.Errorf("reloading pmcd: %w", err)
	}
	return nil
}

// A State is how an agent stands with pmcd.
type State string

// The states.
const (
	Running  State = "running"
	Starting State = "starting"
	Down     State = "down"
	Fenced   State = "fenced"
	Removed  State = "removed" // something else took out the line that pmdactl installed
	Unknown  State = "unknown" // pmcd cannot be asked
)

// State asks the agent a question, as pmcd notices a death only then. Asking
// for the name of an id costs it no work, and unlike a fetch is not logged as an error.
func (d *PMCD) State(ctx context.Context, domain int) (State, error) {
	_, err := d.Names(ctx, pmcd.UnknownPMID(domain))
	is := func(code pcp.Error) bool { return errors.Is(err, code) }
	switch {
	case err != nil && !pmcd.IsRefusal(err):
		return Unknown, err
	case slices.ContainsFunc([]pcp.Error{pcp.ErrNoAgent, pcp.ErrIPC, pcp.ErrTimeout, pcp.ErrEOF}, is) || errors.Is(err, syscall.EPIPE):
		return Down, nil
	case is(pcp.ErrAgain):
		return Starting, nil
	case is(pcp.ErrFenced):
		return Fenced, nil
	}
	return Running, nil
}

// Values returns a metric's values by their instances' names, or under "" if it has none. One that fails has no values.
func (d *PMCD) Values(ctx context.Context, metric string) map[string]pcp.Value {
	desc, err := d.Metric(ctx, metric)
	if err != nil {
		return nil
	}
	samples, _ := d.Samples(ctx, desc)
	names := map[int32]string{pcp.NoInstance: ""}
	if desc.InDom != pcp.NullInDom {
		instances, _ := d.Instances(ctx, desc.InDom)
		for _, instance := range instances {
			names[instance.ID] = instance.Name
		}
	}
	values := map[string]pcp.Value{}
	for _, s := range samples {
		if name, known := names[s.Instance]; known {
			values[name] = s.Value
		}
	}
	return values
}
