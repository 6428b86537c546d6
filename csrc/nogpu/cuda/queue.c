#define _GNU_SOURCE
#include "queue.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* CUDA blocks a host that is about so many launches ahead of its GPU. */
#define MAX_QUEUED 1024

struct stream {
  int gpu;
  bool blocking;
  struct graph *capture;
  struct task *first, *last;
  int queued;
  enum { IDLE, AWAITS_CALLBACK, RUNNING } state; /* of the first task */
  uint64_t ns;
  struct stream *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static pthread_cond_t callback_ready = PTHREAD_COND_INITIALIZER;
static struct stream *streams;
static struct stream *default_streams[MAX_GPUS];

static struct stream *add_stream(bool blocking) {
  struct stream *s = zeroed(sizeof *s);
  *s = (struct stream){.gpu = current_gpu(), .blocking = blocking, .next = streams};
  streams = s;
  return s;
}

struct stream *new_stream(bool blocking) {
  pthread_mutex_lock(&lock);
  struct stream *s = add_stream(blocking);
  pthread_mutex_unlock(&lock);
  return s;
}

struct stream *resolve_stream(struct stream *s) {
  const uintptr_t per_thread_stream = 2; /* the last of CUDA's names for a default stream */
  if ((uintptr_t)s > per_thread_stream) return s;
  pthread_mutex_lock(&lock);
  struct stream **place = &default_streams[current_gpu()];
  if (!*place) *place = add_stream(true);
  pthread_mutex_unlock(&lock);
  return *place;
}

struct graph *capture_of(struct stream *s) {
  struct graph *graph = resolve_stream(s)->capture;
  return is_capturing(graph) ? graph : NULL;
}

void set_capture(struct stream *s, struct graph *graph) { resolve_stream(s)->capture = graph; }

static struct mark *hold(struct mark *mark) {
  if (mark) mark->references++;
  return mark;
}

static void drop(struct mark *mark) {
  if (mark && --mark->references == 0) free(mark);
}

struct task *copy_task(const struct task *task) {
  struct task *copy = zeroed(sizeof *copy + task->argument_bytes);
  *copy = *task;
  copy->next = NULL;
  if (task->argument_bytes) copy->argument = memcpy(copy + 1, task->argument, task->argument_bytes);
  return copy;
}

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void pop(struct stream *s) {
  struct task *task = s->first;
  s->first = task->next;
  s->queued--;
  s->state = IDLE;
  drop(task->mark);
  free(task);
}

/* Starts the first task of a stream, and returns whether it is over. */
static bool start(struct stream *s) {
  struct task *task = s->first;
  s->ns = later(s->ns, task->submitted_ns);
  switch (task->kind) {
    case ACTION:
      task->call(task->argument);
      return true;
    case RECORD:
      task->mark->reached = true;
      task->mark->ns = s->ns;
      return true;
    case WAIT:
      if (task->mark && task->mark->reached) s->ns = later(s->ns, task->mark->ns);
      return !task->mark || task->mark->reached;
    case CALLBACK:
      s->state = AWAITS_CALLBACK;
      pthread_cond_signal(&callback_ready);
      return false;
    case KERNEL:
      s->state = RUNNING;
      send_kernel(s, task->argument, s->ns);
      return false;
  }
  return false;
}

/* Runs all that can run. One stream's progress can release another, hence the outer loop. */
static void advance(void) {
  for (bool moved = true; moved;) {
    moved = false;
    for (struct stream *s = streams; s; s = s->next) {
      while (s->first && s->state == IDLE && start(s)) {
        pop(s);
        moved = true;
      }
    }
  }
  pthread_cond_broadcast(&progress);
}

void finish_kernel(struct stream *s, uint64_t end_ns) {
  pthread_mutex_lock(&lock);
  s->ns = end_ns;
  pop(s);
  advance();
  pthread_mutex_unlock(&lock);
}

static void *run_callbacks(void *unused) {
  pthread_setname_np(pthread_self(), "nogpu-callback");
  pthread_mutex_lock(&lock);
  for (;;) {
    struct stream *s = streams;
    while (s && s->state != AWAITS_CALLBACK) s = s->next;
    if (!s) {
      pthread_cond_wait(&callback_ready, &lock);
      continue;
    }
    s->state = RUNNING;
    const struct task *task = s->first;
    pthread_mutex_unlock(&lock);
    task->call(task->argument);
    pthread_mutex_lock(&lock);
    pop(s);
    advance();
  }
  return unused;
}

static void start_callback_thread(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_callbacks, NULL) != 0) die("cannot start a thread");
}

static void append(struct stream *s, const struct task *model, struct mark *mark) {
  struct task *task = copy_task(model);
  task->mark = hold(mark);
  task->submitted_ns = host_time();
  if (s->first)
    s->last->next = task;
  else
    s->first = task;
  s->last = task;
  s->queued++;
}

/* The mark lives for as long as a task or a caller holds it. */
static struct mark *append_mark(struct stream *s) {
  struct mark *mark = zeroed(sizeof *mark);
  append(s, &(struct task){.kind = RECORD}, mark);
  return mark;
}

static void keep_order_with_default_stream(struct stream *s) {
  struct stream *default_stream = default_streams[s->gpu];
  if (!s->blocking || !default_stream) return;
  for (struct stream *other = streams; other; other = other->next) {
    bool ordered = other->blocking && other->gpu == s->gpu && (s == default_stream) != (other == default_stream);
    if (ordered && other->first) append(s, &(struct task){.kind = WAIT}, append_mark(other));
  }
}

void submit(struct stream *s, struct task task) {
  s = resolve_stream(s);
  if (capture_of(s)) {
    graph_add(s->capture, task);
    return;
  }
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (task.kind == CALLBACK) pthread_once(&once, start_callback_thread);
  pthread_mutex_lock(&lock);
  while (s->queued >= MAX_QUEUED) pthread_cond_wait(&progress, &lock);
  keep_order_with_default_stream(s);
  if (task.kind == RECORD) {
    drop(task.event->latest);
    task.event->latest = hold(append_mark(s));
  } else {
    append(s, &task, task.kind == WAIT ? task.event->latest : NULL);
  }
  advance();
  pthread_mutex_unlock(&lock);
}

/* Called with the lock held. Returns false when patience runs out. */
static bool await_progress(enum patience patience, const struct timespec *deadline) {
  if (patience == FOR_EVER) return pthread_cond_wait(&progress, &lock) == 0;
  return patience == BRIEFLY && pthread_cond_timedwait(&progress, &lock, deadline) == 0;
}

static struct timespec in_a_millisecond(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  long ns = t.tv_nsec + 1000000;
  return (struct timespec){t.tv_sec + ns / 1000000000, ns % 1000000000};
}

int await_stream(struct stream *s, enum patience patience) {
  s = resolve_stream(s);
  struct timespec deadline = in_a_millisecond();
  pthread_mutex_lock(&lock);
  while (s->first && await_progress(patience, &deadline)) continue;
  bool idle = !s->first;
  if (idle) host_waited_until(s->ns);
  pthread_mutex_unlock(&lock);
  return idle ? SUCCESS : NOT_READY;
}

/* A query takes no simulated time: NCCL's own would otherwise move the host's clock by chance. */
int await_event(struct event *event, enum patience patience) {
  struct timespec deadline = in_a_millisecond();
  pthread_mutex_lock(&lock);
  struct mark *mark = hold(event->latest);
  while (mark && !mark->reached && await_progress(patience, &deadline)) continue;
  bool reached = !mark || mark->reached;
  if (mark && reached && patience != NOT_AT_ALL) host_waited_until(mark->ns);
  drop(mark);
  pthread_mutex_unlock(&lock);
  return reached ? SUCCESS : NOT_READY;
}

void await_gpu(void) {
  pthread_mutex_lock(&lock);
  struct stream *newest = streams;
  pthread_mutex_unlock(&lock);
  for (struct stream *s = newest; s; s = s->next)
    if (s->gpu == current_gpu()) await_stream(s, FOR_EVER);
}

int event_time(struct event *event, uint64_t *ns) {
  pthread_mutex_lock(&lock);
  int status = !event->latest ? INVALID_VALUE : event->latest->reached ? SUCCESS : NOT_READY;
  if (status == SUCCESS) *ns = event->latest->ns;
  pthread_mutex_unlock(&lock);
  return status;
}
