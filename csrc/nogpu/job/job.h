#ifndef NOGPU_JOB_H
#define NOGPU_JOB_H

#include <stdbool.h>

#include "api.h"

#define MAX_GPUS 16
#define MAX_COMMUNICATORS 64

struct communicator {
  void *handle;
  int rank, ranks;
};

/* One rank of the job. A process has one, or all of them. */
struct gpu {
  int device;
  struct communicator communicators[MAX_COMMUNICATORS]; /* the first is the world */
  int count;
  struct communicator *comm; /* the one in use */
  void *stream;
  void *input, *output;
  void *graph, *executable;
  struct expectation *expectations;
};

extern struct gpu gpus[MAX_GPUS];
extern int local_gpus;

/* The loop variable is the current device in each round. */
#define EACH_GPU(g) for (struct gpu *g = gpus; g < gpus + local_gpus && (CALL(cudaSetDevice, g->device), true); g++)

/* steps.c */
void perform(char **steps);
void start_group(void);
void end_group(void);
void finish(void);

/* operations.c. Bytes are as a tuner counts them. */
struct options {
  int datatype;
  bool checked;
};
bool is_operation(const char *name);
void operate(struct gpu *g, const char *name, size_t bytes, int root, struct options options);

/* Compares the results of checked operations with what they should be, once the stream is idle.
 * Returns how many elements are wrong, and describes the first on standard error. */
size_t verify(struct gpu *g);

#endif
