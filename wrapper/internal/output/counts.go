package output

import (
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"tfmend/internal/lazy"
)

// Counts are the numbers in the line that closes a plan or an apply.
type Counts struct{ Add, Change, Remove, Import int }

// countsIn reads a change_summary event.
func countsIn(e gjson.Result) Counts {
	count := func(name string) int { return int(e.Get("changes." + name).Int()) }
	return Counts{count("add"), count("change"), count("remove"), count("import")}
}

func (c Counts) plus(d Counts) Counts {
	return Counts{c.Add + d.Add, c.Change + d.Change, c.Remove + d.Remove, c.Import + d.Import}
}

var countPattern = lazy.Regexp(`\d+ (imported|added|changed|destroyed)`)

// addToText adds the counts to those in a line such as "Apply complete! Resources: 1 added, 0 changed, 0 destroyed."
func (c Counts) addToText(line string) string {
	if c.Import > 0 && !strings.Contains(line, " imported") {
		line = strings.Replace(line, "Resources: ", "Resources: 0 imported, ", 1)
	}
	more := map[string]int{"imported": c.Import, "added": c.Add, "changed": c.Change, "destroyed": c.Remove}
	return countPattern().ReplaceAllStringFunc(line, func(count string) string {
		digits, word, _ := strings.Cut(count, " ")
		n, _ := strconv.Atoi(digits)
		return strconv.Itoa(n+more[word]) + " " + word
	})
}

func (c Counts) addToEvent(e gjson.Result) []byte {
	sum := c.plus(countsIn(e))
	return edited(e, map[string]any{
		`\@message`:   c.addToText(e.Get(`\@message`).Str),
		"changes.add": sum.Add, "changes.change": sum.Change, "changes.remove": sum.Remove, "changes.import": sum.Import,
	})
}

// addToClosingLine passes human output on, and adds the counts to those in its closing line.
// It holds back only an unfinished line that may turn out to be that one.
func (c Counts) addToClosingLine(to io.Writer) *lines {
	const closing = "Apply complete! Resources: "
	write := func(piece []byte) { _, _ = to.Write(piece) } // the console never fails
	return &lines{
		each: func(line []byte) {
			if hasPrefix(pastColours(line), closing) {
				line = []byte(c.addToText(string(line)))
			}
			write(line)
		},
		rest: write,
		urgent: func(start []byte) bool {
			text := string(pastColours(start))
			return !strings.HasPrefix(text, closing) && !strings.HasPrefix(closing, text)
		},
	}
}
