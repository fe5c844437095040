package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

var (
	// shared matches the paths and addresses that belong to the machine, or to other machines.
	shared = regexp.MustCompile(`(^|[\s=:'">])(/(var|etc|run|tmp|opt|srv|home|root|usr/(lib\w*|local|share))\b|~/)` +
		`|[\w.]+:\d{2,}|https?://[^$]|(hostspec=|\s-h\s+|--host[= ])[^$]`)

	// hostWide matches the programs that act on the whole machine from any tree. PCP's scripts
	// among them call pmsignal, which finds processes by name.
	hostWide = regexp.MustCompile(`\b(pmsignal|pm(logger|ie)_(check|daily)|pm(log|ie)ctl|systemctl|pkill|killall)\b|/(Install|Remove|Rebuild)\b`)
)

// checkPrivate refuses commands that would reach beyond their host, once each even
// element of private has been replaced. It catches a page's oversights, and is no sandbox.
func checkPrivate(commands string, private []string) error {
	rest := strings.ReplaceAll(commands, "insteadOf https://", "") // git only notes that URL.
	for i := 0; i < len(private); i += 2 {
		rest = strings.ReplaceAll(rest, private[i], "$OWN")
	}
	if found := hostWide.FindString(rest); found != "" {
		return fmt.Errorf("%q cannot be kept to the tree: add the command to notRun", found)
	}
	if found := shared.FindString(rest); found != "" {
		return fmt.Errorf("%q is not private: replace it in the page's trial", found)
	}
	return nil
}

// None of these commands is run.
func TestCheckPrivate(t *testing.T) {
	t.Parallel()
	private := []string{"/var/lib/pcp", "own", "127.0.0.1:4318", "own"}
	for command, want := range map[string]bool{
		"pmdactl run ./acme":                      true,
		"mkdir /var/lib/pcp/pmdas/acme":           true,
		"curl http://127.0.0.1:4318/v1/metrics":   true,
		"echo x >/etc/pcp/acme":                   false,
		"cp acme ~/bin":                           false,
		"pmdactl install unix:/run/acme/sock":     false,
		"curl http://192.0.2.1/metrics":           false,
		"./shop -listen 127.0.0.1:8080":           false,
		"pminfo -h web1 acme":                     false,
		"pmsignal -a -s HUP pmcd":                 false,
		"cd /var/lib/pcp/pmdas/acme && ./Install": false,
	} {
		if err := checkPrivate(command, private); (err == nil) != want {
			t.Errorf("checkPrivate(%q) = %v", command, err)
		}
	}
}
