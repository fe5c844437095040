package view

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

type jsonSnapshot struct {
	Time    time.Time    `json:"time"`
	Metrics []jsonMetric `json:"metrics"`
}

type jsonMetric struct {
	Name      string      `json:"name"`
	PMID      string      `json:"pmid,omitempty"`
	Type      string      `json:"type,omitempty"`
	Semantics string      `json:"semantics,omitempty"`
	Units     string      `json:"units,omitempty"`
	InDom     string      `json:"indom,omitempty"`
	Help      string      `json:"help,omitempty"`
	LongHelp  string      `json:"long_help"`
	Labels    jsonObject  `json:"labels,omitempty"`
	Error     string      `json:"error,omitempty"`
	Values    []jsonValue `json:"values"`
}

type jsonValue struct {
	Instance *string         `json:"instance,omitempty"`
	ID       *int32          `json:"id,omitempty"`
	Value    json.RawMessage `json:"value"`
	Rate     *float64        `json:"rate,omitempty"`
	Labels   jsonObject      `json:"labels,omitempty"`
}

type jsonEvent struct {
	Time   string      `json:"time"`
	Flags  []string    `json:"flags,omitempty"`
	Missed int         `json:"missed,omitempty"`
	Params []jsonParam `json:"params,omitempty"`
}

type jsonParam struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

type jsonObject map[string]json.RawMessage

// PrintJSON writes s as one document. Given a history, it adds counters' rates
// and keeps to one line.
func PrintJSON(w io.Writer, s *Snapshot, h *History) error {
	doc := jsonSnapshot{Time: s.Time, Metrics: []jsonMetric{}}
	for _, m := range s.Metrics {
		doc.Metrics = append(doc.Metrics, s.jsonMetric(m, h))
	}
	return WriteJSON(w, doc, h == nil)
}

func (s *Snapshot) jsonMetric(m Metric, h *History) jsonMetric {
	out := jsonMetric{Name: m.Name, Help: m.Help, LongHelp: cmp.Or(m.LongHelp, m.Help), Labels: jsonLabels(m.Labels), Values: []jsonValue{}}
	if m.Err != nil {
		out.Error = m.Err.Error()
	}
	if d := m.Desc; m.Described {
		out.PMID, out.Type, out.Semantics, out.Units = d.PMID.String(), d.Type.String(), d.Sem.String(), d.Units.String()
		if d.InDom != pcp.NullInDom {
			out.InDom = d.InDom.String()
		}
	}
	for _, v := range m.Values {
		value := jsonValue{Value: s.jsonValue(v.Value), Labels: jsonLabels(v.Labels)}
		if m.Desc.InDom != pcp.NullInDom {
			value.Instance, value.ID = &v.Instance.Name, &v.Instance.ID
		}
		if rate, known := h.of(m, v).rate(); known && m.Desc.Sem == pcp.Counter && !math.IsInf(rate, 0) {
			value.Rate = &rate
		}
		out.Values = append(out.Values, value)
	}
	return out
}

// jsonValue gives as a string what JSON has no other way to say.
func (s *Snapshot) jsonValue(v pcp.Value) json.RawMessage {
	if x, isNumber := v.Float64(); isNumber && !math.IsNaN(x) && !math.IsInf(x, 0) {
		return json.RawMessage(v.String())
	}
	if !pdu.HoldsEvents(v.Type()) {
		return jsonString(v.String())
	}
	events := []jsonEvent{}
	for _, e := range v.Events() {
		event := jsonEvent{Time: e.Time.Format(time.RFC3339Nano), Flags: eventFlags(e), Missed: e.Missed}
		for _, param := range e.Params {
			event.Params = append(event.Params, jsonParam{s.paramName(param.PMID), s.jsonValue(param.Value)})
		}
		events = append(events, event)
	}
	text, _ := json.Marshal(events) // all its parts are valid
	return text
}

func jsonString(s string) json.RawMessage { return pcp.NewLabel("", s).AppendJSON(nil) }

func jsonLabels(labels pcp.Labels) jsonObject {
	object := make(jsonObject, len(labels))
	for _, l := range labels {
		if object[l.Name()] = l.AppendJSON(nil); !json.Valid(object[l.Name()]) {
			object[l.Name()] = jsonString(l.Text())
		}
	}
	return object
}

// WriteJSON writes a document. It also escapes the invisible characters that JSON itself allows.
func WriteJSON[T any](w io.Writer, doc T, indent bool) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if indent {
		encoder.SetIndent("", "  ")
	}
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	safe := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err := w.Write(safe)
	return err
}
