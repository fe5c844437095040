// Package faults tests the guarantees of docs/reliability.md under a real pmcd
// with its usual timeout for answers.
package faults
