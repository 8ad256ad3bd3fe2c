package builtin

import (
	"errors"
	"time"
	_ "time/tzdata" // minimal images have no zones

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/timeformat"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type convertTimeOptions struct {
	Fields stringList `help:"Paths of fields, or names of headers. Without them, the whole key or value."`
	From   string     `default:"rfc3339" help:"The input format: rfc3339, date, unix, unix_ms, unix_us, unix_ns, unix_days or a strftime pattern."`
	To     string     `default:"rfc3339" help:"The output format, like from."`
	Zone   string     `default:"UTC" help:"The time zone of output, and of input without a UTC offset."`
}

func newConvertTimeEdit(options convertTimeOptions, s *builtinStep) (edit, error) {
	s.requireOption("from or to", options.From != "" || options.To != "" || options.Zone != "")
	from := s.parseTimeFormat("from", options.From, options.Zone)
	to := s.parseTimeFormat("to", options.To, options.Zone)
	kind := jsondoc.String
	rule := connect.TypeRule{To: connect.String}
	if to.IsNumeric() {
		kind = jsondoc.Number
		rule.To = connect.Int64
	}
	return s.newRewriteEdit(options.Fields, rule, func(old content, buffer []byte) (content, error) {
		text, err := from.Convert(buffer, old.text, to)
		return content{kind, text}, err
	}), nil
}

func (s *builtinStep) parseTimeFormat(option, text, zone string) *timeformat.Format {
	format, err := timeformat.New(option, text, zone)
	s.recordError(err)
	return format
}

type timestampOptions struct {
	Field string `help:"The path of the field."`
	From  string `default:"rfc3339" help:"The input format: rfc3339, date, unix, unix_ms, unix_us, unix_ns, unix_days or a strftime pattern."`
	Zone  string `default:"UTC" help:"The time zone of input without a UTC offset."`
}

func newTimestampEdit(options timestampOptions, s *builtinStep) (edit, error) {
	s.onlyAddsMetadata = true
	s.schemaEdit = nil
	f := s.addSingularField(lazyrecord.Value, options.Field)
	from := s.parseTimeFormat("from", options.From, options.Zone)
	return func(w *workspace) error {
		c, err := f.readContent(w)
		if err != nil || c.kind == jsondoc.Null {
			return err
		}
		timestamp, err := from.Parse(c.text, w.emptyBuffer())
		switch {
		case err != nil:
			return f.wrapError(err)
		case timestamp.Unix() < 0:
			return f.wrapError(errors.New("is before 1970, which Kafka cannot store"))
		}
		w.Record.Timestamp = timestamp.Truncate(time.Millisecond)
		return nil
	}, nil
}
