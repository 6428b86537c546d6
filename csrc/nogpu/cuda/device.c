/* The GPUs of a node, as CUDA's runtime and driver describe them. A context is a GPU's number plus one. */
#include <stdio.h>
#include <string.h>

#include "nogpu.h"

#define CUDA_VERSION 12090
#define MULTIPROCESSORS 132
#define UUID_BYTES 16

static __thread int current;

int current_gpu(void) { return current; }

/* The machine package lays out the topology file with the same numbers. */
static int bus_of(int gpu) { return 0x10 + 4 * gpu; }

int gpu_at(const char *bus_id) {
  unsigned bus;
  if (sscanf(bus_id, "%*x:%x", &bus) != 1) return -1;
  for (int gpu = 0; gpu < setting("gpus"); gpu++)
    if ((int)bus == bus_of(gpu)) return gpu;
  return -1;
}

EXPORT int cudaGetDeviceCount(int *count) {
  *count = (int)setting("gpus");
  return SUCCESS;
}
ALIAS(cuDeviceGetCount, cudaGetDeviceCount)

EXPORT int cuDeviceGet(int *device, int gpu) {
  if (gpu < 0 || gpu >= setting("gpus")) return INVALID_DEVICE;
  *device = gpu;
  return SUCCESS;
}

EXPORT int cudaSetDevice(int gpu) { return cuDeviceGet(&current, gpu); }

EXPORT int cudaGetDevice(int *gpu) {
  *gpu = current;
  return SUCCESS;
}
ALIAS(cuCtxGetDevice, cudaGetDevice)

EXPORT int cuDevicePrimaryCtxRetain(intptr_t *context, int gpu) {
  *context = gpu + 1;
  return SUCCESS;
}

EXPORT int cuCtxGetCurrent(intptr_t *context) { return cuDevicePrimaryCtxRetain(context, current); }
EXPORT int cuCtxSetCurrent(intptr_t context) { return context ? cudaSetDevice((int)context - 1) : SUCCESS; }

EXPORT int cuDevicePrimaryCtxGetState(int gpu, unsigned *flags, int *active) {
  (void)gpu;
  *flags = 0;
  *active = true;
  return SUCCESS;
}

EXPORT int cudaDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return SUCCESS;
}
ALIAS(cudaRuntimeGetVersion, cudaDriverGetVersion)
ALIAS(cuDriverGetVersion, cudaDriverGetVersion)

enum attribute {
  MULTIPROCESSOR_COUNT = 16,
  COMPUTE_CAPABILITY_MAJOR = 75,
  COMPUTE_CAPABILITY_MINOR = 76,
  MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED = 102,
  GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED = 110,
  GPU_DIRECT_RDMA_SUPPORTED = 116,
  HANDLE_TYPE_FABRIC_SUPPORTED = 128,
  MULTICAST_SUPPORTED = 132,
};

static int attribute(enum attribute which) {
  switch (which) {
    case MULTIPROCESSOR_COUNT:
      return MULTIPROCESSORS;
    case COMPUTE_CAPABILITY_MAJOR:
      return (int)setting("capability") / 10;
    case COMPUTE_CAPABILITY_MINOR:
      return (int)setting("capability") % 10;
    case MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return 227 << 10;
    case VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case GPU_DIRECT_RDMA_SUPPORTED:
      return true;
    case HANDLE_TYPE_FABRIC_SUPPORTED:
      return setting("hosts_per_nvlink_domain") > 1;
    case MULTICAST_SUPPORTED:
      return (int)setting("nvswitch");
  }
  return 0;
}

EXPORT int cudaDeviceGetAttribute(int *value, enum attribute which) {
  *value = attribute(which);
  return SUCCESS;
}
ALIAS(cuDeviceGetAttribute, cudaDeviceGetAttribute)

EXPORT int cudaDeviceGetPCIBusId(char *id, int size, int gpu) {
  snprintf(id, (size_t)size, "0000:%02X:00.0", bus_of(gpu));
  return SUCCESS;
}
ALIAS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)

EXPORT int cudaDeviceGetByPCIBusId(int *gpu, const char *id) { return cuDeviceGet(gpu, gpu_at(id)); }

EXPORT int cudaDeviceCanAccessPeer(int *can) {
  *can = (int)setting("peer_access");
  return SUCCESS;
}

EXPORT int cuDeviceGetName(char *name, int size) {
  snprintf(name, (size_t)size, "%s", setting_text("name"));
  return SUCCESS;
}

EXPORT int cuDeviceGetUuid(char *uuid, int gpu) {
  memset(uuid, 0, UUID_BYTES);
  uuid[0] = (char)(gpu + 1);
  const char *name = node_name();
  for (size_t i = 0; name[i]; i++) uuid[1 + i % (UUID_BYTES - 1)] ^= name[i];
  return SUCCESS;
}

#define PROPERTY(type, name) ((type *)(properties + setting("cudaDeviceProp." name)))

/* The struct has only grown, so what the oldest supported CUDA has is safe to fill. */
EXPORT int cudaGetDeviceProperties(char *properties, int gpu) {
  const size_t size_in_cuda_11 = 728;
  memset(properties, 0, size_in_cuda_11);
  cuDeviceGetName(PROPERTY(char, "name"), 256);
  cuDeviceGetUuid(PROPERTY(char, "uuid"), gpu);
  *PROPERTY(size_t, "totalGlobalMem") = (size_t)setting("memory");
  *PROPERTY(int, "warpSize") = 32;
  *PROPERTY(int, "maxThreadsPerBlock") = 1024;
  *PROPERTY(int, "maxThreadsPerMultiProcessor") = 2048;
  *PROPERTY(int, "major") = attribute(COMPUTE_CAPABILITY_MAJOR);
  *PROPERTY(int, "minor") = attribute(COMPUTE_CAPABILITY_MINOR);
  *PROPERTY(int, "multiProcessorCount") = MULTIPROCESSORS;
  *PROPERTY(int, "pciBusID") = bus_of(gpu);
  return SUCCESS;
}
ALIAS(cudaGetDeviceProperties_v2, cudaGetDeviceProperties)

EXPORT const char *cudaGetErrorString(int error) {
  return error == SUCCESS ? "no error" : error == OUT_OF_MEMORY ? "out of memory" : "refused by nccl-nogpu";
}

EXPORT int cuGetErrorString(int error, const char **text) {
  *text = cudaGetErrorString(error);
  return SUCCESS;
}
ALIAS(cuGetErrorName, cuGetErrorString)

ACCEPT(cuDevicePrimaryCtxRelease)
ACCEPT(cuDevicePrimaryCtxRelease_v2)
ACCEPT(cudaGetLastError)
ACCEPT(cudaPeekAtLastError)
ACCEPT(cudaDeviceEnablePeerAccess)
ACCEPT(cudaDeviceDisablePeerAccess)
ACCEPT(cudaDeviceSetLimit)
ACCEPT(cudaDeviceReset)
