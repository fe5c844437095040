package view

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/pcp"
)

// An Assignment is a value to store, as a user wrote it.
type Assignment struct {
	Metric   string
	Instance string // empty for all of them
	Text     string
}

// ParseAssignment reads METRIC=VALUE or METRIC[INSTANCE]=VALUE.
func ParseAssignment(s string) (Assignment, error) {
	metric, text, found := strings.Cut(s, "=")
	a := Assignment{Metric: metric, Text: text}
	if open := strings.IndexByte(metric, '['); open >= 0 {
		a.Metric = metric[:open]
		a.Instance, a.Text, found = strings.Cut(s[open+1:], "]=")
		found = found && a.Instance != ""
	}
	if a.Metric = strings.TrimSpace(a.Metric); !found || a.Metric == "" {
		return Assignment{}, fmt.Errorf("%q is neither METRIC=VALUE nor METRIC[INSTANCE]=VALUE", s)
	}
	return a, nil
}

// Store converts the text to the metric's type, and stores it.
func (a Assignment) Store(ctx context.Context, c *pmcd.Client) error {
	err := a.store(ctx, c)
	if errors.Is(err, pcp.ErrPermission) {
		return fmt.Errorf("storing %s: %w: the metric is read-only, at least for this user", a.Metric, err)
	} else if err != nil {
		return fmt.Errorf("storing %s: %w", a.Metric, err)
	}
	return nil
}

func (a Assignment) store(ctx context.Context, c *pmcd.Client) error {
	desc, err := c.Metric(ctx, a.Metric)
	if err != nil {
		return err
	}
	value, err := parseValue(desc.Type, a.Text)
	if err != nil {
		return err
	}
	instances, err := a.instances(ctx, c, desc.InDom)
	if err != nil {
		return err
	}
	samples := make([]pcp.Sample, len(instances))
	for i, inst := range instances {
		samples[i] = pcp.Sample{PMID: desc.PMID, Instance: inst.ID, Value: value}
	}
	return c.Store(ctx, samples...)
}

func (a Assignment) instances(ctx context.Context, c *pmcd.Client, indom pcp.InDomID) ([]pcp.Instance, error) {
	switch {
	case indom == pcp.NullInDom && a.Instance != "":
		return nil, errors.New("it has no instances: write METRIC=VALUE")
	case indom == pcp.NullInDom:
		return []pcp.Instance{{ID: pcp.NoInstance}}, nil
	case a.Instance != "":
		id, err := c.InstanceID(ctx, indom, a.Instance)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", a.Instance, err)
		}
		return []pcp.Instance{{ID: id}}, nil
	}
	all, err := c.Instances(ctx, indom)
	if err == nil && len(all) == 0 {
		err = errors.New("it has no instances at present")
	}
	return all, err
}

func parseValue(t pcp.Type, text string) (v pcp.Value, err error) {
	number := strings.TrimSpace(text)
	switch t {
	case pcp.TypeInt32:
		v, err = valueOf[int32](strconv.ParseInt(number, 10, 32))
	case pcp.TypeInt64:
		v, err = valueOf[int64](strconv.ParseInt(number, 10, 64))
	case pcp.TypeUint32:
		if number == "true" || number == "false" {
			return pcp.ValueOf(number == "true"), nil
		}
		v, err = valueOf[uint32](strconv.ParseUint(number, 10, 32))
	case pcp.TypeUint64:
		v, err = valueOf[uint64](strconv.ParseUint(number, 10, 64))
	case pcp.TypeFloat32:
		v, err = valueOf[float32](strconv.ParseFloat(number, 32))
	case pcp.TypeFloat64:
		v, err = valueOf[float64](strconv.ParseFloat(number, 64))
	case pcp.TypeAggregate, pcp.TypeStaticAggregate:
		raw, err := hex.DecodeString(number)
		if err != nil {
			return v, fmt.Errorf("%q is not bytes in hexadecimal, which an aggregate needs", text)
		}
		return pcp.ValueOf(raw), nil
	default: // a string, or the filter of an event metric
		return pcp.ValueOf(text), nil
	}
	if err != nil {
		return v, fmt.Errorf("%q is no %v: %w", text, t, errors.Unwrap(err))
	}
	return v, nil
}

func valueOf[T int32 | int64 | uint32 | uint64 | float32 | float64, Parsed int64 | uint64 | float64](x Parsed, err error) (pcp.Value, error) {
	return pcp.ValueOf(T(x)), err
}
