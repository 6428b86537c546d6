/* Lines for NCCL's log. */
#ifndef NCCLTUNE_LOG_H
#define NCCLTUNE_LOG_H

#include "nccl_common.h"

/* The text is never the format: it may hold a user's path. */
static inline void log_line(ncclDebugLogger_t log, ncclDebugLogLevel level, const char *text) {
  if (log) log(level, NCCL_INIT | NCCL_TUNING, "nccltune", 0, "TUNER/nccltune: %s", text);
}

#endif
