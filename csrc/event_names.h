/* NCCL's profiler events name algorithms and protocols in words. */
#ifndef NCCLTUNE_EVENT_NAMES_H
#define NCCLTUNE_EVENT_NAMES_H

#include <stdint.h>
#include <string.h>

#include "nccl_tuner.h"

static const char *const algorithm_names[NCCL_NUM_ALGORITHMS] = {
    "TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"};
static const char *const protocol_names[NCCL_NUM_PROTOCOLS] = {"LL", "LL128", "SIMPLE"};

/* Returns the index, or -1. */
static inline int8_t find_name(const char *const *names, int8_t count, const char *name) {
  for (int8_t i = 0; name && i < count; i++)
    if (names[i][0] == name[0] && strcmp(names[i], name) == 0) return i;
  return -1;
}

#endif
