//go:build faults && linux

package fuzz

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chronq/chronq/internal/testq"
)

// shellPrelude defines what the scripts below share. The service is user 5001, and the visitor is user 5002 in its group.
const shellPrelude = `set -eu; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
lines() { yes 'one line of a log, which together with its newline takes up just one hundred bytes of a queue .....' | head -c "$1"; }
service() { setpriv --reuid 5001 --regid 5001 --clear-groups "$@"; }
visitor() { setpriv --reuid 5002 --regid 5002 --groups 5001 "$@"; }
stranger() { setpriv --reuid 5003 --regid 5003 --clear-groups "$@"; }
await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
holds() { qdump q | grep -q "$1"; }
status() { "$@" && echo 0 || echo $?; }
`

// shell runs a script in the mount, with qdump on its path, and returns the words that it printed.
func (m *mount) shell(script string) string {
	ctx, cancel := context.WithTimeout(m.t.Context(), waitLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", shellPrelude+script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = m.openToAll().point, &stderr, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	require.NoError(m.t, err, "%s\n%s%s", script, out, &stderr)
	return strings.Join(strings.Fields(string(out)), " ")
}

func (m *mount) shellNumber(script string) int64 {
	n, err := strconv.ParseInt(m.shell(script), 10, 64)
	require.NoError(m.t, err)
	return n
}

// publicDir returns a directory that every user may enter and run programs from.
func publicDir(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	return dir
}

// These are the things that go wrong only after a while, on a small disk, or among several users.
func TestRealQdumpLeftRunning(t *testing.T) {
	withOwnMounts(t, func(t *testing.T) {
		bin := publicDir(t)
		out, err := exec.Command("go", "build", "-o", bin, "../cmd/qdump").CombinedOutput()
		require.NoError(t, err, "%s", out)
		t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		limitsHold(t)
		movedFilesAreNoticed(t)
		usersShareAQueue(t)
	})
}

func limitsHold(t *testing.T) {
	t.Run("a size limit keeps most", func(t *testing.T) {
		m := newTmpfs(t, 128<<20)
		require.Greater(t, m.shellNumber(`lines 250M | qdump append q --max-size 100M; qdump q | wc -c`), int64(70<<20))
		require.LessOrEqual(t, diskUse(m.dir()), int64(100<<20))
	})
	t.Run("a size limit on a small disk", func(t *testing.T) {
		m := newTmpfs(t, 12<<20)
		m.shell(`lines 200M | qdump append q --max-size 10M`)
		require.LessOrEqual(t, diskUse(m.dir()), int64(10<<20))
	})
	t.Run("consumed on a disk smaller than a segment", func(t *testing.T) {
		require.Equal(t, "100000000", newTmpfs(t, 16<<20).shell(`qdump append q </dev/null; qdump tailers set q c start
			head -c 15M /dev/zero >other; qdump q --follow --name c --limit 1000000 | wc -c &
			lines 10000000 | qdump append q --consumed; rm other; lines 90000000 | qdump append q --consumed; wait`))
	})
	t.Run("a signal ends the wait for a full disk", func(t *testing.T) {
		require.NotEqual(t, "0", newTmpfs(t, 4<<20).shell(`mkfifo in; lines 10M >in & qdump append q <in & await holds line
			sleep 0.5; kill $!; status wait $!`))
	})
	t.Run("empty opens delete nothing", func(t *testing.T) {
		require.Equal(t, "1000", newTmpfs(t, 32<<20).shell(`seq 1000 | qdump append q --max-size 20M
			for _ in $(seq 320); do qdump append q --max-size 20M </dev/null; done; qdump -c q`))
	})
	t.Run("an age limit on a quiet queue", func(t *testing.T) {
		newTmpfs(t, 8<<20).shell(`mkfifo in; qdump append q --max-age 1s <in & exec 5>in
			echo secret >&5; await holds secret; while grep -qs secret q/*.cq; do sleep 0.1; done; kill -0 $!`)
	})
	for _, command := range []string{"echo hi | qdump append q --consumed", "qdump trim q --consumed"} {
		t.Run("a full disk with one segment: "+command, func(t *testing.T) {
			m := newExt4(t, 64<<20)
			m.shell(`lines 20000000 | qdump append q; qdump q --name c >/dev/null`)
			m.fillUp()
			m.shell(command)
			require.Less(t, diskUse(m.dir()), int64(1<<20))
		})
	}
	t.Run("a trickle after a burst", func(t *testing.T) {
		m, log := newExt4(t, 128<<20), filepath.Join(t.TempDir(), "log")
		m.shell(fmt.Sprintf(`lines 30000000 >%q`, log))
		follower := exec.CommandContext(t.Context(), "qdump", "append", "-f", m.dir(), log)
		require.NoError(t, follower.Start())
		t.Cleanup(func() { _ = follower.Wait() }) // the context has killed it
		trickle := func(lines int) int64 {
			before := m.written()
			for range lines {
				m.shell(fmt.Sprintf(`echo one more line >>%q`, log))
				time.Sleep(1300 * time.Millisecond)
			}
			return (m.written() - before) / int64(lines)
		}
		trickle(5)
		each := trickle(4)
		require.True(t, each > 0 && each < 64<<10, "%d bytes for each line", each)
	})
}

func movedFilesAreNoticed(t *testing.T) {
	t.Run("a queue replaced under a forwarder", func(t *testing.T) {
		require.Equal(t, "1", newTmpfs(t, 8<<20).shell(`seq 3 | qdump append q
			qdump forward q --name f --to "$PWD/out" --format lines & await grep 3 out
			seq 5 | qdump append next; mv q old; mv next q; status wait $!`))
	})
	t.Run("the live segment moved away", func(t *testing.T) {
		require.Equal(t, "1", newTmpfs(t, 8<<20).shell(`mkfifo in; mkdir archive; qdump append q <in & exec 5>in
			echo one >&5; await holds one; mv q/*.cq archive; echo two >&5; exec 5>&-; status wait $!`))
	})
}

func usersShareAQueue(t *testing.T) {
	const foreign = `find q* ! -uid 5001 -o ! -gid 5001`
	t.Run("root visits a service's queue", func(t *testing.T) {
		m := newTmpfs(t, 8<<20)
		require.Equal(t, "1 2 3 4 5", m.shell(`seq 3 | service qdump append q
			(umask 077; echo 4 | qdump append q; qdump tailers set q mailer start; echo refused | qdump append q/dead/f; qdump repair q q.new >/dev/null)
			echo 5 | service qdump append q; service qdump q --name mailer`))
		require.Empty(t, m.shell(foreign+` -o -type f ! -perm 640 -o -type d ! -perm 750`))
	})
	t.Run("root starts a queue in a service's directory", func(t *testing.T) {
		require.Empty(t, newTmpfs(t, 8<<20).shell(`service mkdir q; seq 3 | qdump append q/in/here; `+foreign))
	})
	t.Run("a tailer of another user", func(t *testing.T) {
		m := newTmpfs(t, 8<<20)
		m.shell(`(umask 002; seq 100000 | service qdump append q --segment-size 64K --file-mode 660)
			umask 077; visitor qdump q --name mailer >/dev/null; service qdump trim q --max-size 100K
			echo a | visitor qdump append q; echo b | service qdump append q; service qdump tailers set q mailer end`)
		require.NotZero(t, testq.Info(t, m.dir()).First)
	})
	t.Run("a user who would lock the owner out", func(t *testing.T) {
		m := newTmpfs(t, 8<<20)
		out := m.shell(`seq 3 | service qdump append q; chmod -R a+rwX q; chmod 664 q/*.cq
			echo 4 | status stranger qdump append q --file-mode 600 2>&1; echo 5 | service qdump append q; qdump q`)
		require.Regexp(t, `permission denied.* 1 1 2 3 5$`, out)
		out = m.shell(`chmod 666 q/*.cq; echo 6 | status stranger qdump append q --file-mode 600 2>&1; ` + foreign)
		require.Regexp(t, `would lock out user 5001.* 1$`, out)
	})
}
