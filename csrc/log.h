/* Lines for NCCL's log. */
#ifndef NCCLTUNE_LOG_H
#define NCCLTUNE_LOG_H

#include <stdbool.h>

#include "nccl_common.h"

/* The text is never the format: it may hold a user's path. */
static inline void log_line(ncclDebugLogger_t log, ncclDebugLogLevel level, const char *text) {
  if (log) log(level, NCCL_INIT | NCCL_TUNING, "nccltune", 0, "TUNER/nccltune: %s", text);
}

/* A warning that a process gets only once, however many communicators it makes. */
static inline void log_once(bool *warned, ncclDebugLogger_t log, const char *text) {
  if (!__atomic_exchange_n(warned, true, __ATOMIC_RELAXED)) log_line(log, NCCL_LOG_WARN, text);
}

#endif
