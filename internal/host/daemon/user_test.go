package daemon

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/host/account"
)

// A real change of user is tested on a running agent, in test/connect.
func TestSetUser(t *testing.T) {
	if err := SetUser("no-such-user"); !errors.Is(err, account.ErrUnknown) || !strings.Contains(err.Error(), "no-such-user") {
		t.Errorf("unknown user: %v", err)
	}
	if err := SetUser(strconv.Itoa(os.Getuid())); err != nil {
		t.Errorf("our own user: %v", err)
	}
	if os.Getuid() != 0 {
		if err := SetUser("root"); !errors.Is(err, os.ErrPermission) {
			t.Errorf("becoming root: %v", err)
		}
	}
}
