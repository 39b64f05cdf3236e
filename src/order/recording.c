#include "order/recording.h"

#include "base/intern.h"
#include "store/source.h"

/* Two events of one input stay apart even with one name: the nth of a name joins the nth in the other inputs. */
static struct reel_error *list_part_events(struct reel_recording *recording, uint32_t number, struct reel_intern *kinds)
{
	struct reel_part *part = &recording->parts.items[number];
	REEL_LOCAL(reel_intern) names = { 0 };
	REEL_LOCAL(reel_buffer) key = { 0 };
	REEL_LOCAL_VEC(uint32_t) repeats = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&repeats, part->input->meta->events.count));
	REEL_TRY_ALLOC(reel_vec_resize(&part->totals.events, part->input->meta->events.count));
	REEL_EACH(slot, &part->input->meta->events) {
		struct reel_event *event = *slot;
		uint32_t name = reel_intern_add(&names, event->name, strlen(event->name));
		REEL_TRY_ALLOC(name != REEL_INTERN_NONE);
		key.size = 0;
		reel_buffer_printf(&key, "%u %s", repeats.items[name]++, event->name);
		event->input = number;
		event->kind = reel_intern_add(kinds, key.data, key.size);
		REEL_TRY_ALLOC(!key.failed && event->kind != REEL_INTERN_NONE);
		if (event->kind == recording->kinds.count)
			REEL_TRY_ALLOC(reel_vec_push(&recording->kinds, event));
	}
	return NULL;
}

struct reel_error *reel_recording_list_events(struct reel_recording *recording)
{
	REEL_LOCAL(reel_intern) kinds = { 0 };
	recording->kinds.count = 0;
	for (uint32_t number = 0; number < recording->parts.count; number++)
		REEL_TRY(list_part_events(recording, number, &kinds));
	return NULL;
}

struct reel_error *reel_recording_skip_timelines(struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts) {
		reel_tasks_free(part->tasks);
		REEL_TRY_ALLOC(part->tasks = reel_tasks_new(REEL_TASKS_PRESENT));
		part->lacks_timeline = true;
	}
	return NULL;
}

bool reel_recording_reads_counters(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if ((*event)->attr.sample_type & PERF_SAMPLE_READ)
				return true;
	return false;
}

void reel_recording_locate(const struct reel_recording *recording, const struct reel_record *record, const char **file,
			   uint64_t *offset)
{
	const struct reel_source *source = recording->parts.items[record->event->input].input->source;
	reel_source_locate(source, reel_position_in_source(record->key.position), file, offset);
}
