// Preloaded, this gives a process a disk with room for SMALL_DISK_BYTES more. A real one would take
// the right to mount. Only what makes a named, regular file longer counts.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static long used;

// How many of `size` bytes at `offset` fit. It takes their room.
static long fitting(int file, off_t offset, long size) {
    struct stat status;
    if (fstat(file, &status) || !S_ISREG(status.st_mode) || status.st_nlink == 0) return size;
    long growth = offset + size - status.st_size;
    if (growth <= 0) return size;
    long room = atol(getenv("SMALL_DISK_BYTES")) - __atomic_fetch_add(&used, growth, __ATOMIC_RELAXED);
    long lacking = room < 0 ? growth : growth - room;
    return lacking <= 0 ? size : lacking < size ? size - lacking : 0;
}

static ssize_t full(void) {
    errno = ENOSPC;
    return -1;
}

ssize_t write(int file, const void *bytes, size_t size) {
    off_t offset = lseek(file, 0, fcntl(file, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
    long fit = fitting(file, offset, size);
    return size && !fit ? full() : syscall(SYS_write, file, bytes, fit);
}

ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset) {
    long fit = fitting(file, offset, size);
    return size && !fit ? full() : syscall(SYS_pwrite64, file, bytes, fit, offset);
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
    return pwrite64(file, bytes, size, offset);
}

int posix_fallocate(int file, off_t offset, off_t size) {
    if (fitting(file, offset, size) < size) return ENOSPC;
    return syscall(SYS_ftruncate, file, offset + size) ? errno : 0;
}
