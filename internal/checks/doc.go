// Package checks holds the tests of the project as a whole: that the guides
// work, that the links in the docs lead somewhere, and that packages import
// only what their layer may.
package checks
