// Package docs runs the shell commands of the README and of docs/, as the pages
// have them, against a private pmcd.
package docs
