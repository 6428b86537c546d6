/* Reads the file of "name value" lines that nccl-nogpu leaves in the folder of a run. */
#define _GNU_SOURCE
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nogpu.h"

static struct line {
  const char *name;
  const char *value;
  struct line *next;
} *lines;

void die(const char *format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "nccl-nogpu: %s\n", text);
  _exit(70);
}

void *zeroed(size_t size) {
  void *memory = calloc(1, size);
  if (!memory) die("out of memory");
  return memory;
}

const char *run_folder(void) {
  const char *folder = getenv("NOGPU_RUN");
  if (!folder) die("NOGPU_RUN is not set: start the command with nccl-nogpu, and pass its variables on");
  return folder;
}

static void read_lines(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/settings", run_folder());
  FILE *file = fopen(path, "re");
  if (!file) die("%s: %m: a process cannot outlive its nccl-nogpu", path);
  char *name, *value;
  while (fscanf(file, "%ms %m[^\n]", &name, &value) == 2) {
    struct line *line = zeroed(sizeof *line);
    *line = (struct line){name, value, lines};
    lines = line;
  }
  fclose(file);
}

static const struct line *all_lines(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_lines);
  return lines;
}

const char *setting_text(const char *name) {
  for (const struct line *line = all_lines(); line; line = line->next)
    if (strcmp(line->name, name) == 0) return line->value;
  die("no setting %s: the stand-in's two halves are of different builds; run make", name);
}

long setting(const char *name) { return atol(setting_text(name)); }

void each_setting(const char *name, void (*visit)(const char *value)) {
  for (const struct line *line = all_lines(); line; line = line->next)
    if (strcmp(line->name, name) == 0) visit(line->value);
}
