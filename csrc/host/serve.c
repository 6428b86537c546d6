/* nccltune-host stands in for NCCL, because a Go program cannot load a second
 * Go runtime. It reads one command a line, and answers each with any number of
 * "log LEVEL TEXT" lines and then "ok ..." or "error TEXT":
 *
 *   load NEWEST_VERSION PATH                       ok VERSION NAME
 *   where -                                        ok PATH
 *   init COMM_ID NODES RANKS                       ok RESULT HANDLE
 *   call HANDLE COLL BYTES PIPE_OPS REG_BUFF COSTS ok RESULT CHANNELS COSTS
 *   finalize HANDLE                                ok RESULT
 *   setenv NAME=VALUE                              ok
 *   load-profiler NEWEST_VERSION PATH              ok VERSION
 *   init-profiler COMM_ID NODES RANKS RANK         ok RESULT HANDLE
 *   play HANDLE FUNCTION SEQUENCE BYTES ALGORITHM PROTOCOL CHANNELS START_NS DURATION_NS
 *                                                  ok
 *
 * COSTS is the 21 cells of the table. The Go package internal/host speaks this;
 * it is no interface for other programs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "profiler.h"
#include "tuner.h"

#define MAX_COMMUNICATORS 4096

static struct tuner tuner;
static struct profiler profiler;

enum half { CLOSED, TUNER, PROFILER };
static struct {
  enum half half;
  void *context;
} communicators[MAX_COMMUNICATORS];

__attribute__((format(printf, 5, 6))) static void print_log(ncclDebugLogLevel level, unsigned long subsystems,
                                                            const char *file, int line, const char *format, ...) {
  (void)subsystems, (void)file, (void)line;
  char text[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  for (char *c = text; (c = strpbrk(c, "\r\n"));) *c = ' ';
  printf("log %d %s\n", level, text);
}

static int free_handle(void) {
  for (int handle = 0; handle < MAX_COMMUNICATORS; handle++)
    if (communicators[handle].half == CLOSED) return handle;
  return -1;
}

/* Each command prints its "ok" and returns NULL, or returns what is wrong. */

static const char *load(char *arguments) {
  char *path;
  int newest = (int)strtol(arguments, &path, 10);
  if (tuner.library || *path != ' ') return "load takes a version and a path, once";
  const char *failure = tuner_open(&tuner, path + 1, newest);
  if (!failure) printf("ok %d %s\n", tuner.version, tuner.name);
  return failure;
}

static const char *where(char *arguments) {
  (void)arguments;
  Dl_info info;
  if (!tuner.library || !dladdr(tuner.symbol, &info)) return "where comes after load";
  printf("ok %s\n", info.dli_fname);
  return NULL;
}

static const char *init(char *arguments) {
  uint64_t id;
  size_t nodes, ranks;
  if (!tuner.library || sscanf(arguments, "%" SCNu64 " %zu %zu", &id, &nodes, &ranks) != 3)
    return "init takes an id, nodes and ranks, after load";
  int handle = free_handle();
  if (handle < 0) return "too many communicators";
  ncclResult_t result = tuner_init(&tuner, &communicators[handle].context, id, nodes, ranks, print_log);
  communicators[handle].half = result == ncclSuccess ? TUNER : CLOSED;
  printf("ok %d %d\n", result, handle);
  return NULL;
}

/* Reads a handle and moves past it; -1 if it names no open communicator of those halves. */
static int take_handle(char **arguments, unsigned halves) {
  long handle = strtol(*arguments, arguments, 10);
  return handle >= 0 && handle < MAX_COMMUNICATORS && (communicators[handle].half & halves) ? (int)handle : -1;
}

static const char *call(char *arguments) {
  int handle = take_handle(&arguments, TUNER), used;
  struct query q;
  if (handle < 0 || sscanf(arguments, "%d %zu %d %d%n", &q.collective, &q.bytes, &q.pipe_ops, &q.reg_buff, &used) != 4)
    return "call takes a handle, a collective, bytes, pipeOps, regBuff and costs";
  arguments += used;
  for (int cell = 0; cell < NUM_CELLS; cell++) {
    char *start = arguments;
    q.costs[cell] = strtof(start, &arguments);
    if (arguments == start) return "call takes 21 costs";
  }
  ncclResult_t result = tuner_ask(&tuner, communicators[handle].context, &q);
  flockfile(stdout); /* the plugin may log from a thread of its own */
  printf("ok %d %d", result, q.channels);
  for (int cell = 0; cell < NUM_CELLS; cell++) printf(" %.9g", q.costs[cell]);
  putchar('\n');
  funlockfile(stdout);
  return NULL;
}

static const char *finalize(char *arguments) {
  int handle = take_handle(&arguments, TUNER | PROFILER);
  if (handle < 0) return "finalize takes a handle";
  void *context = communicators[handle].context;
  ncclResult_t result = ncclSuccess;
  if (communicators[handle].half == TUNER)
    result = tuner_finalize(&tuner, context);
  else if (context)
    result = profiler.v5->finalize(context);
  communicators[handle].half = CLOSED;
  printf("ok %d\n", result);
  return NULL;
}

static const char *load_profiler(char *arguments) {
  char *path;
  int newest = (int)strtol(arguments, &path, 10);
  if (profiler.symbol || *path != ' ') return "load-profiler takes a version and a path, once";
  const char *failure = profiler_open(&profiler, path + 1, newest);
  if (!failure) printf("ok %d\n", profiler.version);
  return failure;
}

static const char *init_profiler(char *arguments) {
  uint64_t id;
  int nodes, ranks, rank, handle = free_handle();
  if (!profiler.symbol || sscanf(arguments, "%" SCNu64 " %d %d %d", &id, &nodes, &ranks, &rank) != 4)
    return "init-profiler takes an id, nodes, ranks and a rank, after load-profiler";
  if (handle < 0) return "too many communicators";
  ncclResult_t result = profiler_init(&profiler, &communicators[handle].context, id, nodes, ranks, rank, print_log);
  communicators[handle].half = result == ncclSuccess ? PROFILER : CLOSED;
  printf("ok %d %d\n", result, handle);
  return NULL;
}

static const char *play(char *arguments) {
  int handle = take_handle(&arguments, PROFILER);
  char function[32], algorithm[32], protocol[32];
  struct operation o = {.function = function, .datatype = "ncclInt8", .algorithm = algorithm, .protocol = protocol};
  uint64_t start, duration;
  if (handle < 0 || sscanf(arguments, "%31s %" SCNu64 " %zu %31s %31s %d %" SCNu64 " %" SCNu64, function, &o.sequence,
                           &o.count, algorithm, protocol, &o.channels, &start, &duration) != 8)
    return "play takes a handle, a function, a sequence number, bytes, a setting, a start and a duration";
  void *context = communicators[handle].context;
  if (profiler.mask & ncclProfileKernelCh)
    profiler_execute(&profiler, context, profiler_enqueue(&profiler, context, &o), o.channels, start, duration);
  puts("ok");
  return NULL;
}

static const char *set_variable(char *arguments) {
  const char *name = strsep(&arguments, "=");
  if (!arguments || setenv(name, arguments, 1) != 0) return "setenv takes NAME=VALUE";
  puts("ok");
  return NULL;
}

static const char *run(char *line) {
  static const struct {
    const char *name;
    const char *(*run)(char *arguments);
  } commands[] = {{"load", load},
                  {"where", where},
                  {"init", init},
                  {"call", call},
                  {"finalize", finalize},
                  {"setenv", set_variable},
                  {"load-profiler", load_profiler},
                  {"init-profiler", init_profiler},
                  {"play", play}};
  const char *name = strsep(&line, " ");
  for (size_t i = 0; line && i < sizeof commands / sizeof *commands; i++)
    if (strcmp(name, commands[i].name) == 0) return commands[i].run(line);
  return "unknown command";
}

/* Like many jobs, it exits without finalizing what is still open. */
int main(void) {
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) {
    line[strcspn(line, "\n")] = '\0';
    const char *failure = run(line);
    if (failure) printf("error %s\n", failure);
    fflush(stdout);
  }
  free(line);
  return 0;
}
