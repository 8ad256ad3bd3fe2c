package jsondoc

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const whitespace = " \t\r\n"

// mayBeEncoded is a fast filter for strings that can contain JSON names, plain or in base64. The quotes of a name
// need escapes or percent-encoding, and the base64 of an object, an array and gzip begins with e, W and H.
func (d *Document) mayBeEncoded(value *node) bool {
	first := d.text[value.start+1]
	return value.flags&escaped != 0 || first == 'e' || first == 'W' || first == 'H' || first == '%'
}

// checkString reports n as unreachable if it is a string that may contain the data that path names.
func (s *search) checkString(n Node, path Path) {
	if s.Kind(n) != String || s.mode == ModeKeep {
		return
	}
	name, isAddressed := s.findFirstName(path)
	if !isAddressed && path[0].Kind != ByIndex && !s.mayBeEncoded(&s.nodes[n]) {
		return
	}
	scratchLength := len(s.scratch)
	text := trimText(s.unquote(s.Raw(n)))
	var format containerFormat
	if isAddressed {
		format = s.classifyAddressedString(text, name)
	}
	if format == 0 {
		format = s.classifyString(text, name, path)
	}
	s.scratch = s.scratch[:scratchLength]
	if format != 0 {
		s.addUnreachable(n, format)
	}
}

// findFirstName returns the first name in path, if any. isAddressed is set if the path names the current value, as
// opposed to a wildcard or a probe that only visits it.
func (s *search) findFirstName(path Path) (name string, isAddressed bool) {
	for i := 0; i < len(path) && name == ""; i++ {
		name = path[i].Name.Text // empty unless the segment is a name
	}
	return name, s.probedFormat == 0 && (!s.isInWildcard || name == "")
}

// containsName reports whether binary data contains name.
func containsName(data []byte, name string) bool {
	const minNameLength = 3 // shorter names occur in random bytes
	return len(name) >= minNameLength && bytes.Contains(data, []byte(name))
}

// matchesInBytes reports whether data is gzip, or JSON in which path matches.
func (s *search) matchesInBytes(data []byte, name string, path Path) bool {
	return bytes.HasPrefix(data, []byte("\x1f\x8b\x08")) || s.matchesInText(trimText(data), name, path)
}

func trimText(text []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
}

// classifyAddressedString applies the broad heuristics, to a string in a position where the path expects an object.
func (d *Document) classifyAddressedString(text []byte, name string) containerFormat {
	switch {
	case startsLikeJSON(text) && containsObject(text):
		return embeddedJSON
	case containsKey(text, name), containsKey(d.decodeHex(text), name),
		containsKey(d.decodePercent(text), name), containsName(d.decodeBase64(text), name):
		return encodedText
	}
	return 0
}

// classifyString applies the strict heuristics, which also suit the many plain strings that a wildcard visits.
func (s *search) classifyString(text []byte, name string, path Path) containerFormat {
	if s.matchesInText(text, name, path) {
		return embeddedJSON
	}
	switch findEncoding(text) {
	case base64Encoding:
		if s.matchesInBytes(s.decodeBase64(text), name, path) {
			return encodedText
		}
	case percentEncoding:
		if s.matchesInBytes(s.decodePercent(text), name, path) {
			return encodedText
		}
	case noEncoding:
	}
	return 0
}

type textEncoding uint8

const (
	noEncoding textEncoding = iota
	base64Encoding
	percentEncoding
)

// findEncoding returns the encoding in which text may be JSON or gzip, judging by its first two characters.
func findEncoding(text []byte) textEncoding {
	switch string(text[:min(len(text), 2)]) {
	case "ey", "ew", "W3", "W1", "Ww", "Wy", "H4": // { or [ before a quote, a bracket or white space; gzip
		return base64Encoding
	case "%7", "%5", "%2": // {, [, and a quote, a space or a second encoding
		return percentEncoding
	}
	return noEncoding
}

// matchesInText reports whether path matches in text if that is JSON, and otherwise whether text contains a JSON
// fragment with name as a key.
func (s *search) matchesInText(text []byte, name string, path Path) bool {
	// Parse allocates its error, so text such as "[INFO] started" must be filtered out first.
	if startsLikeJSON(text) && strings.IndexByte(`}]"`, text[len(text)-1]) >= 0 {
		textLength, nodeCount, unreachableCount := len(s.text), len(s.nodes), len(s.unreachable)
		root, err := s.ParseRoot(text)
		if err == nil {
			s.probe(root, path, embeddedJSON)
		}
		matched := len(s.unreachable) > unreachableCount
		s.text, s.nodes, s.unreachable = s.text[:textLength], s.nodes[:nodeCount], s.unreachable[:unreachableCount]
		if err == nil {
			return matched
		}
	}
	return containsObject(text) && containsKey(text, name)
}

// decodeBase64 returns nil if text is not base64, with or without padding, in the standard or the URL alphabet.
func (d *Document) decodeBase64(text []byte) []byte {
	text = bytes.TrimRight(text, "="+whitespace)
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	decoded, err := encoding.AppendDecode(d.Allocate(len(text)), text)
	if err != nil {
		return nil
	}
	return decoded
}

// decodeHex returns nil if text is not hexadecimal, with or without PostgreSQL's prefix \x.
func (d *Document) decodeHex(text []byte) []byte {
	text = bytes.TrimPrefix(text, []byte(`\x`))
	decoded, err := hex.AppendDecode(d.Allocate(len(text)/2), text)
	if err != nil {
		return nil
	}
	return decoded
}

// decodePercent decodes up to three layers of percent-encoding, with + as a space. It returns nil if text has no %.
// Unlike url.QueryUnescape, it does not allocate, and it copies an invalid escape.
func (d *Document) decodePercent(text []byte) (decoded []byte) {
	const maxLayers = 3
	for layer := 0; layer < maxLayers && bytes.IndexByte(text, '%') >= 0; layer++ {
		decoded = d.Allocate(len(text))
		for i := 0; i < len(text); i++ {
			character := [1]byte{text[i]}
			if text[i] == '+' {
				character[0] = ' '
			} else if text[i] == '%' && i+2 < len(text) {
				count, _ := hex.Decode(character[:], text[i+1:i+3]) // 0 for an invalid escape
				i += 2 * count
			}
			decoded = append(decoded, character[0])
		}
		text = decoded
	}
	return decoded
}

func startsLikeJSON(text []byte) bool {
	return len(text) > 0 && (text[0] == '{' || text[0] == '[' || text[0] == '"')
}

// containsObject reports whether text contains the start of a non-empty JSON object, escaped any number of times.
func containsObject(text []byte) bool {
	for found := true; found; {
		_, text, found = bytes.Cut(text, []byte("{"))
		text = bytes.TrimLeft(text, whitespace)
		if len(text) > 0 && (text[0] == '"' || text[0] == '\\') {
			return true
		}
	}
	return false
}

// containsKey reports whether text has name as a key, as in "name": or name= or <name>, or as the start of "name.x".
func containsKey(text []byte, name string) bool {
	for start := 0; name != ""; start++ {
		offset := bytes.Index(text[start:], []byte(name))
		if offset < 0 {
			break
		}
		start += offset
		before := byte(' ')
		after := text[start+len(name):]
		if start > 0 {
			before = text[start-1]
		}
		if before == '"' && len(after) > 0 && isSeparator(after[0]) {
			return true
		}
		after = bytes.TrimLeft(after, `\"'`+whitespace)
		if !isWordCharacter(before) && len(after) > 0 && (after[0] == ':' || after[0] == '=' || after[0] == '>') {
			return true
		}
	}
	return false
}

func isWordCharacter(c byte) bool { return isDigit(c) || (c|0x20)-'a' < 26 || c == '_' }
