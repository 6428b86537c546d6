/* What the NCCL that loaded this library is known to do wrong, or otherwise. NCCL tells a
 * plugin nothing of its release, so it is found from the logger's address. */
#ifndef NCCLTUNE_RELEASE_H
#define NCCLTUNE_RELEASE_H

#include <stdbool.h>

#include "nccl_common.h"

/* All false for a host that is not NCCL, such as doctor's. */
struct release {
  bool is_nccl;
  /* From 2.29.2 a broadcast loses its profiler mask, unless NCCL_ALLGATHERV_ENABLE is 0. NCCL then waits
   * for timestamps that no kernel writes: ncclCommDestroy hangs, or freed memory is read. */
  bool loses_broadcasts;
  /* From 2.29.2 and before 2.32.3, a group of broadcasts with several roots is shown to the tuner as an
   * all-gather, and its channel count is used uncapped. */
  bool overruns_channels;
  /* Before 2.32.3 the host fails to count some of the kernel's works, and reads the timestamps of
   * others from then on. */
  bool miscounts_works;
  /* 2.29.2 and 2.29.3 may ask the tuner twice for one collective, with equal arguments. */
  bool asks_twice;
  /* From 2.31 the lowest cost among the offered cells wins, even a negative one, and the last of
   * equals. Before, it is the first of the lowest among all that are not negative. */
  bool ranks_its_offers;
};

/* old_interface says that NCCL took an interface of before 2.28. */
struct release find_release(ncclDebugLogger_t log, bool old_interface);

#endif
