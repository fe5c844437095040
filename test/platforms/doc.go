// Package platforms runs the library on another architecture, under qemu.
package platforms
