#include "spans/span_outsiders.h"

#include "format/task_records.h"
#include "os/pseudo.h"

#define SWEEP_INTERVAL REEL_SECONDS(10)

static const char *read_name(struct reel_outsiders *outsiders, uint32_t pid, uint32_t tid)
{
	return reel_pseudo_text(&outsiders->text, AT_FDCWD, "/proc/%u/task/%u/comm", pid, tid);
}

/** Passes on what outsiders->records holds, just ahead of `sample`. */
static struct reel_error *pass_records(struct reel_outsiders *outsiders, const struct reel_record *sample,
				       struct reel_span_output *output)
{
	REEL_TRY(reel_buffer_check(&outsiders->records));
	size_t size = outsiders->records.size;
	outsiders->records.size = 0;
	if (!size)
		return NULL;
	uint8_t *bytes = reel_arena_copy(&output->batch->arena, outsiders->records.data, size);
	REEL_TRY_ALLOC(bytes);
	struct reel_record record;
	for (size_t at = 0; reel_record_frame(sample->event->meta, bytes + at, size - at, &record) == REEL_FRAME_OK;
	     at += record.size) {
		record.key = sample->key;
		REEL_TRY(reel_span_output_pass(output, &record));
	}
	return NULL;
}

/** An EXIT for each named task that is gone lets the window and the files forget it. */
static struct reel_error *sweep(struct reel_outsiders *outsiders, const struct reel_event *event,
				struct reel_origin origin)
{
	REEL_LOCAL_VEC(uint32_t) gone = { 0 };
	REEL_EACH_ENTRY(slot, &outsiders->named) {
		origin.pid = (uint32_t)(slot->value.number >> 32);
		origin.tid = (uint32_t)slot->key;
		if (read_name(outsiders, origin.pid, origin.tid))
			continue;
		const struct reel_fork_record exit = { .type = REEL_RECORD_EXIT,
						       .misc = REEL_MISC_RESTATED,
						       .pid = origin.pid,
						       .tid = origin.tid,
						       .time = origin.time };
		REEL_TRY_ALLOC(reel_vec_push(&gone, origin.tid) &&
			       reel_fork_encode(&exit, event, &origin, &outsiders->records));
	}
	REEL_EACH(tid, &gone)
		reel_table_remove(&outsiders->named, *tid);
	outsiders->sweep_at = origin.time + SWEEP_INTERVAL;
	return NULL;
}

struct reel_error *reel_outsiders_name(struct reel_outsiders *outsiders, const struct reel_record *sample,
				       struct reel_span_output *output)
{
	const struct reel_event *event = sample->event->meta->events.items[0];
	struct reel_origin origin = { .pid = reel_sample_pid(sample),
				      .tid = reel_sample_tid(sample),
				      .cpu = reel_sample_cpu(sample),
				      .time = sample->key.time,
				      .id = event->ids.count ? event->ids.items[0] : 0 };
	// The name is read again each second, as the task can change it.
	uint64_t stamp = (uint64_t)origin.pid << 32 | (uint32_t)(origin.time / REEL_SECONDS(1));
	const union reel_value *known = reel_table_find(&outsiders->named, origin.tid);
	if (known && known->number == stamp)
		return NULL;
	if (origin.time >= outsiders->sweep_at)
		REEL_TRY(sweep(outsiders, event, origin));
	struct reel_comm_record comm = { 0, origin.pid, origin.tid, read_name(outsiders, origin.pid, origin.tid) };
	union reel_value *slot = reel_table_put(&outsiders->named, origin.tid);
	REEL_TRY_ALLOC(slot && (!comm.name || reel_comm_encode(&comm, event, &origin, &outsiders->records)));
	slot->number = stamp;
	return pass_records(outsiders, sample, output);
}

void reel_outsiders_release(struct reel_outsiders *outsiders)
{
	reel_table_release(&outsiders->named);
	reel_buffer_release(&outsiders->text);
	reel_buffer_release(&outsiders->records);
}
