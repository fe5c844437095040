package launch

import "testing"

func TestSplitAddress(t *testing.T) {
	for address, want := range map[string]string{
		"unix:/run/a:b": "unix /run/a:b", "inet:7000": "inet 7000", "ipv6:http": "ipv6 http",
		"unix:": " ", "inet:": " ", "inet": " ", "tcp:7000": " ", "": " ",
	} {
		kind, where, err := SplitAddress(address)
		if got := kind + " " + where; got != want || (err != nil) != (kind == "") {
			t.Errorf("%q gave %q and %v, want %q", address, got, err, want)
		}
	}
}
