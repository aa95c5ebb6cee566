#!/bin/sh
# Prints the hot spots of a benchmark and, with -flame, opens its flame graph.
#
#   profile.sh [-flame] ROW [bench flags]        a row of the driver; see go run . -list
#   profile.sh [-flame] PACKAGE_DIR BENCHMARK    a Go benchmark, in either module
#   profile.sh [-flame] FILE                     any CPU profile, such as the last one: out/cpu.pprof
set -eu
bench=$(cd "$(dirname "$0")" && pwd)
profile=$bench/out/cpu.pprof
pprof() { go -C "$bench" tool pprof "$@"; }

flame=false
if [ "${1-}" = -flame ]; then
	flame=true
	shift
fi
if [ $# -eq 0 ]; then
	sed -n '2,6s/^# \{0,1\}//p' "$0" >&2
	exit 2
fi
mkdir -p "$bench/out"
scratch=$(mktemp -d "$bench/out/profile-XXXXXX")
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

what=$1
shift
if [ -f "$what" ]; then
	profile=$(cd "$(dirname "$what")" && pwd)/$(basename "$what")
elif [ -d "$what" ] && [ $# -gt 0 ] && [ "${1#-}" = "$1" ]; then
	pattern=$1
	shift
	go -C "$what" test -run '^$' -bench "$pattern" -o "$scratch/test" -cpuprofile "$profile" "$@" .
else
	go -C "$bench" run . -rows "$what" -contenders chronq,chronq-batch,chronq-bulk,chronq-spin,chronq-sync,chronq-retained,chronq-sink \
		-rounds 1 -out "$scratch" -profile "$scratch" "$@"
	pprof -proto "$scratch"/*.pprof >"$profile"
fi

pprof -top -nodecount="${TOP:-25}" "$profile"
if $flame; then
	echo "Ctrl-C ends the viewer."
	pprof -http=localhost: "$profile"
fi
