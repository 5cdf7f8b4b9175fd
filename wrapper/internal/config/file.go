package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tfmend/rules"
)

const (
	fileName = ".tfmend.hcl"
	maxSize  = 1 << 20
	allowed  = `allowed are skip, keep_tainted, replace_tainted and rule "name" { match = "regexp" }`
)

// File is the rules in force.
type File struct {
	rules.Set
	// KeepTainted and ReplaceTainted add to the table of resource types.
	KeepTainted, ReplaceTainted []string
	// Path is that of the file, or empty if there is none.
	Path string
}

// LoadFile reads the nearest file upward from dir, an absolute path. skip is
// TFMEND_SKIP, which takes the place of the file's list.
func LoadFile(dir, skip string) (File, error) {
	c, err := findFile(dir)
	if err != nil {
		return c, err
	}
	source := "skip in " + c.Path
	if names := strings.Fields(strings.ReplaceAll(skip, ",", " ")); len(names) > 0 {
		c.Skip, source = names, "TFMEND_SKIP in the environment"
	}
	for _, name := range c.Skip {
		if !slices.Contains(c.names(), name) {
			return c, fmt.Errorf("%s names %q; it must be among %s", source, name, strings.Join(c.names(), ", "))
		}
	}
	return c, nil
}

// Type returns what is known about a resource type, with the team's additions.
func (c File) Type(name string) rules.Type {
	t, replace := rules.TypeOf(name), slices.Contains(c.ReplaceTainted, name)
	t.Keep = slices.Contains(c.KeepTainted, name) || t.Keep
	t.HoldsNoData = t.HoldsNoData || replace
	return t
}

func (c File) names() []string {
	names := rules.Names()
	for _, custom := range c.Custom {
		names = append(names, custom.Name)
	}
	return append(names, "all")
}

func findFile(dir string) (File, error) {
	for {
		path := filepath.Join(dir, fileName)
		info, err := os.Stat(path)
		switch {
		case err == nil && (!info.Mode().IsRegular() || info.Size() > maxSize):
			return File{}, fmt.Errorf("%s must be a regular file of at most %d MiB", path, maxSize>>20)
		case err == nil:
			return readFile(path)
		case errors.Is(err, fs.ErrPermission), filepath.Dir(dir) == dir:
			return File{}, nil
		}
		dir = filepath.Dir(dir)
	}
}

func readFile(path string) (File, error) {
	text, err := os.ReadFile(path)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return File{}, err
	}
	// HCL does not end a line there, so a comment would swallow all the settings after it.
	if bytes.Count(text, []byte("\r")) > bytes.Count(text, []byte("\r\n")) {
		return File{}, fmt.Errorf("%s has a line that ends in a bare CR; save it with LF or CRLF line ends", path)
	}
	body, err := ParseHCL(path, text)
	if err != nil {
		return File{}, err
	}
	content, diags := body.Content(&hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "skip"}, {Name: "keep_tainted"}, {Name: "replace_tainted"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "rule", LabelNames: []string{"name"}}},
	})
	if diags.HasErrors() {
		return File{}, fmt.Errorf("%w (%s)", diags, allowed)
	}
	c := File{Path: path}
	lists := map[string]*[]string{"skip": &c.Skip, "keep_tainted": &c.KeepTainted, "replace_tainted": &c.ReplaceTainted}
	for name, attr := range content.Attributes {
		if !readConstant(body, name, lists[name]) {
			return c, fmt.Errorf("%s: %s must be a list of strings", attr.Range, name)
		}
	}
	for _, block := range content.Blocks {
		if err := c.addRule(block); err != nil {
			return c, fmt.Errorf("%s: rule %q: %w", block.DefRange, block.Labels[0], err)
		}
	}
	return c, nil
}

func (c *File) addRule(block *hcl.Block) error {
	name := block.Labels[0]
	repeated := slices.ContainsFunc(c.Custom, func(other rules.Custom) bool { return other.Name == name })
	if !hclsyntax.ValidIdentifier(name) || name == rules.Unknown || name == "all" || repeated {
		return errors.New(`its name must be of letters, digits and dashes, and not "all", "unknown" or used twice`)
	}
	schema := &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "match", Required: true}}}
	if _, diags := block.Body.Content(schema); diags.HasErrors() {
		return fmt.Errorf("%w (%s)", diags, allowed)
	}
	var pattern string
	if !readConstant(block.Body, "match", &pattern) {
		return errors.New("match must be a string")
	}
	// A heredoc ends in a line end, which no error's text does.
	match, err := regexp.Compile(strings.TrimRight(pattern, "\r\n"))
	if err != nil {
		return fmt.Errorf("match must be a regular expression: %w", err)
	}
	if match.MatchString("") {
		return errors.New("match fits the empty text, so it would retry every error")
	}
	c.Custom = append(c.Custom, rules.Custom{Name: name, Match: match})
	return nil
}
