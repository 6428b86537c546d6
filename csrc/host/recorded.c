/* Host processes that put the recorder and the profiler under strain. Each
 * scenario exits 0 and prints the plugin's log; the tests read what it recorded.
 *
 *   recorded NAME LIBRARY PROFILER_VERSION */
#define _GNU_SOURCE
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"
#include "profiler.h"
#include "tuner.h"

static struct tuner tuner;
static struct profiler profiler;

__attribute__((format(printf, 5, 6))) static void print_log(ncclDebugLogLevel level, unsigned long subsystems,
                                                            const char *file, int line, const char *format, ...) {
  (void)subsystems, (void)file, (void)line;
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "%s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
}

static void *open_tuner(uint64_t id) {
  void *context;
  EXPECT(tuner_init(&tuner, &context, id, 1, 8, print_log) == ncclSuccess);
  return context;
}

static void *open_profiler(uint64_t id) {
  void *context;
  EXPECT(profiler_init(&profiler, &context, id, 1, 8, 0, print_log) == ncclSuccess && context);
  return context;
}

/* The calls have the sizes from `first` on. */
static void call(void *context, size_t first, size_t count) {
  for (size_t bytes = first; bytes < first + count; bytes++) {
    struct query q = plain_all_reduce(bytes);
    EXPECT(tuner_ask(&tuner, context, &q) == ncclSuccess);
  }
}

static struct operation all_reduce(uint64_t sequence, int channels) {
  return (struct operation){"AllReduce", sequence, 256, "ncclFloat32", "RING", "LL128", channels};
}

enum { COMMUNICATORS = 4, ROUNDS = 4, OPERATIONS = 500 };

/* What a launching thread shares with its proxy thread. */
struct launches {
  void *context;
  void *handles[OPERATIONS];
  int enqueued;
};

static void *proxy(void *shared) {
  struct launches *l = shared;
  for (int i = 0; i < OPERATIONS; i++) {
    while (__atomic_load_n(&l->enqueued, __ATOMIC_ACQUIRE) <= i) sched_yield();
    profiler_execute(&profiler, l->context, l->handles[i], 1 + i % 8, 5000, 1000 * (uint64_t)(i + 1));
  }
  return NULL;
}

/* As in NCCL, the proxy learns of an operation before its enqueuing has ended. */
static void *launch(void *number) {
  for (uint64_t round = 0; round < ROUNDS; round++) {
    uint64_t id = (uintptr_t)number * ROUNDS + round;
    struct launches l = {.context = open_profiler(id)};
    void *context = open_tuner(id);
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, proxy, &l) == 0);
    for (int i = 0; i < OPERATIONS; i++) {
      call(context, (size_t)i, 1);
      struct operation o = all_reduce((uint64_t)i, 1 + i % 8);
      if (i % 5 == 4) o.channels = 0;
      l.handles[i] = profiler_start_operation(&profiler, l.context, NULL, &o);
      __atomic_store_n(&l.enqueued, i + 1, __ATOMIC_RELEASE);
      if (i % 50 == 0) usleep(100);
      profiler_stop(&profiler, l.handles[i]);
    }
    pthread_join(thread, NULL);
    tuner_finalize(&tuner, context);
    profiler.v5->finalize(l.context);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[COMMUNICATORS];
  for (uintptr_t i = 0; i < COMMUNICATORS; i++) EXPECT(pthread_create(&all[i], NULL, launch, (void *)i) == 0);
  for (int i = 0; i < COMMUNICATORS; i++) pthread_join(all[i], NULL);
}

/* Contexts that are open at exit, as a job's often are, and are no leak. */
static void *volatile kept[4];

static void orders(void) {
  const struct profiler *p = &profiler;
  void *c = kept[0] = open_profiler(1);
  EXPECT(p->mask == (ncclProfileColl | ncclProfileP2p | ncclProfileKernelCh));
  EXPECT(profiler_start_parent(p, c, ncclProfileGroup) != NULL);
  EXPECT(profiler_start_parent(p, c, ncclProfileCollApi) == NULL);
  EXPECT(profiler_start_parent(p, NULL, ncclProfileGroup) == NULL);
  EXPECT(profiler_start_channel(p, c, NULL, 0, 1) == NULL);

  /* The channels finish before the enqueuing does. */
  struct operation o = all_reduce(0, 2);
  void *early = profiler_start_operation(p, c, NULL, &o);
  profiler_execute(p, c, early, 2, 100, 1000);
  profiler_stop(p, early);
  EXPECT(profiler_start_channel(p, c, early, 0, 1) == NULL);

  /* Two are in flight, and one's channels run one after the other. */
  void *first = profiler_enqueue(p, c, &(struct operation){"AllGather", 0, 100, "ncclInt8", "PAT", "SIMPLE", 2});
  void *second = profiler_enqueue(p, c, &(struct operation){"ReduceScatter", 0, 100, "ncclBfloat16", "RING", "LL", 1});
  profiler_execute(p, c, first, 1, 1000, 500);
  profiler_execute(p, c, second, 1, 1200, 3000);
  profiler_execute(p, c, first, 1, 2500, 500);

  /* The transfers of one launch, and then of another, of which a channel stays silent. */
  void *transfers[4];
  for (int i = 0; i < 4; i++)
    transfers[i] = profiler_start_operation(
        p, c, NULL, &(struct operation){i % 2 ? "Recv" : "Send", 0, 10, "ncclInt32", NULL, NULL, 1});
  for (int i = 0; i < 4; i++) profiler_stop(p, transfers[i]);
  void *lone = profiler_enqueue(p, c, &(struct operation){"Send", 0, 7, "Unknown", NULL, NULL, 2});
  for (int i = 0; i < 4; i++) profiler_execute(p, c, transfers[i], 1, 100 + 500 * (uint64_t)i, 2500);
  profiler_execute(p, c, lone, 1, 100, 5000);

  /* No channel count is named. */
  o = (struct operation){"AllReduce", 1, 1, "ncclFloat8e4m3", "COLLNET_DIRECT", "SIMPLE", 0};
  profiler_execute(p, c, profiler_enqueue(p, c, &o), 3, 100, 6000);

  /* One is aborted half way, one has its end overwritten, and one is in words of a later release. */
  o = all_reduce(2, 2);
  profiler_execute(p, c, profiler_enqueue(p, c, &o), 1, 100, 7000);
  o = all_reduce(3, 1);
  profiler_stop_channel(p, profiler_start_channel(p, c, profiler_enqueue(p, c, &o), 0, 900), 800);
  profiler_execute(p, c, profiler_enqueue(p, c, &(struct operation){"Reduce", 0, 5, NULL, NULL, "NEW", 1}), 1, 0, 8000);
  EXPECT(profiler_enqueue(p, c, &(struct operation){"PutSignal", 0, 5, "ncclInt8", NULL, NULL, 1}) == NULL);
  if (p->version == 5) p->v5->finalize(c); /* else exit has to do it */
}

/* More operations never finish than the pool holds, and their events come late. */
static void stragglers(void) {
  void *c = open_profiler(1);
  struct operation o = all_reduce(0, 1);
  void *oldest = profiler_enqueue(&profiler, c, &o), *newest = NULL;
  for (o.sequence = 1; o.sequence <= 1 << 15; o.sequence++) newest = profiler_enqueue(&profiler, c, &o);
  profiler_execute(&profiler, c, oldest, 1, 100, 999000);
  profiler_execute(&profiler, c, newest, 1, 100, 1000);
  profiler.v5->finalize(c);
}

static void forks(void) {
#ifdef __SANITIZE_ADDRESS__ /* whose own locks a starting thread holds, and a child then waits for */
  tuner_finalize(&tuner, open_tuner(1));
#endif
  void *context = kept[0] = open_tuner(1), *timed = kept[1] = open_profiler(1);
  struct operation o = all_reduce(0, 1);
  profiler_enqueue(&profiler, timed, &o);
  for (int i = 0; i < 6; i++) {
    call(context, 100 * (size_t)i, 100);
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      if (i == 1) call(context, 0, 1), tuner_finalize(&tuner, context), profiler.v5->finalize(timed);
      if (i == 2) call(kept[2] = open_tuner(2), 7000, 1), kept[3] = open_profiler(2);
      exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
}

/* The limit makes writes fail part way, as a full disk does, and raises SIGXFSZ too. */
static void full_disk(void) {
  EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){5000, 5000}) == 0);
  for (int round = 0; round < 3; round++) {
    void *context = open_tuner(1);
    call(context, 1000, 1000);
    tuner_finalize(&tuner, context);
  }
}

/* It waits for its input to end, so that the test can free the writer or kill it. */
static void wait_after(size_t calls) {
  void *context = open_tuner(1);
  call(context, 0, calls);
  dprintf(STDOUT_FILENO, "done\n");
  while (getchar() != EOF) continue;
  tuner_finalize(&tuner, context);
}

static void flood(void) { wait_after(600000); }

static void linger(void) {
  void *c = open_profiler(1);
  struct operation o = all_reduce(0, 0);
  profiler_execute(&profiler, c, profiler_enqueue(&profiler, c, &o), 2, 100, 1000);
  wait_after(1000);
}

static void *call_for_ever(void *context) {
  for (;;) call(context, 0, 10), usleep(50);
  return NULL;
}

static void *late_context;
static void call_late(void) { call(late_context, 7000, 1); }

static off_t size_of_calls(const char *pattern) {
  glob_t found;
  struct stat status;
  if (glob(pattern, 0, NULL, &found) != 0 || stat(found.gl_pathv[0], &status) != 0) _exit(3);
  globfree(&found);
  return status.st_size;
}

/* Streams are flushed after the destructors, as the last thing before the
 * process ends. A write that is under way then would be cut short. */
static ssize_t expect_no_more_writes(void *pattern, const char *text, size_t length) {
  (void)text;
  off_t before = size_of_calls(pattern);
  usleep(60000);
  if (size_of_calls(pattern) != before) _exit(4);
  return (ssize_t)length;
}

static void busy_exit(void) {
  static char here[PATH_MAX], pattern[2 * PATH_MAX];
  const char *folder = getenv("NCCL_TUNER_LOG_DIR");
  EXPECT(folder && getcwd(here, sizeof here));
  snprintf(pattern, sizeof pattern, "%s/%s/calls_*", folder[0] == '/' ? "" : here, folder);
  FILE *last = fopencookie(pattern, "w", (cookie_io_functions_t){.write = expect_no_more_writes});
  EXPECT(last && fputc('.', last) != EOF);
  atexit(call_late);
  late_context = open_tuner(1);
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, call_for_ever, open_tuner(2)) == 0);
  pthread_detach(thread);
  EXPECT(chdir("/") == 0);
  usleep(30000);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {{"threads", threads},     {"orders", orders}, {"stragglers", stragglers}, {"forks", forks},
                   {"full-disk", full_disk}, {"flood", flood},   {"linger", linger},         {"busy-exit", busy_exit}};
  for (size_t i = 0; argc == 4 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    EXPECT(tuner_open(&tuner, argv[2], 6) == NULL && profiler_open(&profiler, argv[2], atoi(argv[3])) == NULL);
    scenarios[i].run();
    return 0;
  }
  fputs("usage: recorded NAME LIBRARY PROFILER_VERSION\n", stderr);
  return 2;
}
