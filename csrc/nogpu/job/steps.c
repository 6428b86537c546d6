/* The job's little language, which main.c describes. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

enum { CAPTURE_THREAD_LOCAL = 1 };

static struct options options = {.datatype = 7};
static int group_depth;
static bool capturing;

static void await_communicator(void *comm) {
  int state;
  do CALL(ncclCommGetAsyncError, comm, &state);
  while (state == NCCL_IN_PROGRESS && sched_yield() == 0);
  check(state, "a call that did not block");
}

/* A communicator that does not block may still be at work after its call or its group. */
static void await_communicators(void) {
  if (group_depth > 0) return;
  EACH_GPU(g) {
    for (int i = 0; i < g->count; i++) {
      while (!__atomic_load_n(&g->communicators[i].handle, __ATOMIC_ACQUIRE)) sched_yield();
      await_communicator(g->communicators[i].handle);
    }
  }
}

void start_group(void) {
  CALL(ncclGroupStart);
  group_depth++;
}

void end_group(void) {
  CALL(ncclGroupEnd);
  group_depth--;
  await_communicators();
}

static void synchronize(void) {
  EACH_GPU(g) CALL(cudaStreamSynchronize, g->stream);
  EACH_GPU(g) {
    if (verify(g) > 0) fail("the results are wrong");
  }
}

static void drop_graphs(void) {
  EACH_GPU(g) {
    if (!g->graph) continue;
    CALL(cudaGraphExecDestroy, g->executable);
    CALL(cudaGraphDestroy, g->graph);
    g->graph = NULL;
  }
}

static void split(int size) {
  if (size < 1 || gpus->count == MAX_COMMUNICATORS) fail("cannot split so");
  start_group();
  EACH_GPU(g) {
    const struct communicator *parent = g->comm;
    int first = parent->rank / size * size;
    g->comm = &g->communicators[g->count++];
    *g->comm = (struct communicator){NULL, parent->rank - first, parent->ranks - first};
    if (g->comm->ranks > size) g->comm->ranks = size;
    CALL(ncclCommSplit, parent->handle, first, parent->rank, &g->comm->handle, NULL);
  }
  end_group();
}

static void abort_all(void) {
  EACH_GPU(g) {
    while (g->count > 0) CALL(ncclCommAbort, g->communicators[--g->count].handle);
  }
  exit(0);
}

/* One process must enqueue on all its GPUs in one group, and sends need their receives in one. */
static void enqueue(const char *name, size_t bytes, int root) {
  struct options now = {options.datatype, options.checked && !capturing};
  bool grouped = local_gpus > 1 || strcmp(name, "ring") == 0 || strcmp(name, "a2a") == 0;
  if (grouped) start_group();
  EACH_GPU(g) operate(g, name, bytes, root, now);
  if (grouped) end_group();
  await_communicators();
}

static void take_step(const char *step) {
  char name[16] = "";
  size_t number = 0;
  int second = 0;
  sscanf(step, "%15[^:]:%zu:%d", name, &number, &second);
#define IS(word) (strcmp(name, word) == 0)
  if (is_operation(name)) {
    enqueue(name, number, second);
  } else if (IS("[")) {
    start_group();
  } else if (IS("]")) {
    end_group();
  } else if (IS("replay")) {
    EACH_GPU(g) CALL(cudaGraphLaunch, g->executable, g->stream);
  } else if (IS("split")) {
    split((int)number);
  } else if (IS("world")) {
    EACH_GPU(g) g->comm = g->communicators;
  } else if (IS("type")) {
    options.datatype = (int)number;
  } else if (IS("check")) {
    options.checked = true;
  } else if (IS("sync")) {
    synchronize();
  } else if (IS("sleep")) {
    usleep((useconds_t)(1000 * number));
  } else if (IS("abort")) {
    abort_all();
  } else if (IS("exit")) {
    exit(0);
  } else {
    fail("no step %s", step);
  }
}

static char **end_of_block(char **steps) {
  for (int depth = 0; *steps && (depth > 0 || strcmp(*steps, "}") != 0); steps++)
    depth += (strchr(*steps, '{') != NULL) - (strcmp(*steps, "}") == 0);
  if (!*steps) fail("a block has no }");
  return steps;
}

static void capture(char **steps, bool hasty) {
  if (!hasty) synchronize();
  drop_graphs();
  EACH_GPU(g) CALL(cudaStreamBeginCapture, g->stream, CAPTURE_THREAD_LOCAL);
  capturing = true;
  perform(steps);
  capturing = false;
  EACH_GPU(g) {
    CALL(cudaStreamEndCapture, g->stream, &g->graph);
    CALL(cudaGraphInstantiateWithFlags, &g->executable, g->graph, 0);
  }
}

/* Up to the end of the steps, or of their block. */
void perform(char **steps) {
  for (; *steps && strcmp(*steps, "}") != 0; steps++) {
    if (!strchr(*steps, '{')) {
      take_step(*steps);
      continue;
    }
    char **end = end_of_block(steps + 1);
    int number = atoi(*steps + 1);
    if (**steps == '{' || **steps == '!') capture(steps + 1, **steps == '!');
    if (**steps == '@' && gpus->communicators->rank == number) perform(steps + 1);
    for (int i = 0; **steps == 'x' && i < number; i++) perform(steps + 1);
    steps = end;
  }
}

void finish(void) {
  synchronize();
  drop_graphs();
  while (gpus->count > 0) {
    start_group();
    EACH_GPU(g) CALL(ncclCommFinalize, g->communicators[g->count - 1].handle);
    end_group();
    EACH_GPU(g) CALL(ncclCommDestroy, g->communicators[--g->count].handle);
  }
}
