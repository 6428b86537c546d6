/* A host that poses as a release of NCCL, for what stock NCCL does only by chance: its polling
 * thread falls behind, and reads timestamps that later kernels have overwritten. Operation n
 * truly takes n + 1 microseconds. Version 0 poses as an NCCL that is linked in and hidden.
 *
 *   posing LIBRARY VERSION */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "expect.h"
#include "profiler.h"

#define SLOTS 64
#define FIRST_LATE 10
#define CAUGHT_UP 100
#define OPERATIONS 120

static int version;

/* What makes the program as large as an NCCL. */
const char ballast[5 << 20] = {1};

ncclResult_t ncclGetVersion(int *result) {
  *result = version;
  return ncclSuccess;
}

static void ignore_log(ncclDebugLogLevel level, unsigned long subsystems, const char *file, int line,
                       const char *format, ...) {
  (void)level, (void)subsystems, (void)file, (void)line, (void)format;
}

/* The channel of the second send starts long after that of the first has ended. */
static void send_unevenly(const struct profiler *p, void *context) {
  struct operation o = {"Send", 0, 256, "ncclFloat32", NULL, NULL, 1};
  void *group = profiler_start_parent(p, context, ncclProfileGroup);
  void *sends[] = {profiler_start_operation(p, context, group, &o), profiler_start_operation(p, context, group, &o)};
  profiler_stop(p, sends[0]);
  profiler_stop(p, sends[1]);
  profiler_stop(p, group);
  if (!(p->mask & ncclProfileKernelCh)) return;
  profiler_execute(p, context, sends[0], 1, 1000000000, 10000);
  usleep(150000);
  profiler_execute(p, context, sends[1], 1, 1150000000, 10000);
}

int main(int argc, char **argv) {
  struct profiler p;
  void *context;
  EXPECT(argc == 3 && profiler_open(&p, argv[1], 5) == NULL);
  version = atoi(argv[2]);
  EXPECT(profiler_init(&p, &context, 1, 1, 2, 1, ignore_log) == ncclSuccess);
  for (uint64_t n = 0; n < OPERATIONS; n++) {
    struct operation o = {"AllReduce", n, 256, "ncclFloat32", "RING", "LL", 1};
    void *operation = profiler_enqueue(&p, context, &o);
    uint64_t stamped_by = n >= FIRST_LATE && n + SLOTS < CAUGHT_UP ? n + SLOTS : n;
    if (p.mask & ncclProfileKernelCh)
      profiler_execute(&p, context, operation, 1, 1000000 * (stamped_by + 1), 1000 * (stamped_by + 1));
  }
  send_unevenly(&p, context);
  return p.v5->finalize(context);
}
