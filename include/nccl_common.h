/* What NCCL's plugin interfaces share. `make test-nccl` checks every size,
 * offset and value in these headers against real builds of NCCL. */
#ifndef NCCLTUNE_NCCL_COMMON_H
#define NCCLTUNE_NCCL_COMMON_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
  ncclSuccess = 0,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidUsage = 5,
} ncclResult_t;

/* The collectives that reach a tuner. NCCL has more. */
typedef enum {
  ncclFuncBroadcast = 0,
  ncclFuncReduce = 1,
  ncclFuncAllGather = 2,
  ncclFuncReduceScatter = 3,
  ncclFuncAllReduce = 4,
} ncclFunc_t;
#define NCCL_NUM_FUNCTIONS 5

typedef enum {
  NCCL_LOG_WARN = 2,
  NCCL_LOG_INFO = 3,
} ncclDebugLogLevel;

/* NCCL_DEBUG=INFO shows INIT unless NCCL_DEBUG_SUBSYS says otherwise. */
typedef enum {
  NCCL_INIT = 0x1,
  NCCL_TUNING = 0x40,
} ncclDebugLogSubSys;

typedef void (*ncclDebugLogger_t)(ncclDebugLogLevel level, unsigned long subsystems, const char *file, int line,
                                  const char *format, ...);

#endif
