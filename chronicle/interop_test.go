//go:build interop

package chronicle_test

import (
	"archive/zip"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/chronicle"
	"github.com/chronq/chronq/queue"
)

var (
	seed   = flag.Uint64("seed", uint64(time.Now().UnixNano()), "the seed of the random queues")
	update = flag.Bool("update", false, "write "+fixtureFile+" again")
)

// The older releases run only on Java 8, which $JAVA8_HOME names.
const (
	current  = "2026.4"
	unpadded = "5.17.17" // its records are not aligned
	version4 = "4.6.109"
)

// java is Interop.java, compiled against one release of Chronicle Queue.
type java []string

func compile(t *testing.T, release string) java {
	bin, options := "", []string{"-Dchronicle.analytics.disable=true", "-Dchronicle.announcer.disable=true", "-XX:TieredStopAtLevel=1"}
	if release == current {
		for _, pkg := range strings.Fields("java.lang java.lang.reflect java.io java.nio java.util sun.nio.ch jdk.internal.misc jdk.internal.ref") {
			options = append(options, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
		}
	} else if home := os.Getenv("JAVA8_HOME"); home != "" {
		bin = filepath.Join(home, "bin")
	} else {
		t.Skipf("Chronicle Queue %s needs Java 8: set JAVA8_HOME", release)
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/java")))
	run(t, dir, "mvn", "-B", "-q", "-Drelease="+release, "-Dmdep.outputFile=classpath", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath")
	jars, err := os.ReadFile(filepath.Join(dir, "classpath"))
	require.NoError(t, err)
	run(t, dir, filepath.Join(bin, "javac"), "-proc:none", "-d", ".", "-cp", string(jars), "Interop.java")
	return append(append(java{filepath.Join(bin, "java")}, options...), "-cp", string(jars)+":"+dir, "interop.Interop")
}

func run(t *testing.T, dir string, args ...string) {
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// write makes queues in dir. Interop.java explains their descriptions.
func (j java) write(t *testing.T, dir string, queues ...string) {
	run(t, dir, append(j[:len(j):len(j)], queues...)...)
}

func TestInteropRandomQueues(t *testing.T) {
	const older = "MINUTELY HOURLY DAILY LARGE_HOURLY LARGE_DAILY XLARGE_DAILY HUGE_DAILY SMALL_DAILY TEST_SECONDLY TEST_HOURLY TEST_DAILY TEST2_DAILY TEST4_DAILY"
	const newer = " FIVE_MINUTELY TEN_MINUTELY TWENTY_MINUTELY HALF_HOURLY FAST_HOURLY TWO_HOURLY FOUR_HOURLY SIX_HOURLY FAST_DAILY" +
		" LARGE_HOURLY_SPARSE LARGE_HOURLY_XSPARSE HUGE_DAILY_XSPARSE TEST4_SECONDLY TEST8_DAILY"
	t.Logf("-seed %d", *seed)
	for release, cycles := range map[string]string{current: older + newer, unpadded: older, version4: older} {
		t.Run(release, func(t *testing.T) {
			random, dir := rand.New(rand.NewPCG(*seed, 0)), t.TempDir()
			var queues []string
			for cycle := range strings.FieldsSeq(cycles) {
				epoch := []int64{0, random.Int64N(86_400_000), -random.Int64N(86_400_000), random.Int64N(1e12)}[random.IntN(4)]
				messages, largest := 1+random.IntN(1500), 1<<random.IntN(13)
				if strings.HasPrefix(cycle, "TEST") { // some of these hold only 64 messages in a cycle
					messages, largest = 1+random.IntN(60), 1<<random.IntN(20)
				}
				queues = append(queues, fmt.Sprintf("%s,%[1]s,%d,%d,%d,%d,%d,0,0", cycle, epoch, random.Int64(), 1+random.IntN(4), messages, largest))
			}
			compile(t, release).write(t, dir, queues...)
			for _, description := range queues {
				name, _, _ := strings.Cut(description, ",")
				t.Run(name, func(t *testing.T) {
					t.Log(description)
					requireSameAsJava(t, filepath.Join(dir, name))
				})
			}
		})
	}
}

func TestInteropFollowsALiveWriterAcrossRolls(t *testing.T) {
	dir, j := filepath.Join(t.TempDir(), "live"), compile(t, current)
	// Its large messages make each file grow several times under the reader.
	writer := exec.CommandContext(t.Context(), j[0], append(j[1:], fmt.Sprintf("%s,MINUTELY,0,%d,8,300,100000,0,1", dir, *seed>>1))...)
	require.NoError(t, writer.Start())
	ctx, stop := context.WithCancelCause(t.Context())
	go func() { stop(writer.Wait()) }()

	var r *chronicle.Reader
	require.Eventually(t, func() bool {
		r, _ = chronicle.Open(dir)
		return r != nil
	}, time.Minute, time.Millisecond)
	defer r.Close()
	var got []seen
	msg, err := r.Next(ctx)
	for ; err == nil; msg, err = r.Next(ctx) {
		got = append(got, see(r, msg))
	}
	require.Equal(t, context.Canceled, err)
	require.Equal(t, context.Canceled, context.Cause(ctx))
	require.Equal(t, readListing(t, dir).messages, got)
}

func TestInteropRefusesWeeklyCyclesByName(t *testing.T) {
	dir := t.TempDir()
	compile(t, current).write(t, dir, "weekly,WEEKLY,0,1,0,1,1,0,0")
	_, err := chronicle.Open(filepath.Join(dir, "weekly"))
	require.ErrorIs(t, err, queue.ErrUnsupported)
	require.ErrorContains(t, err, "WEEKLY")
}

func TestWriteFixtures(t *testing.T) {
	if !*update {
		t.Skip("run with -update to write the fixtures again")
	}
	dir := t.TempDir()
	compile(t, current).write(t, dir, "v5,FAST_DAILY,0,1,3,150,40,8,0", "v5-epoch,HALF_HOURLY,-18000000,2,2,10,40,0,0", "v5-large,HUGE_DAILY,61200000,3,2,10,40,4,0")
	compile(t, unpadded).write(t, dir, "v5-unpadded,HOURLY,0,4,2,40,40,0,0")
	compile(t, version4).write(t, dir, "v4,DAILY,3600000,5,2,40,40,4,0")
	out, err := os.Create(fixtureFile)
	require.NoError(t, err)
	archive := zip.NewWriter(out)
	require.NoError(t, archive.AddFS(os.DirFS(dir)))
	require.NoError(t, archive.Close())
	require.NoError(t, out.Close())
}
