/* The two sides that the slicer compares: the truth about a task, and what the file has said. */
#include "slice/slice_visit.h"

uint32_t reel_shown_input(const struct reel_shown *shown, const struct reel_record *record)
{
	return shown->options->present ? 0 : record->event->input;
}

struct reel_visit reel_visit_begin(struct reel_shown *shown, const struct reel_record *record)
{
	uint32_t input = reel_shown_input(shown, record), cpu = reel_record_origin(record).cpu;
	return (struct reel_visit){
		.shown = shown,
		.source = &shown->options->sources[input],
		.input = input,
		.record = record,
		.key = record->key,
		.until = UINT64_MAX,
		.to = { &shown->restated, shown->options->meta->events.items[0], record->key.time,
			cpu == REEL_NO_ID ? 0 : cpu },
	};
}

/* Only maps of the present state are counted: a timeline frees none, and other threads are reading it. */

void reel_shown_hold(const struct reel_shown *shown, struct reel_maps **held, const struct reel_maps *maps)
{
	struct reel_maps *old = *held;
	*held = shown->options->present ? reel_maps_hold(maps) : (struct reel_maps *)maps;
	if (shown->options->present)
		reel_maps_drop(old);
}

void reel_shown_agree(const struct reel_shown *shown, struct reel_agreement *agreement, const struct reel_maps *truth,
		      const struct reel_maps *mirror)
{
	struct reel_maps *old = agreement->mirror;
	agreement->mirror = reel_maps_hold(mirror);
	reel_maps_drop(old);
	reel_shown_hold(shown, &agreement->truth, truth);
}

static uint64_t process_key(uint32_t input, uint32_t pid)
{
	return (uint64_t)input << 32 | pid;
}

struct reel_agreement *reel_visit_agreement(const struct reel_visit *visit, uint32_t pid)
{
	return reel_table_get(&visit->shown->agreed, process_key(visit->input, pid));
}

struct reel_agreement *reel_visit_add_agreement(const struct reel_visit *visit, uint32_t pid)
{
	REEL_AUTO_FREE struct reel_agreement *agreement = calloc(1, sizeof *agreement);
	union reel_value *value =
		agreement ? reel_table_put(&visit->shown->agreed, process_key(visit->input, pid)) : NULL;
	return value ? (value->pointer = REEL_TAKE(agreement)) : NULL;
}

void reel_shown_forget_threads(struct reel_shown *shown)
{
	REEL_EACH_ENTRY(slot, &shown->agreed) {
		reel_shown_agree(shown, slot->value.pointer, NULL, NULL);
		free(slot->value.pointer);
	}
	reel_table_clear(&shown->agreed);
	reel_table_clear(&shown->by_tid);
	reel_table_clear(&shown->layouts);
	shown->threads.count = 0;
	reel_tasks_free(REEL_TAKE(shown->mirror));
	shown->epoch++;
}

struct reel_shown_thread *reel_shown_thread(const struct reel_shown *shown, uint32_t tid)
{
	const union reel_value *index = reel_table_find(&shown->by_tid, tid);
	return index ? &shown->threads.items[index->number] : NULL;
}

struct reel_error *reel_visit_introduce(const struct reel_visit *visit, uint32_t pid, uint32_t tid)
{
	struct reel_shown *shown = visit->shown;
	const union reel_value *leader = tid == pid ? NULL : reel_table_find(&shown->by_tid, pid);
	struct reel_shown_thread thread = {
		.pid = pid,
		.generation = leader ? shown->threads.items[leader->number].generation : ++shown->generations,
		.input = visit->input,
	};
	const union reel_value *old = reel_table_find(&shown->by_tid, tid);
	if (old) {
		shown->threads.items[old->number] = thread;
		shown->epoch++;
		return NULL;
	}
	union reel_value *index = reel_vec_push(&shown->threads, thread) ? reel_table_put(&shown->by_tid, tid) : NULL;
	REEL_TRY_ALLOC(index);
	index->number = shown->threads.count - 1;
	return NULL;
}

static uint32_t renumber(uint32_t id, uint32_t offset)
{
	return id && id != REEL_NO_ID ? id + offset : id;
}

struct reel_task reel_visit_truth(struct reel_visit *visit, uint32_t pid, uint32_t tid)
{
	uint32_t offset = visit->source->pid_offset;
	struct reel_task task;
	reel_tasks_find(visit->source->tasks, renumber(pid, -offset), renumber(tid, -offset), visit->key, &task);
	task.pid = pid == REEL_NO_ID ? renumber(task.pid, offset) : pid;
	task.tid = tid;
	task.parent_pid = renumber(task.parent_pid, offset);
	if (!visit->shown->options->present)
		visit->until = REEL_MIN(visit->until, task.until.time);
	return task;
}

struct reel_task reel_shown_task(const struct reel_shown *shown, uint32_t pid, uint32_t tid)
{
	struct reel_task task;
	reel_tasks_find(shown->mirror, pid, tid, REEL_KEY_LAST, &task);
	return task;
}

const struct reel_maps *reel_shown_kernel(const struct reel_shown *shown)
{
	return reel_tasks_kernel(shown->mirror, REEL_KEY_LAST, NULL, NULL);
}

struct reel_error *reel_shown_apply(struct reel_shown *shown, struct reel_record record)
{
	shown->clock = (struct reel_key){ REEL_MAX(shown->clock.time, record.key.time), shown->clock.position + 1 };
	record.key = shown->clock;
	return reel_tasks_apply(shown->mirror, &record);
}

struct reel_error *reel_visit_apply(const struct reel_visit *visit)
{
	struct reel_shown *shown = visit->shown;
	REEL_TRY(reel_buffer_check(&shown->restated));
	while (shown->mirrored < shown->restated.size) {
		struct reel_record record = reel_restated_record(&visit->to, shown->mirrored);
		REEL_TRY(reel_shown_apply(shown, record));
		shown->mirrored += record.size;
		shown->epoch += shown->options->source_count > 1; // This may contradict another input.
	}
	return NULL;
}
