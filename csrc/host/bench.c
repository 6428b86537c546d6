/* The cost of getCollInfo against the number of rules.
 *
 *   bench LIBRARY [OTHER_LIBRARY]
 *
 * The rules tile the sizes up to 1 GiB geometrically, and each call picks a
 * rule at random, in a sequence too long for a branch predictor to learn. The
 * time includes refilling the cost table, as NCCL must. Batches of all cases
 * take turns, so that a slow moment of the machine hits them alike, and the
 * best batch of each counts. */
#define _GNU_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tuner.h"

enum { NUM_CASES = 5, NUM_SIZES = 1 << 16, ROUNDS = 41 };
static const int rule_counts[NUM_CASES] = {1, 10, 100, 1000, 10000};
static size_t sizes[NUM_CASES][NUM_SIZES];

static void no_log(ncclDebugLogLevel level, unsigned long subsystems, const char *file, int line, const char *format,
                   ...) {
  (void)level, (void)subsystems, (void)file, (void)line, (void)format;
}

static void fail(const char *why) {
  fprintf(stderr, "bench: %s\n", why);
  exit(2);
}

static size_t rule_start(int rule, int count) { return (size_t)rule + (size_t)exp2(10 + 20.0 * rule / count); }

static void write_case(int c, char *path) {
  FILE *config = fdopen(mkstemp(path), "w");
  if (!config) fail("cannot write a config");
  int count = rule_counts[c];
  for (int r = 0; r < count; r++)
    fprintf(config, "allreduce,%zu,%zu,%s,simple,%d,-1,-1\n", rule_start(r, count), rule_start(r + 1, count) - 1,
            r % 2 ? "ring" : "tree", 2 + r % 31);
  fclose(config);
  for (int i = 0; i < NUM_SIZES; i++) {
    int r = (int)(random() % count);
    sizes[c][i] = rule_start(r, count) + (size_t)random() % (rule_start(r + 1, count) - rule_start(r, count));
  }
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return 1e9 * (double)t.tv_sec + (double)t.tv_nsec;
}

/* Nanoseconds a call, over at least 2 ms of calls. */
static double batch(const struct tuner *t, void *context, const size_t *from) {
  static unsigned next;
  enum { CHUNK = 4096 };
  ncclTunerGetCollInfo_t ask = t->version == 4 ? t->v4->getCollInfo : t->v5->getCollInfo;
  const struct query offered = plain_all_reduce(0);
  float costs[NUM_CELLS];
  long calls = 0, fired = 0;
  double start = now(), elapsed;
  do {
    for (int i = 0; i < CHUNK; i++) {
      int channels = 0;
      memcpy(costs, offered.costs, sizeof costs);
      ask(context, ncclFuncAllReduce, from[next++ % NUM_SIZES], 1, (float **)(void *)costs, NCCL_NUM_ALGORITHMS,
          NCCL_NUM_PROTOCOLS, 0, &channels);
      fired += channels > 1;
    }
    calls += CHUNK;
  } while ((elapsed = now() - start) < 2e6);
  if (fired != calls) fail("a call found no rule");
  return elapsed / (double)calls;
}

static void verdict(const char *what, double ratio, const char *target, int met) {
  printf("%-32s %8.1fx  target %-13s %s\n", what, ratio, target, met ? "met" : "MISSED");
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) fail("usage: bench LIBRARY [OTHER_LIBRARY]");
  int plugins = argc - 1;
  struct tuner tuners[2];
  void *contexts[2][NUM_CASES];
  double best[2][NUM_CASES];
  for (int p = 0; p < plugins; p++) {
    const char *failure = tuner_open(&tuners[p], argv[1 + p], 6);
    if (failure || tuners[p].version < 4) fail(failure ? failure : "the plugin must export v4 or later");
  }
  for (int c = 0; c < NUM_CASES; c++) {
    char path[] = "/tmp/nccltune-bench-XXXXXX";
    write_case(c, path);
    setenv("NCCL_TUNER_CONFIG_FILE", path, 1);
    for (int p = 0; p < plugins; p++) {
      if (tuner_init(&tuners[p], &contexts[p][c], 1, 1, 8, no_log) != ncclSuccess) fail("init failed");
      best[p][c] = INFINITY;
    }
    unlink(path);
  }
  for (int round = 0; round < ROUNDS; round++)
    for (int c = 0; c < NUM_CASES; c++)
      for (int p = 0; p < plugins; p++) best[p][c] = fmin(best[p][c], batch(&tuners[p], contexts[p][c], sizes[c]));

  printf("%-16s", "ns a call; rules");
  for (int c = 0; c < NUM_CASES; c++) printf("%10d", rule_counts[c]);
  for (int p = 0; p < plugins; p++) {
    printf("\n%-16s", tuners[p].name);
    for (int c = 0; c < NUM_CASES; c++) printf("%10.1f", best[p][c]);
  }
  puts("\n");
  verdict("10,000 rules against 10", best[0][4] / best[0][1], "at most 4", best[0][4] <= 4 * best[0][1]);
  if (plugins == 2) {
    verdict("speed-up at 1 rule", best[1][0] / best[0][0], "at least 1", best[1][0] >= best[0][0]);
    verdict("speed-up at 100 rules", best[1][2] / best[0][2], "at least 30", best[1][2] >= 30 * best[0][2]);
    verdict("speed-up at 1,000 rules", best[1][3] / best[0][3], "at least 300", best[1][3] >= 300 * best[0][3]);
  }
  return 0;
}
