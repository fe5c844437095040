package account

import (
	"errors"
	"slices"
	"testing"
)

func TestLookup(t *testing.T) {
	for _, name := range []string{"root", "0"} {
		a, err := Lookup(name)
		if err != nil || a.UID != 0 {
			t.Fatalf("Lookup(%q) = %+v, %v", name, a, err)
		}
		if groups, err := a.Groups(); err != nil || !slices.Contains(groups, a.GID) {
			t.Errorf("groups = %v, %v; want %d among them", groups, err, a.GID)
		}
	}
	for _, name := range []string{"", "no-such-user", "1999999999", "+0", " 0", "4294967296", "--help", "a\x00"} {
		if _, err := Lookup(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("Lookup(%q): %v; want ErrUnknown", name, err)
		}
	}
}

func TestUID(t *testing.T) {
	if uid, err := UID("1999999999"); uid != 1999999999 || err != nil {
		t.Errorf("a number without an account gave %d, %v", uid, err)
	}
	for _, name := range []string{"-1", "4294967295", "4294967296"} {
		if uid, err := UID(name); !errors.Is(err, ErrUnknown) {
			t.Errorf("UID(%q) = %d, %v; want ErrUnknown", name, uid, err)
		}
		if gid, err := GID(name); !errors.Is(err, ErrUnknownGroup) {
			t.Errorf("GID(%q) = %d, %v; want ErrUnknownGroup", name, gid, err)
		}
	}
}
