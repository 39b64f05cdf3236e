#include "slice/slice.h"

#include "format/counters.h"
#include "format/span_payload.h"
#include "slice/slice_notes.h"
#include "slice/slice_shown.h"

enum { LOSS_ROOM = 16 }; // For one more CPU in the coverage.

struct reel_slicer {
	struct reel_slicer_options options;
	struct reel_slice_source present_source;
	bool restates;

	struct reel_writer *writer; // Owned; NULL between files.
	struct reel_coverage coverage;
	struct reel_range clip;	  // For spans.
	uint64_t origin, due;	  // Where the intervals start, and where the current one ends.
	uint64_t last_time;	  // The latest in the current file.
	uint64_t room;		  // Bytes that are sure to fit it.
	bool has_records;	  // Of the caller's.
	REEL_VEC(bool) is_copied; // By event: its samples are written as they are.

	struct reel_counter_totals counters;
	struct reel_builds builds;
	struct reel_notes notes;
	struct reel_shown shown;
	struct reel_usage_finder *usage; // Owned; or NULL.
	struct reel_buffer scratch;
};

struct reel_error *reel_slicer_new(const struct reel_slicer_options *options, struct reel_slicer **slicer)
{
	REEL_AUTO(reel_slicer) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->options = *options;
	made->shown.options = &made->options;
	made->shown.builds = &made->builds;
	made->shown.restated.swap = made->scratch.swap = options->meta->swap;
	if (options->present) {
		made->present_source = (struct reel_slice_source){ .tasks = options->present, .meta = options->meta };
		made->options.sources = &made->present_source;
		made->options.source_count = 1;
	}
	REEL_TRY_ALLOC(!options->finds_usage || (made->usage = reel_usage_finder_new(options->present)));
	made->restates = made->options.writer.lists_build_ids = made->options.source_count > 0;
	for (uint32_t i = 0; i < made->options.source_count; i++)
		REEL_TRY(reel_builds_add_source(&made->builds, i, &made->options.sources[i]));
	REEL_TRY(reel_shown_start_file(&made->shown));

	made->coverage = options->coverage;
	memset(&made->coverage.losses, 0, sizeof made->coverage.losses);
	made->origin = options->coverage.range.start;
	made->clip = (struct reel_range){ made->origin, options->coverage.range.end ?: UINT64_MAX };
	if (options->has_clipped_spans)
		made->clip = REEL_ALL_TIME;
	made->due = options->interval ? reel_add_saturating(made->origin, options->interval) : UINT64_MAX;
	*slicer = REEL_TAKE(made);
	return NULL;
}

static void abandon_file(struct reel_slicer *slicer)
{
	if (!slicer->writer)
		return;
	reel_writer_free(REEL_TAKE(slicer->writer));
	reel_error_free(slicer->options.files.close(slicer->options.files.context, NULL));
}

void reel_slicer_free(struct reel_slicer *slicer)
{
	if (!slicer)
		return;
	abandon_file(slicer);
	reel_usage_finder_free(slicer->usage);
	reel_shown_release(&slicer->shown);
	reel_notes_release(&slicer->notes);
	reel_builds_release(&slicer->builds);
	reel_counter_totals_release(&slicer->counters);
	reel_coverage_release(&slicer->coverage);
	reel_buffer_release(&slicer->scratch);
	reel_vec_release(&slicer->is_copied);
	free(slicer);
}

struct reel_coverage *reel_slicer_coverage(struct reel_slicer *slicer)
{
	return &slicer->coverage;
}

static struct reel_error *store_coverage(struct reel_slicer *slicer)
{
	REEL_LOCAL(reel_buffer) body = { .swap = slicer->options.meta->swap };
	reel_coverage_encode(&slicer->coverage, &body);
	REEL_TRY(reel_buffer_check(&body));
	return reel_writer_set_feature(slicer->writer, REEL_FEATURE_COVERAGE, reel_buffer_bytes(&body));
}

static struct reel_error *classify_events(struct reel_slicer *slicer)
{
	const struct reel_meta *meta = slicer->options.meta;
	uint64_t needs_care = PERF_SAMPLE_READ | (slicer->restates ? PERF_SAMPLE_CGROUP : 0);
	REEL_TRY_ALLOC(reel_vec_resize(&slicer->is_copied, meta->events.count));
	REEL_EACH(event, &meta->events)
		slicer->is_copied.items[(*event)->index] =
			!((*event)->attr.sample_type & needs_care) && reel_span_role(*event) == REEL_NOT_A_SPAN;
	return NULL;
}

static struct reel_error *too_small(const struct reel_slicer *slicer, uint64_t more)
{
	return reel_error_new(
		REEL_ERR_LIMIT,
		"a file of %s cannot hold its description and one record with its task's state; allow at least %s",
		reel_format_size(slicer->options.max_size).text,
		reel_format_size(reel_writer_size_bound(slicer->writer, more)).text);
}

/** The records that open every file wait for its first record, and count against the size limit with it. */
static struct reel_error *open_file(struct reel_slicer *slicer)
{
	const struct reel_slicer_options *options = &slicer->options;
	REEL_TRY(classify_events(slicer));
	REEL_TRY(reel_shown_start_file(&slicer->shown));
	REEL_TRY(reel_builds_start_file(&slicer->builds));
	slicer->shown.restated.size = 0;
	slicer->shown.restated.failed = false;
	reel_notes_start_file(&slicer->notes, &slicer->shown.restated);
	reel_counter_totals_release(&slicer->counters);
	slicer->counters = (struct reel_counter_totals){ 0 };
	slicer->coverage.losses.count = 0;
	slicer->last_time = slicer->room = 0;
	slicer->has_records = false;

	struct reel_coverage known = slicer->coverage;
	known.range.end = REEL_MAX(known.range.end, known.range.start);
	REEL_LOCAL(reel_buffer) coverage = { .swap = options->meta->swap };
	reel_coverage_encode(&known, &coverage);
	REEL_TRY(reel_buffer_check(&coverage));
	struct reel_writer_options writing = options->writer;
	writing.coverage = reel_buffer_bytes(&coverage);

	int fd;
	const char *name;
	REEL_TRY(options->files.open(options->files.context, &fd, &name));
	struct reel_error *error = reel_writer_open(fd, name, options->meta, &writing, &slicer->writer);
	if (error) {
		reel_error_free(options->files.close(options->files.context, NULL));
		return error;
	}
	return options->max_size && reel_writer_size_bound(slicer->writer, 0) > options->max_size ?
		       too_small(slicer, 0) :
		       NULL;
}

static struct reel_error *close_file(struct reel_slicer *slicer, uint64_t end)
{
	const struct reel_slicer_options *options = &slicer->options;
	if (!slicer->writer && !options->keeps_empty)
		return NULL;
	if (!slicer->writer)
		REEL_TRY(open_file(slicer));
	slicer->coverage.range.end = REEL_MAX(end, slicer->coverage.range.start);
	REEL_TRY(store_coverage(slicer));
	REEL_TRY(reel_writer_finish(slicer->writer));
	REEL_LOCAL(reel_usage) usage = { 0 };
	if (slicer->usage)
		REEL_TRY(reel_usage_finder_take(slicer->usage, &usage));
	struct reel_slice slice = {
		.usage = &usage,
		.coverage = &slicer->coverage,
		.totals = *reel_writer_totals(slicer->writer),
		.size = reel_writer_size_bound(slicer->writer, 0),
	};
	reel_writer_free(REEL_TAKE(slicer->writer));
	struct reel_error *error = options->files.close(options->files.context, &slice);
	slicer->coverage.range.start = slicer->coverage.range.end;
	return error;
}

/** Intervals that pass without a record belong to the file that follows them. */
static struct reel_error *end_interval(struct reel_slicer *slicer, uint64_t time)
{
	uint64_t interval = slicer->options.interval, end = slicer->due;
	if (time < end || time >= REEL_FAKE_TIME)
		return NULL;
	slicer->due = reel_add_saturating(time - (time - slicer->origin) % interval, interval);
	return close_file(slicer, end);
}

static struct reel_restatement restatement_at(struct reel_slicer *slicer, const struct reel_record *record)
{
	uint32_t cpu = reel_record_origin(record).cpu;
	return (struct reel_restatement){ &slicer->shown.restated, slicer->options.meta->events.items[0],
					  record->key.time, cpu == REEL_NO_ID ? 0 : cpu };
}

/** Works out what must precede the record, and gives the bytes that all of it takes. */
static struct reel_error *prepare(struct reel_slicer *slicer, const struct reel_record *record, uint64_t *size)
{
	if (!slicer->writer)
		REEL_TRY(open_file(slicer));
	if (slicer->restates) {
		REEL_TRY(reel_shown_prepare(&slicer->shown, record));
		struct reel_restatement to = restatement_at(slicer, record);
		if (record->type == REEL_RECORD_SAMPLE)
			reel_notes_restate(&slicer->notes, record, &to);
	}
	*size = reel_align8(record->size) + slicer->shown.restated.size + slicer->builds.pending_size + LOSS_ROOM;
	if (record->type == REEL_RECORD_AUXTRACE)
		*size += REEL_KIB(1); // Its entry in their index, and the block that it ends early.
	return reel_buffer_check(&slicer->shown.restated);
}

/** Takes `size` bytes from the room that is left. Most calls get by on what an earlier one has found to be there. */
static struct reel_error *reserve(struct reel_slicer *slicer, uint64_t size, bool *fits)
{
	uint64_t limit = slicer->options.max_size;
	*fits = true;
	if (!limit) {
		slicer->room = UINT64_MAX;
	} else if (size <= slicer->room) {
		slicer->room -= size;
	} else {
		uint64_t half = reel_sub_saturating(limit, reel_writer_size_bound(slicer->writer, 0)) / 2;
		bool is_ample = half > size && reel_writer_size_bound(slicer->writer, half) <= limit;
		slicer->room = is_ample ? half - size : 0;
		return is_ample ? NULL : reel_writer_fits(slicer->writer, size, limit, fits);
	}
	return NULL;
}

static struct reel_error *make_room(struct reel_slicer *slicer, const struct reel_record *record)
{
	for (;;) {
		uint64_t size;
		bool fits;
		REEL_TRY(prepare(slicer, record, &size));
		REEL_TRY(reserve(slicer, size, &fits));
		if (fits)
			return NULL;
		if (!slicer->has_records)
			return too_small(slicer, size);
		uint64_t time = record->key.time < REEL_FAKE_TIME ? record->key.time : 0;
		REEL_TRY(close_file(slicer, REEL_MAX(time, slicer->last_time)));
	}
}

static struct reel_error *write_pending(struct reel_slicer *slicer, uint64_t time)
{
	struct reel_buffer *restated = &slicer->shown.restated;
	REEL_TRY(reel_builds_write(&slicer->builds, slicer->writer));
	for (size_t at = 0; at < restated->size;) {
		struct reel_restatement to = { restated, slicer->options.meta->events.items[0], time, 0 };
		struct reel_record next = reel_restated_record(&to, at);
		REEL_TRY(reel_writer_add(slicer->writer, &next));
		at += next.size;
	}
	restated->size = 0;
	return NULL;
}

static struct reel_error *count_loss(struct reel_slicer *slicer, const struct reel_record *record)
{
	size_t cpus = slicer->coverage.losses.count;
	REEL_TRY_ALLOC(
		reel_coverage_add_loss(&slicer->coverage, reel_record_origin(record).cpu, reel_lost_count(record)));
	return slicer->coverage.losses.count == cpus ? NULL : store_coverage(slicer);
}

static struct reel_error *pass_to_writer(struct reel_slicer *slicer, const struct reel_record *records, size_t count)
{
	if (slicer->usage)
		reel_usage_finder_add(slicer->usage, records, count);
	return reel_writer_add_all(slicer->writer, records, count);
}

static struct reel_error *write_record(struct reel_slicer *slicer, const struct reel_record *record)
{
	REEL_TRY(make_room(slicer, record));
	REEL_TRY(write_pending(slicer, record->key.time));
	slicer->has_records = true;
	if (record->key.time < REEL_FAKE_TIME)
		slicer->last_time = REEL_MAX(slicer->last_time, record->key.time);
	if (record->type == REEL_RECORD_SAMPLE && record->event->attr.sample_type & PERF_SAMPLE_READ)
		REEL_TRY(reel_counters_to_totals(&slicer->counters, record, slicer->scratch.data));
	if (record->type == REEL_RECORD_LOST)
		REEL_TRY(count_loss(slicer, record));
	return pass_to_writer(slicer, record, 1);
}

/** Counter values and spans are rewritten, in a copy. */
static struct reel_error *add_sample(struct reel_slicer *slicer, const struct reel_record *record)
{
	struct reel_record copy = *record;
	slicer->scratch.size = 0;
	reel_buffer_add(&slicer->scratch, record->data, record->size);
	REEL_TRY(reel_buffer_check(&slicer->scratch));
	copy.data = slicer->scratch.data;
	bool is_cut = slicer->restates && reel_span_role(record->event) != REEL_NOT_A_SPAN;
	if (is_cut && !reel_span_clip(record, slicer->scratch.data, slicer->clip))
		return NULL;
	return write_record(slicer, &copy);
}

static struct reel_error *follow(struct reel_slicer *slicer, const struct reel_record *record, bool was_written)
{
	if (record->type == REEL_RECORD_SAMPLE || !slicer->restates)
		return NULL;
	REEL_TRY(reel_notes_learn(&slicer->notes, record, was_written));
	return reel_record_changes_tasks(record->type) ? reel_shown_advance(&slicer->shown, record, was_written) : NULL;
}

static bool only_informs(const struct reel_slicer *slicer, const struct reel_record *record)
{
	if (!slicer->restates)
		return false;
	if (reel_record_changes_tasks(record->type))
		return reel_shown_defers(&slicer->shown, record);
	if (record->type == REEL_RECORD_CGROUP || record->type == REEL_RECORD_NAMESPACES)
		return !record->key.time || reel_record_misc(record) & REEL_MISC_RESTATED;
	return record->type == REEL_RECORD_FINISHED_ROUND || (!slicer->writer && reel_notes_opens_files(record->type));
}

static struct reel_error *add_one(struct reel_slicer *slicer, const struct reel_record *record)
{
	if (only_informs(slicer, record))
		return follow(slicer, record, false);
	if (slicer->options.interval)
		REEL_TRY(end_interval(slicer, record->key.time));
	if (record->type == REEL_RECORD_SAMPLE)
		return add_sample(slicer, record);
	REEL_TRY(write_record(slicer, record));
	return follow(slicer, record, true);
}

REEL_INLINE bool needs_no_care(const struct reel_slicer *slicer, const struct reel_record *record)
{
	if (REEL_LIKELY(record->type == REEL_RECORD_SAMPLE))
		return slicer->is_copied.items[record->event->index] &&
		       (!slicer->restates ||
			reel_shown_knows(&slicer->shown, record, reel_sample_pid(record), reel_sample_tid(record)));
	if (record->type != REEL_RECORD_SWITCH && record->type != REEL_RECORD_SWITCH_CPU_WIDE)
		return false;
	struct reel_origin origin = reel_record_origin(record);
	return !slicer->restates || reel_shown_knows(&slicer->shown, record, origin.pid, origin.tid);
}

/** How many records at the start can go to the writer as they are. It reserves their room. */
static size_t take_plain_run(struct reel_slicer *slicer, const struct reel_record *records, size_t count)
{
	enum { AHEAD = 16, MAX_RUN = 256 }; // So that the writer finds them still in the cache.
	uint64_t room = slicer->room, time = slicer->last_time, due = REEL_MIN(slicer->due, REEL_FAKE_TIME);
	size_t taken = 0;
	for (size_t most = slicer->writer && slicer->has_records ? REEL_MIN(count, MAX_RUN) : 0; taken < most;
	     taken++) {
		const struct reel_record *record = &records[taken];
		if (taken + AHEAD < count) {
			__builtin_prefetch(record[AHEAD].data);
			__builtin_prefetch(record[AHEAD].data + record[AHEAD].size - 1);
		}
		uint64_t size = reel_align8(record->size);
		if (size > room || record->key.time < time || record->key.time >= due || !needs_no_care(slicer, record))
			break;
		room -= size;
		time = record->key.time;
	}
	slicer->room = room;
	slicer->last_time = time;
	return taken;
}

/** After an error, closes the file and applies the unwritten records to the task state, so the next file is right. */
static struct reel_error *fail(struct reel_slicer *slicer, struct reel_error *error, const struct reel_record *rest,
			       size_t count)
{
	abandon_file(slicer);
	if (count)
		slicer->coverage.range.start = REEL_MAX(slicer->coverage.range.start, rest[count - 1].key.time);
	reel_error_free(reel_slicer_skip(slicer, rest, count));
	return error;
}

struct reel_error *reel_slicer_add(struct reel_slicer *slicer, const struct reel_record *records, size_t count)
{
	for (size_t done = 0; done < count;) {
		size_t run = take_plain_run(slicer, records + done, count - done);
		struct reel_error *error =
			run ? pass_to_writer(slicer, records + done, run) : add_one(slicer, &records[done]);
		if (error)
			return fail(slicer, error, records + done, count - done);
		done += run ? run : 1;
	}
	return NULL;
}

struct reel_error *reel_slicer_describe(struct reel_slicer *slicer, const struct reel_slice_thread *thread)
{
	if (!slicer->restates)
		return NULL;
	if (!slicer->writer)
		REEL_TRY(open_file(slicer));
	REEL_TRY(reel_shown_describe(&slicer->shown, thread));
	return write_pending(slicer, thread->time);
}

struct reel_error *reel_slicer_skip(struct reel_slicer *slicer, const struct reel_record *records, size_t count)
{
	for (size_t i = 0; i < count; i++)
		REEL_TRY(follow(slicer, &records[i], false));
	return NULL;
}

static struct reel_error *flush_file(struct reel_slicer *slicer, uint64_t watermark)
{
	if (slicer->options.interval)
		REEL_TRY(end_interval(slicer, watermark));
	if (!slicer->writer && slicer->options.keeps_empty)
		REEL_TRY(open_file(slicer));
	slicer->room = 0; // A flush adds round markers, so the room must be worked out again.
	if (!slicer->writer)
		return NULL;
	bool fits = true;
	if (slicer->options.max_size && slicer->has_records)
		REEL_TRY(reel_writer_fits(slicer->writer, REEL_KIB(1), slicer->options.max_size, &fits));
	return fits ? reel_writer_flush(slicer->writer) : close_file(slicer, REEL_MAX(watermark, slicer->last_time));
}

struct reel_error *reel_slicer_flush(struct reel_slicer *slicer, uint64_t watermark)
{
	struct reel_error *error = flush_file(slicer, watermark);
	return error ? fail(slicer, error, NULL, 0) : NULL;
}

struct reel_error *reel_slicer_cut(struct reel_slicer *slicer, uint64_t end)
{
	struct reel_error *error = close_file(slicer, end);
	slicer->clip.start = end;
	slicer->coverage.range.start = REEL_MAX(slicer->coverage.range.start, end);
	return error ? fail(slicer, error, NULL, 0) : NULL;
}
