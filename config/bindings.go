package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/suggest"
	"github.com/kafkarelay/kafka-relay/internal/yamlschema"
)

// hiddenValue is displayed in place of a secret.
const hiddenValue = "(hidden)"

// binding parses and formats one field. The environment and the file share it: a variable is passed as a scalar node.
type binding struct {
	// parseText, if not nil, converts a scalar into the sequence or mapping that set requires. References are
	// expanded between the two calls, so the value of a referenced variable is never parsed as YAML.
	parseText func(node *yaml.Node) (*yaml.Node, error)
	set       func(node *yaml.Node) error
	format    func() string
	// isMap is true if entries can also be set individually, by environment variable or by dotted key.
	isMap  bool
	schema *yamlschema.Schema
}

// bindScalar returns a binding that passes trimmed text to parse, and leaves field unchanged on an error.
func bindScalar[T any](field *T, parse func(text string) (T, error), format func(T) string) binding {
	return binding{
		format: func() string { return format(*field) },
		set: func(node *yaml.Node) error {
			if node.Kind != yaml.ScalarNode {
				return errors.New("must be a scalar value; quote it if it begins with { or [")
			}
			parsed, err := parse(strings.TrimSpace(node.Value))
			if err == nil {
				*field = parsed
			}
			return err
		},
	}
}

func bindText[T ~string](field *T, validate func(string) error) binding {
	return bindScalar(field, func(text string) (T, error) { return T(text), validate(text) }, formatText)
}

func bindAnyText(field *string) binding { return bindText(field, acceptAnyText) }

func acceptAnyText(string) error { return nil }

func parseLowerCase(text string) (string, error) { return strings.ToLower(text), nil }

func formatText[T ~string](text T) string { return string(text) }

// bindSecret binds text that is never displayed.
func bindSecret(field *string) binding {
	return binding{set: bindAnyText(field).set, format: func() string { return formatHidden(*field != "") }}
}

func formatHidden(isSet bool) string {
	if isSet {
		return hiddenValue
	}
	return ""
}

func bindEnum[T ~string](field *T, allowed ...T) binding {
	return bindScalar(field, func(text string) (T, error) { return parseEnum(text, allowed...) }, formatText).
		withSchema(yamlschema.NewEnum(allowed...))
}

// parseEnum returns the element of allowed that equals text, ignoring case.
func parseEnum[T ~string](text string, allowed ...T) (T, error) {
	var names []string
	for _, value := range allowed {
		if strings.EqualFold(text, string(value)) {
			return value, nil
		}
		names = append(names, string(value))
	}
	return "", fmt.Errorf("is %q; %s", text, suggest.FormatHint(text, names))
}

func bindBool(field *bool) binding {
	return bindScalar(field, func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, fmt.Errorf("is %q; use true or false", text)
	}, strconv.FormatBool).withSchema(yamlschema.NewBoolean())
}

// bindOptionalBool binds a boolean whose default depends on other settings. *field stays nil if it is unset.
func bindOptionalBool(field **bool) binding {
	return binding{
		schema: yamlschema.NewBoolean(),
		set: func(node *yaml.Node) error {
			*field = new(bool)
			return bindBool(*field).set(node)
		},
		format: func() string {
			if *field == nil {
				return ""
			}
			return strconv.FormatBool(**field)
		},
	}
}

// bindCount binds an integer from 1 to maxCount. Zero means unset.
func bindCount(field *int, maxCount int) binding {
	return bindScalar(field, func(text string) (int, error) {
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 || count > maxCount {
			return 0, fmt.Errorf("is %q; use an integer from 1 to %d", text, maxCount)
		}
		return count, nil
	}, func(count int) string {
		if count == 0 {
			return ""
		}
		return strconv.Itoa(count)
	}).withSchema(yamlschema.NewInteger(1, int64(maxCount)))
}

func bindDuration(field *time.Duration, minDuration, maxDuration time.Duration) binding {
	return bindScalar(field, func(text string) (time.Duration, error) {
		duration, err := parseDuration(text)
		if err != nil {
			return 0, fmt.Errorf("is %q; use a duration with a unit, such as 500ms, 30s or 2m", text)
		}
		if duration < minDuration || duration > maxDuration {
			return 0, fmt.Errorf("is %q; use a duration from %s to %s", text, minDuration, maxDuration)
		}
		return duration, nil
	}, time.Duration.String).withSchema(yamlschema.NewDuration())
}

func parseDuration(text string) (time.Duration, error) {
	return time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
}

func bindSize(field *int, minBytes, maxBytes int) binding {
	return bindScalar(field, func(text string) (int, error) {
		size, err := humanize.ParseBytes(text)
		// A comma is ambiguous: it is a thousands separator or a decimal separator, depending on the locale.
		if err != nil || strings.Contains(text, ",") || size < uint64(minBytes) || size > uint64(maxBytes) {
			return 0, fmt.Errorf("is %q; use a size from %s to %s, in a format such as 64MiB or 1.5GB",
				text, formatSize(minBytes), formatSize(maxBytes))
		}
		return int(size), nil
	}, formatSize).withSchema(yamlschema.NewText("[0-9.]+ ?([KMGTkmgt][Ii]?)?[Bb]?", "integer"))
}

// formatSize formats byteCount in the largest binary unit that divides it exactly.
func formatSize(byteCount int) string {
	for exponent, unit := range slices.Backward([]string{"B", "KiB", "MiB", "GiB", "TiB"}) {
		if byteCount%(1<<(10*exponent)) == 0 {
			return strconv.Itoa(byteCount>>(10*exponent)) + unit
		}
	}
	return ""
}
