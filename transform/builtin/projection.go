package builtin

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// connectProjection pairs the last of steps, if it encodes every record with the record's own schema, with the
// preceding decode. The fields that no step between them uses then stay binary, and skip the conversion to JSON.
// It does nothing unless those steps use the decoded part only through paths.
func connectProjection(steps []*builtinStep) {
	last := len(steps) - 1
	encode := steps[last]
	if !encode.supportsProjection || encode.when != nil {
		return
	}
	for index, s := range slices.Backward(steps[:last]) {
		if s.name == "decode" && s.part == encode.part && s.when == nil {
			s.projections = &projectionCache{steps: steps[index+1 : last], part: encode.part}
			return
		}
		if !s.usesOnlyPaths(encode.part) {
			return
		}
	}
}

// usesOnlyPaths reports whether the step's fields and expressions name all that it reads or changes in part.
func (s *builtinStep) usesOnlyPaths(part lazyrecord.Part) bool {
	switch s.name {
	case "set", "remove", "rename", "hash", "mask", "replace", "cast", "convert_time",
		"filter", "sample", "lookup", "key", "topic", "timestamp", "capture", "stamp":
		return !s.usesWholePart[part]
	case "decode", "encode":
		return s.part != part && !s.usesWholePart[part]
	}
	return false
}

// projectionCache has a decode step's projection for each writer type.
type projectionCache struct {
	steps []*builtinStep // between decode and encode
	part  lazyrecord.Part

	projections    map[*schema.Type]schema.Projection // nil for a type that is converted whole
	lastType       *schema.Type
	lastProjection schema.Projection
}

// getProjection returns nil if the records of recordType must be converted whole. c may be nil.
func (c *projectionCache) getProjection(recordType *schema.Type, unknown schema.UnknownFields) schema.Projection {
	const maxEntries = 256
	if c == nil {
		return nil
	}
	if recordType == c.lastType {
		return c.lastProjection
	}
	c.release()
	projection, found := c.projections[recordType]
	if !found {
		if projector, ok := recordType.Converter.(schema.Projector); ok {
			projection = projector.Project(jsondoc.NewSelection(c.listSelectors()), unknown)
		}
		if c.projections == nil || len(c.projections) == maxEntries {
			c.projections = make(map[*schema.Type]schema.Projection)
		}
		c.projections[recordType] = projection
	}
	c.lastType, c.lastProjection = recordType, projection
	return projection
}

// release frees the memory of the projection that was last used. c may be nil.
func (c *projectionCache) release() {
	if c != nil && c.lastProjection != nil {
		c.lastProjection.Release()
	}
}

// listSelectors returns the paths of c.steps. It must run after SetRouteSteps, which adds to their expressions.
func (c *projectionCache) listSelectors() (selectors []jsondoc.Selector) {
	var removedNames []string
	for _, s := range c.steps {
		var paths []jsondoc.Path
		for _, f := range s.fields {
			if f.part == c.part {
				paths = append(paths, f.path)
			}
		}
		if s.name == "rename" { // it searches again after it has removed a member
			removedNames = appendLastNames(removedNames, paths)
		}
		for _, compiled := range slices.Concat(s.expressions, s.otherRowConditions) {
			paths = append(paths, compiled.Paths(c.part.String())...)
		}
		for _, path := range paths {
			selectors = append(selectors, jsondoc.Selector{Path: path, RemovedNames: removedNames})
			selectors = append(selectors, listEventSelectors(path, removedNames)...)
		}
		if s.name == "remove" {
			removedNames = appendLastNames(removedNames, paths)
		}
	}
	return selectors
}

// appendLastNames ignores a trailing [*] or [0], which matches the member itself if that is not an array.
func appendLastNames(names []string, paths []jsondoc.Path) []string {
	for _, path := range paths {
		names = append(names, path.FindLastName())
	}
	return names
}

// listEventSelectors returns what the checks in debezium_*.go read if path descends into a row of a change event.
func listEventSelectors(path jsondoc.Path, removedNames []string) (selectors []jsondoc.Selector) {
	index := findRowIndex(path)
	if index < 0 {
		return nil
	}
	for _, member := range []string{beforeMember, afterMember, "op", "updateDescription"} {
		selector := jsondoc.Selector{Path: slices.Clone(path), RemovedNames: removedNames}
		selector.Path[index].Name, _ = jsondoc.NewName(member) // plain ASCII
		if member != beforeMember && member != afterMember {
			selector.Path, selector.IsDirect = selector.Path[:index+1], true
		}
		selectors = append(selectors, selector)
	}
	return selectors
}
