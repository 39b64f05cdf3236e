/* Opens the inputs of a recording, and frees them. */
#include "order/stretch.h"
#include "order/totals.h"
#include "os/parallel.h"
#include "store/feed.h"

/* A pipe that ends within this much, and this many milliseconds, is read like a file: in exact order. */
#define FIRST_INSTALMENT REEL_MIB(64)
#define FIRST_PATIENCE 200

void reel_recording_free(struct reel_recording *recording)
{
	if (!recording)
		return;
	REEL_EACH(part, &recording->parts) {
		reel_part_index_free(part->index);
		reel_totals_release(&part->totals);
		reel_tasks_free(part->tasks);
		reel_input_free(part->input);
	}
	if (recording->index) {
		reel_vec_release(&recording->index->stretches);
		reel_vec_release(&recording->index->in_sorted);
		reel_table_release(&recording->index->unseen_flaws);
		reel_spill_free(recording->index->sorted);
	}
	reel_vec_release(&recording->parts);
	reel_vec_release(&recording->kinds);
	free(recording->index);
	free(recording);
}

/* The user frames of a deferred chain can come any number of rounds after their sample. */
static bool can_stream(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if (reel_attr_has(&(*event)->attr, REEL_ATTR_DEFER_CALLCHAIN))
			return false;
	return true;
}

static struct reel_error *add_part(struct reel_recording *recording, const char *path,
				   const struct reel_input_options *options, bool may_stream)
{
	REEL_TRY_ALLOC(reel_vec_resize(&recording->parts, recording->parts.count + 1));
	struct reel_part *part = reel_vec_last(&recording->parts);
	REEL_TRY_ALLOC((part->index = calloc(1, sizeof *part->index)) &&
		       (part->tasks = reel_tasks_new(REEL_TASKS_HISTORY)));
	REEL_TRY(reel_input_open(path, options, &part->input));
	const struct reel_meta *meta = part->input->meta;
	if (!meta->events.items[0]->layout.trailer_time)
		reel_tasks_ignore_times(part->tasks);
	if (meta->events.count > 1 && !meta->events.items[0]->layout.id)
		reel_note(options->observer, "%s has %zu events but its samples carry no id, so all count as %s", path,
			  meta->events.count, meta->events.items[0]->name);
	if (part->input->source->feed)
		REEL_TRY(reel_feed_advance(part->input,
					   may_stream && can_stream(meta) ? FIRST_INSTALMENT : REEL_FEED_ALL,
					   FIRST_PATIENCE));
	recording->is_streaming = part->input->source->feed;
	return NULL;
}

struct reel_error *reel_recording_open(const char *const *paths, size_t count,
				       const struct reel_recording_options *options, struct reel_recording **out)
{
	if (!count || count > REEL_MAX_PARTS)
		return reel_error_new(REEL_ERR_USAGE, "name between 1 and %d recordings", REEL_MAX_PARTS);
	for (size_t i = 0, dashes = 0; i < count; i++)
		if (!strcmp(paths[i], "-") && dashes++)
			return reel_error_new(REEL_ERR_USAGE, "standard input holds one recording; name '-' only once");
	REEL_AUTO(reel_recording) recording = calloc(1, sizeof *recording);
	REEL_TRY_ALLOC(recording && (recording->index = calloc(1, sizeof *recording->index)));
	recording->threads = options->threads ? REEL_MIN(options->threads, REEL_MAX_THREADS) : reel_usable_cpus();
	recording->observer = options->input.observer;
	recording->trusts_indexes = options->trusts_indexes;
	recording->index->range = REEL_ALL_TIME;
	for (size_t i = 0; i < count; i++)
		REEL_TRY(add_part(recording, paths[i], &options->input, options->stream && count == 1));
	REEL_TRY(reel_recording_list_events(recording));
	*out = REEL_TAKE(recording);
	return NULL;
}

struct reel_error *reel_recording_bounds(struct reel_recording *recording, uint64_t *first, uint64_t *last)
{
	if (recording->is_streaming && !recording->index->was_streamed) {
		REEL_TRY(reel_feed_advance(recording->parts.items[0].input, REEL_FEED_ALL, 0));
		recording->is_streaming = false;
	}
	*first = *last = 0;
	REEL_EACH(part, &recording->parts) {
		if (!part->input->has_index)
			REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
		struct reel_tally tally = part->totals.all;
		if (part->input->has_index) {
			tally.first_time = reel_time_shifted(part->input->index.first_sample_time, part->shift);
			tally.last_time = reel_time_shifted(part->input->index.last_sample_time, part->shift);
		}
		if (tally.first_time && (!*first || tally.first_time < *first))
			*first = tally.first_time;
		*last = REEL_MAX(*last, tally.last_time);
	}
	return NULL;
}
