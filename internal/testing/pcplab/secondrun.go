package pcplab

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// scripts/lib/run-twice sets these for scripts/test --both.
const (
	usersVariable     = "PMDA_PCP_USERS" // names the file that lists the tests to run again
	secondRunVariable = "PMDA_PCP_AGAIN"
)

// noteUser has a test, or the top-level one above it, run again on the other PCP.
func noteUser(t testing.TB) {
	t.Helper()
	if path := os.Getenv(usersVariable); path != "" {
		list, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		Check(t, err)
		name, _, _ := strings.Cut(t.Name(), "/")
		_, err = fmt.Fprintln(list, name)
		Check(t, errors.Join(err, list.Close()))
	}
}

// SkipSecondRun is for a costly test on which PCP's version has no bearing.
// scripts/test --both then runs it on the first PCP alone.
func SkipSecondRun(t testing.TB) {
	t.Helper()
	if os.Getenv(secondRunVariable) != "" {
		t.Skip("one version of PCP is enough")
	}
}
