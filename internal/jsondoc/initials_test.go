package jsondoc

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// FindMember compares every name, so it is the reference for Member, which skips members by their initials.
func TestMemberAgreesWithAFullScanAfterRandomEdits(t *testing.T) {
	names := []string{"a", "ab", "A", "b", "q", "!", "", `"`, "é"}
	spellings := []string{`"a"`, `"ab"`, `"A"`, `"b"`, `"!"`, `""`, `"\u0061"`, `"\""`}
	random := rand.New(rand.NewPCG(1, 2))
	makeObject := func() []byte {
		text := []byte(`{"first":0`)
		for range random.IntN(4) {
			text = fmt.Appendf(text, ",%s:0", spellings[random.IntN(len(spellings))])
		}
		return append(text, '}')
	}
	var d Document
	for range 2000 {
		d.Reset()
		holderNode, err := d.Parse(makeObject())
		if err != nil {
			t.Fatal(err)
		}
		object := d.FirstChild(holderNode)
		for range 4 {
			name, err := NewName(names[random.IntN(len(names))])
			edit := random.IntN(4)
			switch {
			case edit == 0 || d.FirstChild(object) == 0:
				d.AddMember(object, &name)
			case edit == 1:
				d.Rename(d.FirstChild(object), &name)
			case edit == 2:
				d.RemoveMembers(object, &name)
			default:
				err = d.SetJSON(object, makeObject())
			}
			if err != nil {
				t.Fatal(err)
			}
			for _, text := range names {
				name, _ = NewName(text) // every name is valid UTF-8
				actual, expected := d.Member(object, &name), d.FindMember(object, text)
				unique := d.findUniqueMember(object, &name)
				if unique != 0 && (unique != expected || d.findNamedSibling(d.nodes[object].first, &name) != unique) {
					t.Fatalf("member %q of %s is not unique, or not node %d", text, d.Raw(object), unique)
				}
				if actual != expected {
					t.Fatalf("member %q of %s is node %d, expected %d", text, d.Raw(object), actual, expected)
				}
			}
		}
	}
}
