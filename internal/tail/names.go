package tail

import (
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
)

const (
	digits        = "0123456789"
	minDateDigits = 6 // so that worker-2 is not a generation of worker
)

// selector decides which paths are tailed. Its patterns and paths are absolute.
type selector struct {
	patterns, excludePatterns []string
	positionPath              string
}

func newSelector(options Options) (s selector, err error) {
	if s.patterns, err = resolvePatterns(options.Patterns); err != nil {
		return s, err
	}
	if s.excludePatterns, err = resolvePatterns(options.ExcludePatterns); err != nil {
		return s, err
	}
	s.positionPath, err = filepath.Abs(options.PositionFile)
	return s, err
}

func resolvePatterns(patterns []string) (resolved []string, _ error) {
	for _, pattern := range patterns {
		absolute, err := filepath.Abs(pattern)
		if err != nil {
			return nil, fmt.Errorf("resolve the pattern %q: %w", pattern, err)
		}
		resolved = append(resolved, absolute)
	}
	return resolved, nil
}

func (s selector) isSelected(path string) bool {
	return matchesAnyPattern(s.patterns, path) && !s.isExcluded(path)
}

func (s selector) isExcluded(path string) bool {
	suffix, found := strings.CutPrefix(path, s.positionPath)
	isOwnFile := found && (suffix == "" || suffix == lockSuffix || suffix == temporarySuffix)
	return isOwnFile || matchesAnyPattern(s.excludePatterns, path)
}

// findBaseDirectory returns the deepest directory without wildcards in the first pattern that matches path.
func (s selector) findBaseDirectory(path string) string {
	directory := filepath.Dir(path)
	index := slices.IndexFunc(s.patterns, func(pattern string) bool { return matchesPattern(pattern, path) })
	if index >= 0 {
		directory = filepath.Dir(s.patterns[index])
	}
	for !isLiteral(directory) {
		directory = filepath.Dir(directory)
	}
	return directory
}

func isLiteral(pattern string) bool { return !strings.ContainsAny(pattern, `*?[\`) }

func matchesAnyPattern(patterns []string, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matchesPattern(pattern, path) })
}

func matchesPattern(pattern, name string) bool {
	isMatch, _ := filepath.Match(pattern, name) // an invalid pattern matches nothing
	return isMatch
}

// listBaseNames yields each name that a rotation may have turned into name, longest first. A rotation appends a dot and
// a number, or a dot, hyphen or underscore and a date. It may instead insert the latter before the extension, as log4j
// and logback do. It may then append ".gz".
func listBaseNames(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		trimmed, isCompressed := strings.CutSuffix(name, gzipExtension)
		if isCompressed && !yield(trimmed) {
			return
		}
		extension := filepath.Ext(trimmed)
		if strings.ContainsAny(extension, digits) {
			extension = ""
		}
		digitCount := 0
		for index := len(trimmed) - len(extension) - 1; index > 0; index-- {
			character := trimmed[index]
			switch character {
			case '.', '-', '_':
				isNumberSuffix := character == '.' && digitCount > 0 && extension == ""
				if (digitCount >= minDateDigits || isNumberSuffix) && !yield(trimmed[:index]+extension) {
					return
				}
			case 'T', ':':
			default:
				if character < '0' || character > '9' {
					return
				}
				digitCount++
			}
		}
	}
}

func isRotatedName(name, baseName string) bool {
	return hasSameStem(name, baseName) && slices.Contains(slices.Collect(listBaseNames(name)), baseName)
}

// findStem returns path up to the first dot in its last element.
func findStem(path string) string {
	directory, name := filepath.Split(path)
	stem, _, _ := strings.Cut(name, ".")
	return path[:len(directory)+len(stem)]
}

func hasSameStem(path, origin string) bool { return strings.HasPrefix(path, findStem(origin)) }

// compareRotatedNames orders two names of one path's generations, oldest first: numbers descend, and dates ascend.
func compareRotatedNames(a, b string) int {
	const maxNumberLength = 4
	a = strings.TrimSuffix(a, gzipExtension)
	b = strings.TrimSuffix(b, gzipExtension)
	numberA := a[len(strings.TrimRight(a, digits)):]
	numberB := b[len(strings.TrimRight(b, digits)):]
	if strings.HasSuffix(a, "."+numberA) && max(len(numberA), len(numberB)) <= maxNumberLength {
		return strings.Compare(fmt.Sprintf("%4s", numberB), fmt.Sprintf("%4s", numberA))
	}
	return strings.Compare(a, b)
}
