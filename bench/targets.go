package main

import "github.com/chronq/chronq/bench/internal/report"

func key(table, row, column string) report.Key {
	return report.Key{Table: table, Row: row, Column: column}
}

// sized is the key in a table that has a column for each message size.
func sized(table, row string, size int) report.Key { return key(table, row, report.SizeColumn(size)) }

// atSize names the row in a table that has a row for each contender and message size.
func atSize(contender string, size int) string {
	if size == usual {
		return contender
	}
	return contender + ", " + report.SizeColumn(size)
}

// compare makes a target that sets the figure at k against other rows of its column.
func compare(name string, k report.Key, rule report.Rule, limit float64, against ...string) report.Target {
	t := report.Target{Name: name, Figure: k, Rule: rule, Limit: limit}
	for _, k.Row = range against {
		t.Against = append(t.Against, k)
	}
	return t
}

func atMost(name string, k report.Key, limit float64, against ...string) report.Target {
	return compare(name, k, report.AtMost, limit, against...)
}

func asFast(name string, k report.Key, limit float64, against ...string) report.Target {
	return compare(name, k, report.AsFast, limit, against...)
}

func percentiles(name, table, row string, limit float64, against []string, columns ...string) (ts []report.Target) {
	for _, column := range columns {
		ts = append(ts, atMost(name+", "+column, key(table, row, column), limit, against...))
	}
	return ts
}

func ceilings(prefix, table, column string, limit float64, rows ...string) (ts []report.Target) {
	for _, row := range rows {
		ts = append(ts, report.Target{Name: prefix + row, Figure: key(table, row, column), Rule: report.Ceiling, Limit: limit})
	}
	return ts
}

func longAppendTargets(table, suffix string) []report.Target {
	name := "100 million Appends" + suffix
	speed := asFast(name, key(table, "chronq", timeColumn), 5, "chronicle5")
	speed.Or = new(asFast(name, key(table, "chronq", rateColumn), 0.8, "disk"))
	return []report.Target{speed, {Name: name + ": page cache held", Figure: key(table, "chronq", cacheColumn), Rule: report.Ceiling, Limit: gib}}
}

func longBatchTargets(table, name string, size int) []report.Target {
	batches := atSize("chronq-batch", size)
	return []report.Target{
		asFast(name, key(table, batches, rateColumn), 0.9, "disk"),
		asFast(name, key(table, batches, timeColumn), 1, atSize("chronq", size)),
	}
}
