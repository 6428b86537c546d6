/* The environment as it is now. An empty variable is one that is not set. */
#ifndef NCCLTUNE_VARIABLE_H
#define NCCLTUNE_VARIABLE_H

#include <stdbool.h>
#include <stdlib.h>

static inline char *variable(const char *name) {
  char *value = getenv(name);
  return value ? value : "";
}

static inline bool is_set(const char *name) { return *variable(name); }

#endif
