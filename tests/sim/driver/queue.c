#include "queue.h"

#include "call.h"
#include "context.h"
#include "region.h"
#include "stream.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

enum { POLL_NS = 100000 };

/* The pending work of one stream. It is apart from the stream, which may be destroyed first. */
struct queue {
    uint64_t stream_id;
    CUcontext context;
    enum sim_role role;
    struct sim_work *head, *tail;
    struct queue *next;
};

static struct queue *busy;
static uint64_t last_work;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;

struct sim_mark sim_mark_context(CUcontext context)
{
    return (struct sim_mark){.context = context, .last_work = last_work};
}

struct sim_mark sim_mark_stream(CUstream stream)
{
    return (struct sim_mark){.stream_id = stream->id, .last_work = last_work};
}

static bool belongs_to(const struct queue *queue, CUcontext context)
{
    return queue->context == context || queue->context->root == context;
}

static bool holds_back(const struct queue *queue, struct sim_mark mark)
{
    return queue->head->number <= mark.last_work &&
           (queue->stream_id == mark.stream_id || belongs_to(queue, mark.context));
}

bool sim_queue_reached(struct sim_mark mark)
{
    for (const struct queue *queue = busy; queue; queue = queue->next)
        if (holds_back(queue, mark))
            return false;
    return true;
}

static bool orders_implicitly(const struct queue *earlier, const struct queue *later)
{
    if (earlier->stream_id == later->stream_id)
        return true;
    if (earlier->role == SIM_BARRIER)
        return belongs_to(later, earlier->context);
    return earlier->context == later->context &&
           ((earlier->role == SIM_LEGACY && later->role == SIM_BLOCKING) ||
            (earlier->role == SIM_BLOCKING && later->role == SIM_LEGACY));
}

static bool may_start(const struct queue *queue, const struct sim_work *work)
{
    for (const struct queue *other = busy; other; other = other->next)
        if (other->head->number < work->number && orders_implicitly(other, queue))
            return false;
    return sim_queue_reached(work->after);
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static bool has_run_its_time(struct sim_work *work)
{
    if (!work->duration_ns)
        return true;
    if (!work->due_ns)
        work->due_ns = now_ns() + work->duration_ns;
    if (work->gate && sim_region_is_mapped(work->gate, sizeof(uint32_t)) &&
        atomic_load((_Atomic uint32_t *)work->gate))
        return true;
    return now_ns() >= work->due_ns;
}

static void execute(CUcontext context, const struct sim_work *work)
{
    if (context->root->fault != CUDA_SUCCESS)
        return;
    if (work->run)
        context->root->fault = work->run(work->arguments);
    if (work->host_function) {
        pthread_mutex_unlock(&sim_lock);
        work->host_function((void *)work->arguments[0]);
        pthread_mutex_lock(&sim_lock);
    }
}

static void retire_head(struct queue *queue)
{
    struct sim_work *work = queue->head;
    queue->head = work->next;
    free(work);
    if (queue->head)
        return;
    struct queue **link = &busy;
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    free(queue);
}

static bool complete_one(void)
{
    for (struct queue *queue = busy; queue; queue = queue->next) {
        if (may_start(queue, queue->head) && has_run_its_time(queue->head)) {
            execute(queue->context, queue->head);
            retire_head(queue);
            return true;
        }
    }
    return false;
}

static void *run_worker(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&sim_lock);
    for (;;) {
        if (!busy) {
            pthread_cond_wait(&work_arrived, &sim_lock);
        } else if (complete_one()) {
            sim_queue_notify();
        } else {
            /* A gate is opened by a plain store, which only polling can see. */
            pthread_mutex_unlock(&sim_lock);
            nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
            pthread_mutex_lock(&sim_lock);
        }
    }
    return NULL;
}

static bool start_worker(void)
{
    static bool started;
    if (started)
        return true;
    /* The program's signals are for the program's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    started = pthread_create(&thread, NULL, run_worker, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static CUresult defer(const struct queue *identity, const struct sim_work *work)
{
    struct queue *queue = busy;
    while (queue && queue->stream_id != identity->stream_id)
        queue = queue->next;
    struct sim_work *copy = start_worker() ? malloc(sizeof *copy) : NULL;
    if (!copy)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *copy = *work;
    if (queue) {
        queue->tail->next = copy;
    } else {
        queue = malloc(sizeof *queue);
        if (!queue) {
            free(copy);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        *queue = *identity;
        queue->head = copy;
        queue->next = busy;
        busy = queue;
    }
    queue->tail = copy;
    pthread_cond_signal(&work_arrived);
    return CUDA_SUCCESS;
}

CUresult sim_queue_submit(CUstream stream, const struct sim_work *work)
{
    struct queue identity = {
        .stream_id = stream->id, .context = stream->object.owner, .role = stream->role};
    struct sim_work numbered = *work;
    numbered.number = ++last_work;
    numbered.next = NULL;
    if (work->duration_ns || work->host_function || !may_start(&identity, &numbered))
        return defer(&identity, &numbered);
    execute(identity.context, work);
    return CUDA_SUCCESS;
}

void sim_queue_wait(struct sim_mark mark)
{
    while (!sim_queue_reached(mark))
        sim_queue_wait_for_notice();
}

void sim_queue_wait_for_notice(void)
{
    pthread_cond_wait(&progress, &sim_lock);
}

void sim_queue_notify(void)
{
    pthread_cond_broadcast(&progress);
}
