//go:build !linux

package hub

import "testing"

func (host) testWithoutAccounts(t *testing.T) { t.Skip("only Linux has user namespaces") }
