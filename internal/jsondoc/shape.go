package jsondoc

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"unsafe"
)

// The shape of a JSON text is all of it but the scalar values: the brackets, names, commas and white space. Most
// topics have few shapes. A text with a known shape needs only comparisons and a scan of its scalars, and a search of
// it can be answered from a SearchCache.

// The limits of a ShapeCache. Texts beyond them are parsed in the general way.
const (
	maxShapeCacheBytes  = 2 << 20
	maxShapeBudgetBytes = 16 << 20
	maxShapeNodes       = 4096
	// maxAlternatives bounds the comparisons after one scalar, where member names are data and never repeat.
	maxAlternatives = 16
	// A cache is cleared once its misses exceed its hits by maxMissBalance, and bypassed for bypassCount texts.
	maxMissBalance = 2048
	bypassCount    = 1 << 17
)

// The nodes of a shape, which is always the first text of its Document.
const (
	shapeHolder Node = 1
	shapeRoot   Node = 2
)

// ShapeBudget bounds the total size of the caches that share it, whose number grows with workers and routes.
// It is safe for concurrent use.
type ShapeBudget struct{ byteCount atomic.Int64 }

// ShapeCache holds the shapes of earlier texts as a trie. Its zero value is empty.
type ShapeCache struct {
	// Budget is optional, and must be set before the first use.
	Budget *ShapeBudget

	edges       []shapeEdge // index 0 is the first edge from the root, so it also means no edge
	byteCount   int
	missBalance int
	bypassCount int
	scalars     []scalarEnd // of the current text; index 0 is its start
}

// shapeEdge is the text between two scalars, before the first, or after the last.
type shapeEdge struct {
	words, masks      [2]uint64 // of the first 16 bytes of literal
	literal           string
	next, alternative int32
	shape             *shape // set if literal ends the text
}

// shape has the nodes of a text from shapeHolder on. Their offsets are relative to the ends of scalars.
type shape struct {
	id      structureID
	nodes   []node
	anchors []nodeAnchors // by index in nodes
}

// nodeAnchors are the numbers of scalars that precede the start and the end of a node.
type nodeAnchors struct{ start, end uint16 }

type scalarEnd struct {
	offset uint32
	kind   Kind
	flags  flags
}

// ParseCached has the result of Parse. It uses and updates cache if text is the first since Reset.
func (d *Document) ParseCached(text []byte, cache *ShapeCache) (Node, error) {
	if len(d.nodes) != int(shapeHolder) || len(d.text) > 0 {
		return d.Parse(text)
	}
	if cache.bypassCount > 0 {
		cache.bypassCount--
		return d.Parse(text)
	}
	if err := d.appendText(text); err != nil {
		return 0, err
	}
	found := cache.matchShape(d.text, len(text))
	if found != nil {
		cache.missBalance = max(cache.missBalance-1, -maxMissBalance)
		d.instantiateShape(found, cache.scalars)
		return shapeHolder, nil
	}
	holderNode, err := d.parseText(0, len(text))
	if err == nil && cache.addShape(d.text[:len(text)], d.nodes[shapeHolder:]) {
		return holderNode, nil
	}
	cache.missBalance++
	if cache.missBalance > maxMissBalance {
		cache.Clear()
		cache.bypassCount = bypassCount
	}
	return holderNode, err
}

// Clear discards all shapes, and returns their size to c.Budget.
func (c *ShapeCache) Clear() {
	c.addByteCount(-c.byteCount)
	*c = ShapeCache{Budget: c.Budget}
}

func (c *ShapeCache) addByteCount(byteCount int) {
	c.byteCount += byteCount
	if c.Budget != nil {
		c.Budget.byteCount.Add(int64(byteCount))
	}
}

func (c *ShapeCache) isFull() bool {
	return c.byteCount > maxShapeCacheBytes || c.Budget != nil && c.Budget.byteCount.Load() > maxShapeBudgetBytes
}

// matchShape returns the shape of the padded text that ends at end, and sets c.scalars. It returns nil if the shape is
// unknown or the text is not JSON. The grammar determines each literal, so it never has to backtrack.
func (c *ShapeCache) matchShape(text []byte, end int) *shape {
	edges, scalars := c.edges, c.scalars
	text = slices.Clip(text)
	if len(edges) == 0 {
		return nil
	}
	for edge, offset, count := &edges[0], 0, 1; ; {
		prefix := text[offset : offset+16]
		difference := (binary.LittleEndian.Uint64(prefix)^edge.words[0])&edge.masks[0] |
			(binary.LittleEndian.Uint64(prefix[8:])^edge.words[1])&edge.masks[1]
		start := offset + len(edge.literal)
		switch {
		case difference != 0:
		case len(edge.literal) > 16 && (start > end || string(text[offset:start]) != edge.literal):
		case edge.shape != nil:
			if start == end {
				return edge.shape
			}
		default:
			scalar := &scalars[count]
			scalar.kind, scalar.flags = String, 0
			var next int
			if text[start] != '"' {
				next, scalar.kind = scanLiteral(text, start)
			} else {
				next = findSpecial(text, start+1) + 1
				if text[next-1] != '"' {
					next, scalar.flags = scanEscapedString(text, next-1), escaped
				}
			}
			if next > 0 {
				scalar.offset = uint32(next)
				edge, offset, count = &edges[edge.next], next, count+1
				continue
			}
		}
		if edge.alternative == 0 {
			return nil
		}
		edge = &edges[edge.alternative]
	}
}

// instantiateShape adds the nodes of a text that has this shape and these scalars.
func (d *Document) instantiateShape(from *shape, scalars []scalarEnd) {
	d.nodes = append(d.nodes, from.nodes...)
	d.structure = from.id
	nodes := d.nodes[shapeHolder:][:len(from.anchors)]
	for index, anchors := range from.anchors {
		n := &nodes[index]
		base, last := scalars[anchors.start].offset, &scalars[anchors.end]
		n.shiftStart(base)
		n.end += last.offset
		if !n.kind.isContainer() {
			n.kind, n.flags = last.kind, last.flags
		}
	}
	nodes[0].body = nodes[1].end
}

// shiftStart adds distance to all offsets but end.
func (n *node) shiftStart(distance uint32) {
	n.gap += distance
	n.name += distance
	n.nameEnd += distance
	n.body += distance
	n.start += distance
}

// addShape adds the shape of text, which matchShape has not found. It returns false if that would exceed a limit.
func (c *ShapeCache) addShape(text []byte, nodes []node) bool {
	if len(nodes) > maxShapeNodes || c.isFull() {
		return false
	}
	ends := []uint32{0}
	var literals [][]byte
	for index := range nodes {
		if !nodes[index].kind.isContainer() {
			literals = append(literals, text[ends[len(ends)-1]:nodes[index].start])
			ends = append(ends, nodes[index].end)
		}
	}
	last := c.addEdges(append(literals, text[ends[len(ends)-1]:]))
	if last == nil {
		return false
	}
	last.shape = newShape(nodes, ends)
	c.addByteCount(len(nodes) * int(unsafe.Sizeof(node{})+unsafe.Sizeof(nodeAnchors{})))
	if len(c.scalars) < len(ends) {
		c.scalars = make([]scalarEnd, len(ends))
	}
	return true
}

// addEdges adds a path that is not in the trie, and returns its last edge, or nil at a limit.
func (c *ShapeCache) addEdges(literals [][]byte) *shapeEdge {
	var previous *shapeEdge // which gets the first new edge as its alternative
	for index, alternativeCount := int32(0), 1; previous == nil && len(c.edges) > 0; {
		edge := &c.edges[index]
		switch {
		case edge.shape == nil && len(literals) > 1 && edge.literal == string(literals[0]):
			index, alternativeCount, literals = edge.next, 1, literals[1:]
		case alternativeCount == maxAlternatives:
			return nil
		case edge.alternative == 0:
			previous = edge
		default:
			index, alternativeCount = edge.alternative, alternativeCount+1
		}
	}
	addedBytes := 0
	for _, literal := range literals {
		addedBytes += len(literal) + int(unsafe.Sizeof(shapeEdge{}))
	}
	if addedBytes > maxShapeCacheBytes/2 {
		return nil
	}
	c.addByteCount(addedBytes)
	if previous != nil {
		previous.alternative = int32(len(c.edges))
	}
	for _, literal := range literals {
		c.edges = append(c.edges, newShapeEdge(literal, int32(len(c.edges)+1)))
	}
	return &c.edges[len(c.edges)-1]
}

func newShapeEdge(literal []byte, next int32) shapeEdge {
	edge := shapeEdge{literal: string(literal), next: next}
	for index, c := range literal[:min(len(literal), 16)] {
		edge.words[index/8] |= uint64(c) << (index % 8 * 8)
		edge.masks[index/8] |= 0xff << (index % 8 * 8)
	}
	return edge
}

// newShape copies nodes, whose scalars end at ends[1:].
func newShape(nodes []node, ends []uint32) *shape {
	added := &shape{id: newStructureID(), nodes: slices.Clone(nodes), anchors: make([]nodeAnchors, len(nodes))}
	findAnchor := func(offset uint32) uint16 {
		count, _ := slices.BinarySearch(ends, offset+1)
		return uint16(count - 1)
	}
	for index := range added.nodes {
		n := &added.nodes[index]
		anchors := nodeAnchors{start: findAnchor(n.start), end: findAnchor(n.end)}
		n.shiftStart(-ends[anchors.start])
		n.end -= ends[anchors.end]
		added.anchors[index] = anchors
	}
	return added
}
