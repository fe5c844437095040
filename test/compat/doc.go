// Package compat holds today's code to what a release did: its programs give the
// same results, and what it stored opens whole. testdata/README.md says how the
// release's results were recorded.
package compat
