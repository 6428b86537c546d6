/* The rank that a launcher gave this process, or an empty text. */
#ifndef NCCLTUNE_LAUNCHER_H
#define NCCLTUNE_LAUNCHER_H

#include <string.h>

#include "variable.h"

/* torchrun's RANK counts processes where srun's or mpirun's would count nodes,
 * but a RANK with no LOCAL_RANK beside it may be a scheduler's number of the node.
 * nccl.Launchers is the same list in Go, and a test holds the two equal. */
static inline const char *launcher_rank(void) {
  static const char *const names[] = {"RANK",     "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "RANK", "PMIX_RANK",
                                      "PMI_RANK", "SLURM_PROCID"};
  for (size_t i = is_set("LOCAL_RANK") ? 0 : 1; i < sizeof names / sizeof *names; i++) {
    const char *value = variable(names[i]);
    size_t digits = strspn(value, "0123456789");
    if (digits > 0 && digits < 10 && !value[digits]) return value;
  }
  return "";
}

#endif
