#define _GNU_SOURCE
#include "script.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api.h"

char *path_in(const char *folder, const char *name) {
  char *path;
  if (asprintf(&path, "%s/%s", folder, name) < 0) fail("out of memory");
  return path;
}

bool refresh(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing) return errno != ENOENT;
  closedir(listing);
  return true;
}

static FILE *file;

#define READ(count, ...) \
  if (fscanf(file, __VA_ARGS__) != count) fail("the script is cut short, or of another release of nccltune")

/* A text is its length, a space and its bytes, so that a path may hold anything. */
static char *read_text(void) {
  size_t length;
  READ(1, "%zu", &length);
  char *text = allocate(length + 1);
  if (fread(text, 1, length + 1, file) != length + 1) fail("the script is cut short");
  return length ? text + 1 : NULL;
}

struct script read_script(const char *folder) {
  struct script s = {.folder = folder};
  file = fopen(path_in(folder, "script"), "re");
  if (!file) fail("%s: %m: every node must see the folder of --dir at the same path", path_in(folder, "script"));
  int grouped;
  READ(8, "nccltune-bench 1 %d %d %d %d %d %d %d %d", &s.ranks, &s.spawn, &s.graphs, &s.start_seconds, &s.step_seconds,
       &grouped, &s.candidate_count, &s.step_count);
  s.nccl = read_text();
  s.plugin = read_text();
  s.switcher = read_text();
  if (grouped) s.groups = allocate((size_t)s.ranks * sizeof *s.groups);
  for (int rank = 0; grouped && rank < s.ranks; rank++) READ(1, "%d", &s.groups[rank]);
  s.candidates = allocate((size_t)s.candidate_count * sizeof *s.candidates);
  for (struct candidate *c = s.candidates; c < s.candidates + s.candidate_count; c++)
    READ(3, "%d %d %d", &c->algorithm, &c->protocol, &c->channels);
  s.steps = allocate((size_t)s.step_count * sizeof *s.steps);
  for (struct step *t = s.steps; t < s.steps + s.step_count; t++)
    READ(7, "%d %zu %d %d %d %d %d", &t->collective, &t->bytes, &t->datatype, &t->candidate, &t->calls, &t->in_place,
         &t->check);
  fclose(file);
  return s;
}
