/* Keeps NCCL's shared memory in the folder of the run. In /dev/shm, each killed rank would leave 33 MB.
 * NCCL finds its topology file the same way. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nogpu.h"

#define SHARED_FOLDER "/dev/shm"
#define RANDOM_LETTERS 6

/* NCCL can open a NULL path. Volatile, or the compiler takes libc's word that nobody does. */
static const char *relocate(const char *volatile path, char moved[PATH_MAX]) {
  const char prefix[] = SHARED_FOLDER "/nccl-";
  if (!path || strncmp(path, prefix, sizeof prefix - 1) != 0 || !nccl_load_address()) return path;
  snprintf(moved, PATH_MAX, "%s%s", run_folder(), path + strlen(SHARED_FOLDER));
  return moved;
}

EXPORT int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  char moved[PATH_MAX];
  return openat(AT_FDCWD, relocate(path, moved), flags, mode);
}

EXPORT int __open_2(const char *path, int flags) { return open(path, flags); }

EXPORT FILE *fopen(const char *path, const char *mode) {
  static FILE *(*libc_fopen)(const char *, const char *);
  if (!libc_fopen) *(void **)&libc_fopen = dlsym(RTLD_NEXT, "fopen");
  char moved[PATH_MAX];
  return libc_fopen(relocate(path, moved), mode);
}

EXPORT int unlink(const char *path) {
  char moved[PATH_MAX];
  return unlinkat(AT_FDCWD, relocate(path, moved), 0);
}

EXPORT int mkstemp(char *name) {
  char moved[PATH_MAX];
  if (relocate(name, moved) == name) return mkostemp(name, 0);
  int file = mkostemp(moved, 0);
  memcpy(strchr(name, '\0') - RANDOM_LETTERS, strchr(moved, '\0') - RANDOM_LETTERS, RANDOM_LETTERS);
  return file;
}
