#include "tuner.h"

#include <dlfcn.h>
#include <stdio.h>

const char *tuner_open(struct tuner *t, const char *path, int newest) {
  *t = (struct tuner){.library = dlopen(path, RTLD_NOW | RTLD_LOCAL)};
  if (!t->library) return dlerror();
  for (t->version = newest; t->version >= 2; t->version--) {
    char symbol[40];
    snprintf(symbol, sizeof symbol, "ncclTunerPlugin_v%d", t->version);
    if ((t->symbol = dlsym(t->library, symbol))) {
      t->name = t->v2->name;
      return NULL;
    }
  }
  tuner_close(t);
  return "the library exports no ncclTunerPlugin_v2 to _v6";
}

void tuner_close(struct tuner *t) {
  if (t->library) dlclose(t->library);
  *t = (struct tuner){0};
}

ncclResult_t tuner_init(const struct tuner *t, void **context, uint64_t comm_id, size_t nodes, size_t ranks,
                        ncclDebugLogger_t log) {
  if (t->version < 5) return t->v2->init(ranks, nodes, log, context);
  int per_node = (int)(ranks / (nodes ? nodes : 1));
  ncclNvlDomainInfo_v5_t domains = {(int)nodes, per_node, per_node};
  ncclTunerConstants_v5_t constants = {0};
  return t->v5->init(context, comm_id, ranks, nodes, log, &domains, &constants);
}

static ncclResult_t ask_v2(const ncclTuner_v2_t *v2, void *context, struct query *q) {
  int collnet = q->costs[CELL(COLLNET_CHAIN, SIMPLE)] >= 0;
  int nvls = q->costs[CELL(NVLS, SIMPLE)] >= 0 || q->costs[CELL(NVLS_TREE, SIMPLE)] >= 0;
  int algorithm = NCCL_ALGO_UNDEF, protocol = NCCL_PROTO_UNDEF;
  ncclResult_t result = v2->getCollInfo(context, q->collective, q->bytes, collnet, nvls, q->pipe_ops, &algorithm,
                                        &protocol, &q->channels);
  if (algorithm == NCCL_ALGO_UNDEF && protocol == NCCL_PROTO_UNDEF) return result;
  if ((unsigned)algorithm >= NCCL_NUM_ALGORITHMS || (unsigned)protocol >= NCCL_NUM_PROTOCOLS) return ncclInternalError;
  q->costs[algorithm * NCCL_NUM_PROTOCOLS + protocol] = 0;
  return result;
}

ncclResult_t tuner_ask(const struct tuner *t, void *context, struct query *q) {
  float **costs = (float **)(void *)q->costs;
  q->channels = 0;
  if (t->version == 2) return ask_v2(t->v2, context, q);
  if (t->version == 3) /* as in NCCL 2.22, which has no PAT */
    return t->v3->getCollInfo(context, q->collective, q->bytes, q->pipe_ops, costs, NCCL_ALGO_PAT, NCCL_NUM_PROTOCOLS,
                              &q->channels);
  ncclTunerGetCollInfo_t ask = t->version == 4 ? t->v4->getCollInfo : t->v5->getCollInfo;
  return ask(context, q->collective, q->bytes, q->pipe_ops, costs, NCCL_NUM_ALGORITHMS, NCCL_NUM_PROTOCOLS, q->reg_buff,
             &q->channels);
}

ncclResult_t tuner_finalize(const struct tuner *t, void *context) {
  return t->version < 5 ? t->v2->destroy(context) : t->v5->finalize(context);
}

struct query plain_all_reduce(size_t bytes) {
  struct query q = {.collective = ncclFuncAllReduce, .bytes = bytes, .pipe_ops = 1};
  for (int cell = 0; cell < NUM_CELLS; cell++)
    q.costs[cell] = cell <= CELL(RING, SIMPLE) ? 20.0f - (float)cell : NCCL_ALGO_PROTO_IGNORE;
  return q;
}
