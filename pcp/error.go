package pcp

import (
	"fmt"
	"syscall"
)

// An Error is one of PCP's negative error codes. Return one from a callback,
// wrapped or not, to choose what clients see; test for one with errors.Is.
//
// Small codes are negated errno values, and match their [syscall.Errno] too.
type Error int32

const errBase = -12345

// The codes that an agent may send or meet. Those that concern only archives
// and client libraries have no name here, but print properly.
const (
	ErrGeneric        Error = errBase - 0    // PM_ERR_GENERIC: unspecified failure
	ErrText           Error = errBase - 4    // PM_ERR_TEXT: no help text
	ErrAppVersion     Error = errBase - 5    // PM_ERR_APPVERSION: the monitored software lacks this metric
	ErrValue          Error = errBase - 6    // PM_ERR_VALUE: a needed value is absent
	ErrTimeout        Error = errBase - 8    // PM_ERR_TIMEOUT: no answer in time
	ErrReset          Error = errBase - 10   // PM_ERR_RESET: pmcd was reset or reconfigured
	ErrName           Error = errBase - 12   // PM_ERR_NAME: no such metric name
	ErrPMID           Error = errBase - 13   // PM_ERR_PMID: no such metric id
	ErrInDom          Error = errBase - 14   // PM_ERR_INDOM: no such instance domain
	ErrInstance       Error = errBase - 15   // PM_ERR_INST: no such instance
	ErrUnit           Error = errBase - 16   // PM_ERR_UNIT: bad units
	ErrConv           Error = errBase - 17   // PM_ERR_CONV: cannot convert the value or its scale
	ErrTrunc          Error = errBase - 18   // PM_ERR_TRUNC: conversion would lose range
	ErrSign           Error = errBase - 19   // PM_ERR_SIGN: negative value where an unsigned one is needed
	ErrProfile        Error = errBase - 20   // PM_ERR_PROFILE: instances must be named explicitly
	ErrIPC            Error = errBase - 21   // PM_ERR_IPC: protocol violation
	ErrEOF            Error = errBase - 23   // PM_ERR_EOF: the peer closed the channel
	ErrNoAgent        Error = errBase - 41   // PM_ERR_NOAGENT: no live agent has that domain
	ErrPermission     Error = errBase - 42   // PM_ERR_PERMISSION: not allowed
	ErrConnLimit      Error = errBase - 43   // PM_ERR_CONNLIMIT: too many connections from this host
	ErrAgain          Error = errBase - 44   // PM_ERR_AGAIN: unavailable now, try again
	ErrNotConnected   Error = errBase - 46   // PM_ERR_NOTCONN: not connected
	ErrNonLeaf        Error = errBase - 49   // PM_ERR_NONLEAF: the name is a subtree, not a metric
	ErrType           Error = errBase - 52   // PM_ERR_TYPE: bad metric type or label level
	ErrNoContainer    Error = errBase - 54   // PM_ERR_NOCONTAINER: no such container
	ErrBadStore       Error = errBase - 55   // PM_ERR_BADSTORE: the stored value was rejected
	ErrNoLabels       Error = errBase - 65   // PM_ERR_NOLABELS: labels are not supported
	ErrFenced         Error = errBase - 66   // PM_ERR_PMDAFENCED: pmcd has fenced the agent off
	ErrArgument       Error = errBase - 70   // PM_ERR_ARG: bad argument
	ErrBotch          Error = errBase - 97   // PM_ERR_BOTCH: internal inconsistency
	ErrTooSmall       Error = errBase - 98   // PM_ERR_TOOSMALL: list is too short
	ErrTooBig         Error = errBase - 99   // PM_ERR_TOOBIG: too large
	ErrReady          Error = errBase - 1048 // PM_ERR_PMDAREADY: the agent is ready again
	ErrNotReady       Error = errBase - 1049 // PM_ERR_PMDANOTREADY: the agent is not ready
	ErrNotImplemented Error = errBase - 8999 // PM_ERR_NYI: not implemented
)

var errorTexts = map[Error]struct{ symbol, text string }{
	ErrGeneric:        {"GENERIC", "unspecified failure"},
	errBase - 1:       {"PMNS", "namespace file does not parse"},
	errBase - 2:       {"NOPMNS", "no namespace to use"},
	errBase - 3:       {"DUPPMNS", "namespace is loaded already"},
	ErrText:           {"TEXT", "no help text"},
	ErrAppVersion:     {"APPVERSION", "the monitored software lacks this metric"},
	ErrValue:          {"VALUE", "a needed value is absent"},
	ErrTimeout:        {"TIMEOUT", "no answer in time"},
	errBase - 9:       {"NODATA", "archive holds nothing"},
	ErrReset:          {"RESET", "pmcd was reset or reconfigured"},
	ErrName:           {"NAME", "no such metric name"},
	ErrPMID:           {"PMID", "no such metric id"},
	ErrInDom:          {"INDOM", "no such instance domain"},
	ErrInstance:       {"INST", "no such instance"},
	ErrUnit:           {"UNIT", "bad units"},
	ErrConv:           {"CONV", "cannot convert the value or its scale"},
	ErrTrunc:          {"TRUNC", "conversion would lose range"},
	ErrSign:           {"SIGN", "negative value where an unsigned one is needed"},
	ErrProfile:        {"PROFILE", "instances must be named explicitly"},
	ErrIPC:            {"IPC", "protocol violation"},
	ErrEOF:            {"EOF", "the peer closed the channel"},
	errBase - 24:      {"NOTHOST", "needs a live source"},
	errBase - 25:      {"EOL", "archive is exhausted"},
	errBase - 26:      {"MODE", "bad mode"},
	errBase - 27:      {"LABEL", "bad archive header"},
	errBase - 28:      {"LOGREC", "damaged archive record"},
	errBase - 29:      {"NOTARCHIVE", "needs an archive source"},
	errBase - 30:      {"LOGFILE", "archive file is absent"},
	errBase - 31:      {"NOCONTEXT", "bad context handle"},
	errBase - 32:      {"PROFILESPEC", "instances given without an instance domain"},
	errBase - 33:      {"PMID_LOG", "metric is absent from the archive"},
	errBase - 34:      {"INDOM_LOG", "instance domain is absent from the archive"},
	errBase - 35:      {"INST_LOG", "instance is absent from the archive"},
	errBase - 36:      {"NOPROFILE", "fetch before any profile"},
	ErrNoAgent:        {"NOAGENT", "no live agent has that domain"},
	ErrPermission:     {"PERMISSION", "not allowed"},
	ErrConnLimit:      {"CONNLIMIT", "too many connections from this host"},
	ErrAgain:          {"AGAIN", "unavailable now, try again"},
	errBase - 45:      {"ISCONN", "connected already"},
	ErrNotConnected:   {"NOTCONN", "not connected"},
	errBase - 47:      {"NEEDPORT", "port name is missing"},
	ErrNonLeaf:        {"NONLEAF", "the name is a subtree, not a metric"},
	ErrType:           {"TYPE", "bad metric type or label level"},
	errBase - 53:      {"THREAD", "not usable from several threads"},
	ErrNoContainer:    {"NOCONTAINER", "no such container"},
	ErrBadStore:       {"BADSTORE", "the stored value was rejected"},
	errBase - 56:      {"LOGOVERLAP", "archives cover the same time"},
	errBase - 57:      {"LOGHOST", "archives are from different hosts"},
	errBase - 59:      {"LOGCHANGETYPE", "type differs within an archive"},
	errBase - 60:      {"LOGCHANGESEM", "semantics differ within an archive"},
	errBase - 61:      {"LOGCHANGEINDOM", "instance domain differs within an archive"},
	errBase - 62:      {"LOGCHANGEUNITS", "units differ within an archive"},
	errBase - 63:      {"NEEDCLIENTCERT", "a client certificate is needed"},
	errBase - 64:      {"BADDERIVE", "bad derived metric"},
	ErrNoLabels:       {"NOLABELS", "labels are not supported"},
	ErrFenced:         {"PMDAFENCED", "pmcd has fenced the agent off"},
	errBase - 67:      {"RECTYPE", "wrong archive record type"},
	errBase - 68:      {"FEATURE", "archive feature is not supported"},
	errBase - 69:      {"TLS", "TLS failure"},
	ErrArgument:       {"ARG", "bad argument"},
	ErrBotch:          {"BOTCH", "internal inconsistency"},
	ErrTooSmall:       {"TOOSMALL", "list is too short"},
	ErrTooBig:         {"TOOBIG", "too large"},
	errBase - 100:     {"FAULT", "injected test fault"},
	ErrReady:          {"PMDAREADY", "the agent is ready again"},
	ErrNotReady:       {"PMDANOTREADY", "the agent is not ready"},
	ErrNotImplemented: {"NYI", "not implemented"},
}

// Error returns a description followed by PCP's name for the code.
func (e Error) Error() string {
	if t, ok := errorTexts[e]; ok {
		return fmt.Sprintf("%s (PM_ERR_%s)", t.text, t.symbol)
	}
	if errno := e.Unwrap(); errno != nil {
		return errno.Error()
	}
	return fmt.Sprintf("PCP error %d", int32(e))
}

// Unwrap returns the [syscall.Errno] that e stands for, or nil.
func (e Error) Unwrap() error {
	if errBase < e && e < 0 {
		return syscall.Errno(-e)
	}
	return nil
}
