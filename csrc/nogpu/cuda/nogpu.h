/* The stand-in's half inside a process: CUDA's runtime and driver and NVML, as
 * far as NCCL and its clients call them. Kernels are played by nccl-nogpu itself.
 *
 * No CUDA header is needed. Numbers that CUDA defines are named where they are
 * used, and a function leaves out the trailing parameters that it ignores. */
#ifndef NOGPU_H
#define NOGPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
/* An entry point that succeeds, and has nothing to do here. */
#define ACCEPT(name) \
  EXPORT int name(void) { return SUCCESS; }
#define ALIAS(name, target) EXPORT extern __typeof(target) name __attribute__((alias(#target)));

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, NOT_FOUND = 500 };
enum { NOT_READY = 600, NOT_SUPPORTED = 801 };

#define MAX_GPUS 16

/* Ends the process with a message. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));
void *zeroed(size_t size);

/* settings.c: what nccl-nogpu wrote about the machine and the library. */
const char *run_folder(void);
const char *setting_text(const char *name);
long setting(const char *name);
void each_setting(const char *name, void (*visit)(const char *value));

/* redirect.c */
void *entry_point(const char *name); /* the stand-in's, or NULL */
uintptr_t nccl_load_address(void);   /* 0 until it is loaded */
struct dl_phdr_info;
bool object_holds(const struct dl_phdr_info *object, const void *address);

/* device.c */
int current_gpu(void);
int gpu_at(const char *bus_id); /* or -1 */

/* node.c: the simulated host that this process runs on. */
const char *node_name(void);
int node_number(void);

/* clock.c: the simulated time of the host, in nanoseconds. */
uint64_t host_time(void);
void host_waited_until(uint64_t ns);
void real_sleep(long microseconds);

#endif
