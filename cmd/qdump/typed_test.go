package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/chronq/chronq/internal/testq"
	"github.com/chronq/chronq/typed"
	"github.com/chronq/chronq/typed/protobuf"
)

func TestTypedMessagesArePrintedSelectedAndFilteredByField(t *testing.T) {
	type order struct {
		ID     uint32
		Symbol [4]byte
	}
	dir := testq.Dir(t)
	a := testq.Appender(t, dir)
	orders, err := typed.NewWriter(a, typed.Fixed[order](1, "Order"))
	require.NoError(t, err)
	pauses, err := typed.NewWriter(a, protobuf.Type(2, &durationpb.Duration{}))
	require.NoError(t, err)
	_, _ = orders.Append(order{7, [4]byte([]byte("ACME"))})
	_, _ = pauses.Append(&durationpb.Duration{Seconds: 7})
	_, _ = a.Append([]byte("plain 7"))
	_, _ = orders.Append(order{8, [4]byte{'X'}})
	require.EqualValues(t, 4, a.NextIndex())
	stored := testq.ReadAll(t, dir)
	qdump := func(args ...string) string {
		out, _ := exec.Command("qdump", append([]string{dir}, args...)...).CombinedOutput()
		return string(out)
	}

	require.Equal(t, "Order ID=7 Symbol=ACME\ngoogle.protobuf.Duration seconds=7 nanos=0\nplain 7\nOrder ID=8 Symbol=X\n", qdump("-o", "fields"))
	waitForText(t, &startOnTerminal(t, dir).screen, "  Order ID=8 Symbol=X\r\n")
	require.Contains(t, qdump("-o", "jsonl"), `"base64":"91QBAAcAAABBQ01F","type":"Order","fields":{"ID":7,"Symbol":"ACME"}}`+"\n")
	require.Equal(t, strings.Join(stored, "\n")+"\n", qdump(), "piped text is the bare bytes")
	require.Equal(t, stored[0]+stored[3], qdump("-o", "raw", "--type", "order"))
	for want, args := range map[string][]string{
		"2\n":                      {"--include", "=7", "-c", "--parallel"},
		"3\n":                      {"--type", "Duration,1", "-c"},
		"Order ID=7 Symbol=ACME\n": {"--type", "Order", "--exclude", "ID=8", "-n", "1", "-o", "fields"},
		stored[3]:                  {"--include", "ID=8", "-o", "raw"},
		stored[1]:                  {"--include", `\x08\x07`, "-o", "raw"},
	} {
		require.Equal(t, want, qdump(args...), "%v", args)
	}
	require.Equal(t, 1, strings.Count(qdump("-o", "jsonl", "--include", `"ID":8`), "\n"))
	require.Contains(t, qdump("--type", "Fill"), `there is no type "Fill": the types are Order (tag 1), google.protobuf.Duration (tag 2)`)

	copied := filepath.Join(t.TempDir(), "copy")
	appendCopy := exec.Command("qdump", "append", copied, "--input", "jsonl")
	appendCopy.Stdin = strings.NewReader(qdump("-o", "jsonl"))
	require.NoError(t, appendCopy.Run())
	require.Equal(t, stored, testq.ReadAll(t, copied))
}
