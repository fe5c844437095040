//go:build !linux

package config

import "io/fs"

type identity struct{}

func identityOf(fs.FileInfo) identity { return identity{} }
