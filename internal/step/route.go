package step

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

// MaxRoutes allows a set of routes to be a uint64 bit mask.
const MaxRoutes = 64

// Route is one entry of the routes setting.
type Route struct {
	To               string // empty if Drop is set
	When, Tombstones string
	Otherwise, Drop  bool
	Steps            []Spec
}

// ParseRoutes parses a YAML list of routes.
func ParseRoutes(list *yaml.Node) ([]Route, error) {
	if len(list.Content) > MaxRoutes {
		return nil, fmt.Errorf("has more than %d routes", MaxRoutes)
	}
	return parseList(list, "route", parseRoute)
}

type routeOptions struct {
	To         string    `help:"The name of the destination."`
	When       yaml.Node `help:"An expression. The route takes only the records for which it is true."`
	Otherwise  bool      `help:"Take the records that match no other route."`
	Drop       bool      `help:"Drop the records, instead of sending them to a destination."`
	Tombstones string    `help:"Whether a record without a value takes the route, or is dropped." enum:"pass,drop"`
	Transforms yaml.Node `help:"Steps to run on the route's copy of each record." ref:"steps"`
}

func parseRoute(item *yaml.Node) (route Route, err error) {
	options, err := strictyaml.DecodeWithDefaults(routeOptions{}, item)
	route = Route{
		To: strings.ToLower(strings.TrimSpace(options.To)), When: strings.TrimSpace(options.When.Value),
		Tombstones: options.Tombstones, Otherwise: options.Otherwise, Drop: options.Drop,
	}
	steps := options.Transforms
	switch {
	case err != nil:
	case (route.To != "") == route.Drop:
		err = errors.New("needs either to or drop: true")
	case options.When.Kind != 0 && (route.When == "" || strictyaml.IsNull(&options.When)):
		// An empty condition would match every record.
		err = errors.New("needs a value for when, in quotes if it begins with ! or {")
	case route.When != "" && route.Otherwise:
		err = errors.New("has both when and otherwise; keep one")
	case steps.Kind != 0 && (steps.Kind != yaml.SequenceNode || route.Drop):
		err = errors.New("needs a destination and a list of steps for transforms")
	case steps.Kind != 0:
		route.Steps, err = ParseSpecs(&steps)
	}
	return route, err
}

// Label returns the name of the route at index in messages, such as "route 2 (archive)".
func (r Route) Label(index int) string {
	return fmt.Sprintf("route %d (%s)", index+1, cmp.Or(r.To, "drop"))
}

// CheckedRoute is a Route whose condition has been validated.
type CheckedRoute struct {
	Route
	// FiltersByTopic is set if the condition may exclude entire source topics.
	FiltersByTopic bool
	// Counters count the records that took the route, as Matched.
	Counters *Counters
}
