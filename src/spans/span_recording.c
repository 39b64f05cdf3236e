/* The span stage in a pass over recordings. */
#include <inttypes.h>

#include "base/name_list.h"
#include "format/event_lookup.h"
#include "format/features.h"
#include "spans/span_open.h"
#include "spans/span_set.h"
#include "spans/spans.h"
#include "store/input_coverage.h"

/** How much may wait behind a span whose maps have changed. */
#define HOLD_LIMIT REEL_MIB(32)

/** The files of one recorder share an engine, so that a span can start in one and end in the next. */
static struct reel_error *connect_ports(struct reel_spans *spans)
{
	REEL_LOCAL(reel_table) by_recorder = { 0 };
	for (size_t i = 0; i < spans->ports.count; i++) {
		const struct reel_part *part = &spans->recording->parts.items[i];
		struct reel_span_port *port = &spans->ports.items[i];
		struct reel_coverage coverage = { 0 };
		if (spans->ports.count > 1)
			reel_input_coverage(part->input, &coverage);
		uint64_t recorder = reel_load64(coverage.recorder.bytes, false);
		port->meta = part->input->meta;
		port->source.tasks = part->tasks;
		port->engine = recorder ? reel_table_get(&by_recorder, recorder) : NULL;
		if (port->engine)
			continue;
		REEL_TRY(reel_spans_add_engine(spans, &port->engine));
		reel_sched_scope_read(&port->engine->sched.scope, port->meta);
		union reel_value *slot = reel_table_put(&by_recorder, recorder);
		REEL_TRY_ALLOC(slot);
		slot->pointer = port->engine;
	}
	return NULL;
}

static bool stores_spans(const struct reel_recording *recording)
{
	for (size_t i = 0; i < recording->kinds.count; i++)
		if (reel_span_role(recording->kinds.items[i]))
			return true;
	return false;
}

struct reel_error *reel_spans_for_recording(struct reel_recording *recording, const char *const *definitions,
					    size_t count, const struct reel_span_options *options,
					    struct reel_spans **spans)
{
	bool has_stored = stores_spans(recording);
	*spans = NULL;
	if (!count && !has_stored)
		return NULL;
	REEL_AUTO(reel_spans) made = NULL;
	REEL_TRY(reel_spans_new(definitions, count, options, recording->parts.count, &made));
	made->recording = recording;
	made->observer = recording->observer;
	made->has_stored = has_stored;
	made->output.hold_limit = HOLD_LIMIT;
	REEL_TRY(connect_ports(made));
	REEL_TRY(reel_spans_bind(made, definitions, count));
	REEL_TRY(reel_recording_list_events(recording));
	*spans = REEL_TAKE(made);
	return NULL;
}

/** The span was stamped early because its maps were about to go, so its user frames cannot come along. */
static struct reel_error *move_to_start(struct reel_span_output *output, const struct reel_record *record,
					uint64_t own_start)
{
	struct reel_span span;
	if (!reel_span_can_build(record->event) || !reel_span_decode(record, &span))
		return NULL;
	const struct reel_span_source stack = {
		.ip = reel_sample_ip(record),
		.misc = reel_record_misc(record) & REEL_MISC_CPUMODE,
		.is_kept = true,
		.is_stale = true,
		.record = *record,
	};
	const struct reel_span_sample sample = {
		.event = record->event,
		.stack = &stack,
		.key = { own_start, 0 },
		.pid = reel_sample_pid(record),
		.tid = reel_sample_tid(record),
		.cpu = reel_sample_cpu(record),
		.period = reel_sample_period(record),
	};
	struct reel_record moved;
	REEL_TRY_ALLOC(reel_span_sample_build(&sample, &span, &output->batch->arena, 0, &moved));
	moved.key.time = output->range.start;
	return reel_span_output_pass(output, &moved);
}

/** Cuts a stored span to the range. One that is stamped outside moves to the nearer edge. */
static struct reel_error *keep_stored(struct reel_spans *spans, const struct reel_record *record)
{
	struct reel_span_output *output = &spans->output;
	struct reel_range range = output->range;
	struct reel_span span;
	if (reel_spans_computes(spans, record->event))
		return NULL;
	if (!reel_span_decode(record, &span))
		return reel_span_output_pass(output, record);
	if (span.end - span.start < spans->options.min_duration)
		return NULL;
	// The payload is on its input's own clock.
	uint64_t shift = (uint64_t)spans->recording->parts.items[record->event->input].shift;
	struct reel_range own = { range.start ? range.start - shift : 0,
				  range.end == UINT64_MAX ? UINT64_MAX : range.end - shift };
	if (span.start >= own.start && span.until < own.end)
		return reel_span_output_pass(output, record);

	struct reel_record cut = *record;
	uint8_t *copy = reel_arena_copy(&output->batch->arena, record->data, record->size);
	REEL_TRY_ALLOC(cut.data = copy);
	if (!reel_span_clip(record, copy, own))
		return NULL;
	if (span.until >= own.end)
		reel_span_cut_short(record, copy, own.end);
	if (cut.key.time < range.start)
		return move_to_start(output, &cut, own.start);
	if (cut.key.time >= range.end) {
		cut.key = (struct reel_key){ range.end - 1, UINT64_MAX };
		reel_record_patch_time(record, copy, own.end - 1);
	}
	return reel_span_output_pass(output, &cut);
}

static struct reel_error *keep_wanted(struct reel_spans *spans, const struct reel_record *record)
{
	bool is_sample = record->type == REEL_RECORD_SAMPLE;
	if (!(is_sample ? spans->wanted.items[record->event->kind] : spans->wants_records))
		return NULL;
	if (is_sample && spans->has_stored && reel_span_role(record->event))
		return keep_stored(spans, record);
	return record->key.time < spans->output.range.end || spans->output.range.end == UINT64_MAX ?
		       reel_span_output_pass(&spans->output, record) :
		       NULL;
}

static bool skips_hits(const struct reel_spans *spans)
{
	REEL_EACH(port, &spans->ports)
		for (size_t event = 0; event < port->hooks.count; event++)
			if (port->hooks.items[event] && reel_event_skips_hits(port->meta->events.items[event]))
				return true;
	return false;
}

static void warn(struct reel_spans *spans)
{
	const struct reel_span_port *first = &spans->ports.items[0];
	if ((first->offcpu || first->wakeup || first->cpu_wait) && first->engine->sched.scope.misses_cpus)
		reel_note(
			spans->observer,
			"only some CPUs were recorded, so waits in which a thread may have run on the others are left "
			"out; record all CPUs with -a");
	uint64_t missed_returns = 0;
	for (size_t i = 0; i < spans->engines.count; i++)
		missed_returns += spans->engines.items[i]->sched.missed_returns;
	for (size_t i = 0; i < spans->definitions.count; i++) {
		struct reel_span_counts counts = reel_spans_counts(spans, i);
		enum reel_span_flavor flavor = spans->definitions.items[i].flavor;
		uint64_t closed = 0;
		for (size_t engine = 0; engine < spans->engines.count; engine++)
			closed += spans->engines.items[engine]->rules.items[i].closed;
		if (counts.after_loss)
			reel_note(spans->observer, "%" PRIu64 " spans of %s are left out, as events %s",
				  counts.after_loss, counts.name,
				  skips_hits(spans) ? "were sampled at a frequency; record tracepoints with -c 1" :
						      "went missing meanwhile");
		if (counts.evicted)
			reel_note(spans->observer,
				  "%" PRIu64 " spans of %s were given up, as too many were open at once; "
				  "check that the keys of its start and its end agree",
				  counts.evicted, counts.name);
		if (!counts.is_stored && missed_returns > closed &&
		    (flavor == REEL_SPAN_OFFCPU || flavor == REEL_SPAN_WAKEUP))
			reel_note(spans->observer,
				  "most spans of %s are missing, as the recording does not tell when its threads get a "
				  "CPU back; record all CPUs with -a, or add --switch-events",
				  counts.name);
	}
	spans->has_warned = true;
}

static bool is_keyed_by_thread(const struct reel_span_side *side, const struct reel_meta *meta)
{
	static const char *const keys[] = { "@tid", "pid", "prev_pid", "next_pid" };
	const struct reel_event *event = side->event ? reel_meta_match_event(meta, side->event) : NULL;
	if (!event || !reel_event_marks_moments(event) || reel_surroundings_omit(event))
		return false;
	return !side->condition && side->key_count == 1 && reel_is_one_of(reel_expr_text(side->keys[0]), keys);
}

/** Surroundings hold each thread's latest events. With any other key, a start may have lost its end. */
static void drop_doubtful_starts(struct reel_span_engine *engine)
{
	const struct reel_meta *meta = engine->edges.first.part->input->meta;
	REEL_EACH(rule, &engine->rules) {
		const struct reel_span_definition *definition = rule->definition;
		const struct reel_span_pair *pair = definition->pairs;
		if (definition->flavor != REEL_SPAN_GENERAL || !definition->pair_count ||
		    (is_keyed_by_thread(&pair->start, meta) &&
		     (definition->is_delta || is_keyed_by_thread(&pair->end, meta))))
			continue;
		while (rule->newest)
			reel_span_discard(rule->newest);
	}
}

/** Of the surroundings of a cut. They end no span within it, so nothing is written. */
static struct reel_error *replay_earlier_records(struct reel_spans *spans, struct reel_batch *batch)
{
	spans->has_begun = true;
	spans->output.batch = batch;
	spans->output.records = &batch->spare;
	for (size_t i = 0; i < spans->engines.count; i++) {
		struct reel_span_edge *first = &spans->engines.items[i]->edges.first;
		if (!first->part)
			continue;
		REEL_TRY(reel_span_engine_replay(&spans->ports.items[first->part - spans->recording->parts.items],
						 first));
		drop_doubtful_starts(spans->engines.items[i]);
	}
	return NULL;
}

static struct reel_error *run(void *context, struct reel_batch *batch)
{
	struct reel_spans *spans = context;
	if (!spans->has_begun && (batch->is_last || (batch->records.count && reel_vec_last(&batch->records)->key.time)))
		REEL_TRY(replay_earlier_records(spans, batch));
	if (batch->is_last && spans->recording->is_streaming) { // A pipe states its coverage last.
		struct reel_span_edges edges = { 0 };
		reel_span_edges_add(&edges, spans->recording->parts.items);
		spans->engines.items[0]->end = edges.end;
	}
	REEL_TRY(reel_spans_process(spans, batch, keep_wanted));
	if (!batch->is_last) // Spans that end after the range are still to come.
		batch->watermark = REEL_MIN(batch->watermark, spans->output.range.end - 1);
	if (batch->is_last && !spans->has_warned)
		warn(spans);
	return NULL;
}

static struct reel_error *run_find_losses(void *context, struct reel_batch *batch)
{
	return reel_spans_find_losses(context, batch);
}

static bool may_lack_events(const struct reel_spans *spans)
{
	REEL_EACH(part, &spans->recording->parts)
		if (part->totals.records[REEL_RECORD_LOST])
			return true;
	return skips_hits(spans);
}

static int compare_starts(const void *left, const void *right, void *context)
{
	const struct reel_range *ranges = context;
	return REEL_COMPARE(ranges[*(const size_t *)left].start, ranges[*(const size_t *)right].start);
}

/** The time between two files of one recorder that do not touch is like a loss on every CPU. */
static struct reel_error *find_gaps(struct reel_spans *spans)
{
	REEL_LOCAL_VEC(struct reel_range) ranges = { 0 };
	REEL_LOCAL_VEC(size_t) order = { 0 };
	REEL_LOCAL(reel_table) reached = { 0 }; // By engine, the latest end so far.
	REEL_EACH(part, &spans->recording->parts) {
		struct reel_range range = reel_part_stated_range(part);
		REEL_TRY_ALLOC(reel_vec_push(&order, ranges.count) &&
			       reel_vec_push(&ranges, range.end ? range : REEL_ALL_TIME));
	}
	if (order.count > 1)
		qsort_r(order.items, order.count, sizeof *order.items, compare_starts, ranges.items);
	REEL_EACH(input, &order) {
		struct reel_span_engine *engine = spans->ports.items[*input].engine;
		struct reel_range range = ranges.items[*input];
		union reel_value *end = reel_table_put(&reached, (uintptr_t)engine);
		REEL_TRY_ALLOC(end);
		if (end->number && range.start > end->number)
			REEL_TRY_ALLOC(
				reel_vec_push(&engine->sched.losses.stretches,
					      (struct reel_sched_loss){ end->number - 1, range.start, REEL_NO_ID }));
		end->number = REEL_MAX(end->number, range.end);
	}
	return NULL;
}

static struct reel_error *add_outer_loss(struct reel_span_engine *engine, struct reel_lost_stretch loss)
{
	REEL_TRY_ALLOC(!loss.end || reel_vec_push(&engine->sched.losses.stretches,
						  (struct reel_sched_loss){ loss.start, loss.end, REEL_NO_ID }));
	return NULL;
}

static struct reel_error *find_losses(struct reel_spans *spans)
{
	if (spans->knows_losses)
		return NULL;
	if (!spans->recording->is_streaming && may_lack_events(spans)) {
		struct reel_pass pass = { .order = REEL_ORDER_TIME, .phase = "finding losses" };
		reel_pass_add(&pass, (struct reel_stage){ run_find_losses, spans, true });
		REEL_TRY(reel_recording_run(spans->recording, &pass));
	}
	REEL_TRY(find_gaps(spans));
	for (size_t i = 0; i < spans->engines.count; i++) {
		struct reel_span_engine *engine = spans->engines.items[i];
		REEL_TRY(add_outer_loss(engine, engine->edges.first.loss));
		REEL_TRY(add_outer_loss(engine, engine->edges.last.loss));
		reel_sched_losses_settle(&engine->sched.losses);
	}
	spans->knows_losses = true;
	return NULL;
}

static void set_edges(struct reel_spans *spans)
{
	const struct reel_part *parts = spans->recording->parts.items;
	for (size_t i = 0; i < spans->ports.count; i++)
		reel_span_edges_add(&spans->ports.items[i].engine->edges, &parts[i]);
	for (size_t i = 0; i < spans->engines.count; i++) {
		struct reel_span_engine *engine = spans->engines.items[i];
		const struct reel_span_edges *edges = &engine->edges;
		engine->range = reel_span_edges_narrow(edges, spans->output.range);
		engine->last_port = edges->last.part ? &spans->ports.items[edges->last.part - parts] : NULL;
		engine->sched.begin = edges->begin;
		engine->end = edges->end;
		if (edges->has_switch_records)
			engine->sched.scope.tasks = REEL_SCHED_SWITCHING_TASKS;
		engine->finish_after = REEL_FAKE_TIME - 1;
		if (spans->engines.count > 1 && engine->end)
			engine->finish_after =
				REEL_MIN(engine->end, reel_span_edges_narrow(edges, REEL_ALL_TIME).end - 1);
	}
}

/** Gives whether any span is computed. */
static bool choose_kinds(struct reel_spans *spans, const bool *wanted)
{
	bool computes = false;
	for (size_t kind = 0; kind < spans->wanted.count; kind++) {
		spans->wanted.items[kind] = !wanted || wanted[kind];
		// Only its own records tell where a stream begins and ends.
		spans->read.items[kind] = spans->wanted.items[kind] || spans->recording->is_streaming;
	}
	REEL_EACH(port, &spans->ports) {
		for (size_t event = 0; event < port->hooks.count; event++)
			spans->read.items[port->meta->events.items[event]->kind] |= port->hooks.items[event] != NULL;
		REEL_EACH(outlet, &port->outlets)
			computes |= outlet->is_computed;
	}
	return computes;
}

static bool wants_stored(const struct reel_spans *spans)
{
	for (size_t kind = 0; spans->has_stored && kind < spans->wanted.count; kind++)
		if (spans->wanted.items[kind] && reel_span_role(spans->recording->kinds.items[kind]))
			return true;
	return false;
}

struct reel_error *reel_spans_join(struct reel_spans *spans, struct reel_pass *pass)
{
	struct reel_recording *recording = spans->recording;
	for (size_t i = 0; i < spans->engines.count; i++)
		reel_span_engine_reset(spans->engines.items[i]);
	reel_span_output_release(&spans->output);
	REEL_TRY_ALLOC(reel_vec_resize(&spans->wanted, recording->kinds.count) &&
		       reel_vec_resize(&spans->read, recording->kinds.count));
	struct reel_range range = pass->range.end ? pass->range : REEL_ALL_TIME;
	bool computes = choose_kinds(spans, pass->kinds);
	bool is_narrowed = range.start || range.end != UINT64_MAX || spans->options.min_duration;
	bool cuts_stored = wants_stored(spans) && is_narrowed && pass->order != REEL_ORDER_FILE && !pass->as_stored;
	if (!computes && !cuts_stored)
		return NULL;

	spans->output.range = range;
	spans->wants_records = !pass->samples_only;
	spans->finds_losses_by_batch = computes && recording->is_streaming;
	if (!recording->is_streaming)
		REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	for (size_t i = 0; i < spans->ports.count; i++) {
		spans->ports.items[i].source.tasks = recording->parts.items[i].tasks;
		spans->ports.items[i].shift = recording->parts.items[i].shift;
	}
	set_edges(spans);
	spans->has_begun = false;
	if (computes)
		REEL_TRY(find_losses(spans));

	pass->order = REEL_ORDER_TIME;
	pass->range = REEL_ALL_TIME; // A span that reaches into the range can start and end anywhere.
	pass->samples_only &= !computes;
	pass->kinds = spans->read.items;
	reel_pass_add(pass, (struct reel_stage){ run, spans, true });
	return NULL;
}
