/* One step, as nccl-tests takes it: a call that is not timed, a barrier, and then the timed calls
 * back to back. The time is their mean, over all ranks. It is read from events on the GPU. */
#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>

#include "bench.h"
#include "nccl_tuner.h"

static double real_seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

static void choose(const struct bench *b, const struct step *step, bool watch) {
  if (b->switcher) b->switcher->choose(step->candidate, watch);
}

static void enqueue_calls(const struct bench *b, const struct step *step, int calls) {
  for (int i = 0; i < calls; i++) {
    struct call call = lay_out(b, step, i);
    enqueue(b, &call);
  }
}

static void barrier(const struct bench *b) {
  double nothing = 0;
  combine(b, &nothing, 1, OPERATOR_SUM);
}

static double time_calls(const struct bench *b, const struct step *step) {
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  choose(b, step, false);
  if (b->script.graphs) {
    CUDA(cuStreamBeginCapture_v2, b->stream, CAPTURE_THREAD_LOCAL);
    enqueue_calls(b, step, step->calls);
    CUDA(cuStreamEndCapture, b->stream, &graph);
    CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    barrier(b);
  }
  CUDA(cuEventRecord, b->start, b->stream);
  if (graph)
    CUDA(cuGraphLaunch, executable, b->stream);
  else
    enqueue_calls(b, step, step->calls);
  CUDA(cuEventRecord, b->end, b->stream);
  CUDA(cuStreamSynchronize, b->stream);
  if (graph) {
    CUDA(cuGraphExecDestroy, executable);
    CUDA(cuGraphDestroy, graph);
  }
  float milliseconds;
  CUDA(cuEventElapsedTime, &milliseconds, b->start, b->end);
  return 1e3 * (double)milliseconds / step->calls;
}

static bool is_applied(const struct candidate *c, const struct observation *seen) {
  bool forces_pair = c->algorithm >= 0 || c->protocol >= 0;
  if (forces_pair && (seen->forced_cell < 0 || seen->ran_cell != seen->forced_cell)) return false;
  if (c->algorithm >= 0 && seen->forced_cell / NCCL_NUM_PROTOCOLS != c->algorithm) return false;
  if (c->protocol >= 0 && seen->forced_cell % NCCL_NUM_PROTOCOLS != c->protocol) return false;
  return c->channels == 0 || seen->forced_channels == c->channels;
}

/* The first call also takes the time that NCCL needs to connect a new algorithm. Returns what it ran. */
static struct observation first_call(const struct bench *b, const struct step *step) {
  choose(b, step, true);
  enqueue_calls(b, step, 1);
  CUDA(cuStreamSynchronize, b->stream);
  return b->switcher ? *b->switcher->seen : (struct observation){.forced_cell = -1, .ran_cell = -1};
}

void measure(const struct bench *b, const struct step *step, int results) {
  if (step->bytes > b->capacity) {
    if (results >= 0) dprintf(results, "too-large\n");
    return;
  }
  set_watchdog(b->script.step_seconds);
  double began = real_seconds();
  struct observation seen = first_call(b, step);
  double first_seconds = real_seconds() - began;
  /* Groups of different shapes can be offered different pairs, and all must go on alike. */
  double applied = is_applied(&b->script.candidates[step->candidate], &seen);
  combine(b, &applied, 1, OPERATOR_MIN);

  enum { MICROSECONDS, WRONG, NUM_TOTALS };
  double totals[NUM_TOTALS] = {0};
  if (applied && (step->calls > 0 || step->check)) {
    set_watchdog(b->script.step_seconds + 3 * first_seconds * step->calls);
    if (step->calls > 0) totals[MICROSECONDS] = time_calls(b, step);
    choose(b, step, false);
    if (step->check) totals[WRONG] = (double)check_results(b, step);
    combine(b, totals, NUM_TOTALS, OPERATOR_SUM);
  }
  if (results < 0) return;
  dprintf(results, "step %.4f %.0f %d %u %d %d\n", totals[MICROSECONDS] / b->world.ranks, totals[WRONG], (int)applied,
          seen.offered, seen.ran_cell, seen.ran_channels);
}
