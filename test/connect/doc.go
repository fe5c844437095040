// Package connect tests how agents start and reach a real pmcd and dbpmda:
// every type of I/O, every error of Connect, and the standard flags.
package connect
