#define _GNU_SOURCE
#include "baseline.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "log.h"
#include "variable.h"

#define OLDEST_ABI 2
#define NEWEST_ABI 6

/* NCCL's name for a tuner that is linked into the program. */
#define LINKED_IN "STATIC_PLUGIN"

static __attribute__((format(printf, 3, 4))) void log_format(ncclDebugLogger_t log, ncclDebugLogLevel level,
                                                             const char *format, ...) {
  char text[PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  log_line(log, level, text);
}

static ncclResult_t refuse(ncclDebugLogger_t log, const char *name, const char *cause) {
  log_format(log, NCCL_LOG_WARN,
             "this rank cannot load the baseline tuner %s: %s; install it at one path on every node, or do without "
             "it: `nccltune run --baseline none`",
             name, cause);
  return ncclInvalidUsage;
}

/* Takes the highest version up to `newest`, as NCCL does. */
static bool find_symbol(struct baseline *b, void *library, int newest) {
  for (int abi = newest; abi >= OLDEST_ABI; abi--) {
    char name[40];
    snprintf(name, sizeof name, "ncclTunerPlugin_v%d", abi);
    b->symbol = dlsym(library, name);
    b->abi = b->symbol ? abi : 0;
    if (b->symbol) return true;
  }
  return false;
}

static bool is_nccltune(const char *name) { return name && strncmp(name, "nccltune", strlen("nccltune")) == 0; }

static int find_network_plugin(struct dl_phdr_info *info, size_t size, void *path) {
  (void)size;
  if (!strstr(basename(info->dlpi_name), "nccl-net")) return 0;
  snprintf(path, PATH_MAX, "%s", info->dlpi_name);
  return 1;
}

/* A launcher cannot see into a container, nor does it set up every job. NCCL has loaded its network plugin by now. */
static void warn_of_displacing(const struct init_arguments *a) {
  static bool warned;
  char path[PATH_MAX];
  if (!dl_iterate_phdr(find_network_plugin, path)) return;
  void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return;
  struct baseline other;
  if (find_symbol(&other, library, a->abi) && !__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
    log_format(a->log, NCCL_LOG_WARN,
               "this displaces the tuner in %s; set NCCL_TUNER_BASELINE to that path to keep it, or to none", path);
  dlclose(library);
}

ncclResult_t baseline_load(struct baseline *b, const struct init_arguments *a) {
  *b = (struct baseline){.file = ""};
  const char *name = variable("NCCL_TUNER_BASELINE");
  if (!*name) warn_of_displacing(a);
  if (!*name || strcasecmp(name, "none") == 0) return ncclSuccess;

  bool linked_in = strcmp(name, LINKED_IN) == 0;
  int binding = a->abi < 4 ? RTLD_LAZY : RTLD_NOW; /* as that NCCL's own */
  void *library = dlopen(linked_in ? NULL : name, binding | RTLD_LOCAL);
  struct link_map *map;
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) return refuse(a->log, name, dlerror());
  b->file = linked_in ? LINKED_IN : map->l_name;

  if (!find_symbol(b, library, NEWEST_ABI)) return refuse(a->log, name, "it exports no ncclTunerPlugin_v2 to _v6");
  if (is_nccltune(b->v2->name)) return refuse(a->log, name, "it is nccltune itself");
  if (find_symbol(b, library, a->abi))
    log_format(a->log, NCCL_LOG_INFO, "where no rule fires, %s (v%d) of %s decides",
               b->v2->name ? b->v2->name : "the tuner", b->abi, b->file);
  else
    log_format(a->log, NCCL_LOG_INFO, "the baseline tuner %s is too new for this NCCL, which would not ask it either",
               b->file);
  return ncclSuccess;
}

ncclResult_t baseline_init(struct baseline *b, const struct init_arguments *a) {
  static __thread bool inside;
  if (!b->abi) return ncclSuccess;
  if (inside) return refuse(a->log, b->file, "it loads nccltune in its turn");
  inside = true;
  ncclResult_t result;
  if (b->abi < 5) /* v3 and v4 have the init and destroy of v2 */
    result = b->v2->init(a->ranks, a->nodes, a->log, &b->context);
  else
    result = b->v5->init(&b->context, a->comm_id, a->ranks, a->nodes, a->log, a->domains, a->constants);
  inside = false;
  if (result != ncclSuccess)
    log_format(a->log, NCCL_LOG_WARN, "the baseline tuner %s failed to start, with error %d", b->file, (int)result);
  return result;
}

ncclResult_t baseline_finalize(const struct baseline *b) {
  if (!b->abi) return ncclSuccess;
  return b->abi < 5 ? b->v2->destroy(b->context) : b->v5->finalize(b->context);
}

/* A v2 tuner names a pair, and NCCL makes that a cost of 0 if it is on offer. */
static ncclResult_t ask_v2(const struct baseline *b, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                           int algorithms, int protocols, int *channels) {
  const float *simple = costs + NCCL_PROTO_SIMPLE;
  bool collnet = simple[NCCL_ALGO_COLLNET_CHAIN * protocols] != NCCL_ALGO_PROTO_IGNORE;
  bool nvls = simple[NCCL_ALGO_NVLS * protocols] != NCCL_ALGO_PROTO_IGNORE ||
              simple[NCCL_ALGO_NVLS_TREE * protocols] != NCCL_ALGO_PROTO_IGNORE;
  int algorithm = NCCL_ALGO_UNDEF;
  int protocol = NCCL_PROTO_UNDEF;
  ncclResult_t result =
      b->v2->getCollInfo(b->context, collective, bytes, collnet, nvls, pipe_ops, &algorithm, &protocol, channels);
  if (algorithm < 0 || algorithm >= algorithms || protocol < 0 || protocol >= protocols) return result;
  float *cost = &costs[algorithm * protocols + protocol];
  if (*cost != NCCL_ALGO_PROTO_IGNORE) *cost = 0;
  return result;
}

ncclResult_t baseline_ask(const struct baseline *b, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                          int algorithms, int protocols, int reg_buff, int *channels) {
  float **table = (float **)(void *)costs;
  if (b->abi == 2) return ask_v2(b, collective, bytes, pipe_ops, costs, algorithms, protocols, channels);
  if (b->abi == 3)
    return b->v3->getCollInfo(b->context, collective, bytes, pipe_ops, table, algorithms, protocols, channels);
  ncclTunerGetCollInfo_t ask = b->abi == 4 ? b->v4->getCollInfo : b->v5->getCollInfo;
  return ask(b->context, collective, bytes, pipe_ops, table, algorithms, protocols, reg_buff, channels);
}
