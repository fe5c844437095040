// Package pcp is the vocabulary of Performance Co-Pilot: identifiers,
// descriptors, units, values, labels and error codes. It does no I/O.
//
// Its types are plain values, safe for concurrent use as long as nobody
// modifies a shared one. Structs may gain fields, so write their literals with
// field names.
package pcp
