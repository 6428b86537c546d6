/* The address ranges that CUDA has handed out. GPU memory is pages of the host,
 * which cost nothing until they are touched. */
#ifndef NOGPU_RANGES_H
#define NOGPU_RANGES_H

#include "nogpu.h"

enum range_kind { ALLOCATION, MAPPING };
#define HOST (-1)

struct range {
  char *base; /* NULL for no range */
  size_t size;
  int gpu;             /* or HOST */
  struct block *block; /* what a MAPPING shows */
};

void range_add(enum range_kind kind, struct range range);
struct range range_find(enum range_kind kind, const void *address);
struct range range_remove(enum range_kind kind, const void *address);

int allocate(void **base, size_t size, int gpu);
int release(void *base);

#endif
