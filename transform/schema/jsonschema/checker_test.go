package jsonschema

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

func compileText(t *testing.T, text string) *validator {
	t.Helper()
	parsed := make(documents)
	if err := parsed.addSchema(&schema.Schema{Definition: schema.Definition{Text: text}}, mainURL); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	compiled, err := parsed.compileValidator()
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return compiled
}

func loadDocument(t *testing.T, document *jsondoc.Document, text string) jsondoc.Node {
	t.Helper()
	root, err := document.Load([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return root
}

// editDocument applies one edit to root, as a step would.
func (g generator) editDocument(t *testing.T, document *jsondoc.Document, root jsondoc.Node) {
	t.Helper()
	child := document.FirstChild(root)
	if document.Kind(root) != jsondoc.Object || child == 0 {
		return
	}
	name, err := jsondoc.NewName(g.pickText("a", "b", "é", `"`))
	if err != nil {
		t.Fatal(err)
	}
	switch g.IntN(5) {
	case 0:
		document.Remove(child)
	case 1:
		document.Rename(child, &name)
	case 2:
		err = document.SetString(child, []byte(g.pickText("a", "a\n", "é")))
	case 3:
		err = document.SetJSON(child, []byte(g.generateValue(2, false)))
	default:
		err = document.SetJSON(document.AddMember(root, &name), []byte(g.generateScalar()))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestCheckerAgreesWithTheLibrary(t *testing.T) {
	t.Cleanup(regexp2.StopTimeoutClock)
	const schemaCount, documentsPerSchema = 250, 60
	var document jsondoc.Document
	var validCount, acceptedCount int
	for seed := range uint64(schemaCount) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		schemaText := g.generateRootSchema()
		compiled := compileText(t, schemaText)
		for i := range documentsPerSchema {
			isMalformed := i%10 == 0
			root := loadDocument(t, &document, g.generateValue(3, isMalformed))
			if i%3 == 0 {
				g.editDocument(t, &document, root)
			}
			raw := document.Raw(root)
			isAccepted := compiled.rule.isCertainlyValid(&document, root, raw)
			c := checker{document: &document, textBudget: 1 << 20}
			isRejected := !c.checkValue(compiled.rule, root, 0) && !c.isUndecided
			err := compiled.validateWithLibrary(&document, root)
			if isAccepted && err != nil || isRejected && err == nil {
				t.Fatalf("seed %d: accepted %t, library error %v\nschema %s\nvalue %s",
					seed, isAccepted, err, schemaText, raw)
			}
			if err == nil {
				validCount++
			}
			if isAccepted {
				acceptedCount++
			}
		}
	}
	validFraction := float64(validCount) / (schemaCount * documentsPerSchema)
	if validFraction < 0.3 || validFraction > 0.8 || acceptedCount < validCount*9/10 {
		t.Errorf("%.2f of the documents are valid, and the checker accepted %d of those %d",
			validFraction, acceptedCount, validCount)
	}
}

func TestCheckerAtItsLimits(t *testing.T) {
	joinRange := func(count int, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	requireAll := func(count int) string { return `{"required":[` + joinRange(count, `"%d"`) + `]}` }
	formatObject := func(count int) string { return "{" + joinRange(count, `"%d":0`) + "}" }
	nestValue := func(depth int, value string) string {
		return strings.Repeat("[", depth) + value + strings.Repeat("]", depth)
	}
	const recursive = `{"type":["array","integer"],"items":{"$ref":"#"}}`
	manyReads := `{"allOf":[` + joinRange(100, `{"minLength":%d}`) + `]}`
	for name, test := range map[string]struct {
		schema, value       string
		isAccepted, isValid bool
	}{
		"nested":             {recursive, nestValue(100, "1"), true, true},
		"too deep":           {recursive, nestValue(400, "1"), false, true},
		"too deep, invalid":  {recursive, nestValue(400, "1.5"), false, false},
		"too deep, negated":  {`{"not":{"items":{}}}`, nestValue(400, "1"), false, false},
		"reference cycle":    {`{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}`, "1", false, false},
		"alias cycle":        {`{"$ref":"#"}`, "1", false, false},
		"required":           {requireAll(maxRequiredCount), formatObject(maxRequiredCount), true, true},
		"required, missing":  {requireAll(maxRequiredCount), formatObject(maxRequiredCount - 1), false, false},
		"too many required":  {requireAll(maxRequiredCount + 1), formatObject(maxRequiredCount + 1), false, true},
		"long unique array":  {`{"uniqueItems":true}`, "[" + joinRange(100, "%d") + "]", false, true},
		"late duplicate":     {`{"uniqueItems":true}`, "[" + joinRange(100, "%d") + ",99]", false, false},
		"signed zeros":       {`{"uniqueItems":true}`, "[0,-0]", false, false},
		"repeated reads":     {manyReads, `"` + strings.Repeat("a", 10_000) + `"`, true, true},
		"repeated unescapes": {manyReads, `"` + strings.Repeat(`\n`, 10_000) + `"`, false, true},
	} {
		var document jsondoc.Document
		root := loadDocument(t, &document, test.value)
		compiled := compileText(t, test.schema)
		isAccepted := compiled.rule.isCertainlyValid(&document, root, document.Raw(root))
		_, err := converter{func() (*validator, error) { return compiled, nil }}.Encode(nil, &document, root)
		if isAccepted != test.isAccepted || (err == nil) != test.isValid {
			t.Errorf("%s: accepted %t, error %v", name, isAccepted, err)
		}
	}
}

func TestTypicalRecordIsValidatedWithoutAllocations(t *testing.T) {
	compiled := compileText(t, `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
		"id":{"type":"integer","minimum":0},"total":{"type":"number","maximum":99.5},"level":{"enum":["info",null]},
		"note":{"oneOf":[{"type":"null"},{"type":"string","maxLength":3}]},"extra":{},
		"tags":{"items":{"type":"string"},"uniqueItems":true},"parent":{"$ref":"#"}}}`)
	var document jsondoc.Document
	root := loadDocument(t, &document,
		`{"id":0,"total":12.25,"level":"info","note":"éé","extra":[{"a":1}],"tags":["a","b"],"parent":{"id":1}}`)
	typeConverter := converter{func() (*validator, error) { return compiled, nil }}
	out := make([]byte, 0, 1024)
	allocationCount := testing.AllocsPerRun(10, func() {
		if _, err := typeConverter.Encode(out, &document, root); err != nil {
			t.Fatal(err)
		}
	})
	if allocationCount != 0 {
		t.Errorf("Encode allocated %g times", allocationCount)
	}
}
