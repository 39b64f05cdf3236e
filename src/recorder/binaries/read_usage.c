#include "recorder/binaries/read_usage.h"

#define EXIT_MARGIN REEL_SECONDS(2) // Samples can follow an EXIT.

struct reading {
	struct reel_tasks *tasks; // Borrowed, as is the next.
	struct reel_usage_finder *finder;
};

static struct reel_error *read_batch(void *context, struct reel_batch *batch)
{
	const struct reading *reading = context;
	uint64_t changed = 0;
	REEL_EACH(record, &batch->records) {
		reel_usage_finder_add(reading->finder, record, 1);
		if (reel_record_changes_tasks(record->type)) {
			REEL_TRY(reel_tasks_apply(reading->tasks, record));
			changed = record->key.time;
		}
	}
	reel_tasks_forget(reading->tasks, reel_sub_saturating(changed, EXIT_MARGIN));
	return NULL;
}

struct reel_error *reel_usage_read(struct reel_recording *recording, struct reel_usage *usage)
{
	REEL_TRY(reel_recording_skip_timelines(recording));
	recording->is_for_sums = true;
	struct reel_tasks *tasks = recording->parts.items[0].tasks;
	REEL_AUTO(reel_usage_finder) finder = reel_usage_finder_new(tasks);
	REEL_TRY_ALLOC(finder);
	struct reading reading = { tasks, finder };
	struct reel_pass pass = { .order = REEL_ORDER_FILE }; // A recorder writes in time order.
	reel_pass_add(&pass, (struct reel_stage){ read_batch, &reading, .is_serial = true });
	REEL_TRY(reel_recording_run(recording, &pass));
	return reel_usage_finder_take(finder, usage);
}
