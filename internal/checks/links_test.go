package checks

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`) // a link with a colon leads out of the project
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func proseOf(t *testing.T, path string) string {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	return fenced.ReplaceAllString(string(page), "")
}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) (names []string) {
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for _, page := range projectFiles(t, ".md") {
		for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(proseOf(t, page), ""), -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			target := page
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, m[1])
			} else if anchor != "" {
				assert.Contains(t, anchors(proseOf(t, target)), anchor, "%s links to %s", page, m[1])
			}
		}
	}
}
