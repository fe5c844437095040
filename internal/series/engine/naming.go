package engine

import (
	"strings"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/host/ratelog"
	"github.com/pmdago/pmda/internal/registry/shape"
)

// A Naming decides the names and ids under which a [Mirror] serves metrics. Only
// [Mirror.Sync] calls it.
type Naming interface {
	// FirstName returns a metric's name below the prefix, if nothing is in its way.
	FirstName(d *Desc) string

	// Names is [Namer.Names].
	Names(metrics []*Desc, wasServed func(name string) bool) []string

	// GiveWay returns the lasting name of a metric whose name another source has.
	GiveWay(d *Desc) string

	// Plan is [shape.Place] for the metric with that full name.
	Plan(d *Desc, name string, offered shape.Shape) shape.Plan

	// Declare returns what to register for a target of the plan.
	Declare(d *Desc, t shape.Target) (Declaration, error)
}

// A Declaration is the part of a registration that a [Naming] decides.
type Declaration struct {
	// Metric gets its name, semantics and units from the target.
	Metric pmda.Metric

	// InDom, if not nil, is the metric's own domain, whose instances are numbered in
	// sequence. Otherwise the metric shares its family's, in which ids are hashes.
	InDom *pmda.InDom

	// Registered, if not nil, is called once the registry has the metric.
	Registered func()
}

// A dataNaming makes names and ids follow from the data alone.
type dataNaming struct {
	Namer
	prefix string
	reg    *pmda.Registry
	log    *ratelog.Log
}

func (*dataNaming) FirstName(d *Desc) string { return d.FirstName() }

func (n *dataNaming) GiveWay(d *Desc) string { return n.move(d.identity()) }

func (n *dataNaming) Plan(_ *Desc, name string, offered shape.Shape) shape.Plan {
	return shape.Place(n.reg.LastDesc, name, offered)
}

func (n *dataNaming) Declare(d *Desc, t shape.Target) (Declaration, error) {
	m, err := d.Declaration(strings.TrimPrefix(t.Name, n.prefix+"."))
	if err != nil {
		n.log.Warn("labels left out", d.subject(), err)
	}
	return Declaration{Metric: m}, nil
}
