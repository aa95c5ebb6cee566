package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// These are the rules of docs/architecture.md. A package is named by its path in
// the module, and stands for the packages below it too. Tests are exempt.

// layers go from the top down. A package imports nothing from a layer above its own.
var layers = [][]string{
	{"cmd"},
	{"sink", "stage", "typed", "chronicle", "metrics"},
	{"appender", "tailer", "queue", "internal/position"},
	{"internal/store"},
	{"internal/segment"},
	{"internal/layout", "internal/sys"},
	{"roll"},
}

// importers lists, for the packages that know about mappings, frames and faults, the only ones that may import them.
// Package position is the store of a forwarder's place, and uses only the record of a saved position.
var importers = map[string][]string{
	"internal/store":   {"appender", "tailer", "queue", "internal/position"},
	"internal/segment": {"internal/store", "appender"}, // the appender's fast path holds a frame writer
	"internal/layout":  {"internal/store", "internal/segment", "appender", "internal/position"},
}

// A program that uses only the lightPackages links only the standard library and the lightModules.
var (
	lightPackages = []string{"appender", "tailer", "queue", "roll", "sink", "stage"}
	lightModules  = []string{module, "golang.org/x/sys", "github.com/edsrzf/mmap-go", "github.com/klauspost/compress"}
)

func within(path string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return path == tree || strings.HasPrefix(path, tree+"/") })
}

// layerOf returns -1 for a package that is in no layer.
func layerOf(path string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return within(path, layer...) })
}

// eachBuild calls check with the output of go list for each build that has files of its own.
func eachBuild(t *testing.T, args []string, check func(t *testing.T, lines []string)) {
	for _, env := range [][]string{{"GOOS=linux", "GOARCH=amd64"}, {"GOOS=darwin", "GOARCH=arm64"}} {
		t.Run(strings.Join(env, ","), func(t *testing.T) {
			lines := strings.Split(strings.TrimSpace(goTool(t, env, append([]string{"list"}, args...)...)), "\n")
			require.Greater(t, len(lines), len(layers))
			check(t, lines)
		})
	}
}

func TestPackagesKeepToTheirLayers(t *testing.T) {
	eachBuild(t, []string{"-f", `{{.ImportPath}} {{join .Imports " "}}`, "./..."}, func(t *testing.T, lines []string) {
		for _, line := range lines {
			paths := strings.Fields(strings.ReplaceAll(line, module+"/", ""))
			from := paths[0]
			if within(from, "internal/testq") {
				continue
			}
			for _, to := range paths[1:] {
				if layer := layerOf(to); layer >= 0 && layer < layerOf(from) {
					t.Errorf("%s imports %s, which is in a layer above it", from, to)
				}
				if allowed, restricted := importers[to]; restricted && !within(from, allowed...) {
					t.Errorf("%s imports %s, which is only for %v", from, to, allowed)
				}
			}
		}
	})
}

func TestTheCoreLinksFewModules(t *testing.T) {
	args := []string{"-deps", "-f", "{{with .Module}}{{.Path}} {{$.ImportPath}}{{end}}"}
	for _, name := range lightPackages {
		args = append(args, "./"+name)
	}
	eachBuild(t, args, func(t *testing.T, lines []string) {
		for _, line := range lines {
			if from, path, _ := strings.Cut(line, " "); !slices.Contains(lightModules, from) {
				t.Errorf("one of %v links %s", lightPackages, path)
			}
		}
	})
}

func TestImportersGetNoServer(t *testing.T) {
	requirements := goTool(t, nil, "mod", "edit", "-print")
	for _, server := range []string{"nats-server", "kfake"} {
		require.NotContains(t, requirements, server)
	}
}
