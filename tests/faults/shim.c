/* Preloaded into a rig's processes: fails or holds their calls on the data folder, skips their
 * syncs, and shifts the wall clock that they read. shim.py steers it through a shared page. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ({ static typeof(name) *real; real ? real : (real = dlsym(RTLD_NEXT, #name)); })
#define NS 1000000000LL

static volatile struct page {
    int64_t wall_step_ns, skip_syncs, tracing;
    int64_t calls, first, last; /* calls `first` to `last` are struck; none while `first` is 0 */
    int64_t error;              /* 0 holds them instead, until `first` is 0 */
    int64_t struck_ns;
    char within[512]; /* only calls on a path with this in it count */
    char struck[512];
} *page;

__attribute__((constructor)) static void attach(void) {
    int file = open(getenv("FAULT_PAGE"), O_RDWR);
    page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED) abort();
    close(file);
}

/* Whether this call must fail; errno is then set. */
static int strikes(const char *call, const char *path) {
    if (!page || !page->first || !strstr(path, (char *)page->within)) return 0;
    int64_t number = __atomic_add_fetch(&page->calls, 1, __ATOMIC_SEQ_CST), error = page->error;
    if (page->tracing) {
        int trace = REAL(open64)(getenv("FAULT_TRACE"), O_WRONLY | O_APPEND | O_CREAT, 0644);
        dprintf(trace, "%s\t%s\n", call, path);
        close(trace);
    }
    if (number < page->first || number > page->last) return 0;
    if (number == page->first) {
        struct timespec now;
        REAL(clock_gettime)(CLOCK_REALTIME, &now);
        snprintf((char *)page->struck, sizeof page->struck, "%s %s", call, path);
        page->struck_ns = now.tv_sec * NS + now.tv_nsec;
    }
    while (!error && page->first) usleep(2000);
    errno = error;
    return error != 0;
}

static int strikes_open_file(const char *call, int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return page && page->first && readlink(link, path, sizeof path - 1) > 0 && strikes(call, path);
}

ssize_t write(int file, const void *bytes, size_t count) {
    if (!strikes_open_file("write", file)) return REAL(write)(file, bytes, count);
    int error = errno;
    REAL(write)(file, bytes, count / 2); /* a failed write is a torn one */
    errno = error;
    return -1;
}

int fsync(int file) {
    return strikes_open_file("sync", file) ? -1 : page->skip_syncs ? 0 : REAL(fsync)(file);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    int creates = flags & O_CREAT && access(path, F_OK);
    return creates && strikes("create", path) ? -1 : REAL(open64)(path, flags, mode);
}

int rename(const char *from, const char *to) {
    char both[8192];
    snprintf(both, sizeof both, "%s\t%s", from, to);
    return strikes("rename", both) ? -1 : REAL(rename)(from, to);
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) && strikes("mkdir", path) ? -1 : REAL(mkdir)(path, mode);
}

int unlink(const char *path) {
    return !access(path, F_OK) && strikes("unlink", path) ? -1 : REAL(unlink)(path);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = REAL(clock_gettime)(clock, now);
    if (page && clock == CLOCK_REALTIME) {
        int64_t shifted_ns = now->tv_sec * NS + now->tv_nsec + page->wall_step_ns;
        *now = (struct timespec){shifted_ns / NS, shifted_ns % NS};
    }
    return result;
}

time_t time(time_t *result) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return result ? *result = now.tv_sec : now.tv_sec;
}
