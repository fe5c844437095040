package pcp_test

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

func TestEveryCodeHasTheNameThatPmerrGivesIt(t *testing.T) {
	list, _ := pcplab.NewTree(t).Run("pmerr", "-l") // it exits with 1 even so
	rows := regexp.MustCompile(`(?m)^(-\d+) +(PM_ERR_\w+)`).FindAllStringSubmatch(list, -1)
	if len(rows) < 60 {
		t.Fatalf("only %d codes in:\n%s", len(rows), list)
	}
	for _, row := range rows {
		code, _ := strconv.Atoi(row[1])
		if got := pcp.Error(code).Error(); !strings.HasSuffix(got, "("+row[2]+")") {
			t.Errorf("%d is %s, not %q", code, row[2], got)
		}
	}
}

func TestErrorsMatch(t *testing.T) {
	denied := fmt.Errorf("reading: %w", pcp.Error(-int32(syscall.EACCES)))
	if !errors.Is(denied, syscall.EACCES) || !errors.Is(denied, fs.ErrPermission) || errors.Is(denied, pcp.ErrPermission) {
		t.Errorf("%v does not match as its errno does", denied)
	}
	for _, code := range []pcp.Error{pcp.ErrGeneric, pcp.ErrAgain, 0, 8, -1 << 31} {
		if errno := code.Unwrap(); errno != nil {
			t.Errorf("%d stands for %v", code, errno)
		}
	}
	if got := pcp.Error(-20000).Error(); got != "PCP error -20000" {
		t.Errorf("got %q", got)
	}
}
