package sys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Access says whom new files and directories belong to, and who else may use them.
// With only Mode set, they belong to this process and the umask applies.
type Access struct {
	// Mode holds the read and write bits of a file. A directory also lets in whoever may read.
	Mode fs.FileMode

	exactMode bool // Mode was read from a file, so the umask has had its say
	owned     bool // uid and gid are set
	uid, gid  uint32
}

// AccessOf returns the Access that makes files like the one at path.
func AccessOf(path string) (Access, error) {
	var st unix.Stat_t
	err := call(Call{Op: OpStat, Path: path}, func() error { return unix.Stat(path, &st) })
	return Access{Mode: fs.FileMode(st.Mode)&0o666 | 0o600, exactMode: true, owned: true, uid: st.Uid, gid: st.Gid}, err
}

// WithMode returns a with another mode, to which the umask applies.
func (a Access) WithMode(mode fs.FileMode) Access {
	a.Mode, a.exactMode = mode, false
	return a
}

// GivesAway reports whether this process is root, and so would hand new files to another user.
func (a Access) GivesAway() bool { return a.owned && a.uid != 0 && os.Geteuid() == 0 }

// Create makes a file that does not exist yet. It refuses to make one that the owner could not read and write.
func (a Access) Create(path string) (*File, error) { return a.create(path, unix.R_OK|unix.W_OK) }

// CreateReadable is Create for a file that the owner only has to read.
func (a Access) CreateReadable(path string) (*File, error) { return a.create(path, unix.R_OK) }

func (a Access) create(path string, ownerNeeds fs.FileMode) (*File, error) {
	f, err := Create(path, a.Mode)
	if err != nil {
		return nil, err
	}
	if err := a.apply(f, a.Mode, ownerNeeds); err != nil {
		f.Close()
		return nil, errors.Join(err, Remove(path))
	}
	return f, nil
}

// MakeDir makes sure, durably, that the directory and its parents exist.
func (a Access) MakeDir(path string) error {
	if a.owned {
		if err := a.makeOwnedDir(path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return MakeDir(path, a.Mode)
}

func (a Access) makeOwnedDir(path string) error {
	mode := a.Mode | a.Mode&0o444>>2
	mkdir := func() error {
		return call(Call{Op: OpMkdir, Path: path}, func() error { return unix.Mkdir(path, uint32(mode)) })
	}
	err := mkdir()
	if errors.Is(err, fs.ErrNotExist) {
		if err = a.MakeDir(filepath.Dir(path)); err == nil {
			err = mkdir()
		}
	}
	if err != nil {
		return err
	}
	dir, err := open(OpOpen, path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err = a.apply(dir, mode, unix.R_OK|unix.W_OK); err != nil {
		_ = unix.Rmdir(path)
	}
	return err
}

// apply gives a new file the owner, group and mode as far as this process may, and then checks that the owner can use it.
func (a Access) apply(f *File, mode, ownerNeeds fs.FileMode) error {
	if !a.owned {
		return nil
	}
	var st unix.Stat_t
	stat := func() error { return f.call(OpStat, 0, 0, func() error { return unix.Fstat(f.fd, &st) }) }
	if err := stat(); err != nil {
		return err
	}
	// Only root may give a file away, and others may choose only a group of their own. What counts is the outcome.
	if (st.Uid != a.uid || st.Gid != a.gid) && unix.Fchown(f.fd, int(a.uid), int(a.gid)) != nil {
		_ = unix.Fchown(f.fd, -1, int(a.gid))
	}
	if a.exactMode && fs.FileMode(st.Mode).Perm() != mode {
		_ = unix.Fchmod(f.fd, uint32(st.Mode)&unix.S_ISGID|uint32(mode)) //nolint:unconvert // it is narrower on macOS
	}
	if st.Uid == a.uid || a.uid == 0 {
		return nil
	}
	if err := stat(); err != nil {
		return err
	}
	ownerHas := fs.FileMode(st.Mode)
	if st.Gid == a.gid { // the owner is taken to be in the queue's group
		ownerHas >>= 3
	}
	if st.Uid == a.uid || ownerHas&ownerNeeds == ownerNeeds {
		return nil
	}
	return fmt.Errorf("%w: a file that user %d makes in %q would lock out user %d, who owns the queue: "+
		"run as that user or as root, or join group %d and give the queue mode 660",
		fs.ErrPermission, st.Uid, filepath.Dir(f.Path()), a.uid, a.gid)
}
