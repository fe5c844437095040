package main

import (
	"context"
	"io"
	"net"

	"github.com/pmdago/pmda"
)

// This file only has to compile. It has each way in which a program could use
// Map and KeepOpen, whose declarations api/accepted.txt lets differ.

type (
	embeds            struct{ pmda.Map[int] }
	embedsPointer     struct{ *pmda.Map[int] }
	generic[R any]    struct{ pmda.Map[R] }
	defined           pmda.Map[int]
	definedFor[R any] pmda.Map[R]
	alias[R any]      = pmda.Map[R]
	tree              struct{ children pmda.Map[tree] }
	linked            struct{ children *pmda.Map[linked] }

	methods[R any] interface {
		Get(string) *R
		Delete(string)
		Table(*pmda.InDom, ...pmda.Column[*R]) *pmda.Table[*R]
		Histograms(*pmda.InDom, pmda.Metric, func(*R) *pmda.Histogram) pmda.Source
	}
)

func inferred[R any](m *pmda.Map[R]) *R { return m.Get("") }

func constrained[R any, M interface{ *pmda.Map[R] }](M) {}

var (
	_ = []methods[int]{new(pmda.Map[int]), new(embeds), embedsPointer{}, new(generic[int]), new(alias[int])}
	_ = embeds{Map: pmda.Map[int]{Init: func(*int) {}}}
	_ = embedsPointer{Map: &new(generic[int]).Map}
	_ = (*pmda.Map[int])(&defined{Init: nil})
	_ = (*pmda.Map[int])(new(definedFor[int]))

	_ *int                              = inferred(new(pmda.Map[int]))
	_ func(*pmda.Map[int])              = constrained
	_ func(string) *int                 = new(pmda.Map[int]).Get
	_ func(*pmda.Map[int], string) *int = (*pmda.Map[int]).Get
	_ func(*embeds, string)             = (*embeds).Delete
	_ func(string) *tree                = new(tree).children.Get
)

type keeper[C any] func(context.Context, func() (C, error)) (C, error)

func forwarded[C io.Closer](ctx context.Context, open func() (C, error)) (C, error) {
	return pmda.KeepOpen(ctx, open)
}

var (
	_ keeper[net.Conn]     = pmda.KeepOpen[net.Conn]
	_ keeper[*net.TCPConn] = pmda.KeepOpen
	_ keeper[io.Closer]    = forwarded
)
