#define _GNU_SOURCE
#include "logfile.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guards.h"

/* Linux 5.9 has these; older C libraries do not name them. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE 2
#endif

#define MAX_COUNT 21 /* digits, and the line end */

struct logfile *logfile_new(const struct destination *to) {
  struct logfile *f = calloc(1, sizeof *f);
  if (!f) return NULL;
  f->to = *to;
  f->fd = -1;
  return f;
}

static int make_folder(const char *folder) {
  char path[PATH_MAX];
  strcpy(path, folder);
  if (!*path) return ENAMETOOLONG;
  if (mkdir(path, 0777) == 0 || errno == EEXIST) return 0;
  if (errno != ENOENT) return errno;
  char *slash = strrchr(path, '/');
  if (!slash || slash == path) return ENOENT;
  for (slash = path; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    int error = mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
    if (error && access(path, F_OK) != 0) return error;
    *slash = '/';
  }
  return mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
}

/* Never a pipe, which could block, nor the number of a closed standard stream,
 * to which the host would print. */
static int open_regular(const char *path, int flags) {
  int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  if (fd < 0) return -1;
  struct stat status;
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(fd);
    errno = EINVAL;
    return -1;
  }
  if (fd > STDERR_FILENO) return fd;
  int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(fd);
  return moved;
}

/* Returns how much was written; if not all, errno says why. `at` is -1 to append. */
static size_t write_all(int fd, const char *data, size_t length, off_t at) {
  size_t done = 0;
  while (done < length) {
    ssize_t n =
        at < 0 ? write(fd, data + done, length - done) : pwrite(fd, data + done, length - done, at + (off_t)done);
    if (n < 0 && errno == EINTR) continue;
    if (n == 0) errno = ENOSPC;
    if (n <= 0) break;
    done += (size_t)n;
  }
  return done;
}

/* Makes a new file with its header, under a name that no other process has:
 * containers can share both a host name and a process id. */
static int create_unique(const struct destination *to, const char *prefix, const char *suffix, char *path) {
  for (uint64_t stamp = clock_ns(CLOCK_REALTIME) / 1000, last = stamp + 1000; stamp < last; stamp++) {
    snprintf(path, MAX_PATH, "%s/%s_%" PRIu64 "%s", to->folder, prefix, stamp, suffix);
    int fd = open_regular(path, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0 && errno == EEXIST) continue;
    if (fd < 0 || write_all(fd, to->header, strlen(to->header), 0) == strlen(to->header)) return fd;
    int error = errno;
    close(fd);
    unlink(path);
    errno = error;
    break;
  }
  return -1;
}

/* A link makes the file appear with its header or not at all, also where locks
 * do not work. Where links do not, append() adds the header under the lock. */
static int open_shared(const struct destination *to, char *path) {
  char draft[MAX_PATH];
  snprintf(path, MAX_PATH, "%s/%s.csv", to->folder, to->name);
  int fd = open_regular(path, O_RDWR | O_APPEND);
  if (fd >= 0 || errno != ENOENT) return fd;
  fd = create_unique(to, ".nccltune", ".tmp", draft);
  if (fd < 0) return -1;
  close(fd);
  int flags = link(draft, path) == 0 ? 0 : O_CREAT;
  unlink(draft);
  return open_regular(path, O_RDWR | O_APPEND | flags);
}

static bool leads_to_file(const struct logfile *f) {
  struct stat status;
  return fstat(f->fd, &status) == 0 && status.st_dev == f->device && status.st_ino == f->inode;
}

/* A file of this process's own is gone on with if it is still there, and else begun. */
static int open_own(struct logfile *f) {
  if (*f->path) {
    int fd = open_regular(f->path, O_WRONLY);
    if (fd >= 0 || errno != ENOENT) return fd;
  }
  f->size = (off_t)strlen(f->to.header);
  f->last_cell = 0;
  int fd = create_unique(&f->to, f->to.name, ".csv", f->path);
  if (fd < 0) *f->path = '\0';
  return fd;
}

/* A failure is tried again once a second, since a full disk may empty. */
static int ensure_open(struct logfile *f) {
  if (f->fd >= 0 && leads_to_file(f)) return 0;
  f->fd = -1; /* if it was open, the host has closed it, and the number is now the host's */
  uint64_t now = clock_ns(CLOCK_MONOTONIC);
  if (f->open_error && now - f->attempt_ns < 1000000000) return f->open_error;
  f->attempt_ns = now;
  f->open_error = make_folder(f->to.folder);
  if (f->open_error) return f->open_error;
  f->fd = f->to.shared ? open_shared(&f->to, f->path) : open_own(f);
  struct stat status;
  if (f->fd < 0 || fstat(f->fd, &status) != 0) {
    f->open_error = errno;
    return f->open_error;
  }
  f->device = status.st_dev;
  f->inode = status.st_ino;
  return 0;
}

static size_t whole_rows(const char *data, size_t length) {
  const char *end = memrchr(data, '\n', length);
  return end ? (size_t)(end + 1 - data) : 0;
}

/* Over NFS, appends from two hosts overwrite each other without a lock. A
 * holder that has been stopped is waited for a second, and no longer. */
static void set_lock(int fd, short type) {
  struct flock whole = {.l_type = type, .l_whence = SEEK_SET};
  for (int tries = 0; tries < 2000 && fcntl(fd, F_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES); tries++)
    usleep(500);
}

/* Returns how much of the buffer is in the file. */
static size_t append(struct logfile *f, int *error) {
  set_lock(f->fd, F_WRLCK);
  off_t size = lseek(f->fd, 0, SEEK_END);
  char last = '\n';
  /* An editor may have emptied the file, or left its last line open. */
  const char *lead = "";
  if (size == 0) lead = f->to.header;
  if (size > 0 && pread(f->fd, &last, 1, size - 1) == 1 && last != '\n') lead = "\n";
  size_t led = write_all(f->fd, lead, strlen(lead), -1);
  size_t written = led == strlen(lead) ? write_all(f->fd, f->buffer, f->used, -1) : 0;
  size_t kept = written;
  if (written < f->used) {
    *error = errno;
    kept = whole_rows(f->buffer, written);
    bool still_last = lseek(f->fd, 0, SEEK_END) == size + (off_t)(led + written);
    if (still_last && ftruncate(f->fd, size + (off_t)(kept ? led + kept : 0)) != 0) *error = errno;
  }
  set_lock(f->fd, F_UNLCK);
  return kept;
}

/* Likewise, for a file of this process's own. On a full disk it leaves room to
 * say how many rows were lost. */
static size_t extend(struct logfile *f, int *error) {
  size_t kept = write_all(f->fd, f->buffer, f->used, f->size);
  if (kept < f->used) {
    *error = errno;
    kept = whole_rows(f->buffer, kept > MAX_COUNT ? kept - MAX_COUNT : 0);
    if (ftruncate(f->fd, f->size + (off_t)kept) != 0) *error = errno;
  }
  f->size += (off_t)kept;
  if (kept) {
    f->last_count = 0;
    f->last_cell = f->size - (off_t)strlen("0\n");
  }
  return kept;
}

static bool set_last_cell(struct logfile *f, uint64_t count) {
  char cell[MAX_COUNT + 1];
  size_t length = (size_t)(stpcpy(spell_number(cell, count), "\n") - cell);
  if (write_all(f->fd, cell, length, f->last_cell) < length) return false;
  f->last_count = count;
  f->size = f->last_cell + (off_t)length;
  return true;
}

static bool has_drops_to_note(const struct logfile *f) {
  return f->last_cell && __atomic_load_n(&f->dropped, __ATOMIC_RELAXED) != f->noted;
}

/* The count goes into the last row, since there may never be another. */
static void note_drops(struct logfile *f) {
  uint64_t dropped = __atomic_load_n(&f->dropped, __ATOMIC_RELAXED);
  if (set_last_cell(f, f->last_count + dropped - f->noted))
    f->noted = dropped;
  else if (ftruncate(f->fd, f->size) == 0)
    set_last_cell(f, f->last_count);
}

struct flush {
  struct logfile *file;
  size_t unwritten;
  int error;
};

static void write_buffer(void *request) {
  struct flush *flush = request;
  struct logfile *f = flush->file;
  flush->error = ensure_open(f);
  bool is_open = !flush->error;
  size_t kept = 0;
  if (is_open && f->used) kept = f->to.shared ? append(f, &flush->error) : extend(f, &flush->error);
  uint64_t lost = 0;
  for (size_t i = kept; i < f->used; i++) lost += f->buffer[i] == '\n';
  if (lost) logfile_drop(f, lost);
  flush->unwritten = f->used - kept;
  f->used = 0;
  if (is_open && has_drops_to_note(f)) note_drops(f);
}

/* Gives the thread an empty table of descriptors of its own, which the host
 * cannot close or reuse, and its children do not inherit. Where the kernel or a
 * sandbox refuses, there is only the check in ensure_open. */
static void leave_host_descriptors(void *unused) {
  (void)unused;
  pthread_setname_np(pthread_self(), "nccltune-files");
  syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE);
}

/* The thread that holds the files, or NULL if there is none to be had. The
 * writer cannot be that thread, as it logs through the host's descriptors. */
static struct worker *file_worker(void) {
  static struct worker worker;
  static pid_t owner;
  static bool started;
  if (owner != getpid()) {
    owner = getpid();
    started = worker_start(&worker);
    if (started) worker_run(&worker, leave_host_descriptors, NULL);
  }
  return started ? &worker : NULL;
}

int logfile_flush(struct logfile *f, uint64_t *unwritten) {
  /* A file of one's own is made even with no rows, as proof of loading. */
  bool must_be_made = !f->to.shared && f->fd < 0;
  if (!f->used && !must_be_made && !has_drops_to_note(f)) return 0;
  struct flush flush = {.file = f};
  struct worker *worker = file_worker();
  if (worker)
    worker_run(worker, write_buffer, &flush);
  else
    write_buffer(&flush);
  *unwritten += flush.unwritten;
  return flush.error;
}
