package jsondoc

// markOnPath makes Prune retain n and its ancestors, but not their other children.
func (d *Document) markOnPath(n Node) {
	for ; n != 0 && d.nodes[n].flags&onPath == 0 && d.nodes[n].kind != holder; n = d.nodes[n].parent {
		d.nodes[n].flags |= onPath
	}
}

// markTraversed is markOnPath that also lists n for a SearchCache.
func (s *search) markTraversed(n Node) {
	s.markOnPath(n)
	if !s.dependsOnScalar {
		s.traversed = append(s.traversed, n)
	}
}

func (d *Document) markKept(matches []Node) {
	for _, n := range matches {
		d.nodes[n].flags |= kept
		d.markOnPath(d.nodes[n].parent)
	}
}

// AppendPrunable appends the object members that Prune would remove below n. Those of one object are consecutive.
func (d *Document) AppendPrunable(members []Node, n Node) []Node {
	if d.nodes[n].flags&(kept|onPath) != onPath {
		return members
	}
	for child := d.FirstChild(n); child != 0 && d.Kind(n) == Object; child = d.NextSibling(child) {
		if d.nodes[child].flags&(kept|onPath) == 0 {
			members = append(members, child)
		}
	}
	for child := d.FirstChild(n); child != 0; child = d.NextSibling(child) {
		members = d.AppendPrunable(members, child)
	}
	return members
}

// MatchedAsMap reports whether a * has matched the member names of object, which suggests that the names are data.
func (d *Document) MatchedAsMap(object Node) bool { return d.nodes[object].flags&matchedAsMap != 0 }

// Prune removes all descendants of n except the matches of ModeKeep searches, their descendants and their ancestors.
func (d *Document) Prune(n Node) { d.prune(n, false) }

func (d *Document) prune(n Node, isInsideKept bool) {
	marks := d.nodes[n].flags
	d.nodes[n].flags &^= kept | onPath
	if marks&onPath == 0 {
		return // no descendant is marked
	}
	isInsideKept = isInsideKept || marks&kept != 0
	for child := d.FirstChild(n); child != 0; child = d.NextSibling(child) {
		if isInsideKept || d.nodes[child].flags&(kept|onPath) != 0 {
			d.prune(child, isInsideKept)
		} else {
			d.Remove(child)
		}
	}
}
