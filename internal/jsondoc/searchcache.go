package jsondoc

import (
	"math/bits"
	"math/rand/v2"
)

// structureID identifies the containers and names of a Document's first text: its shape, and the edits since that
// have changed more than a scalar. Zero means that they are unknown.
type structureID uint64

// newStructureID is random, so that no input can be chosen to make two ids collide.
func newStructureID() structureID { return structureID(rand.Uint64() | 1) }

// structureEdit is a kind of edit that changes a structureID.
type structureEdit uint64

const (
	editRemove structureEdit = iota
	editRename
	editAdd
	editReplace
	editNone // not an edit: it completes the key of a search
)

// derive returns the id after an edit of n. operand is the edit's other argument, if it has one.
func (id structureID) derive(edit structureEdit, n Node, operand uint64) structureID {
	if id == 0 {
		return 0
	}
	const multiplier = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio
	high, low := bits.Mul64(uint64(id)^uint64(edit)<<32^uint64(n), multiplier)
	high, low = bits.Mul64(high^low^operand, multiplier)
	return structureID(high ^ low)
}

// SearchCache holds the results of one Query for the structures that it has searched last. Its zero value is empty.
type SearchCache struct {
	entries [64]*cachedSearch // allocated on first use, since each worker has a cache for each path
}

// maxCachedNodes bounds the nodes that one cachedSearch lists, since a Builder's structure can have any size.
const maxCachedNodes = 256

type cachedSearch struct {
	key       structureID
	matches   Matches
	additions []addition // the members that the search has added
	traversed []Node     // see Document.traversed
}

// addition holds the arguments of addMemberAfter.
type addition struct {
	object, previous Node
	name             *Name
}

// searchCached is Search from shapeRoot. It caches only a result that has not depended on a scalar, not even on
// its kind, so the fail-closed checks of values run for every record that needs them.
func (d *Document) searchCached(query *Query) (Matches, error) {
	key := d.structure.derive(editNone, Node(len(d.nodes)), 0) // the count determines the indexes of added nodes
	index := key % structureID(len(query.Cache.entries))
	entry := query.Cache.entries[index]
	if entry != nil && entry.key == key {
		for _, added := range entry.additions {
			d.addMemberAfter(added.object, added.previous, added.name)
		}
		for _, n := range entry.traversed {
			d.markOnPath(n)
		}
		if query.Mode == ModeKeep {
			d.markKept(entry.matches.Nodes)
		}
		return entry.matches, nil
	}
	matches, dependsOnScalar, err := d.searchUncached(shapeRoot, query)
	if err != nil || dependsOnScalar || len(matches.Nodes)+len(d.additions)+len(d.traversed) > maxCachedNodes {
		return matches, err
	}
	if entry == nil {
		entry = new(cachedSearch)
		query.Cache.entries[index] = entry
	}
	matches.Nodes = append(entry.matches.Nodes[:0], matches.Nodes...)
	entry.key, entry.matches = key, matches
	entry.additions = append(entry.additions[:0], d.additions...)
	entry.traversed = append(entry.traversed[:0], d.traversed...)
	return matches, nil
}
