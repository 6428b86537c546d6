/* NVML. NCCL opens it by this library's soname, and reads the links from the topology file.
 * A handle is a GPU's number plus one. */
#include <string.h>

#include "nogpu.h"

enum { NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6 };

ACCEPT(nvmlInit_v2)
ACCEPT(nvmlShutdown)

EXPORT const char *nvmlErrorString(void) { return "refused by nccl-nogpu"; }
EXPORT int nvmlDeviceGetFieldValues(void) { return NVML_NOT_SUPPORTED; }
EXPORT int nvmlDeviceGetNvLinkCapability(void) { return NVML_NOT_SUPPORTED; }

EXPORT int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = (unsigned)setting("gpus");
  return SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByIndex(int gpu, intptr_t *handle) {
  *handle = gpu + 1;
  return gpu < 0 ? NVML_NOT_FOUND : SUCCESS;
}

EXPORT int nvmlDeviceGetHandleByPciBusId(const char *id, intptr_t *handle) {
  return nvmlDeviceGetHandleByIndex(gpu_at(id), handle);
}

EXPORT int nvmlDeviceGetIndex(intptr_t handle, unsigned *gpu) {
  *gpu = (unsigned)handle - 1;
  return SUCCESS;
}

EXPORT int nvmlDeviceGetCudaComputeCapability(intptr_t handle, int *major, int *minor) {
  (void)handle;
  *major = (int)setting("capability") / 10;
  *minor = (int)setting("capability") % 10;
  return SUCCESS;
}

EXPORT int nvmlDeviceGetP2PStatus(intptr_t from, intptr_t to, int capability, int *status) {
  (void)capability;
  enum { STATUS_OK, CHIPSET_NOT_SUPPORTED };
  *status = from == to || setting("peer_access") ? STATUS_OK : CHIPSET_NOT_SUPPORTED;
  return SUCCESS;
}

struct fabric {
  unsigned version;
  unsigned char cluster[16];
  int status;
  unsigned clique;
  unsigned char state;
};

/* Hosts are in one NVLink domain by their numbers: node0 to node17, node18 to node35, and so on. */
EXPORT int nvmlDeviceGetGpuFabricInfoV(intptr_t handle, struct fabric *fabric) {
  (void)handle;
  enum { STATE_NOT_SUPPORTED = 0, STATE_COMPLETED = 3 };
  int hosts = (int)setting("hosts_per_nvlink_domain");
  *fabric = (struct fabric){.version = fabric->version, .state = STATE_NOT_SUPPORTED};
  if (hosts <= 1) return SUCCESS;
  int domain = 1 + node_number() / hosts;
  memcpy(fabric->cluster, &domain, sizeof domain);
  memcpy(fabric->cluster + sizeof fabric->cluster / 2, &domain, sizeof domain);
  fabric->state = STATE_COMPLETED;
  return SUCCESS;
}
