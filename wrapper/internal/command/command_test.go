package command

import (
	"io"
	"os"
	"testing"
)

func TestUsageShowsWhichFlagTakesAValue(t *testing.T) {
	c, _ := commandNamed("state")
	if got := c.usage(); got != "terraform mend state [-dry-run] [-json] [-lock-timeout=DURATION] [FILE]" {
		t.Errorf("got %s", got)
	}
}

func TestStandardInputCanBeNamedTwice(t *testing.T) {
	empty, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer empty.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = empty
	for range 2 {
		file, err := Setup{}.open("-")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadAll(file); err != nil {
			t.Error(err)
		}
		_ = file.Close()
	}
}
