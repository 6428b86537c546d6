/* The driver's cuMem and cuMulticast functions. A block is only a description:
 * the pages belong to the addresses, so two mappings of one block share nothing. */
#include <fcntl.h>
#include <stdlib.h>

#include "ranges.h"

#define GRANULARITY (2 << 20)

enum { LOCATION_DEVICE = 1 };
enum { HANDLE_DESCRIPTOR = 1, HANDLE_FABRIC = 8 };

/* CUmemAllocationProp */
struct block {
  int type;
  int handle_types;
  int location_type;
  int location;
  char rest[16];
};

/* Blocks are never freed: any mapping or retained handle may still name one. */
static int new_block(struct block **block, struct block properties) {
  *block = zeroed(sizeof **block);
  **block = properties;
  return SUCCESS;
}

/* Host memory would really have to be shared. Refused, NCCL uses files for that. */
EXPORT int cuMemCreate(struct block **block, size_t size, const struct block *properties) {
  (void)size;
  if (properties->location_type != LOCATION_DEVICE) return NOT_SUPPORTED;
  return new_block(block, *properties);
}

EXPORT int cuMemImportFromShareableHandle(struct block **block) {
  return new_block(block, (struct block){.location_type = LOCATION_DEVICE, .location = current_gpu()});
}
ALIAS(cuMulticastCreate, cuMemImportFromShareableHandle)

EXPORT int cuMemExportToShareableHandle(int *handle, struct block *block, int type) {
  (void)block;
  if (type == HANDLE_FABRIC) return SUCCESS;
  if (type != HANDLE_DESCRIPTOR) return NOT_SUPPORTED;
  *handle = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return SUCCESS;
}

EXPORT int cuMemGetAllocationGranularity(size_t *bytes) {
  *bytes = GRANULARITY;
  return SUCCESS;
}
ALIAS(cuMulticastGetGranularity, cuMemGetAllocationGranularity)

EXPORT int cuMemAddressReserve(void **base, size_t size) { return allocate(base, size, current_gpu()); }
EXPORT int cuMemAddressFree(void *base) { return release(base); }

EXPORT int cuMemMap(char *base, size_t size, size_t offset, struct block *block) {
  (void)offset;
  range_add(MAPPING, (struct range){base, size, current_gpu(), block});
  return SUCCESS;
}

EXPORT int cuMemUnmap(char *base, size_t size) {
  for (char *end = base + size; base < end;) {
    struct range mapping = range_remove(MAPPING, base);
    if (!mapping.base) break;
    base = mapping.base + mapping.size;
  }
  return SUCCESS;
}

EXPORT int cuMemRetainAllocationHandle(struct block **block, void *address) {
  *block = range_find(MAPPING, address).block;
  return *block ? SUCCESS : INVALID_VALUE;
}

EXPORT int cuMemGetAllocationPropertiesFromHandle(struct block *properties, const struct block *block) {
  *properties = *block;
  return SUCCESS;
}

EXPORT int cuMemGetAddressRange(void **base, size_t *size, void *address) {
  struct range range = range_find(MAPPING, address);
  if (!range.base) range = range_find(ALLOCATION, address);
  if (!range.base) return NOT_FOUND;
  if (base) *base = range.base;
  if (size) *size = range.size;
  return SUCCESS;
}

EXPORT int cuPointerGetAttribute(int *value, int attribute, void *address) {
  enum { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, IS_LEGACY_CUDA_IPC_CAPABLE = 10 };
  enum { HOST_MEMORY = 1, DEVICE_MEMORY };
  struct range range = range_find(ALLOCATION, address);
  *value = 0;
  if (attribute == MEMORY_TYPE) *value = range.gpu == HOST ? HOST_MEMORY : DEVICE_MEMORY;
  if (attribute == DEVICE_ORDINAL) *value = range.gpu;
  if (attribute == IS_LEGACY_CUDA_IPC_CAPABLE) *value = !range_find(MAPPING, address).base;
  return SUCCESS;
}

ACCEPT(cuMemRelease)
ACCEPT(cuMemSetAccess)
ACCEPT(cuPointerSetAttribute)
ACCEPT(cuMulticastAddDevice)
ACCEPT(cuMulticastBindMem)
ACCEPT(cuMulticastBindAddr)
ACCEPT(cuMulticastUnbind)
