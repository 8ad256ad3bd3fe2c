package jsondoc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// scalarSlot marks a scalar in the result of generateTemplate.
const scalarSlot = "§"

func pickOne(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// generateTemplate returns a random shape. Its names include those that the fail-closed checks look for.
func generateTemplate(random *rand.Rand, depth int) string {
	choice := random.IntN(10)
	if depth == 3 || choice < 4 && depth > 0 || choice == 0 {
		return scalarSlot
	}
	if choice == 9 { // containers that a path cannot enter, depending on their scalars
		return pickOne(random, `{"op":§,"after":{"a":§,"b":§}}`, `[[§,{"a":§,"b":§}]]`, `[{"key":§,"value":§}]`,
			`{"string":§}`)
	}
	isArray := choice < 6 && depth > 0 || choice == 1
	children := make([]string, random.IntN(5))
	for index := range children {
		if !isArray {
			name := pickOne(random, "a", "a", "a", "b", "b", "c", "ab", "a.b", `\u0061`, "a_name_of_over_sixteen_bytes",
				"a_name_of_over_sixteen_chars", pickOne(random, "op", "after", "key", "value", "string", "schema"))
			children[index] = `"` + name + `"` + pickOne(random, ":", ":", ":", " : ")
		}
		children[index] += generateTemplate(random, depth+1)
	}
	text := strings.Join(children, pickOne(random, ",", ",", ",\n ")) + pickOne(random, "", "", " ")
	if isArray {
		return "[" + text + "]"
	}
	return "{" + text + "}"
}

func fillTemplate(random *rand.Rand, template string) []byte {
	for strings.Contains(template, scalarSlot) {
		template = strings.Replace(template, scalarSlot, pickOne(random, "null", "true", "-12.5e3", "0", `""`, `"a"`,
			`"u"`, `"plain text of some length"`, `"{\"a\":1,\"b\":2}"`, `"eyJhIjoxfQ=="`), 1)
	}
	return []byte(template)
}

func generateTemplates(random *rand.Rand) []string {
	templates := make([]string, 4)
	for index := range templates {
		prefix := pickOne(random, "", "", " ", "\ufeff")
		templates[index] = prefix + generateTemplate(random, 0) + pickOne(random, "", "\n")
	}
	return templates
}

// listComparableNodes clears the offsets that have no meaning for an element, a root or a holder.
func listComparableNodes(d *Document) []node {
	nodes := slices.Clone(d.nodes)
	for index := range nodes {
		if d.Kind(nodes[index].parent) != Object {
			nodes[index].nameEnd = 0
		}
	}
	return nodes
}

func TestParseCachedEqualsParse(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var cached, plain Document
	hitCount, errorCount := 0, 0
	for range 400 {
		var cache ShapeCache
		templates := generateTemplates(random)
		for range 40 {
			text := fillTemplate(random, pickOne(random, templates...))
			if random.IntN(3) == 0 {
				index := random.IntN(len(text))
				inserted := pickOne(random, "", "", "0", `"`, `\`, ",", "}", " ", "\x00", "\n", "e")
				text = slices.Replace(text, index, index+random.IntN(2), []byte(inserted)...)
			}
			cached.Reset()
			plain.Reset()
			_, err := cached.ParseCached(text, &cache)
			_, expectedErr := plain.Parse(text)
			if fmt.Sprint(err) != fmt.Sprint(expectedErr) ||
				!slices.Equal(listComparableNodes(&cached), listComparableNodes(&plain)) {
				t.Fatalf("%q: error %v, expected %v; nodes\n%v, expected\n%v",
					text, err, expectedErr, cached.nodes, plain.nodes)
			}
			if err != nil {
				errorCount++
			} else if cached.structure != 0 {
				hitCount++
			}
		}
	}
	if hitCount < 8000 || errorCount < 1000 {
		t.Errorf("only %d cache hits and %d malformed texts were tested", hitCount, errorCount)
	}
}

// searchAndEdit applies edit to each match of query, and returns a description of the result.
func searchAndEdit(d *Document, query *Query, edit int) string {
	matches, err := d.Search(shapeRoot, query)
	result := fmt.Sprint(matches.Nodes, matches.HasMissingMember, matches.HasDottedName, err)
	if query.Mode == ModeKeep {
		d.Prune(shapeRoot)
	}
	for _, n := range matches.Nodes {
		switch {
		case n == shapeRoot:
		case edit == 0:
			d.Remove(n)
		case edit == 1:
			err = d.SetString(n, []byte(`{"a":1}`))
		case edit == 2:
			err = d.SetJSON(n, []byte("null"))
		case edit == 3:
			err = d.SetJSON(n, []byte(`{"b":[{"a":1}]}`))
		case edit < 6 && d.Kind(d.Parent(n)) == Object:
			name, _ := NewName([]string{"a", "b"}[edit%2]) // valid UTF-8
			d.Rename(n, &name)
		case edit == 6:
			_, err = d.Parse([]byte("[1]")) // as when a step reads the key
		}
	}
	return fmt.Sprint(result, err, string(d.Raw(shapeHolder)))
}

func TestCachedSearchesEqualUncachedOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	modes := []Mode{ModeFind, ModeRedact, ModeRename, ModeKeep, ModeAdd, ModeOverwrite}
	var cached, plain Document
	cachedCount := 0
	for range 1000 {
		var cache ShapeCache
		templates := generateTemplates(random)[:2]
		queries := make([]Query, 3)
		for index := range queries {
			path, err := ParsePath(pickOne(random, "a", "a", "b", "c", "a.b", "a.a", "b.a", "c.a.b", "a[*].b", "a[0]",
				"b[-1].a", "**.a", "*.b"))
			if err != nil {
				t.Fatal(err)
			}
			queries[index] = Query{Path: path, Mode: modes[random.IntN(len(modes))], Cache: new(SearchCache)}
		}
		for range 24 {
			text := fillTemplate(random, pickOne(random, templates...))
			cached.Reset()
			_, err := cached.ParseCached(text, &cache)
			_, plainErr := plain.Load(text)
			if errors.Join(err, plainErr) != nil {
				t.Fatal(err, plainErr)
			}
			for index := range queries {
				query := &queries[index]
				edit := random.IntN(10)
				actual, expected := searchAndEdit(&cached, query, edit), searchAndEdit(&plain, query, edit)
				if actual != expected {
					t.Fatalf("search %d of %s, for %s in mode %d:\n%s, expected\n%s",
						index, text, query.Path, query.Mode, actual, expected)
				}
			}
		}
		if *queries[2].Cache != (SearchCache{}) {
			cachedCount++
		}
	}
	if cachedCount < 300 {
		t.Errorf("only %d of the last queries cached a result", cachedCount)
	}
}

func TestShapeCacheIsBoundedAndRecoversWhenShapesRepeatAgain(t *testing.T) {
	var cache ShapeCache
	var d Document
	isHit := func(text []byte) bool {
		d.Reset()
		if _, err := d.ParseCached(text, &cache); err != nil {
			t.Fatal(err)
		}
		return d.structure != 0
	}
	for id := 0; cache.bypassCount == 0; id++ {
		// Each name has few alternatives, so only the size limit applies.
		isHit(fmt.Appendf(nil, `{"%d":0,"%d":0,"%d":0,"%d":0,"%0200d":0}`, id%10, id/10%10, id/100%10, id/1000, id))
		if cache.byteCount > maxShapeCacheBytes+1000 {
			t.Fatalf("the cache has %d bytes after %d shapes", cache.byteCount, id)
		}
	}
	missCount := 0
	for ; !isHit([]byte("{}")) && missCount <= 2*bypassCount; missCount++ {
		continue
	}
	if missCount != bypassCount+1 {
		t.Errorf("%d misses before the first hit, expected %d", missCount, bypassCount+1)
	}
}

func TestShapeCachesShareTheirBudgetUntilCleared(t *testing.T) {
	const nameLength = 100_000
	var budget ShapeBudget
	var d Document
	caches := slices.Repeat([]ShapeCache{{Budget: &budget}}, 40)
	addShapes := func(cache *ShapeCache) {
		for _, character := range "abcdef" {
			text := `{"` + strings.Repeat(string(character), nameLength) + `":0}`
			d.Reset()
			if _, err := d.ParseCached([]byte(text), cache); err != nil {
				t.Fatal(err)
			}
		}
	}
	totalBytes := 0
	for index := range caches {
		addShapes(&caches[index])
		totalBytes += caches[index].byteCount
	}
	if totalBytes < maxShapeBudgetBytes || totalBytes > maxShapeBudgetBytes+2*nameLength {
		t.Errorf("the caches have %d bytes, expected about %d", totalBytes, maxShapeBudgetBytes)
	}
	caches[0].Clear()
	last := &caches[len(caches)-1]
	addShapes(last)
	if last.byteCount == 0 {
		t.Error("the last cache is still empty after the first was cleared")
	}
}

func TestSearchCacheRetainsNoLargeResult(t *testing.T) {
	path, err := ParsePath("[*]")
	if err != nil {
		t.Fatal(err)
	}
	for elementCount, expectedCached := range map[int]bool{maxCachedNodes: true, maxCachedNodes + 1: false} {
		var d Document
		var builder Builder
		d.Reset()
		builder.Begin(&d)
		root := builder.Open(nil, Array)
		for range elementCount {
			builder.AddString(nil, nil)
		}
		builder.Close()
		builder.Finish()
		var cache SearchCache
		matches, err := d.Search(root, &Query{Path: path, Cache: &cache})
		isCached := cache != SearchCache{}
		if err != nil || len(matches.Nodes) != elementCount || isCached != expectedCached {
			t.Errorf("%d elements: %d matches, error %v, cached = %t", elementCount, len(matches.Nodes), err, isCached)
		}
	}
}
