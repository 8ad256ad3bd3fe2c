package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	defaultWidth = 80
	columnGap    = 2
	// minWrapWidth keeps a wrapped column readable, even if its table then exceeds the output's width.
	minWrapWidth = 24
)

// measureOutput returns the size of the terminal on standard output. Without one, it returns defaultWidth and 0.
func (a *app) measureOutput() (width, height int) {
	if file, ok := a.stdout.Writer.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width, height
		}
	}
	return defaultWidth, 0
}

// table is a list of rows with equal numbers of cells.
type table [][]string

func (t table) measureColumns() []int {
	widths := make([]int, len(t[0]))
	for _, row := range t {
		for column, cell := range row {
			widths[column] = max(widths[column], utf8.RuneCountInString(cell))
		}
	}
	return widths
}

// computeSpareWidth returns what the other columns leave of totalWidth for flexibleColumn.
func (t table) computeSpareWidth(flexibleColumn, totalWidth int) int {
	for column, width := range t.measureColumns() {
		if column != flexibleColumn {
			totalWidth -= width + columnGap
		}
	}
	return totalWidth
}

// format aligns the columns, and wraps the cells of flexibleColumn so that the lines fit totalWidth.
func (t table) format(flexibleColumn, totalWidth int) string {
	if len(t) == 0 {
		return ""
	}
	widths := t.measureColumns()
	spareWidth := max(t.computeSpareWidth(flexibleColumn, totalWidth), minWrapWidth)
	widths[flexibleColumn] = min(widths[flexibleColumn], spareWidth)
	var text strings.Builder
	for _, row := range t {
		parts := wrapText(row[flexibleColumn], spareWidth)
		mainLine := 0 // the one with the other cells
		if flexibleColumn < len(row)-1 && utf8.RuneCountInString(parts[0]) > spareWidth {
			// A word that is too long would shift them. A row always begins with its first column.
			if flexibleColumn == 0 {
				mainLine = len(parts)
			}
			parts = slices.Insert(parts, mainLine, "")
		}
		for lineIndex, part := range parts {
			cells := make([]string, len(row))
			if lineIndex == mainLine {
				copy(cells, row)
			}
			cells[flexibleColumn] = part
			text.WriteString(formatLine(cells, widths))
		}
	}
	return text.String()
}

func formatLine(cells []string, widths []int) string {
	var line strings.Builder
	for column, cell := range cells {
		fmt.Fprintf(&line, "%-*s", widths[column]+columnGap, cell)
	}
	return strings.TrimRight(line.String(), " ") + "\n"
}

// wrapText breaks text after spaces, commas and vertical bars. It returns at least one line.
func wrapText(text string, width int) (lines []string) {
	line := ""
	for text != "" {
		end := len(text)
		afterArrow := strings.TrimPrefix(text, "-> ") // an arrow stays with its target
		separatorIndex := strings.IndexAny(afterArrow, " ,|")
		if separatorIndex >= 0 {
			end += separatorIndex + 1 - len(afterArrow)
		}
		word := text[:end]
		text = text[end:]
		if line != "" && word != " " && utf8.RuneCountInString(line+strings.TrimRight(word, " ")) > width {
			lines = append(lines, strings.TrimRight(line, " "))
			line = ""
		}
		line += word
	}
	return append(lines, strings.TrimRight(line, " "))
}

// printFittedTable prints rows within the output's width, by wrapping flexibleColumn.
func (a *app) printFittedTable(rows table, flexibleColumn int) {
	width, _ := a.measureOutput()
	a.printf("%s", rows.format(flexibleColumn, width))
}

// printParagraph prints the formatted text within the output's width.
func (a *app) printParagraph(format string, values ...any) {
	a.printFittedTable(table{{fmt.Sprintf(format, values...)}}, 0)
}

// printMessage is printParagraph on a terminal. Otherwise it prints one line, which tools can search.
func (a *app) printMessage(format string, values ...any) {
	if isTerminal(a.stdout.Writer) {
		a.printParagraph(format, values...)
	} else {
		a.printf(format+"\n", values...)
	}
}
