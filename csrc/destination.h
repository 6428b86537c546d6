/* What the variables say about recording: which files, where, and how much. */
#ifndef NCCLTUNE_DESTINATION_H
#define NCCLTUNE_DESTINATION_H

#include <limits.h>

#include "rows.h"

struct destination {
  char folder[PATH_MAX];   /* absolute, so that the host may change directory */
  char name[NAME_MAX + 1]; /* without .csv */
  char cells[MAX_CELLS];   /* those that every row has */
  const char *header;
  bool shared; /* other processes append to the same file */
};

/* Each returns false if the variables ask for no such file. */
bool rows_destination(enum half half, struct destination *d);
bool communication_destination(struct destination *d);

/* Whether a tuner records anything. */
bool recording_is_on(void);

/* The most that one process writes. Returns false, with the default, if the
 * variable holds no size. */
bool size_cap(uint64_t *bytes);

#endif
