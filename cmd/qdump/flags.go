package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chronq/chronq/cmd/qdump/internal/humanize"
)

// parsedValue is a flag that one of package humanize's parsers reads.
type parsedValue[T comparable] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v parsedValue[T]) Type() string { return v.kind }

func (v parsedValue[T]) Set(s string) (err error) {
	*v.target, err = v.parse(s)
	return err
}

// String is empty for the zero value, which keeps it out of the help.
func (v parsedValue[T]) String() string {
	var zero T
	if *v.target == zero {
		return ""
	}
	return v.format(*v.target)
}

// These return flag values for FlagSet.Var. What p holds at the call is the default.

func sizeValue(p *int64) pflag.Value {
	return parsedValue[int64]{p, "size", humanize.ParseSize, humanize.Size}
}

func ageValue(p *time.Duration) pflag.Value {
	return parsedValue[time.Duration]{p, "age", humanize.ParseAge, humanize.Age}
}

func countValue(p *uint64) pflag.Value {
	return parsedValue[uint64]{p, "N", humanize.ParseCount, func(n uint64) string { return strconv.FormatUint(n, 10) }}
}

func indexValue(p *uint64) pflag.Value {
	return parsedValue[uint64]{p, "index", parseIndex, humanize.Count}
}

func parseIndex(s string) (uint64, error) {
	if strings.HasPrefix(s, "-") {
		return 0, errors.New("indexes count up from 0; for the last few messages, use -n")
	}
	if hex, ok := strings.CutPrefix(strings.ToLower(s), "0x"); ok { // as Chronicle's tools print indexes
		return strconv.ParseUint(hex, 16, 64)
	}
	return humanize.ParseCount(s)
}

// timeValue leaves *p nil unless the flag is given.
func timeValue(p **time.Time) pflag.Value { return optionalTime(p, humanize.ParseTime) }

func optionalTime(p **time.Time, parseTime func(string, time.Time) (time.Time, error)) pflag.Value {
	parse := func(s string) (*time.Time, error) {
		t, err := parseTime(s, time.Now())
		return &t, err
	}
	return parsedValue[*time.Time]{p, "time", parse, (*time.Time).String}
}

// choiceFlag adds a flag that takes one of a few words, and completes them in the shell.
func choiceFlag(cmd *cobra.Command, p *string, name, shorthand, usage string, choices ...string) {
	list := strings.Join(choices, ", ")
	parse := func(s string) (string, error) {
		if s = strings.ToLower(s); !slices.Contains(choices, s) {
			return "", errors.New("choose one of " + list)
		}
		return s, nil
	}
	cmd.Flags().VarP(parsedValue[string]{p, "word", parse, strings.Clone}, name, shorthand, usage+": "+list)
	completeFlag(cmd, name, choices...)
}

func completeFlag(cmd *cobra.Command, name string, words ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

// refuseWith returns a usage error if the flag name is set together with any of the others.
func refuseWith(flags *pflag.FlagSet, name, why string, others ...string) error {
	for _, other := range others {
		if flags.Changed(name) && flags.Changed(other) {
			return usagef("--%s does not go with --%s: %s", name, other, why)
		}
	}
	return nil
}

func addJSONFlag(cmd *cobra.Command, p *bool) { cmd.Flags().BoolVar(p, "json", false, "print JSON") }
