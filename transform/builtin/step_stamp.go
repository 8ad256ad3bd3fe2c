package builtin

import (
	"os"
	"strconv"
	"time"
	"uuid"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/origin"
)

type stampOptions struct {
	Headers stringList `enum:"host,time,uuid,origin" help:"The stamps to add."`
}

func newStampEdit(options stampOptions, s *builtinStep) (edit, error) {
	s.part = lazyrecord.Headers
	s.onlyAddsMetadata = true
	s.requireOption("a list such as [host, time, uuid, origin]", len(options.Headers.items) > 0)
	host, _ := os.Hostname() // empty on error
	setHostStamp := func(w *workspace) {
		w.Record.SetHeader("relay.host", append(w.Record.Scratch(len(host)), host...))
	}
	var stamps []func(*workspace)
	for _, name := range options.Headers.items {
		name = s.chooseAmong("a stamp", name, s.listChoices("headers")...)
		s.stampHeaders = append(s.stampHeaders, "relay."+name)
		stamps = append(stamps, map[string]func(*workspace){
			"host":   setHostStamp,
			"time":   setTimeStamp,
			"uuid":   setUUIDStamp,
			"origin": addOriginStamp,
		}[name])
	}
	return func(w *workspace) error {
		for _, stamp := range stamps {
			stamp(w)
		}
		return nil
	}, nil
}

func setTimeStamp(w *workspace) {
	w.Record.SetHeader("relay.time", w.CopyToScratch(strconv.AppendInt(w.emptyBuffer(), time.Now().UnixMilli(), 10)))
}

// setUUIDStamp keeps the UUID from an upstream relay, since it identifies the record end to end.
func setUUIDStamp(w *workspace) {
	if _, found := w.Record.Header("relay.uuid"); !found {
		text, _ := uuid.NewV4().AppendText(w.emptyBuffer())
		w.Record.SetHeader("relay.uuid", w.CopyToScratch(text))
	}
}

// addOriginStamp appends to the origin headers of upstream relays, so that the headers list every hop.
func addOriginStamp(w *workspace) {
	w.Record.AddHeader(origin.HeaderKey, w.CopyToScratch(origin.Append(w.emptyBuffer(), w.Record.Source())))
}
