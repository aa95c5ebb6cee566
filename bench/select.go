package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/chronq/chronq/bench/internal/contender"
)

// cell is one trial of one contender at one size. Rows that need the same cell share it.
type cell struct {
	trial     *trial
	contender string
	size      int
	slow      bool // runs only in the last round, unless -rounds is given
}

func groupOf(c contender.Contender) string {
	if c.Java != "" {
		return "java"
	}
	return "go"
}

// choose returns the items that the comma-separated list names, singly, by group or as "all".
func choose[T any](kind, list string, items []T, names func(T) (name, group string)) ([]T, error) {
	words := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	named := func(item T, word string) bool {
		name, group := names(item)
		return word == name || word == group || word == "all"
	}
	if len(words) == 0 {
		return nil, fmt.Errorf("no %s is chosen; -list shows them", kind)
	}
	for _, word := range words {
		if !slices.ContainsFunc(items, func(item T) bool { return named(item, word) }) {
			return nil, fmt.Errorf("no %s is called %q; -list shows them", kind, word)
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return named(item, word) })
	}), nil
}

// plan returns the rows that c asks for, and their cells for the contenders that it asks for.
func plan(c config) (chosen []row, cells []cell, err error) {
	chosen, err = choose("row", c.rows, rows, func(r row) (string, string) { return r.name, r.group })
	if err != nil {
		return nil, nil, err
	}
	contenders, err := choose("contender", c.contenders, contender.All, func(c contender.Contender) (string, string) { return c.Name, groupOf(c) })
	if err != nil {
		return nil, nil, err
	}
	for _, r := range chosen {
		for _, next := range r.cells {
			wanted := slices.ContainsFunc(contenders, func(c contender.Contender) bool { return c.Name == next.contender })
			if wanted && !slices.Contains(cells, next) {
				cells = append(cells, next)
			}
		}
	}
	// A slow contender leaves much memory warm, so it goes last.
	cells = slices.Concat(
		slices.DeleteFunc(slices.Clone(cells), func(c cell) bool { return c.slow }),
		slices.DeleteFunc(slices.Clone(cells), func(c cell) bool { return !c.slow }))
	if len(cells) == 0 && !slices.ContainsFunc(chosen, func(r row) bool { return r.probe != "" }) {
		return nil, nil, fmt.Errorf("none of the contenders %q takes part in the rows %q", c.contenders, c.rows)
	}
	return chosen, cells, nil
}

func cells(t *trial, size int, contenders ...string) (cs []cell) {
	for _, name := range contenders {
		cs = append(cs, cell{trial: t, contender: name, size: size})
	}
	return cs
}

func slow(cs []cell) []cell {
	for i := range cs {
		cs[i].slow = true
	}
	return cs
}
