/* A network plugin of NCCL's interface v8, which every tested release loads. Its NICs
 * open no socket and carry nothing: nccl-nogpu moves the data. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_NICS 16

enum { SUCCESS = 0, INTERNAL_ERROR = 3 };
enum { HOST_MEMORY = 1, GPU_MEMORY = 2 };

struct properties {
  char *name;
  char *pci_path;
  uint64_t guid;
  int memory_kinds;
  int registration_is_global;
  int mbps;
  int port;
  float latency;
  int max_connections;
  int max_grouped_receives;
  int device_type;
  int device_version;
};

static int number(const char *variable) {
  const char *value = getenv(variable);
  return value ? atoi(value) : 0;
}

static char names[MAX_NICS][8];

__attribute__((constructor)) static void name_nics(void) {
  for (int nic = 0; nic < MAX_NICS; nic++) snprintf(names[nic], sizeof names[nic], "nic%d", nic);
}

static int count(int *nics) {
  *nics = number("NOGPU_NICS");
  return SUCCESS;
}

static int describe(int nic, struct properties *properties) {
  *properties = (struct properties){.name = names[nic],
                                    .guid = (uint64_t)nic,
                                    .memory_kinds = HOST_MEMORY | GPU_MEMORY,
                                    .registration_is_global = 1,
                                    .mbps = number("NOGPU_NIC_MBPS"),
                                    .port = 1,
                                    .max_connections = 65536,
                                    .max_grouped_receives = 8};
  return SUCCESS;
}

/* NCCL takes a NULL handle for "not yet", and looks no further into any other. */
static char handle;

static int open_end(int nic, void *address, void **end) {
  (void)nic, (void)address;
  *end = &handle;
  return SUCCESS;
}

static int accept_end(void *listener, void **end) { return open_end(0, listener, end); }

static int register_memory(void *end, void *data, size_t size, int kind, void **registration) {
  (void)data, (void)size, (void)kind;
  return open_end(0, end, registration);
}

static int succeed(void) { return SUCCESS; }
static int never_called(void) { return INTERNAL_ERROR; }

const struct {
  const char *name;
  void *init, *devices, *get_properties, *listen, *connect, *accept;
  void *register_memory, *register_dma_buffer, *deregister_memory;
  void *send, *receive, *flush, *test;
  void *close_send, *close_receive, *close_listen;
  void *get_device_memory, *receive_consumed;
} ncclNetPlugin_v8 = {
    .name = "Simulated",
    .init = succeed,
    .devices = count,
    .get_properties = describe,
    .listen = open_end,
    .connect = open_end,
    .accept = accept_end,
    .register_memory = register_memory,
    .deregister_memory = succeed,
    .send = never_called,
    .receive = never_called,
    .flush = never_called,
    .test = never_called,
    .close_send = succeed,
    .close_receive = succeed,
    .close_listen = succeed,
};
