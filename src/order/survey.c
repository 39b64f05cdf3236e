#include "order/survey.h"

#include "format/frame.h"
#include "format/resync.h"
#include "order/totals.h"
#include "store/describe.h"

/* Small enough that the bytes are still in the core's own cache when they are walked. */
#define WINDOW_SIZE REEL_KIB(128)

struct walk {
	struct reel_survey *survey;
	const struct reel_part *part;
	const struct reel_meta *meta;
	struct reel_framer framer;
	const struct reel_block *block;
	uint64_t at;			   // The next record.
	uint64_t window_start, window_end; // What survey->window holds.
	struct reel_stretch open;	   // Its size is not set yet.
	uint64_t opening_time;		   // Of its first record.
	uint64_t recent_time;
	uint32_t stretch_size;
	size_t spare_stretches; // Beyond those that size alone calls for.
	bool has_stopped;
};

static struct reel_error *hand_over_samples(struct reel_survey *survey)
{
	const struct reel_sample_taker *taker = survey->taker;
	if (taker)
		REEL_TRY(taker->stage.run(taker->stage.context, &survey->samples));
	reel_batch_reset(&survey->samples);
	return NULL;
}

/* At least `wanted` bytes from walk->at on, or all that are left. */
static struct reel_error *look(struct walk *walk, size_t wanted, struct reel_bytes *bytes)
{
	struct reel_buffer *window = &walk->survey->window;
	uint64_t left = walk->block->limit - walk->at;
	if (walk->at + REEL_MIN(wanted, left) > walk->window_end) {
		uint64_t useful = reel_sub_saturating(walk->block->end, walk->at) + REEL_KIB(4);
		size_t size = REEL_MIN(REEL_MAX(wanted, REEL_MIN(useful, WINDOW_SIZE)), left);
		REEL_TRY(hand_over_samples(walk->survey));
		REEL_TRY_ALLOC(reel_buffer_room(window, size));
		REEL_TRY_ALLOC(!walk->survey->taker ||
			       reel_vec_reserve(&walk->survey->samples.records, size / REEL_RECORD_HEADER_SIZE + 1));
		REEL_TRY(reel_source_read(walk->part->input->source, &walk->survey->cache, walk->at, window->data,
					  size));
		walk->window_start = walk->at;
		walk->window_end = walk->at + size;
	}
	*bytes = (struct reel_bytes){ window->data + (walk->at - walk->window_start), walk->window_end - walk->at };
	return NULL;
}

/* Ends the open stretch at walk->at, and opens an empty one there. */
static struct reel_error *close_stretch(struct walk *walk)
{
	struct reel_stretch *open = &walk->open;
	open->size = walk->at - open->position;
	if (open->last_time < REEL_FAKE_TIME)
		walk->survey->newest_time = REEL_MAX(walk->survey->newest_time, open->last_time);
	REEL_TRY_ALLOC(!open->size || reel_vec_push(&walk->survey->stretches, *open));
	*open = (struct reel_stretch){ .position = walk->at, .is_untimed = true };
	return NULL;
}

/* A stretch is read for every bucket that its times reach, so it should end where another ring's records begin. */
static bool breaks_stretch(const struct walk *walk, uint64_t time)
{
	const struct reel_stretch *open = &walk->open;
	if (open->is_untimed || !time != !open->last_time)
		return walk->at > open->position;
	bool has_risen = open->last_time > walk->opening_time; // A ring that was written newest first has not.
	return time < open->first_time && has_risen && open->first_time - time > open->last_time - open->first_time;
}

static struct reel_error *add_to_stretch(struct walk *walk, const struct reel_record *record)
{
	struct reel_stretch *open = &walk->open;
	uint64_t time = record->key.time;
	if (walk->at - open->position >= walk->stretch_size)
		REEL_TRY(close_stretch(walk));
	if (reel_record_inherits_time(record))
		return NULL;
	if (walk->spare_stretches && breaks_stretch(walk, time)) {
		walk->spare_stretches--;
		REEL_TRY(close_stretch(walk));
	}
	if (open->is_untimed)
		open->first_time = open->last_time = walk->opening_time = time;
	open->is_untimed = false;
	open->first_time = REEL_MIN(open->first_time, time);
	open->last_time = REEL_MAX(open->last_time, time);
	walk->recent_time = time ? time : walk->recent_time;
	return NULL;
}

static void note_round(struct walk *walk)
{
	struct reel_survey *survey = walk->survey;
	survey->rounds++;
	survey->newest_at_round[1] = survey->newest_at_round[0];
	survey->newest_at_round[0] =
		REEL_MAX(survey->newest_time, walk->open.last_time < REEL_FAKE_TIME ? walk->open.last_time : 0);
}

static struct reel_error *accept(struct walk *walk, struct reel_record *record)
{
	struct reel_survey *survey = walk->survey;
	record->key.time = reel_time_shifted(record->key.time, walk->part->shift);
	record->key.position = (uint64_t)walk->block->part << REEL_PART_SHIFT | walk->at;
	REEL_TRY(add_to_stretch(walk, record));
	REEL_TRY_ALLOC(reel_totals_count(&survey->totals, record));
	if (record->type == REEL_RECORD_SAMPLE && survey->taker) {
		bool is_steady = reel_steady_sample(survey->taker->ids, record);
		walk->open.has_samples_left |= !is_steady;
		REEL_TRY_ALLOC(!is_steady || reel_vec_push(&survey->samples.records, *record));
	} else if (reel_record_changes_tasks(record->type) && !walk->part->lacks_timeline) {
		REEL_TRY(reel_batch_add_copy(&survey->changes, *record));
	} else if (record->type == REEL_RECORD_CALLCHAIN_DEFERRED) {
		REEL_TRY_ALLOC(reel_deferred_add(&survey->deferred, record, walk->at));
	} else if (record->type == REEL_RECORD_FINISHED_ROUND) {
		note_round(walk);
	} else if ((reel_record_describes(record->type) || record->type == REEL_RECORD_EVENT_UPDATE) &&
		   walk->at >= walk->part->input->described_until) {
		struct reel_stretch place = { .position = walk->at, .size = record->size };
		REEL_TRY_ALLOC(reel_vec_push(&survey->descriptions, place));
	}
	walk->at += record->size;
	return NULL;
}

/* Moves to the next convincing record, or to the block's end. */
static struct reel_error *find_record(struct walk *walk)
{
	const struct reel_block *block = walk->block;
	for (walk->survey->is_lost = true; walk->survey->is_lost && walk->at < block->end;) {
		struct reel_bytes bytes;
		REEL_TRY(look(walk, REEL_RESYNC_LOOKAHEAD + REEL_KIB(64), &bytes));
		size_t reach = bytes.size - (walk->window_end < block->limit ? REEL_RESYNC_LOOKAHEAD : 0);
		reach = REEL_MIN(reach, block->end - walk->at);
		size_t offset = reel_resync(walk->meta, bytes, reach);
		walk->survey->is_lost = offset == reach;
		walk->at += offset;
	}
	walk->open.position = walk->at;
	return NULL;
}

/* Passes over `size` bytes, or with 0 over all up to the next record. `reason` is NULL if that is no damage. */
static struct reel_error *skip(struct walk *walk, size_t size, const char *reason)
{
	uint64_t start = walk->at;
	REEL_TRY(close_stretch(walk));
	walk->open.position = walk->at += size ? size : 1;
	if (!size)
		REEL_TRY(find_record(walk));
	if (reason && walk->at < walk->block->limit && !size)
		reason = REEL_DAMAGE_NO_RECORD;
	REEL_TRY_ALLOC(!reason || reel_vec_push(&walk->survey->flaws, (struct reel_flaw){ start, walk->at, reason }));
	return NULL;
}

static bool is_allowed(const struct walk *walk, struct reel_record record)
{
	record.key.time = reel_time_shifted(record.key.time, walk->part->shift);
	return reel_stretch_allows(&walk->block->promise, &record);
}

/* Accepts a whole record or skips it as damage. One that no sane header follows must look sound itself. */
static struct reel_error *judge(struct walk *walk, struct reel_record *record, enum reel_frame_status status,
				struct reel_bytes after)
{
	bool fits = reel_header_is_sane(walk->meta, after), is_known = reel_record_type_name(record->type);
	if (record->type > REEL_LARGEST_RECORD_TYPE)
		fits = !after.size || reel_resync(walk->meta, after, 1) == 0;
	if (!fits && (status != REEL_FRAME_OK || !is_known ||
		      reel_record_seems_harmed(record, walk->part->shift ? 0 : walk->recent_time)))
		return skip(walk, 0, REEL_DAMAGE_NO_RECORD);
	if (status == REEL_FRAME_BAD_BODY)
		return skip(walk, record->size, "a malformed record");
	if (record->type == REEL_RECORD_COMPRESSED || record->type == REEL_RECORD_COMPRESSED2)
		return skip(walk, record->size, "a compressed record in a recording that is not compressed");
	if (walk->block->promise.is_unseen && (status != REEL_FRAME_OK || !is_allowed(walk, *record)))
		return skip(walk, record->size, "a record that contradicts the file's index");
	if (status == REEL_FRAME_OK)
		return accept(walk, record);
	// The record stays in its stretch, where passes step over it.
	walk->survey->totals.orphan_records++;
	if (walk->at - walk->open.position >= walk->stretch_size)
		REEL_TRY(close_stretch(walk));
	walk->at += record->size;
	return NULL;
}

/* Takes one record of any type, or skips one run of damaged bytes. */
static struct reel_error *step(struct walk *walk)
{
	struct reel_bytes bytes = { 0 };
	struct reel_record record;
	REEL_TRY(look(walk, REEL_RECORD_HEADER_SIZE, &bytes));
	size_t size = bytes.size >= REEL_RECORD_HEADER_SIZE ? reel_load16(bytes.data + 6, walk->meta->swap) : 0;
	bool is_sane = reel_header_is_sane(walk->meta, bytes);
	REEL_TRY(look(walk, size + (is_sane ? REEL_RECORD_HEADER_SIZE : REEL_RESYNC_LOOKAHEAD), &bytes));
	enum reel_frame_status status = reel_framer_next(&walk->framer, bytes.data, bytes.size, &record);
	if (status == REEL_FRAME_BAD_HEADER)
		return skip(walk, 0, REEL_DAMAGE_NO_RECORD);
	if (status != REEL_FRAME_SHORT)
		return judge(walk, &record, status,
			     (struct reel_bytes){ bytes.data + record.size, bytes.size - record.size });
	if (record.size <= walk->block->limit - walk->at && !walk->block->promise.is_unseen)
		return accept(walk, &record); // Only its payload lies beyond the window.
	walk->has_stopped = walk->block->may_grow && is_sane;
	return walk->has_stopped ? NULL : skip(walk, 0, is_sane ? REEL_DAMAGE_CUT_SHORT : REEL_DAMAGE_NO_RECORD);
}

/*
 * The scan's fast path: counts ordinary samples until another record comes, or the open stretch is full. With
 * `steady_ids`, it also lists them for the taker.
 */
REEL_INLINE void take_plain_samples(struct walk *walk, const uint64_t *steady_ids)
{
	struct reel_stretch *open = &walk->open;
	struct reel_totals *totals = &walk->survey->totals;
	uint64_t stop = REEL_MIN(open->position + walk->stretch_size, walk->block->end);
	if (!open->first_time || walk->part->shift || walk->at + REEL_RECORD_HEADER_SIZE >= walk->window_end ||
	    walk->at >= stop)
		return;
	const struct reel_framer framer = walk->framer;
	const uint8_t *start = walk->survey->window.data + (walk->at - walk->window_start), *data = start;
	const uint8_t *end = start + (walk->window_end - walk->at) - REEL_RECORD_HEADER_SIZE;
	const uint8_t *stop_at = start + REEL_MIN(stop - walk->at, (uint64_t)(end - start));
	const struct reel_stretch *promise = &walk->block->promise;
	const uint64_t first_time = open->first_time;
	const uint64_t latest = REEL_MIN(promise->is_unseen ? promise->last_time : UINT64_MAX, REEL_FAKE_TIME - 1);
	uint64_t last_time = open->last_time;
	struct reel_tally *events = totals->events.items;
	struct reel_cpu_tally *cpus = totals->cpus.items;
	const size_t cpu_count = totals->cpus.count;
	struct reel_records *samples = &walk->survey->samples.records;
	struct reel_record *listed = steady_ids ? samples->items + samples->count : NULL;
	const uint64_t position = walk->at;
	for (uint32_t size; data < stop_at; data += size) {
		const struct reel_event *event = reel_frame_sample(&framer, data, end - data, &size);
		if (REEL_UNLIKELY(!event || !event->layout.time ||
				  reel_load32(data + size, false) - 1 >= REEL_RECORD_USER_END))
			break;
		const struct reel_layout *layout = &event->layout;
		uint64_t time = reel_load64(data + layout->time, false);
		uint64_t period =
			layout->period ? reel_load64(data + layout->period, false) : event->attr.sample_period;
		if (REEL_UNLIKELY(time < first_time || time > latest))
			break;
		if (layout->cpu) {
			uint32_t cpu = reel_load32(data + layout->cpu, false);
			if (REEL_UNLIKELY(cpu >= cpu_count))
				break;
			reel_tally_add(&cpus[cpu].tally, time, period);
		}
		reel_tally_add(&events[event->index], time, period);
		last_time = REEL_MAX(last_time, time);
		if (!steady_ids)
			continue;
		struct reel_record sample = {
			data, event, { time, position + (data - start) }, size, REEL_RECORD_SAMPLE
		};
		if (REEL_LIKELY(reel_steady_sample(steady_ids, &sample)))
			*listed++ = sample;
		else
			open->has_samples_left = true;
	}
	if (steady_ids)
		samples->count = listed - samples->items;
	open->last_time = last_time;
	walk->at += data - start;
}

static struct reel_error *walk_block(struct walk *walk)
{
	if (!walk->block->starts_at_record)
		REEL_TRY(find_record(walk));
	walk->survey->first = walk->at;
	while (walk->at < walk->block->end && !walk->has_stopped) {
		REEL_TRY(step(walk));
		if (walk->survey->taker)
			take_plain_samples(walk, walk->survey->taker->ids);
		else
			take_plain_samples(walk, NULL);
	}
	REEL_TRY(hand_over_samples(walk->survey));
	walk->survey->next = walk->at;
	return close_stretch(walk);
}

struct reel_error *reel_survey_block(struct reel_survey *survey, const struct reel_part *part,
				     const struct reel_block *block, uint32_t stretch_size)
{
	enum { LEAST_SPARE = 64 };
	struct walk walk = {
		.survey = survey,
		.part = part,
		.meta = part->input->meta,
		.framer = reel_framer_make(part->input->meta),
		.block = block,
		.at = block->start,
		.open = { .position = block->start, .is_untimed = true },
		.stretch_size = stretch_size,
		.spare_stretches = LEAST_SPARE + (block->end - block->start) / stretch_size / 2,
	};
	survey->stretches.count = survey->deferred.chains.count = survey->descriptions.count = survey->flaws.count = 0;
	survey->newest_time = survey->rounds = survey->newest_at_round[0] = 0;
	survey->is_lost = false;
	reel_batch_reset(&survey->changes);
	reel_batch_reset(&survey->samples);
	REEL_TRY_ALLOC(reel_totals_start(&survey->totals, walk.meta->events.count));
	REEL_AUTO(reel_error) error = walk_block(&walk);
	if (!error || error->code != REEL_ERR_CORRUPT || !part->input->is_compressed || !part->input->has_index)
		return REEL_TAKE(error);
	// Each of our compressed blocks stands alone, so one that is damaged costs no other.
	survey->first = block->start;
	survey->next = block->end;
	REEL_TRY_ALLOC(
		reel_vec_push(&survey->flaws, (struct reel_flaw){ block->start, block->end,
								  "a compressed block that cannot be decoded" }));
	return NULL;
}

void reel_flaw_note(struct reel_input *input, struct reel_flaw flaw)
{
	struct reel_damage damage = { .size = flaw.end - flaw.start, .reason = flaw.reason };
	reel_source_locate(input->source, reel_position_in_source(flaw.start), &damage.file, &damage.offset);
	if (damage.size)
		reel_input_add_damage(input, damage);
}

void reel_survey_release(struct reel_survey *survey)
{
	reel_vec_release(&survey->stretches);
	reel_batch_release(&survey->changes);
	reel_batch_release(&survey->samples);
	reel_vec_release(&survey->deferred.chains);
	reel_vec_release(&survey->descriptions);
	reel_vec_release(&survey->flaws);
	reel_totals_release(&survey->totals);
	reel_buffer_release(&survey->window);
	reel_source_cache_release(&survey->cache);
}
