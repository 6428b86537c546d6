/* Streams as queues of tasks. Each runs in order, beside the others, on a simulated clock of its own. */
#ifndef NOGPU_QUEUE_H
#define NOGPU_QUEUE_H

#include "nogpu.h"

struct stream;
struct graph;

/* One recording of an event. */
struct mark {
  int references;
  bool reached;
  uint64_t ns;
};

struct event {
  struct mark *latest;   /* or NULL */
  struct graph *capture; /* that it was last recorded in, or NULL */
};

enum task_kind {
  ACTION,   /* a call that cannot block, such as a copy */
  CALLBACK, /* a call of the user's, on a thread for those */
  KERNEL,   /* the argument is a struct launch */
  RECORD,
  WAIT,
};

struct task {
  enum task_kind kind;
  void (*call)(void *);
  void *argument;
  size_t argument_bytes; /* if not 0, the task keeps a copy of the argument */
  struct event *event;

  /* The queue's own. */
  struct mark *mark;
  uint64_t submitted_ns;
  struct task *next;
};

struct task *copy_task(const struct task *task);

/* NULL is the current GPU's default stream, here and below. Blocking streams keep order with it. */
struct stream *new_stream(bool blocking);
struct stream *resolve_stream(struct stream *stream);

/* Queues a task, or adds it to the graph that the stream is capturing. */
void submit(struct stream *stream, struct task task);

/* The graph that a stream is capturing, or NULL. */
struct graph *capture_of(struct stream *stream);
void set_capture(struct stream *stream, struct graph *graph);

/* Ends the kernel at the head of a stream. */
void finish_kernel(struct stream *stream, uint64_t end_ns);

/* Each returns SUCCESS or NOT_READY. A caller that polls can wait BRIEFLY, which spares the processor. */
enum patience { NOT_AT_ALL, BRIEFLY, FOR_EVER };
int await_stream(struct stream *stream, enum patience patience);
int await_event(struct event *event, enum patience patience);
void await_gpu(void);

/* When the event's latest recording was reached. */
int event_time(struct event *event, uint64_t *ns);

/* graph.c */
bool is_capturing(const struct graph *graph);
void graph_add(struct graph *graph, struct task task);

/* launch.c: hands a kernel to nccl-nogpu, which leads to finish_kernel(). */
struct launch;
void send_kernel(struct stream *stream, struct launch *launch, uint64_t start_ns);

#endif
