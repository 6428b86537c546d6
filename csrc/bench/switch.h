/* The benchmark's own tuner, which stands between NCCL and the plugin. It opens the plugin once
 * for each candidate's rules, and passes each call to the one that the benchmark has chosen.
 * So the plugin that jobs load has no way to switch, and this library does nothing in a job:
 * only a call of arm() from the program itself gives it candidates. */
#ifndef NCCLTUNE_BENCH_SWITCH_H
#define NCCLTUNE_BENCH_SWITCH_H

#include <stdbool.h>
#include <stdint.h>

#define SWITCH_LIBRARY "libnccltune-switch.so"

/* The first two candidates. Any other n has its rules in the file "candidate-n". */
enum { GIVEN_RULES, NO_RULES };

/* What came of the latest call. A cell is algorithm * 3 + protocol, or -1. */
struct observation {
  int nodes;        /* of the latest communicator */
  uint32_t offered; /* a bit for each cell */
  int forced_cell, forced_channels;
  int ran_cell;
  int ran_channels; /* 0 if NCCL did not tell */
};

struct switcher {
  /* Returns NULL, or why the plugin cannot be loaded. */
  const char *(*arm)(const char *plugin, const char *folder, int candidates);
  /* Every rank must choose alike between the same two calls. Watching costs time. */
  void (*choose)(int candidate, bool watch);
  const struct observation *seen;
};

#endif
