package main

import (
	"encoding/json/v2"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/masking"
)

const (
	filterSteps  = `[filter: 'value.level != "debug" && value.total > 100']`
	reshapeSteps = `
- rename: {from: agent, to: ua}
- set: {field: dc, value: eu}
- keep: [id, type, time, user.id, user.country, ua, page, total, dc]
`
)

// selectSteps returns the relay's transforms setting for j.
func selectSteps(j job.Job) string {
	return map[job.Transform]string{
		job.Mask: masking.SelectSteps(j.Format), job.Filter: filterSteps, job.Reshape: reshapeSteps,
	}[j.Transform]
}

// newReferenceTransform returns a function that computes the expected output for a JSON event, independently of the
// relay's steps. The output is nil if the event is filtered out.
func newReferenceTransform(transform job.Transform) func(event []byte) ([]byte, error) {
	switch transform {
	case job.Mask:
		walker := masking.NewWalker()
		return func(event []byte) ([]byte, error) { return walker.Mask(nil, event) }
	case job.Filter:
		return filterEvent
	case job.Reshape:
		return reshapeEvent
	default:
		return func(event []byte) ([]byte, error) { return event, nil }
	}
}

func filterEvent(event []byte) ([]byte, error) {
	var fields struct {
		Level string  `json:"level"`
		Total float64 `json:"total"`
	}
	if err := json.Unmarshal(event, &fields); err != nil || fields.Level == "debug" || fields.Total <= 100 {
		return nil, err
	}
	return event, nil
}

func reshapeEvent(event []byte) ([]byte, error) {
	var fields struct {
		ID   int64  `json:"id"`
		Type string `json:"type"`
		Time int64  `json:"time"`
		User struct {
			ID      int    `json:"id"`
			Country string `json:"country"`
		} `json:"user"`
		Agent      string  `json:"agent,omitzero"`
		UserAgent  string  `json:"ua"`
		Page       string  `json:"page"`
		Total      float64 `json:"total"`
		DataCenter string  `json:"dc"`
	}
	if err := json.Unmarshal(event, &fields); err != nil {
		return nil, err
	}
	fields.UserAgent = fields.Agent
	fields.Agent = ""
	fields.DataCenter = "eu"
	return json.Marshal(fields)
}
