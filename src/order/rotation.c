#include "order/rotation.h"

#include "tasks/restate.h"

static const char ROTATING_FLAG[] = "--switch-output";

/** Our own files state their coverage, or have pipe form, and each stands alone. */
static bool was_rotated_by_perf(const struct reel_part *part)
{
	const struct reel_meta *meta = part->input->meta;
	struct reel_bytes command = meta->features[REEL_FEATURE_CMDLINE];
	return part->input->form == REEL_FORM_FILE && !meta->features[REEL_FEATURE_COVERAGE].data &&
	       meta->events.items[0]->layout.trailer_time && part->totals.all.first_time && command.data &&
	       memmem(command.data, command.size, ROTATING_FLAG, strlen(ROTATING_FLAG));
}

static bool have_same_feature(const struct reel_meta *a, const struct reel_meta *b, unsigned feature)
{
	struct reel_bytes one = a->features[feature], other = b->features[feature];
	return one.size == other.size && (!one.size || !memcmp(one.data, other.data, one.size));
}

/** The kernel never gives an event id twice in one boot. */
static bool have_one_session(const struct reel_part *a, const struct reel_part *b)
{
	const struct reel_meta *one = a->input->meta, *other = b->input->meta;
	const struct reel_event *event = one->events.items[0], *peer = other->events.items[0];
	return event->ids.count && peer->ids.count && event->ids.items[0] == peer->ids.items[0] &&
	       a->shift == b->shift && have_same_feature(one, other, REEL_FEATURE_CMDLINE) &&
	       have_same_feature(one, other, REEL_FEATURE_HOSTNAME);
}

/** A longer pause could be a missing file, in which any task may have changed. */
static bool follows_at_once(const struct reel_tally *before, const struct reel_tally *after)
{
	uint64_t pause = REEL_MIN(after->first_time - before->last_time, before->last_time - after->first_time);
	return pause < (before->last_time - before->first_time) / 2;
}

static struct reel_error *copy_tasks(const struct reel_tasks *from, struct reel_tasks *to, const struct reel_meta *meta)
{
	REEL_LOCAL(reel_buffer) records = { .swap = meta->swap };
	REEL_TRY(reel_restate_all(&(struct reel_restatement){ .out = &records, .event = meta->events.items[0] }, from));
	return reel_restate_apply(to, meta, reel_buffer_bytes(&records));
}

static struct reel_error *continue_part(const struct reel_part *before, struct reel_part *part)
{
	part->index->first_of_rotation = before->index->first_of_rotation ?: before;
	REEL_AUTO(reel_tasks) living = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(living);
	REEL_TRY(copy_tasks(before->tasks, living, part->input->meta));
	reel_tasks_forget(living, UINT64_MAX);
	return copy_tasks(living, part->tasks, part->input->meta);
}

static int compare_starts(const void *left, const void *right)
{
	const struct reel_part *const *a = left, *const *b = right;
	return REEL_COMPARE((*a)->totals.all.first_time, (*b)->totals.all.first_time) ?: REEL_COMPARE(*a, *b);
}

struct reel_error *reel_rotation_build_timelines(struct reel_recording *recording)
{
	REEL_LOCAL_VEC(struct reel_part *) rotated = { 0 };
	REEL_EACH(part, &recording->parts) {
		if (was_rotated_by_perf(part))
			REEL_TRY_ALLOC(reel_vec_push(&rotated, part));
		else
			REEL_TRY(reel_part_apply_changes(part, UINT64_MAX));
	}
	reel_vec_sort(&rotated, compare_starts);
	for (size_t i = 0; i < rotated.count; i++) {
		struct reel_part *part = rotated.items[i];
		size_t after = i;
		while (after && !have_one_session(rotated.items[after - 1], part))
			after--;
		if (after && follows_at_once(&rotated.items[after - 1]->totals.all, &part->totals.all))
			REEL_TRY(continue_part(rotated.items[after - 1], part));
		REEL_TRY(reel_part_apply_changes(part, UINT64_MAX));
	}
	return NULL;
}
