/* nccltune-host stands in for NCCL, because a Go program cannot load a second
 * Go runtime. It reads one command a line, and answers each with any number of
 * "log LEVEL TEXT" lines and then "ok ..." or "error TEXT":
 *
 *   load NEWEST_VERSION PATH                       ok VERSION NAME
 *   init COMM_ID NODES RANKS                       ok RESULT HANDLE
 *   call HANDLE COLL BYTES PIPE_OPS REG_BUFF COSTS ok RESULT CHANNELS COSTS
 *   finalize HANDLE                                ok RESULT
 *   setenv NAME=VALUE                              ok
 *
 * COSTS is the 21 cells of the table. The Go package internal/host speaks this;
 * it is no interface for other programs. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tuner.h"

#define MAX_COMMUNICATORS 4096

static struct tuner tuner;
static struct {
  bool open;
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

/* Each command prints its "ok" and returns NULL, or returns what is wrong. */

static const char *load(char *arguments) {
  char *path;
  int newest = (int)strtol(arguments, &path, 10);
  if (tuner.library || *path != ' ') return "load takes a version and a path, once";
  const char *failure = tuner_open(&tuner, path + 1, newest);
  if (!failure) printf("ok %d %s\n", tuner.version, tuner.name);
  return failure;
}

static const char *init(char *arguments) {
  uint64_t id;
  size_t nodes, ranks;
  if (!tuner.library || sscanf(arguments, "%" SCNu64 " %zu %zu", &id, &nodes, &ranks) != 3)
    return "init takes an id, nodes and ranks, after load";
  int handle = 0;
  while (handle < MAX_COMMUNICATORS && communicators[handle].open) handle++;
  if (handle == MAX_COMMUNICATORS) return "too many communicators";
  ncclResult_t result = tuner_init(&tuner, &communicators[handle].context, id, nodes, ranks, print_log);
  communicators[handle].open = result == ncclSuccess;
  printf("ok %d %d\n", result, handle);
  return NULL;
}

/* Reads a handle and moves past it; -1 if it names no open communicator. */
static int take_handle(char **arguments) {
  long handle = strtol(*arguments, arguments, 10);
  return handle >= 0 && handle < MAX_COMMUNICATORS && communicators[handle].open ? (int)handle : -1;
}

static const char *call(char *arguments) {
  int handle = take_handle(&arguments), used;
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
  printf("ok %d %d", result, q.channels);
  for (int cell = 0; cell < NUM_CELLS; cell++) printf(" %.9g", q.costs[cell]);
  putchar('\n');
  return NULL;
}

static const char *finalize(char *arguments) {
  int handle = take_handle(&arguments);
  if (handle < 0) return "finalize takes a handle";
  communicators[handle].open = false;
  printf("ok %d\n", tuner_finalize(&tuner, communicators[handle].context));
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
  } commands[] = {{"load", load}, {"init", init}, {"call", call}, {"finalize", finalize}, {"setenv", set_variable}};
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
