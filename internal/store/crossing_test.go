package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The rows are those of the table above decide. A * matches any value.
func TestEveryCrossingHasTheVerdictOfItsRow(t *testing.T) {
	rows := []struct {
		name, pattern string // next, link, adjacent, trusted, gone
		want          verdict
	}{
		{"A", "missing promised * * *", damaged},
		{"B", "missing * * * *", endsHere},
		{"C", "unreadable tentative * * *", endsHere},
		{"D", "unreadable unread * * *", endsHere},
		{"E", "unreadable * * * *", damaged},
		{"F", "* tentative false false *", endsHere},
		{"G", "* unread * false *", endsHere},
		{"H", "foreign * * * *", damaged},
		{"I", "later * true * false", damaged},
		{"J", "later * * * *", goesOnAfterGap},
		{"K", "fits * false * *", goesOnAfterGap},
		{"L", "fits * * * *", goesOn},
	}
	nexts := map[nextState]string{nextMissing: "missing", nextUnreadable: "unreadable", nextForeign: "foreign", nextLater: "later", nextFits: "fits"}
	links := map[linkState]string{linkUnread: "unread", linkNone: "none", linkTentative: "tentative", linkPromised: "promised"}
	matches := func(pattern, facts string) bool {
		for i, want := range strings.Fields(pattern) {
			if want != "*" && want != strings.Fields(facts)[i] {
				return false
			}
		}
		return true
	}
	used, decided := map[string]bool{}, 0
	for next := range nexts {
		for link := range links {
			for bits := range 8 {
				c := crossing{link: link, next: next, adjacent: bits&1 != 0, trusted: bits&2 != 0, gone: bits&4 != 0}
				facts := fmt.Sprintln(nexts[next], links[link], c.adjacent, c.trusted, c.gone)
				for _, row := range rows {
					if matches(row.pattern, facts) {
						assert.Equal(t, row.want, c.decide(), "row %s: %s", row.name, facts)
						used[row.name], decided = true, decided+1
						break
					}
				}
			}
		}
	}
	assert.Len(t, used, len(rows), "every row decides some case")
	assert.Equal(t, len(nexts)*len(links)*8, decided, "every case has a row")
}
