// Package hub tests pmdahub and Agent.Publish together, behind a real pmcd.
package hub
