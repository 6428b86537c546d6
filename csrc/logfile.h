/* A file of whole rows, and the count of those that it lost. Only the writer
 * thread does anything with one but make it and count a drop. */
#ifndef NCCLTUNE_LOGFILE_H
#define NCCLTUNE_LOGFILE_H

#include <sys/types.h>

#include "destination.h"

#define MAX_PATH (PATH_MAX + NAME_MAX + 64)

struct logfile {
  struct logfile *next;
  struct destination to;
  int fd;              /* or -1 */
  char path[MAX_PATH]; /* of the open file */
  dev_t device;        /* with the inode, what fd must still lead to */
  ino_t inode;
  int open_error;      /* of the last attempt */
  uint64_t attempt_ns; /* when that was */
  off_t size;          /* of a file that is not shared */
  uint64_t noted;      /* dropped rows that the file tells of */
  uint64_t last_count; /* how many of them its last row does */
  off_t last_cell;     /* where that count starts; 0 with no rows */
  size_t used;
  char buffer[256 << 10];
  uint64_t dropped; /* atomic */
};

/* Does no I/O. NULL if out of memory. */
struct logfile *logfile_new(const struct destination *to);

static inline void logfile_drop(struct logfile *f, uint64_t rows) {
  __atomic_add_fetch(&f->dropped, rows, __ATOMIC_RELAXED);
}

/* Whether the buffer may not hold another row. */
static inline bool logfile_is_full(const struct logfile *f) { return f->used > sizeof f->buffer - MAX_ROW; }

/* Writes the buffer, creating the folder and the file if need be. What cannot
 * be written is dropped, and its size added to *unwritten. Returns 0 or an errno. */
int logfile_flush(struct logfile *f, uint64_t *unwritten);

#endif
