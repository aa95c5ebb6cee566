//go:build faults && linux

package fuzz

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/chronq/chronq/internal/sys"
	"github.com/chronq/chronq/internal/testq"
)

// outerVariable holds the mount namespace that a test was started from.
const outerVariable = "CHRONQ_TEST_OUTER_MOUNTS"

// withOwnMounts runs body in a copy of the test, in a mount namespace that ends with it. It skips where it may not mount.
func withOwnMounts(t *testing.T, body func(t *testing.T)) {
	namespace, err := os.Readlink("/proc/self/ns/mnt")
	require.NoError(t, err)
	if outer := os.Getenv(outerVariable); outer != "" {
		require.NotEqual(t, outer, namespace)
		body(t)
		return
	}
	if out, err := exec.Command("unshare", "-m", "mount", "-t", "tmpfs", "chronq", t.TempDir()).CombinedOutput(); err != nil {
		t.Skipf("mounting is not allowed here, and this test needs root: %v: %s", err, out)
	}
	cmd := exec.Command("unshare", "-m", "--propagation", "private", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$",
		fmt.Sprint("-seed=", *firstSeed), fmt.Sprint("-realcuts=", *realCuts), fmt.Sprint("-soak=", *soakTime), "-test.timeout="+flag.Lookup("test.timeout").Value.String())
	cmd.Env = append(os.Environ(), outerVariable+"="+namespace)
	out, err := cmd.CombinedOutput()
	indented := "| " + strings.ReplaceAll(string(out), "\n", "\n| ")
	require.NoError(t, err, indented)
	if t.Log("\n" + indented); strings.Contains(string(out), "--- SKIP") {
		t.Skip("some of it cannot run here: see above")
	}
}

// mount is a file system that the test has made for itself.
type mount struct {
	t     *testing.T
	point string
	image string // "" for a tmpfs
	kind  string // of the image
}

func newMount(t *testing.T) *mount {
	require.NotEmpty(t, os.Getenv(outerVariable), "mounts belong in a namespace of their own")
	m := &mount{t: t, point: filepath.Join(testq.Scratch(t), "mount")}
	require.NoError(t, os.Mkdir(m.point, 0o750))
	t.Cleanup(func() { _ = unix.Unmount(m.point, unix.MNT_DETACH) }) // there is none after a skip
	return m
}

func newTmpfs(t *testing.T, size int) *mount {
	m := newMount(t)
	require.NoError(t, unix.Mount("chronq", m.point, "tmpfs", 0, fmt.Sprint("size=", size)))
	return m
}

func newExt4(t *testing.T, size int64) *mount {
	return newImage(t, "ext4", size, "-b", "4096", "-m", "0", "-J", "size=4", "-E", "lazy_itable_init=0,lazy_journal_init=0")
}

// These two have the least size that their mkfs accepts.
func newXFS(t *testing.T) *mount   { return newImage(t, "xfs", 300<<20, "-m", "reflink=1") }
func newBtrfs(t *testing.T) *mount { return newImage(t, "btrfs", 256<<20) }

// newImage makes a file system in a file, and mounts it on a loop device.
func newImage(t *testing.T, kind string, size int64, mkfsFlags ...string) *mount {
	m := newMount(t)
	m.kind, m.image = kind, m.point+"."+kind
	require.NoError(t, errors.Join(os.WriteFile(m.image, nil, 0o600), os.Truncate(m.image, size)))
	out, err := exec.Command("mkfs."+kind, append(mkfsFlags, "-q", m.image)...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skipf("mkfs.%s is not installed", kind)
	}
	require.NoError(t, err, "%s", out)
	if err := m.attach(); err != nil {
		t.Skipf("an image of %s cannot be mounted on a loop device here: %v", kind, err)
	}
	return m
}

func (m *mount) attach() error {
	if out, err := exec.Command("mount", "-t", m.kind, "-o", "loop", m.image, m.point).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// newBindFS shows a directory through a FUSE mount of its own.
func newBindFS(t *testing.T, dir string, flags ...string) *mount {
	m := newMount(t)
	if out, err := exec.Command("bindfs", append(flags, dir, m.point)...).CombinedOutput(); err != nil {
		t.Skipf("bindfs cannot mount here: %v: %s", err, out)
	}
	return m
}

// openToAll lets every user reach the mount and write in it.
func (m *mount) openToAll() *mount {
	require.NoError(m.t, errors.Join(os.Chmod(filepath.Dir(m.point), 0o755), os.Chmod(m.point, 0o777)))
	return m
}

// written returns how many bytes the loop device has been given to write.
func (m *mount) written() int64 {
	var st unix.Stat_t
	require.NoError(m.t, unix.Stat(m.point, &st))
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(st.Dev), unix.Minor(st.Dev)))
	require.NoError(m.t, err)
	sectors, err := strconv.ParseInt(strings.Fields(string(text))[6], 10, 64)
	require.NoError(m.t, err)
	return sectors * 512
}

// diskUse returns the disk space of all that is under dir, as du counts it.
func diskUse(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { // files come and go meanwhile
		if u, err := sys.UsageOf(path); err == nil {
			total += u.Bytes
		}
		return nil
	})
	return total
}

// openOwn opens the mount point, but only if it leads to an ext4 on the loop device of this test's image.
func (m *mount) openOwn() (*os.File, error) {
	f, err := os.Open(m.point)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	var statfs unix.Statfs_t
	err = errors.Join(unix.Fstat(int(f.Fd()), &st), unix.Fstatfs(int(f.Fd()), &statfs))
	backing, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(st.Dev), unix.Minor(st.Dev)))
	if err == nil && (statfs.Type != unix.EXT4_SUPER_MAGIC || m.image == "" || string(backing) != m.image+"\n") {
		err = fmt.Errorf("%q is not the mount of the image %q", m.point, m.image)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (m *mount) dir() string                            { return filepath.Join(m.point, "q") }
func (m *mount) call(_ sys.Call, do func() error) error { return do() }
func (m *mount) failed(sys.Call)                        {}

// halt cuts the power: the file system writes nothing more, not even its journal.
func (m *mount) halt(powerCut bool) {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	if !powerCut {
		return
	}
	if f, err := m.openOwn(); assert.NoError(m.t, err) {
		defer f.Close()
		assert.NoError(m.t, unix.IoctlSetPointerInt(int(f.Fd()), shutdown, noLogFlush))
	}
}

func (m *mount) restart(powerCut bool) {
	if powerCut {
		// A goroutine that is just ending may hold a file for a moment longer, and so keep the file system busy.
		require.EventuallyWithT(m.t, func(t *assert.CollectT) { assert.NoError(t, unix.Unmount(m.point, 0)) }, waitLimit, time.Millisecond)
		require.NoError(m.t, m.attach())
	}
}

// writeBack writes some pages out of order, and may commit the journal, as the kernel would within half a minute.
func (m *mount) writeBack(rng *rand.Rand) {
	// Files come and go meanwhile, and the power may fail, so errors mean nothing.
	_ = filepath.WalkDir(m.point, func(path string, entry fs.DirEntry, _ error) error {
		f, err := os.Open(path)
		if err != nil {
			return nil
		}
		defer f.Close()
		for page := range int64(40) {
			if entry.Type().IsRegular() && rng.IntN(2) == 0 {
				_ = unix.SyncFileRange(int(f.Fd()), page*pageSize, pageSize, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
			}
		}
		return nil
	})
	if f, err := os.Create(filepath.Join(m.point, "bystander")); err == nil {
		_, _ = f.WriteString("another program's file")
		_ = f.Sync()
		_ = f.Close()
	}
}

// commit syncs the file system, so that the blocks it has freed or set aside can be used.
func (m *mount) commit() {
	f, err := os.Open(m.point)
	require.NoError(m.t, err)
	defer f.Close()
	require.NoError(m.t, unix.Syncfs(int(f.Fd())))
}

// fillUp gives every free byte to a file named ballast.
func (m *mount) fillUp() {
	f, err := os.OpenFile(filepath.Join(m.point, "ballast"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(m.t, err)
	defer f.Close()
	for _, size := range []int{64 << 10, pageSize, pageSize, 1} {
		m.commit()
		for b := make([]byte, size); err == nil; {
			_, err = f.Write(b)
		}
		require.ErrorIs(m.t, err, unix.ENOSPC)
		err = nil
	}
}
