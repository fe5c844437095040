// Package packages tests deb and rpm packages with the real dpkg and rpm, in
// private roots, against a private pmcd.
package packages
