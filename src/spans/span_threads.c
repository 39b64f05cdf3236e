#include "spans/span_threads.h"

#include "format/task_records.h"
#include "spans/span_open.h"
#include "spans/span_output.h"

#define FIRST_SWEEP 4096
#define MAX_THREADS 262144
/** A thread's last switch follows its EXIT, by as long as it takes to free its memory. */
#define AFTERLIFE REEL_SECONDS(2)

static void leave_process(struct reel_span_engine *engine, struct reel_span_thread *thread)
{
	if (thread->pid == REEL_NO_ID)
		return;
	if (thread->next)
		thread->next->previous = thread->previous;
	if (thread->previous)
		thread->previous->next = thread->next;
	else if (thread->next)
		reel_table_find(&engine->processes, thread->pid)->pointer = thread->next;
	else
		reel_table_remove(&engine->processes, thread->pid);
	thread->next = thread->previous = NULL;
	thread->pid = REEL_NO_ID;
}

static bool join_process(struct reel_span_engine *engine, struct reel_span_thread *thread, uint32_t pid)
{
	if (pid == REEL_NO_ID || pid == thread->pid)
		return true;
	leave_process(engine, thread);
	union reel_value *first = reel_table_put(&engine->processes, pid);
	if (!first)
		return false;
	thread->pid = pid;
	thread->next = first->pointer;
	if (thread->next)
		thread->next->previous = thread;
	first->pointer = thread;
	return true;
}

static struct reel_span_thread *create(struct reel_span_port *port, uint32_t *pid, uint32_t tid)
{
	struct reel_span_thread *thread = reel_span_allocate(sizeof *thread);
	union reel_value *slot = thread ? reel_table_put(&port->engine->threads, tid) : NULL;
	if (!slot) {
		free(thread);
		return NULL;
	}
	slot->pointer = thread;
	struct reel_task task;
	reel_tasks_find(port->tasks, *pid, tid, port->engine->now, &task);
	thread->tid = tid;
	thread->pid = thread->stack_cpu = REEL_NO_ID;
	thread->is_known = task.comm;
	if (*pid == REEL_NO_ID)
		*pid = task.pid;
	return thread;
}

struct reel_span_thread *reel_span_thread_add(struct reel_span_port *port, uint32_t pid, uint32_t tid)
{
	struct reel_span_engine *engine = port->engine;
	struct reel_span_thread *thread = reel_table_get(&engine->threads, tid);
	if (!thread && !(thread = create(port, &pid, tid)))
		return NULL;
	if (thread->epoch != engine->epoch) {
		thread->epoch = engine->epoch;
		thread->where = REEL_UNSEEN;
		thread->state = 0;
		thread->stack_cpu = REEL_NO_ID;
		reel_span_source_clear(&thread->stack);
	}
	return join_process(engine, thread, pid) ? thread : NULL;
}

static void destroy(struct reel_span_thread *thread)
{
	reel_span_source_release(&thread->stack);
	free(thread);
}

void reel_span_threads_sweep(struct reel_span_engine *engine)
{
	// Without EXIT records nothing tells the dead from the living, so in the end all without spans have to go.
	bool is_full = engine->threads.count > MAX_THREADS;
	REEL_LOCAL_VEC(struct reel_span_thread *) gone = { 0 };
	size_t position = 0;
	for (const struct reel_table_slot *slot; (slot = reel_table_next(&engine->threads, &position));) {
		struct reel_span_thread *thread = slot->value.pointer;
		bool is_dead = thread->exited && reel_sub_saturating(engine->now.time, thread->exited) > AFTERLIFE;
		if (!thread->spans && (is_dead || is_full) && !reel_vec_push(&gone, thread))
			break;
	}
	for (size_t i = 0; i < gone.count; i++) {
		leave_process(engine, gone.items[i]);
		reel_table_remove(&engine->threads, gone.items[i]->tid);
		destroy(gone.items[i]);
	}
	engine->has_gaps |= is_full;
	engine->sweep_at = REEL_MAX(FIRST_SWEEP, 2 * engine->threads.count);
}

void reel_span_threads_release(struct reel_span_engine *engine)
{
	size_t position = 0;
	for (const struct reel_table_slot *slot; (slot = reel_table_next(&engine->threads, &position));)
		destroy(slot->value.pointer);
	reel_table_release(&engine->threads);
	reel_table_release(&engine->processes);
}

/** Gives up the spans that only this thread could have ended. The others will outlast it. */
static struct reel_error *end_life(struct reel_span_engine *engine, struct reel_span_thread *thread, bool is_reused)
{
	REEL_EACH(rule, &engine->rules)
		for (struct reel_open_span *span;
		     rule->key_is_thread && (span = reel_table_get(&rule->by_key, thread->tid));)
			REEL_TRY(reel_span_give_up(span));
	for (struct reel_open_span *span = thread->spans, *next; span; span = next) {
		next = span->next;
		if (span->dies_with_thread)
			REEL_TRY(reel_span_give_up(span));
		else if (!engine->options->no_stacks)
			REEL_TRY(reel_span_output_reserve(span, is_reused));
	}
	return NULL;
}

static struct reel_error *follow_fork(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_fork_record fork;
	if (!reel_fork_decode(record, &fork))
		return NULL;
	bool is_birth = record->type == REEL_RECORD_FORK;
	struct reel_span_thread *thread = reel_span_thread_get(port, REEL_NO_ID, fork.tid);
	REEL_TRY_ALLOC(thread);
	thread->is_known = true;
	if (is_birth && fork.misc & REEL_MISC_FORK_NO_MAPS)
		return NULL; // It only describes a thread that was there already.
	REEL_TRY(end_life(port->engine, thread, is_birth));
	REEL_TRY_ALLOC(join_process(port->engine, thread, fork.pid));
	thread->exited = is_birth ? 0 : record->key.time;
	thread->where = is_birth ? REEL_UNSEEN : REEL_ON_CPU;
	if (!is_birth)
		return NULL;
	thread->is_new = true;
	thread->is_own = thread->knows_width = false;
	thread->state = 0;
	thread->stack_cpu = REEL_NO_ID;
	reel_span_source_clear(&thread->stack);
	return NULL;
}

/** The addresses from `start` to `last` of a process are about to mean something else. */
static struct reel_error *remap(struct reel_span_engine *engine, uint32_t pid, uint64_t start, uint64_t last)
{
	if (engine->options->no_stacks)
		return NULL;
	for (struct reel_span_thread *thread = reel_table_get(&engine->processes, pid); thread; thread = thread->next) {
		for (struct reel_open_span *span = thread->spans; span; span = span->next)
			if (reel_span_source_touches(&span->source, start, last))
				REEL_TRY(reel_span_output_reserve(span, true));
		thread->stack.is_stale |= reel_span_source_touches(&thread->stack, start, last);
	}
	return NULL;
}

static struct reel_error *follow_comm(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_comm_record comm;
	if (!reel_comm_decode(record, &comm))
		return NULL;
	struct reel_span_thread *thread = reel_table_get(&port->engine->threads, comm.tid);
	if (thread)
		thread->is_known = true;
	if (!(comm.misc & REEL_MISC_COMM_EXEC))
		return NULL;
	REEL_TRY_ALLOC(thread = reel_span_thread_get(port, comm.pid, comm.tid));
	thread->is_known = true;
	thread->exited = 0; // Another thread may have made the call, and has now taken over the dead leader's tid.
	thread->knows_width = false;
	thread->last_exec = port->engine->now.time;
	return remap(port->engine, comm.pid, 0, UINT64_MAX);
}

/** mprotect announces a mapping again, and code generators do that all the time. */
static bool changes_nothing(const struct reel_span_port *port, const struct reel_mmap_record *map)
{
	struct reel_key now = port->engine->now;
	struct reel_task task;
	reel_tasks_find(port->tasks, map->pid, map->tid, (struct reel_key){ now.time, now.position - 1 }, &task);
	const struct reel_mapping *old = reel_maps_find(task.maps, map->start);
	if (!old || old->end - map->start < map->length || strcmp(old->image->path, map->path) != 0)
		return false;
	if (!strcmp(map->path, "//anon"))
		return true;
	return old->offset + (map->start - old->start) == map->offset &&
	       old->image->identity.inode == map->identity.inode &&
	       !memcmp(&old->image->identity.build_id, &map->identity.build_id, sizeof map->identity.build_id);
}

static struct reel_error *follow_mmap(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_mmap_record map;
	if (port->engine->options->no_stacks || !reel_mmap_decode(record, &map) || !map.length ||
	    !reel_table_get(&port->engine->processes, map.pid) || changes_nothing(port, &map))
		return NULL;
	return remap(port->engine, map.pid, map.start, reel_add_saturating(map.start, map.length - 1));
}

struct reel_error *reel_span_threads_follow(struct reel_span_port *port, const struct reel_record *record)
{
	if (!record->key.time || reel_record_misc(record) & REEL_MISC_RESTATED)
		return NULL;
	switch (record->type) {
	case REEL_RECORD_FORK:
	case REEL_RECORD_EXIT:
		return follow_fork(port, record);
	case REEL_RECORD_COMM:
		return follow_comm(port, record);
	case REEL_RECORD_MMAP:
	case REEL_RECORD_MMAP2:
		return follow_mmap(port, record);
	default:
		return NULL;
	}
}
