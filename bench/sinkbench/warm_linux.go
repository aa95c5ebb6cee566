package main

import "golang.org/x/sys/unix"

// warm touches and frees some memory, for the next run's file pages to come from.
// A virtual machine takes back pages that lie free, and is then several times slower to give them out.
func warm(bytes int) {
	mem := must(unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	_ = unix.Madvise(mem, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(mem, unix.MADV_POPULATE_WRITE)
	check(unix.Munmap(mem))
}
