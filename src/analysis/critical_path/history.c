#include "analysis/critical_path/history.h"

uint32_t reel_history_thread(struct reel_history *history, uint32_t pid, uint32_t tid)
{
	if (tid == REEL_NO_ID)
		return REEL_NO_THREAD;
	union reel_value *number = reel_table_find(&history->by_tid, tid);
	if (!number) {
		struct reel_thread_history *thread = calloc(1, sizeof *thread);
		if (!thread || !reel_vec_reserve(&history->threads, history->threads.count + 1) ||
		    !(number = reel_table_put(&history->by_tid, tid))) {
			free(thread);
			history->failed = true;
			return REEL_NO_THREAD;
		}
		*thread = (struct reel_thread_history){ .pid = pid, .tid = tid };
		number->number = history->threads.count;
		history->threads.items[history->threads.count++] = thread;
	}
	if (pid != REEL_NO_ID)
		history->threads.items[number->number]->pid = pid;
	return (uint32_t)number->number;
}

const char *reel_history_text(struct reel_history *history, const char *text, size_t length)
{
	uint32_t number = reel_intern_add(&history->texts, text, length);
	history->failed |= number == REEL_INTERN_NONE;
	return number == REEL_INTERN_NONE ? "" : reel_intern_text(&history->texts, number);
}

uint32_t reel_history_stack(struct reel_history *history, const struct reel_record *record)
{
	const struct reel_tasks *tasks = reel_recording_tasks(history->recording, record);
	uint32_t stack = reel_stacks_add(&history->stacks, reel_resolver_stack(history->resolver, tasks, record));
	history->failed |= stack == REEL_STACK_NONE;
	return stack == REEL_STACK_NONE ? REEL_STACK_ROOT : stack;
}

const char *reel_history_name(const struct reel_history *history, uint32_t thread, uint64_t time)
{
	if (thread == REEL_NO_THREAD)
		return "";
	const struct reel_thread_history *known = history->threads.items[thread];
	if (!known->tid)
		return "idle";
	struct reel_task task;
	reel_tasks_find(history->recording->parts.items[0].tasks, known->pid, known->tid,
			(struct reel_key){ time, UINT64_MAX }, &task);
	return task.comm ? task.comm : known->name ? known->name : "";
}

void reel_history_release(struct reel_history *history)
{
	REEL_EACH(thread, &history->threads) {
		reel_vec_release(&(*thread)->intervals);
		reel_vec_release(&(*thread)->samples);
		reel_vec_release(&(*thread)->sightings);
		free(*thread);
	}
	REEL_EACH(cpu, &history->cpus)
		reel_vec_release(cpu);
	reel_vec_release(&history->threads);
	reel_vec_release(&history->cpus);
	reel_vec_release(&history->throttles);
	reel_vec_release(&history->losses);
	reel_table_release(&history->by_tid);
	reel_table_release(&history->own_stacks);
	reel_table_release(&history->stack_kinds);
	reel_stacks_release(&history->stacks);
	reel_intern_release(&history->texts);
	reel_resolver_free(history->resolver);
}
