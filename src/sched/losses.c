#include "sched/losses.h"

#include "format/task_records.h"

/** The record that ends a loss can be stamped just before the LOST that it follows. */
#define STAMP_SLACK REEL_US(5)

bool reel_event_skips_hits(const struct reel_event *event)
{
	return event->attr.type == PERF_TYPE_TRACEPOINT && reel_attr_has(&event->attr, REEL_ATTR_FREQ) &&
	       !strstr(event->name, "sched_stat_"); // Their periods are nanoseconds.
}

static uint64_t time_in(const struct reel_table *table, uint64_t key, uint64_t fallback)
{
	const union reel_value *time = reel_table_find(table, key);
	return time && time->number ? time->number : fallback;
}

static struct reel_error *add(struct reel_sched_losses *losses, uint64_t after, uint64_t before, uint32_t cpu)
{
	struct reel_sched_loss loss = { REEL_MIN(after, before - 1), before, cpu };
	REEL_TRY_ALLOC(reel_vec_push(&losses->stretches, loss));
	return NULL;
}

static struct reel_error *advance(struct reel_sched_losses *losses, uint64_t key, uint64_t time)
{
	union reel_value *last = reel_table_put(&losses->last, key);
	union reel_value *prior = reel_table_put(&losses->prior, key);
	REEL_TRY_ALLOC(last && prior);
	if (last->number != time)
		*prior = *last;
	last->number = time;
	return NULL;
}

struct reel_error *reel_sched_losses_see(struct reel_sched_losses *losses, const struct reel_record *record,
					 bool is_source)
{
	uint64_t time = record->key.time;
	bool is_sample = record->type == REEL_RECORD_SAMPLE, is_loss = reel_record_tells_of_loss(record);
	bool is_switch = record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE;
	if (!time || !(is_sample || is_loss || is_switch))
		return NULL;
	if (is_loss && !reel_lost_count(record)) // A recorder's events were turned off or on here.
		return add(losses, time, time, REEL_NO_ID);
	uint32_t cpu = is_sample ? reel_sample_cpu(record) : reel_record_origin(record).cpu;
	if (is_loss) {
		uint64_t floor = cpu == REEL_NO_ID ? REEL_MAX(losses->floor, losses->latest) : losses->floor;
		uint64_t after = time_in(&losses->last, cpu, floor);
		if (time - after < STAMP_SLACK)
			after = time_in(&losses->prior, cpu, floor);
		return add(losses, after, time, cpu);
	}
	if (is_sample && is_source && reel_event_skips_hits(record->event)) {
		uint64_t key = (uint64_t)(record->event->index + 1) << 32 | cpu;
		if (reel_sample_period(record) > 1)
			REEL_TRY(add(losses, time_in(&losses->last, key, losses->floor), time, cpu));
		REEL_TRY(advance(losses, key, time));
	}
	losses->latest = time;
	return advance(losses, cpu, time);
}

static int compare_losses(const void *left, const void *right)
{
	const struct reel_sched_loss *a = left, *b = right;
	return REEL_COMPARE(a->after, b->after);
}

void reel_sched_losses_settle(struct reel_sched_losses *losses)
{
	reel_vec_sort(&losses->stretches, compare_losses);
	reel_table_clear(&losses->last);
	reel_table_clear(&losses->prior);
}

void reel_sched_losses_release(struct reel_sched_losses *losses)
{
	reel_vec_release(&losses->stretches);
	reel_table_release(&losses->last);
	reel_table_release(&losses->prior);
}
