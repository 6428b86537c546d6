#ifndef NCCLTUNE_BENCH_H
#define NCCLTUNE_BENCH_H

#include "api.h"
#include "script.h"
#include "switch.h"

struct team {
  ncclComm_t comm;
  int rank, ranks;
};

/* One rank of a launch. */
struct bench {
  struct script script;
  struct team world;
  struct team group;               /* that runs the steps: the world, unless it is split */
  const struct switcher *switcher; /* or NULL */
  CUstream stream;
  CUevent start, end;
  CUdeviceptr input, output;
  size_t capacity;     /* of each */
  CUdeviceptr scratch; /* for what the ranks tell each other */
};

/* main.c: runs a script as one of its ranks. */
void run_rank(const struct script *script, int rank);

/* rounds.c: runs a rank of some group in each round, until the last. */
void run_rounds(const char *folder, int rank);

/* ranks.c: fails if the launcher says that it started too few, who would wait for the rest until the timeout. */
void require_all_ranks(const struct script *script);

/* ranks.c. The first returns only in a rank; the second fills in all but the buffers, and describes the ranks. */
int become_rank(const struct script *script);
void join(struct bench *b, int results);

/* Replaces each rank's few values by their sum, or their least, over the world. It is also a barrier. */
void combine(const struct bench *b, double *values, int count, ncclRedOp_t operation);

/* watchdog.c: unless it is set again in time, it leaves the file "hung" and ends the rank. */
void start_watchdog(const char *folder);
void set_watchdog(double seconds);

#define PAGE_BYTES 4096

/* calls.c */
struct call {
  enum collective collective;
  int datatype;
  size_t element_bytes;
  size_t count; /* the elements of one block */
  /* A buffer has one block, or one for each rank. */
  size_t input_blocks, output_blocks;
  size_t most_blocks; /* the greater of the two */
  CUdeviceptr input, output;
};

/* As in nccl-tests, successive calls take successive parts of the buffers, so that no cache holds them. */
struct call lay_out(const struct bench *b, const struct step *step, int number);
void enqueue(const struct bench *b, const struct call *call);

/* check.c: makes one call, and returns how many elements are wrong. */
size_t check_results(const struct bench *b, const struct step *step);

/* measure.c: appends the step's line to the results, if there is a file. */
void measure(const struct bench *b, const struct step *step, int results);

#endif
