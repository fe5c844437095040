//go:build !linux

package hub

import "testing"

func testWithoutAccounts(t *testing.T, _ host) { t.Skip("only Linux has user namespaces") }
