package output

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"tfmend/internal/lazy"
)

// Counts are the numbers in the line that closes a plan or an apply.
type Counts struct {
	Add    int `json:"add"`
	Change int `json:"change"`
	Remove int `json:"remove"`
	Import int `json:"import"`
}

// Carry adds what an earlier apply finished to the closing count of every later one.
func (c *Console) Carry(done Counts) {
	if c.carried = c.carried.plus(done); c.stream != nil {
		c.stream.carried = c.carried
	}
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

func (c Counts) addToEvent(line []byte, e *event) []byte {
	sum := c.plus(e.Changes.Counts)
	return edited(line, map[string]any{
		`\@message`:   c.addToText(e.Message),
		"changes.add": sum.Add, "changes.change": sum.Change, "changes.remove": sum.Remove, "changes.import": sum.Import,
	})
}

// closingLine passes human output on, and adds to the counts in its closing line.
// It holds back only an unfinished line that may turn out to be that one.
type closingLine struct {
	to      io.Writer
	carried Counts
	held    []byte
	// passing is set in the middle of another line.
	passing bool
}

const closingWords = "Apply complete! Resources: "

func (c *closingLine) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		c.held = append(c.held, piece...)
		text, ended := string(pastColours(c.held)), piece[len(piece)-1] == '\n'
		closing := !c.passing && (strings.HasPrefix(text, closingWords) || strings.HasPrefix(closingWords, text))
		if closing && ended {
			c.held = []byte(c.carried.addToText(string(c.held)))
		}
		if ended || !closing {
			c.flush()
			c.passing = !ended
		}
	}
	return len(data), nil
}

func (c *closingLine) flush() {
	_, _ = c.to.Write(c.held) // the console never fails
	c.held = c.held[:0]
}
