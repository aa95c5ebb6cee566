package sys

import "golang.org/x/sys/unix"

var networkTypes = map[uint32]string{
	unix.NFS_SUPER_MAGIC:  "nfs",
	unix.SMB_SUPER_MAGIC:  "smb",
	unix.SMB2_SUPER_MAGIC: "smb2",
	unix.CIFS_SUPER_MAGIC: "cifs",
	unix.CEPH_SUPER_MAGIC: "ceph",
	unix.AFS_SUPER_MAGIC:  "afs",
	unix.AFS_FS_MAGIC:     "afs",
	unix.CODA_SUPER_MAGIC: "coda",
	unix.V9FS_MAGIC:       "9p",
	0x0bd00bd0:            "lustre",
}

func networkType(st *unix.Statfs_t) string { return networkTypes[uint32(st.Type)] }

func isFUSE(st *unix.Statfs_t) bool { return uint32(st.Type) == unix.FUSE_SUPER_MAGIC }

func blockSize(st *unix.Statfs_t) int64 { return int64(st.Frsize) } //nolint:unconvert // it is narrower on some machines

// OverwriteInPlace turns copy-on-write off for an empty file on btrfs, so that changing it needs no free space.
// The file is then one block of zeros.
//
// It does not suit a file whose mapping is written across pages. On a full disk each page fault there
// first writes back the other page, so a store that touches two would fault for ever.
func (f *File) OverwriteInPlace() {
	fd := f.fd
	const noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil || uint32(st.Type) != unix.BTRFS_SUPER_MAGIC {
		return
	}
	if flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS); err == nil {
		_ = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
		// A file shorter than a block is stored among the metadata, which is always copied.
		_ = unix.Fallocate(fd, 0, 0, int64(st.Bsize)) //nolint:unconvert // it is narrower on some machines
	}
}
