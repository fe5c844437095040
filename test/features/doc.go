// Package features holds only tests: each capability of the library, shown
// with PCP's own clients against a real pmcd.
package features
