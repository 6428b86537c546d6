/* What recording costs the caller, whether the writer keeps up, and how long a
 * row is only in memory.
 *
 *   bench_record LIBRARY
 *
 * Calls come in bursts at 200,000 a second for 10 s. Each burst is timed beside
 * one of bare clock reads, and the medians are compared. A call's time includes
 * refilling the cost table, and a rule fires on each. */
#define _GNU_SOURCE
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "expect.h"
#include "profiler.h"
#include "tuner.h"

enum { RATE = 200000, SECONDS = 10, BURST = 1000, BURSTS = RATE * SECONDS / BURST, TRIALS = 100, CHANNELS = 16 };

static struct tuner tuner;
static struct profiler profiler;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return 1e9 * (double)t.tv_sec + (double)t.tv_nsec;
}

static int compare(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(double *values, size_t count, double q) {
  qsort(values, count, sizeof *values, compare);
  return values[(size_t)(q * (double)(count - 1))];
}

static double time_clock(void) {
  struct timespec t;
  double start = now();
  for (int i = 0; i < BURST; i++) clock_gettime(CLOCK_REALTIME, &t);
  return (now() - start) / BURST;
}

static double time_calls(void *context, int calls) {
  struct query offered = plain_all_reduce(0);
  offered.costs[CELL(NVLS, SIMPLE)] = 30;
  double start = now();
  for (int i = 0; i < calls; i++) {
    struct query q = offered;
    q.bytes = (size_t)1024 << i % 20;
    tuner_ask(&tuner, context, &q);
  }
  return (now() - start) / calls;
}

static double time_events(void *context) {
  struct operation o = {"AllReduce", 0, 256, "ncclFloat32", "RING", "LL128", CHANNELS};
  double start = now();
  for (; o.sequence < BURST; o.sequence++)
    profiler_execute(&profiler, context, profiler_enqueue(&profiler, context, &o), CHANNELS, 1, 1000);
  return (now() - start) / BURST;
}

static const char *only(const char *pattern) {
  static glob_t found;
  EXPECT(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
  return found.gl_pathv[0];
}

static long count_rows(const char *path) {
  FILE *file = fopen(path, "r");
  EXPECT(file);
  long lines = 0;
  for (int c; (c = getc_unlocked(file)) != EOF;) lines += c == '\n';
  fclose(file);
  return lines - 1;
}

/* Milliseconds from a call to its row being in the file, where SIGKILL spares it. */
static double time_to_file(void *context, const char *path) {
  struct stat before, after;
  EXPECT(stat(path, &before) == 0);
  double start = now();
  time_calls(context, 1);
  do usleep(200);
  while (stat(path, &after) == 0 && after.st_size == before.st_size);
  return (now() - start) / 1e6;
}

int main(int argc, char **argv) {
  EXPECT(argc == 2 && !tuner_open(&tuner, argv[1], 6) && !profiler_open(&profiler, argv[1], 5));
  char folder[] = "/tmp/nccltune-bench-XXXXXX";
  EXPECT(mkdtemp(folder) && chdir(folder) == 0);
  FILE *config = fopen("nccl_tuner.conf", "w");
  EXPECT(config && fputs("allreduce,0,-1,tree,simple,4,-1,-1\n", config) >= 0 && fclose(config) == 0);
  setenv("NCCL_TUNER_LOG_DIR", ".", 1);
  void *context;
  EXPECT(tuner_init(&tuner, &context, 1, 1, 8, NULL) == ncclSuccess);

  static double clocks[BURSTS], calls[BURSTS], waits[TRIALS], events[TRIALS];
  double start = now();
  for (int b = 0; b < BURSTS; b++) {
    clocks[b] = time_clock();
    calls[b] = time_calls(context, BURST);
    double ahead = start + 1e9 * (b + 1) * BURST / RATE - now();
    if (ahead > 0) usleep((useconds_t)(ahead / 1e3));
  }
  double elapsed = (now() - start) / 1e9;
  tuner_finalize(&tuner, context);
  const char *path = only("calls_*.csv");
  long rows = count_rows(path);

  EXPECT(tuner_init(&tuner, &context, 1, 1, 8, NULL) == ncclSuccess);
  for (int i = 0; i < TRIALS; i++) waits[i] = time_to_file(context, path);
  tuner_finalize(&tuner, context);
  EXPECT(profiler_init(&profiler, &context, 1, 1, 8, 0, NULL) == ncclSuccess);
  for (int i = 0; i < TRIALS; i++) events[i] = time_events(context), usleep(1000);
  profiler.v5->finalize(context);

  double clock = quantile(clocks, BURSTS, 0.5), call = quantile(calls, BURSTS, 0.5), wait = quantile(waits, TRIALS, 1);
  printf("%ld of %d rows in %.2f s; target no drops: %s\n", rows, BURSTS * BURST, elapsed,
         rows == BURSTS * BURST ? "met" : "MISSED");
  printf("a recorded call %.1f ns, a clock read %.1f ns: %.1fx; target at most 5: %s\n", call, clock, call / clock,
         call <= 5 * clock ? "met" : "MISSED");
  printf("a row reaches its file within %.1f ms; target 100: %s\n", wait, wait <= 100 ? "met" : "MISSED");
  printf("all the events of a collective on %d channels %.0f ns\n", CHANNELS, quantile(events, TRIALS, 0.5));
  EXPECT(unlink(path) == 0 && unlink(only("timings_*.csv")) == 0 && unlink("nccl_tuner.conf") == 0);
  return rmdir(folder);
}
