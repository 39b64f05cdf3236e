/*
 * Threads survey blocks at once. Each guesses where its block's first record starts; the findings are then taken in
 * order, and a block whose guess its predecessor does not confirm is surveyed again.
 */
#include "order/scan.h"

#include "order/rotation.h"
#include "order/totals.h"
#include "order/unseen.h"
#include "os/parallel.h"
#include "store/describe.h"
#include "store/ending.h"

#define BLOCK_SIZE REEL_MIB(4)
#define SMALLEST_STRETCH REEL_KIB(4)
#define COARSE_STRETCH REEL_KIB(64)
#define LARGEST_STRETCH REEL_MIB(1)
#define MOST_STRETCHES (UINT64_C(5) << 18) // 40 MB of them. A larger recording gets longer stretches.

struct scan {
	struct reel_recording *recording; // Borrowed.
	struct reel_early_pass *early;	  // Borrowed; or NULL.
	REEL_VEC(struct reel_block) blocks;
	REEL_VEC(struct reel_survey) surveys; // By thread.
	uint32_t stretch_size;
	uint64_t total, done;
};

static void scan_release(struct scan *scan)
{
	REEL_EACH(survey, &scan->surveys)
		reel_survey_release(survey);
	reel_vec_release(&scan->surveys);
	reel_vec_release(&scan->blocks);
}

static struct reel_error *take_stretches(struct reel_stretches *all, const struct reel_survey *survey, uint32_t part)
{
	REEL_TRY_ALLOC(reel_vec_reserve(all, all->count + survey->stretches.count));
	REEL_EACH(found, &survey->stretches) {
		struct reel_stretch stretch = *found;
		if (stretch.is_untimed && all->count && reel_vec_last(all)->position >> REEL_PART_SHIFT == part)
			stretch.first_time = stretch.last_time = reel_vec_last(all)->last_time;
		stretch.position |= (uint64_t)part << REEL_PART_SHIFT;
		all->items[all->count++] = stretch;
	}
	return NULL;
}

static void take_rounds(struct reel_part_index *index, const struct reel_survey *survey)
{
	if (survey->rounds) {
		index->promised_time = survey->rounds > 1 ? REEL_MAX(index->newest_time, survey->newest_at_round[1]) :
							    index->newest_at_round;
		index->newest_at_round = REEL_MAX(index->newest_time, survey->newest_at_round[0]);
	}
	index->newest_time = REEL_MAX(index->newest_time, survey->newest_time);
}

static void check_early_pass(struct reel_early_pass *early, const struct reel_part *part,
			     const struct reel_survey *survey, const struct reel_block *block)
{
	bool is_confirmed = block->starts_at_record || survey->first == part->index->scanned_until;
	if (!is_confirmed || survey->first >= block->end || survey->flaws.count || survey->descriptions.count ||
	    survey->deferred.chains.count)
		reel_early_pass_abandon(early);
	REEL_EACH(record, &survey->changes.records)
		reel_early_pass_check(early, part, record);
}

static struct reel_error *take_findings(struct scan *scan, struct reel_survey *survey, const struct reel_block *block)
{
	struct reel_part *part = &scan->recording->parts.items[block->part];
	struct reel_part_index *index = part->index;
	if (REEL_TAKE(survey->taker))
		check_early_pass(scan->early, part, survey, block);
	if (!block->starts_at_record && index->is_lost) {
		reel_flaw_note(part->input, (struct reel_flaw){ block->start, survey->first, REEL_DAMAGE_NO_RECORD });
	} else if (!block->starts_at_record && (survey->first != index->scanned_until || survey->first >= block->end)) {
		if (index->scanned_until >= block->end)
			return NULL;
		struct reel_block confirmed = *block;
		confirmed.start = index->scanned_until;
		confirmed.starts_at_record = true;
		REEL_TRY(reel_survey_block(survey, part, &confirmed, scan->stretch_size));
	}
	index->scanned_until = survey->next;
	index->is_lost = survey->is_lost;
	REEL_EACH(flaw, &survey->flaws)
		reel_flaw_note(part->input, *flaw);
	REEL_EACH(record, &survey->changes.records)
		REEL_TRY(reel_batch_add_copy(&index->changes, *record));
	REEL_EACH(chain, &survey->deferred.chains)
		REEL_TRY_ALLOC(reel_vec_push(&index->deferred.chains, *chain));
	REEL_EACH(place, &survey->descriptions)
		REEL_TRY_ALLOC(reel_vec_push(&index->descriptions, *place));
	REEL_TRY_ALLOC(reel_totals_merge(&part->totals, &survey->totals));
	take_rounds(index, survey);
	return take_stretches(&scan->recording->index->stretches, survey, block->part);
}

static struct reel_error *scan_block(void *context, const struct reel_job *job)
{
	struct scan *scan = context;
	const struct reel_block *block = &scan->blocks.items[job->number];
	struct reel_survey *survey = &scan->surveys.items[job->thread];
	survey->taker = reel_early_pass_goes_on(scan->early) ? &scan->early->taker : NULL;
	survey->samples.thread = job->thread;
	REEL_TRY(reel_survey_block(survey, &scan->recording->parts.items[block->part], block, scan->stretch_size));
	REEL_TRY(reel_job_enter(job, 0));
	REEL_TRY(take_findings(scan, survey, block));
	uint64_t done = scan->done += block->end - block->start;
	reel_job_leave(job, 0);
	return scan->recording->is_streaming ? NULL :
					       reel_progress(scan->recording->observer, "scanning", done, scan->total);
}

/* Cuts a run of records into blocks. */
static struct reel_error *add_blocks(struct scan *scan, struct reel_block run)
{
	for (uint64_t start = run.start; start < run.limit; start = run.end) {
		run.start = start;
		run.end = REEL_MIN(start + BLOCK_SIZE, run.limit);
		REEL_TRY_ALLOC(reel_vec_push(&scan->blocks, run));
		scan->total += run.end - run.start;
		run.starts_at_record = false;
	}
	return NULL;
}

static struct reel_error *run_scan(struct scan *scan)
{
	uint64_t size = REEL_MAX(scan->total / MOST_STRETCHES,
				 scan->recording->is_for_sums ? COARSE_STRETCH : SMALLEST_STRETCH);
	scan->stretch_size = REEL_MIN(size, LARGEST_STRETCH);
	REEL_TRY_ALLOC(reel_vec_resize(&scan->surveys, scan->recording->threads));
	struct reel_stretches *stretches = &scan->recording->index->stretches;
	REEL_TRY_ALLOC(reel_vec_reserve(stretches, stretches->count + scan->total / scan->stretch_size));
	return reel_parallel_run(scan->recording->threads, scan->blocks.count, scan_block, scan);
}

/* A counter's first step in the range depends on its last total before it. */
static bool can_seek(const struct reel_input *input)
{
	REEL_EACH(event, &input->meta->events)
		if ((*event)->attr.sample_type & PERF_SAMPLE_READ)
			return false;
	return input->has_index;
}

static bool is_narrow(struct reel_range range)
{
	return range.start || range.end != UINT64_MAX;
}

/* Those that passes within the range need. */
static struct reel_error *add_indexed_blocks(struct scan *scan, uint32_t number, struct reel_range range,
					     bool leaves_unseen)
{
	const struct reel_part *part = &scan->recording->parts.items[number];
	bool has_promises = reel_part_has_promises(part);
	struct reel_block run = { .part = number, .starts_at_record = true };
	REEL_EACH(block, &part->input->index.blocks) {
		struct reel_stretch told = reel_unseen_stretch(part, block, run.limit);
		bool has_state = block->flags & REEL_INDEX_HAS_STATE;
		run.start = run.limit;
		run.limit += block->plain_size;
		if (has_promises)
			run.promise = told;
		if (is_narrow(range) ? told.first_time < range.end && (has_state || told.last_time >= range.start) :
				       !leaves_unseen || !told.is_unseen)
			REEL_TRY(add_blocks(scan, run));
	}
	return NULL;
}

static struct reel_error *add_all_blocks(struct scan *scan, uint32_t number)
{
	REEL_EACH(segment, &scan->recording->parts.items[number].input->source->segments)
		REEL_TRY(add_blocks(scan, (struct reel_block){ .part = number,
							       .starts_at_record = true,
							       .start = segment->position,
							       .limit = segment->position + segment->size }));
	return NULL;
}

static struct reel_error *scan_parts(struct reel_recording *recording, struct reel_range range,
				     struct reel_early_pass *early)
{
	REEL_LOCAL(scan) scan = { .recording = recording, .early = early };
	recording->index->range = REEL_ALL_TIME;
	for (uint32_t number = 0; number < recording->parts.count; number++) {
		const struct reel_part *part = &recording->parts.items[number];
		if (is_narrow(range) && can_seek(part->input)) {
			recording->index->range = range;
			REEL_TRY(add_indexed_blocks(&scan, number, range, false));
		} else if (reel_part_has_promises(part)) {
			REEL_TRY(add_indexed_blocks(&scan, number, REEL_ALL_TIME,
						    !is_narrow(range) && reel_part_can_go_unseen(recording, part)));
		} else {
			REEL_TRY(add_all_blocks(&scan, number));
		}
	}
	REEL_TRY(run_scan(&scan));
	return is_narrow(range) ? NULL : reel_unseen_add_stretches(recording);
}

/* Scans the first few blocks, where a recorder describes the tasks that were there before it. */
static struct reel_error *scan_for_tasks(struct reel_recording *recording)
{
	enum { LEADING_SHARE = 128 };
	REEL_LOCAL(scan) scan = { .recording = recording };
	REEL_TRY(add_all_blocks(&scan, 0));
	uint64_t size = scan.total;
	size_t count = 0;
	for (scan.total = 0; count < scan.blocks.count && scan.total <= size / LEADING_SHARE; count++)
		scan.total += scan.blocks.items[count].end - scan.blocks.items[count].start;
	scan.blocks.count = count;
	return run_scan(&scan);
}

/* Applies the description records that the scan came upon: all, or only those that carry our own features. */
static struct reel_error *apply_records(struct reel_part *part, bool only_ours)
{
	REEL_LOCAL(reel_source_cache) cache = { 0 };
	REEL_LOCAL(reel_buffer) bytes = { 0 };
	struct reel_input *input = part->input;
	REEL_EACH(place, &part->index->descriptions) {
		const char *file;
		uint64_t offset;
		REEL_TRY_ALLOC(reel_buffer_room(&bytes, place->size));
		REEL_TRY(reel_source_read(input->source, &cache, place->position, bytes.data, place->size));
		reel_source_locate(input->source, place->position, &file, &offset);
		if (!only_ours || reel_load32(bytes.data, input->meta->swap) == REEL_RECORD_HEADER_EVENT_TYPE)
			REEL_TRY(reel_describe_record(input, (struct reel_bytes){ bytes.data, place->size }, offset));
	}
	part->index->descriptions.count = 0;
	return NULL;
}

/* Sets *has_new_events if the scan has to be repeated for them. */
static struct reel_error *apply_descriptions(struct reel_part *part, bool *has_new_events)
{
	struct reel_input *input = part->input;
	size_t known = input->meta->events.count + input->meta->by_id.count;
	REEL_TRY(apply_records(part, false));
	input->described_until = UINT64_MAX;
	*has_new_events |= input->meta->events.count + input->meta->by_id.count != known;
	return reel_describe_finish(input);
}

static struct reel_error *check_ending(struct reel_part *part)
{
	uint64_t lost;
	REEL_TRY(reel_ending_check_pipe(part->input, reel_time_shifted(part->index->newest_time, -part->shift), &lost));
	part->totals.lost_records = reel_add_saturating(part->totals.lost_records, lost);
	return NULL;
}

static void forget_scan(struct reel_recording *recording)
{
	recording->index->stretches.count = 0;
	reel_spill_free(REEL_TAKE(recording->index->sorted));
	REEL_EACH(part, &recording->parts) {
		reel_totals_release(&part->totals);
		reel_batch_reset(&part->index->changes);
		part->index->deferred.chains.count = part->index->descriptions.count = 0;
		part->input->damage.count = part->index->listed_damage;
		part->input->damage_count = part->index->damage_count;
		part->input->damaged_bytes = part->index->damaged_bytes;
	}
}

static void note_earlier_damage(struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts) {
		part->index->listed_damage = part->input->damage.count;
		part->index->damage_count = part->input->damage_count;
		part->index->damaged_bytes = part->input->damaged_bytes;
	}
}

/* The damage may have taken an event's first sample, and then nothing tells that the unseen blocks have others. */
static bool has_lost_what_was_notable(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		if ((part->input->damage_count > part->index->damage_count || part->totals.orphan_records) &&
		    reel_part_can_go_unseen(recording, part))
			return true;
	return false;
}

static struct reel_error *finish_scan(struct reel_recording *recording, struct reel_range range)
{
	bool has_new_events = false;
	REEL_EACH(part, &recording->parts)
		REEL_TRY(apply_descriptions(part, &has_new_events));
	if (has_new_events) {
		forget_scan(recording);
		REEL_TRY(scan_parts(recording, range, NULL));
	}
	REEL_EACH(part, &recording->parts) {
		reel_deferred_sort(&part->index->deferred);
		REEL_TRY(check_ending(part));
	}
	REEL_TRY(reel_rotation_build_timelines(recording));
	recording->is_scanned = true;
	return reel_recording_list_events(recording);
}

struct reel_error *reel_recording_scan(struct reel_recording *recording, struct reel_range range)
{
	if (recording->is_scanned || recording->is_streaming)
		return NULL;
	note_earlier_damage(recording);
	REEL_TRY(scan_parts(recording, range, NULL));
	if (!is_narrow(range) && has_lost_what_was_notable(recording)) {
		recording->trusts_indexes = false;
		forget_scan(recording);
		REEL_TRY(scan_parts(recording, range, NULL));
	}
	return finish_scan(recording, range);
}

struct reel_error *reel_scan_with_pass(struct reel_recording *recording, struct reel_early_pass *early)
{
	struct reel_part *part = &recording->parts.items[0];
	note_earlier_damage(recording);
	REEL_TRY(scan_for_tasks(recording));
	REEL_TRY(reel_early_pass_start(early, part));
	forget_scan(recording);
	REEL_TRY(scan_parts(recording, REEL_ALL_TIME, early));
	early->timeline = part->tasks;
	REEL_TRY_ALLOC(part->tasks = reel_tasks_new(REEL_TASKS_HISTORY));
	return finish_scan(recording, REEL_ALL_TIME);
}

struct reel_error *reel_recording_widen(struct reel_recording *recording, struct reel_range range)
{
	struct reel_range scanned = recording->index->range;
	if (scanned.start <= range.start && range.end <= scanned.end)
		return NULL;
	forget_scan(recording);
	REEL_EACH(part, &recording->parts) {
		reel_tasks_free(part->tasks);
		REEL_TRY_ALLOC(part->tasks = reel_tasks_new(REEL_TASKS_HISTORY));
		if (!part->input->meta->events.items[0]->layout.trailer_time)
			reel_tasks_ignore_times(part->tasks);
	}
	recording->is_scanned = false;
	return reel_recording_scan(recording, (struct reel_range){ REEL_MIN(scanned.start, range.start),
								   REEL_MAX(scanned.end, range.end) });
}

struct reel_error *reel_scan_arrivals(struct reel_recording *recording)
{
	REEL_LOCAL(scan) scan = { .recording = recording };
	struct reel_part *part = &recording->parts.items[0];
	const struct reel_source *source = part->input->source;
	uint64_t attrs = part->totals.records[REEL_RECORD_HEADER_ATTR];
	REEL_TRY(add_blocks(&scan, (struct reel_block){ .starts_at_record = !part->index->is_lost,
							.may_grow = source->feed,
							.start = part->index->scanned_until,
							.limit = reel_source_size(source) }));
	REEL_TRY(run_scan(&scan));
	// Stages are set up for the events that there were, so the description can no longer change.
	bool is_late = part->index->descriptions.count &&
		       part->totals.records[REEL_RECORD_HEADER_ATTR] > REEL_MAX(attrs, part->input->meta->events.count);
	if (is_late)
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"the pipe declares an event after its first samples; save it to a file, and read that");
	REEL_TRY(apply_records(part, true));
	return source->feed ? NULL : check_ending(part);
}
