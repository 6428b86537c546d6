/* CUDA graphs: the captured tasks, which a launch submits again in the same order.
 * An executable graph is one more reference to its graph. */
#include <stdlib.h>

#include "queue.h"

struct graph {
  uint64_t id;
  bool capturing;
  int references; /* atomic */
  struct task *first, **end;
  struct task *destructors;
};

bool is_capturing(const struct graph *graph) { return graph && __atomic_load_n(&graph->capturing, __ATOMIC_ACQUIRE); }

void graph_add(struct graph *graph, struct task task) {
  *graph->end = copy_task(&task);
  graph->end = &(*graph->end)->next;
}

EXPORT int cudaStreamBeginCapture(struct stream *stream) {
  static uint64_t captures;
  struct graph *graph = zeroed(sizeof *graph);
  graph->id = __atomic_add_fetch(&captures, 1, __ATOMIC_RELAXED);
  graph->capturing = true;
  graph->references = 1;
  graph->end = &graph->first;
  set_capture(stream, graph);
  return SUCCESS;
}

EXPORT int cudaStreamEndCapture(struct stream *stream, struct graph **graph) {
  *graph = capture_of(stream);
  if (!*graph) return INVALID_VALUE;
  __atomic_store_n(&(*graph)->capturing, false, __ATOMIC_RELEASE);
  return SUCCESS;
}

EXPORT int cudaStreamIsCapturing(struct stream *stream, int *active) {
  *active = capture_of(stream) != NULL;
  return SUCCESS;
}

EXPORT int cudaStreamGetCaptureInfo_v3(struct stream *stream, int *active, uint64_t *id, struct graph **captured,
                                       void **dependencies, void **edges, size_t *count) {
  struct graph *graph = capture_of(stream);
  *active = graph != NULL;
  if (id && graph) *id = graph->id;
  if (captured) *captured = graph;
  if (dependencies) *dependencies = NULL;
  if (edges) *edges = NULL;
  if (count) *count = 0;
  return SUCCESS;
}

EXPORT int cudaStreamGetCaptureInfo_v2(struct stream *stream, int *active, uint64_t *id, struct graph **captured,
                                       void **dependencies, size_t *count) {
  return cudaStreamGetCaptureInfo_v3(stream, active, id, captured, dependencies, NULL, count);
}

static int add_node(void **node, struct graph *graph, struct task task) {
  graph_add(graph, task);
  *node = graph;
  return SUCCESS;
}

#define DEPENDENCIES const void *dependencies __attribute__((unused)), size_t count __attribute__((unused))

EXPORT int cudaGraphAddEventRecordNode(void **node, struct graph *graph, DEPENDENCIES, struct event *event) {
  return add_node(node, graph, (struct task){.kind = RECORD, .event = event});
}

EXPORT int cudaGraphAddEventWaitNode(void **node, struct graph *graph, DEPENDENCIES, struct event *event) {
  return add_node(node, graph, (struct task){.kind = WAIT, .event = event});
}

struct host_node {
  void (*call)(void *);
  void *argument;
};

EXPORT int cudaGraphAddHostNode(void **node, struct graph *graph, DEPENDENCIES, const struct host_node *host) {
  return add_node(node, graph, (struct task){.kind = CALLBACK, .call = host->call, .argument = host->argument});
}

EXPORT int cudaUserObjectCreate(struct task **object, void *argument, void (*destroy)(void *)) {
  *object = copy_task(&(struct task){.kind = CALLBACK, .call = destroy, .argument = argument});
  return SUCCESS;
}

EXPORT int cudaGraphRetainUserObject(struct graph *graph, struct task *object) {
  object->next = graph->destructors;
  graph->destructors = object;
  return SUCCESS;
}

EXPORT int cudaGraphInstantiate(struct graph **executable, struct graph *graph) {
  __atomic_add_fetch(&graph->references, 1, __ATOMIC_RELAXED);
  *executable = graph;
  return SUCCESS;
}
ALIAS(cudaGraphInstantiateWithFlags, cudaGraphInstantiate)

static void free_tasks(struct task *task) {
  while (task) {
    struct task *next = task->next;
    free(task);
    task = next;
  }
}

/* The graph itself stays, since streams and events remember their last capture. */
static void unreference(void *argument) {
  struct graph *graph = argument;
  if (__atomic_sub_fetch(&graph->references, 1, __ATOMIC_ACQ_REL) > 0) return;
  for (const struct task *object = graph->destructors; object; object = object->next) object->call(object->argument);
  free_tasks(graph->destructors);
  free_tasks(graph->first);
}

/* A launch holds the graph until it has run, as in CUDA. */
EXPORT int cudaGraphLaunch(struct graph *graph, struct stream *stream) {
  __atomic_add_fetch(&graph->references, 1, __ATOMIC_RELAXED);
  for (const struct task *task = graph->first; task; task = task->next) submit(stream, *task);
  submit(stream, (struct task){.kind = ACTION, .call = unreference, .argument = graph});
  return SUCCESS;
}

EXPORT int cudaGraphDestroy(struct graph *graph) {
  unreference(graph);
  return SUCCESS;
}
ALIAS(cudaGraphExecDestroy, cudaGraphDestroy)

ACCEPT(cudaThreadExchangeStreamCaptureMode)
ACCEPT(cudaStreamUpdateCaptureDependencies)
ACCEPT(cudaStreamUpdateCaptureDependencies_v2)
ACCEPT(cudaGraphAddDependencies)
ACCEPT(cudaGraphAddDependencies_v2)

/* The driver's names, which the built-in benchmark calls. */
ALIAS(cuStreamBeginCapture_v2, cudaStreamBeginCapture)
ALIAS(cuStreamEndCapture, cudaStreamEndCapture)
ALIAS(cuGraphInstantiateWithFlags, cudaGraphInstantiate)
ALIAS(cuGraphLaunch, cudaGraphLaunch)
ALIAS(cuGraphDestroy, cudaGraphDestroy)
ALIAS(cuGraphExecDestroy, cudaGraphDestroy)
