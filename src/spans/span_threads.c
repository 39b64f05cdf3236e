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
	if (!thread->listed_pid)
		return;
	if (thread->next)
		thread->next->previous = thread->previous;
	if (thread->previous)
		thread->previous->next = thread->next;
	else if (thread->next)
		reel_table_find(&engine->processes, thread->listed_pid - 1)->pointer = thread->next;
	else
		reel_table_remove(&engine->processes, thread->listed_pid - 1);
	thread->next = thread->previous = NULL;
	thread->listed_pid = 0;
}

bool reel_span_thread_relist(struct reel_span_engine *engine, struct reel_span_thread *thread)
{
	leave_process(engine, thread);
	if (thread->sched.pid == REEL_NO_ID)
		return true;
	union reel_value *first = reel_table_put(&engine->processes, thread->sched.pid);
	if (!first)
		return false;
	thread->listed_pid = thread->sched.pid + 1;
	thread->next = first->pointer;
	if (thread->next)
		thread->next->previous = thread;
	first->pointer = thread;
	return true;
}

void reel_span_thread_release(struct reel_sched_thread *thread)
{
	reel_span_source_release(&((struct reel_span_thread *)thread)->stack);
	reel_span_source_release(&((struct reel_span_thread *)thread)->brief_stack);
}

void reel_span_threads_sweep(struct reel_span_engine *engine)
{
	// Without EXIT records nothing tells the dead from the living, so in the end all without spans have to go.
	bool is_full = engine->sched.threads.count > MAX_THREADS;
	REEL_LOCAL_VEC(struct reel_span_thread *) gone = { 0 };
	REEL_EACH_ENTRY(slot, &engine->sched.threads) {
		struct reel_span_thread *thread = slot->value.pointer;
		bool is_dead = thread->sched.exited &&
			       reel_sub_saturating(engine->sched.now.time, thread->sched.exited) > AFTERLIFE;
		if (!thread->spans && (is_dead || is_full) && !reel_vec_push(&gone, thread))
			break;
	}
	for (size_t i = 0; i < gone.count; i++) {
		leave_process(engine, gone.items[i]);
		reel_sched_drop(&engine->sched, &gone.items[i]->sched);
	}
	engine->sweep_at = REEL_MAX(FIRST_SWEEP, 2 * engine->sched.threads.count);
}

/** Ends the spans that only this thread could have ended. The others will outlast it. */
static struct reel_error *end_life(struct reel_span_engine *engine, struct reel_span_thread *thread, bool is_reused)
{
	struct reel_error *(*end)(struct reel_open_span *) = is_reused ? reel_span_give_up : reel_span_end_by_exit;
	REEL_EACH(rule, &engine->rules)
		for (struct reel_open_span *span;
		     rule->key_is_thread && (span = reel_table_get(&rule->by_key, thread->sched.tid));)
			REEL_TRY(end(span));
	for (struct reel_open_span *span = thread->spans, *next; span; span = next) {
		next = span->next;
		if (span->dies_with_thread)
			REEL_TRY(end(span));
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
	if (is_birth && fork.misc & REEL_MISC_FORK_NO_MAPS)
		return NULL; // It only describes a thread that was there already.
	return end_life(port->engine, thread, is_birth);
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
		thread->brief_stack.is_stale |= reel_span_source_touches(&thread->brief_stack, start, last);
	}
	return NULL;
}

static struct reel_error *follow_comm(struct reel_span_port *port, const struct reel_record *record)
{
	struct reel_comm_record comm;
	if (!reel_comm_decode(record, &comm) || !(comm.misc & REEL_MISC_COMM_EXEC))
		return NULL;
	struct reel_span_thread *thread = reel_span_thread_get(port, comm.pid, comm.tid);
	REEL_TRY_ALLOC(thread);
	thread->knows_width = false;
	thread->last_exec = port->engine->sched.now.time;
	return remap(port->engine, comm.pid, 0, UINT64_MAX);
}

/** mprotect announces a mapping again, and code generators do that all the time. */
static bool changes_nothing(const struct reel_span_port *port, const struct reel_mmap_record *map)
{
	struct reel_key now = port->engine->sched.now;
	struct reel_task task;
	reel_tasks_find(port->source.tasks, map->pid, map->tid, (struct reel_key){ now.time, now.position - 1 }, &task);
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
