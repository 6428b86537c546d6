/* What a launch is to do, from the file "script" in its folder. The Go package
 * internal/format/benchfile writes it, reads the results, and describes both. */
#ifndef NCCLTUNE_BENCH_SCRIPT_H
#define NCCLTUNE_BENCH_SCRIPT_H

#include <stdbool.h>
#include <stddef.h>

/* NCCL's ncclFunc_t. */
enum collective { BROADCAST, REDUCE, ALL_GATHER, REDUCE_SCATTER, ALL_REDUCE, SEND_RECEIVE, ALL_TO_ALL = 8 };

struct step {
  int collective;
  size_t bytes;
  int datatype;
  int candidate;
  int calls;
  int in_place, check;
};

/* What a candidate's rules ask for: -1 and 0 leave the choice to NCCL. */
struct candidate {
  int algorithm, protocol, channels;
};

struct script {
  const char *folder;
  char *nccl;
  char *plugin, *switcher; /* NULL if the launch switches nothing */
  int ranks;
  int spawn; /* whether to start the ranks, for want of a launcher */
  int graphs;
  int start_seconds, step_seconds;
  int *groups; /* of each rank; or NULL */
  struct candidate *candidates;
  int candidate_count;
  struct step *steps;
  int step_count;
};

struct script read_script(const char *folder);

/* A path in the launch's folder. It is never freed. */
char *path_in(const char *folder, const char *name);

/* NFS remembers that a file is absent until its folder is opened again. Returns false if the folder is gone. */
bool refresh(const char *folder);

#endif
