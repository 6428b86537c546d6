/* CUDA's streams and events. Neither is ever freed, since a task or a graph may still name it. */
#include "queue.h"

enum { STREAM_NON_BLOCKING = 1 };
enum { EVENT_EXTERNAL = 1 }; /* in a capture: a node of the graph, rather than an edge */

EXPORT int cudaStreamCreateWithFlags(struct stream **stream, unsigned flags) {
  *stream = new_stream(!(flags & STREAM_NON_BLOCKING));
  return SUCCESS;
}
ALIAS(cudaStreamCreateWithPriority, cudaStreamCreateWithFlags)

EXPORT int cudaStreamCreate(struct stream **stream) { return cudaStreamCreateWithFlags(stream, 0); }

EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return SUCCESS;
}

EXPORT int cudaStreamGetId(struct stream *stream, uintptr_t *id) {
  *id = (uintptr_t)resolve_stream(stream);
  return SUCCESS;
}

EXPORT int cudaStreamSynchronize(struct stream *stream) { return await_stream(stream, FOR_EVER); }
EXPORT int cudaStreamQuery(struct stream *stream) { return await_stream(stream, BRIEFLY); }

EXPORT int cudaDeviceSynchronize(void) {
  await_gpu();
  return SUCCESS;
}

EXPORT int cudaLaunchHostFunc(struct stream *stream, void (*call)(void *), void *argument) {
  submit(stream, (struct task){.kind = CALLBACK, .call = call, .argument = argument});
  return SUCCESS;
}

EXPORT int cudaEventCreate(struct event **event) {
  *event = zeroed(sizeof **event);
  return SUCCESS;
}
ALIAS(cudaEventCreateWithFlags, cudaEventCreate)

EXPORT int cudaEventRecordWithFlags(struct event *event, struct stream *stream, unsigned flags) {
  event->capture = flags & EVENT_EXTERNAL ? NULL : capture_of(stream);
  if (!event->capture) submit(stream, (struct task){.kind = RECORD, .event = event});
  return SUCCESS;
}

EXPORT int cudaEventRecord(struct event *event, struct stream *stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

/* Waiting for a captured event joins its capture. A graph runs in the order of capture, which holds every edge. */
EXPORT int cudaStreamWaitEvent(struct stream *stream, struct event *event, unsigned flags) {
  if (is_capturing(event->capture) && !(flags & EVENT_EXTERNAL))
    set_capture(stream, event->capture);
  else
    submit(stream, (struct task){.kind = WAIT, .event = event});
  return SUCCESS;
}

EXPORT int cudaEventQuery(struct event *event) { return await_event(event, NOT_AT_ALL); }
EXPORT int cudaEventSynchronize(struct event *event) { return await_event(event, FOR_EVER); }

EXPORT int cudaEventElapsedTime(float *milliseconds, struct event *start, struct event *end) {
  uint64_t start_ns, end_ns;
  int status = event_time(start, &start_ns);
  if (status == SUCCESS) status = event_time(end, &end_ns);
  if (status == SUCCESS) *milliseconds = (float)((double)(int64_t)(end_ns - start_ns) / 1e6);
  return status;
}

ACCEPT(cudaStreamDestroy)
ACCEPT(cudaEventDestroy)

/* The driver's names, which the built-in benchmark calls. */
ALIAS(cuStreamCreate, cudaStreamCreateWithFlags)
ALIAS(cuStreamSynchronize, cudaStreamSynchronize)
ALIAS(cuEventCreate, cudaEventCreate)
ALIAS(cuEventRecord, cudaEventRecord)
ALIAS(cuEventElapsedTime, cudaEventElapsedTime)
