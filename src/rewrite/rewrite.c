#include "rewrite/rewrite.h"

#include "format/counters.h"
#include "rewrite/pieces.h"
#include "rewrite/rewrite_files.h"
#include "rewrite/rewrite_surroundings.h"

struct rewriter {
	struct reel_query *query;		    // Borrowed.
	const struct reel_rewrite_options *options; // Borrowed.
	struct reel_rewrite_files files;
	struct reel_rewrite_plan plan;
	struct reel_pieces pieces;
	struct reel_rewrite_surroundings around;
	REEL_VEC(struct reel_slice_source) sources; // None if every record is copied.
	struct reel_slicer *slicer;		    // Owned.
	struct reel_coverage coverage;
	bool translates;
	uint64_t next_edge;		  // Where spans are to be split next; UINT64_MAX if never.
	uint64_t aux_bytes, stat_records; // Left out.
};

static void rewriter_release(struct rewriter *rewriter)
{
	reel_slicer_free(rewriter->slicer);
	reel_rewrite_files_release(&rewriter->files);
	reel_pieces_release(&rewriter->pieces);
	reel_rewrite_surroundings_release(&rewriter->around);
	reel_rewrite_plan_release(&rewriter->plan);
	reel_vec_release(&rewriter->sources);
}

static bool copies_all(const struct rewriter *rewriter)
{
	const struct reel_query *query = rewriter->query;
	return query->recording->parts.count == 1 && !query->range.start && query->range.end == UINT64_MAX &&
	       reel_selector_is_empty(query->selector) && !rewriter->options->every_time &&
	       !rewriter->options->every_size;
}

/** A hardware trace is one encoded stream for each CPU, and perf stat's counts have no times to cut them by. */
static bool carries(struct rewriter *rewriter, const struct reel_record *record)
{
	bool is_whole = !rewriter->sources.count && !rewriter->plan.drops_events;
	bool has_aux = is_whole && rewriter->options->form != REEL_FORM_DIRECTORY;
	switch (record->type) {
	case REEL_RECORD_AUXTRACE:
		rewriter->aux_bytes += has_aux ? 0 : record->size;
		return has_aux;
	case REEL_RECORD_AUXTRACE_INFO:
	case REEL_RECORD_AUXTRACE_ERROR:
	case REEL_RECORD_AUX:
	case REEL_RECORD_AUX_OUTPUT_HW_ID:
		return has_aux;
	case REEL_RECORD_STAT:
	case REEL_RECORD_STAT_ROUND:
		rewriter->stat_records += !is_whole;
		return is_whole;
	case REEL_RECORD_ID_INDEX:
		return is_whole;
	case REEL_RECORD_THREAD_MAP:
	case REEL_RECORD_CPU_MAP:
	case REEL_RECORD_TIME_CONV:
	case REEL_RECORD_STAT_CONFIG:
		return rewriter->plan.parts.count == 1; // They describe one session.
	default:
		return true;
	}
}

/** A sample has a place for each counter of its group. Readers pass over one that has not moved. */
static struct reel_error *stop_unwanted_counters(const struct reel_selector *selector, struct reel_batch *batch)
{
	REEL_EACH(record, &batch->records) {
		size_t count = reel_sample_counter_count(record);
		if (!count)
			continue;
		uint8_t *copy = reel_arena_copy(&batch->arena, record->data, record->size);
		REEL_TRY_ALLOC(record->data = copy);
		for (size_t i = 0; i < count; i++)
			if (!reel_selector_wants(selector, reel_sample_counter(record, i).event))
				reel_counter_patch_value(record, copy, i, 0);
	}
	return NULL;
}

static struct reel_error *convert(void *context, struct reel_batch *batch)
{
	struct rewriter *rewriter = context;
	if (reel_selector_kinds(rewriter->query->selector) && reel_recording_reads_counters(rewriter->query->recording))
		REEL_TRY(stop_unwanted_counters(rewriter->query->selector, batch));
	REEL_TRY(reel_pieces_join(&rewriter->pieces, batch));
	return rewriter->translates ? reel_rewrite_plan_translate(&rewriter->plan, batch) : NULL;
}

static struct reel_error *split_spans(struct rewriter *rewriter, uint64_t time)
{
	uint64_t interval = rewriter->options->every_time;
	while (rewriter->next_edge <= time) {
		uint64_t edge = rewriter->next_edge;
		REEL_TRY(reel_pieces_add_before(&rewriter->pieces, edge, rewriter->slicer));
		REEL_TRY(reel_slicer_cut(rewriter->slicer, edge));
		edge = reel_add_saturating(edge, interval);
		rewriter->next_edge = edge <= time ? reel_pieces_next_edge(&rewriter->pieces, edge, time) : edge;
	}
	return NULL;
}

static struct reel_error *write_batch(void *context, struct reel_batch *batch)
{
	struct rewriter *rewriter = context;
	const struct reel_record *records = batch->records.items;
	size_t first = 0;
	for (size_t i = 0; i < batch->records.count; i++) {
		uint64_t time = records[i].key.time;
		bool ends_file = time >= rewriter->next_edge && time < REEL_FAKE_TIME;
		bool is_left_out = records[i].type != REEL_RECORD_SAMPLE && !carries(rewriter, &records[i]);
		if (REEL_LIKELY(!ends_file && !is_left_out))
			continue;
		REEL_TRY(reel_slicer_add(rewriter->slicer, records + first, i - first));
		first = i + is_left_out;
		if (ends_file)
			REEL_TRY(split_spans(rewriter, time));
	}
	size_t rest = batch->records.count - first;
	return rest ? reel_slicer_add(rewriter->slicer, records + first, rest) : NULL;
}

/** A guest's maps and the BPF programs loaded before the recording are in no timeline, so every cut copies them. */
static bool describes_the_start(const struct reel_record *record)
{
	bool is_map = record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2;
	return !record->key.time &&
	       (record->type == REEL_RECORD_BPF_EVENT ||
		(is_map && (reel_record_misc(record) & REEL_MISC_CPUMODE) >= PERF_RECORD_MISC_GUEST_KERNEL));
}

static struct reel_error *learn_batch(void *context, struct reel_batch *batch)
{
	struct rewriter *rewriter = context;
	REEL_EACH(record, &batch->records) {
		if (describes_the_start(record))
			REEL_TRY(reel_slicer_add(rewriter->slicer, record, 1));
		else if (carries(rewriter, record))
			REEL_TRY(reel_slicer_skip(rewriter->slicer, record, 1));
	}
	return NULL;
}

/** Shows the slicer what comes before the range, as far as the task timelines do not hold it. */
static struct reel_error *learn_the_past(struct rewriter *rewriter)
{
	struct reel_recording *recording = rewriter->query->recording;
	bool has_timed_notes = false;
	REEL_EACH(event, &rewriter->plan.meta->events)
		has_timed_notes |= reel_attr_has(&(*event)->attr, REEL_ATTR_CGROUP) ||
				   reel_attr_has(&(*event)->attr, REEL_ATTR_NAMESPACES);
	REEL_AUTO_FREE bool *no_kinds = calloc(recording->kinds.count, sizeof *no_kinds);
	REEL_TRY_ALLOC(no_kinds);
	struct reel_pass pass = {
		.order = REEL_ORDER_TIME,
		.range = { 0, has_timed_notes ? rewriter->query->range.start : 1 },
		.kinds = no_kinds,
		.reaches_back = true,
		.phase = "reading",
	};
	reel_pass_add(&pass, (struct reel_stage){ convert, rewriter, false });
	reel_pass_add(&pass, (struct reel_stage){ learn_batch, rewriter, true });
	return reel_recording_run(recording, &pass);
}

static struct reel_error *list_sources(struct rewriter *rewriter)
{
	const struct reel_recording *recording = rewriter->query->recording;
	for (size_t i = 0; i < recording->parts.count; i++) {
		const struct reel_part_plan *plan = &rewriter->plan.parts.items[i];
		rewriter->translates |= !plan->keeps_bytes || !plan->keeps_indexes;
		struct reel_slice_source source = {
			.tasks = recording->parts.items[i].tasks,
			.meta = recording->parts.items[i].input->meta,
			.pid_offset = plan->place.machine * REEL_PID_STRIDE,
			.ignores_kernel = plan->place.has_other_kernel,
		};
		if (!copies_all(rewriter))
			REEL_TRY_ALLOC(reel_vec_push(&rewriter->sources, source));
	}
	if (rewriter->sources.count)
		reel_meta_drop_feature(rewriter->plan.meta, REEL_FEATURE_STAT);
	return NULL;
}

static struct reel_error *plan_pieces(struct rewriter *rewriter)
{
	uint64_t origin = rewriter->coverage.range.start, interval = rewriter->options->every_time;
	rewriter->next_edge = UINT64_MAX;
	if (!reel_pieces_possible(rewriter->query->recording))
		return NULL;
	if (rewriter->plan.parts.count > 1)
		REEL_TRY(reel_pieces_find_joins(&rewriter->pieces, rewriter->query));
	if (!interval)
		return NULL;
	rewriter->next_edge = reel_add_saturating(origin, interval);
	return reel_pieces_find_crossings(&rewriter->pieces, rewriter->query,
					  (struct reel_stage){ convert, rewriter, false }, origin, interval);
}

static struct reel_error *start_slicer(struct rewriter *rewriter)
{
	const struct reel_rewrite_options *options = rewriter->options;
	const struct reel_recording *recording = rewriter->query->recording;
	struct reel_slicer_options slicing = {
		.meta = rewriter->plan.meta,
		.writer = { .form = rewriter->files.output->form,
			    .zstd_level = options->zstd_level,
			    .threads = recording->threads,
			    .observer = recording->observer },
		.files = reel_rewrite_files_for_slicer(&rewriter->files),
		.sources = rewriter->sources.items,
		.source_count = rewriter->sources.count,
		.coverage = rewriter->coverage,
		.max_size = options->every_size,
		.interval = rewriter->next_edge == UINT64_MAX ? options->every_time : 0,
		.keeps_empty = !options->every_time && !options->every_size,
		.has_clipped_spans = true,
		.omits_unsampled = options->omits_unsampled,
	};
	return reel_slicer_new(&slicing, &rewriter->slicer);
}

static struct reel_error *write_records(struct rewriter *rewriter)
{
	const struct reel_rewrite_edits *edits = &rewriter->options->edits;
	struct reel_pass pass = { .order = REEL_ORDER_TIME, .phase = "writing" };
	for (size_t i = 0; i < edits->stage_count; i++)
		reel_pass_add(&pass, edits->stages[i]);
	reel_pass_add(&pass, (struct reel_stage){ convert, rewriter, false });
	reel_pass_add(&pass, (struct reel_stage){ write_batch, rewriter, true });
	return reel_query_run(rewriter->query, &pass);
}

static struct reel_error *finish(struct rewriter *rewriter)
{
	const struct reel_recording *recording = rewriter->query->recording;
	const struct reel_rewrite_options *options = rewriter->options;
	REEL_EACH(part, &recording->parts)
		if (part->input->damaged_bytes)
			reel_slicer_coverage(rewriter->slicer)->flags |= REEL_COVERAGE_GAPS;
	if (options->approve)
		REEL_TRY(options->approve(options->context));
	REEL_TRY(reel_slicer_cut(rewriter->slicer, rewriter->coverage.range.end));
	if (rewriter->aux_bytes)
		reel_note(recording->observer,
			  "left out %s of hardware trace (AUX data), which only a whole file or pipe can carry; "
			  "perf inject --itrace turns it into samples first",
			  reel_format_size(rewriter->aux_bytes).text);
	if (rewriter->stat_records)
		reel_note(recording->observer, "left out %s records of perf stat, which only a whole file can carry",
			  reel_format_count(rewriter->stat_records).text);
	return reel_rewrite_files_finish(&rewriter->files);
}

struct reel_error *reel_rewrite(struct reel_query *query, const struct reel_rewrite_options *options)
{
	struct reel_recording *recording = query->recording;
	REEL_LOCAL(rewriter) rewriter = {
		.query = query,
		.options = options,
		.files = { .options = options, .recording = recording },
	};
	REEL_TRY(reel_rewrite_files_start(&rewriter.files));
	uint64_t first, last;
	if (recording->is_streaming) // The output's description has to be known before its first record.
		REEL_TRY(reel_recording_bounds(recording, &first, &last));
	REEL_TRY(reel_recording_scan(recording, query->range));
	REEL_TRY(reel_rewrite_plan_make(&rewriter.plan, recording, &options->edits, options->force));
	// Spans cannot be computed from an output that lacks some events, or from one file of a split alone.
	if (reel_selector_keeps_whole_threads(query->selector) && !rewriter.plan.drops_events && !options->every_time &&
	    !options->every_size)
		REEL_TRY(reel_rewrite_surroundings_find(&rewriter.around, query));
	REEL_TRY(list_sources(&rewriter));
	REEL_TRY(reel_rewrite_surroundings_store(&rewriter.around, (struct reel_stage){ convert, &rewriter, false },
						 rewriter.plan.meta));
	REEL_TRY(reel_rewrite_coverage(query, &rewriter.coverage));
	REEL_TRY(plan_pieces(&rewriter));
	REEL_TRY(start_slicer(&rewriter));
	if (query->range.start)
		REEL_TRY(learn_the_past(&rewriter));
	if (query->range.start || query->range.end < REEL_FAKE_TIME || rewriter.around.edges.first.part)
		REEL_TRY(reel_rewrite_surroundings_describe(&rewriter.around, rewriter.slicer));
	REEL_TRY(write_records(&rewriter));
	return finish(&rewriter);
}
