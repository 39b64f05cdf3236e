#include "spans/span_output.h"

struct reel_span reel_span_describe(const struct reel_open_span *span, uint64_t until, bool is_open)
{
	until = REEL_MAX(until, span->start); // A late record can end a span before its start.
	return (struct reel_span){
		.start = span->start,
		.end = until,
		.until = until,
		.key = { span->key[0], span->key[1] },
		.value = span->ready ? (int64_t)reel_sub_saturating(until, span->ready) : span->value,
		.peer_pid = span->waker_pid,
		.peer_tid = span->waker_tid,
		.open_start = span->open_start,
		.open_end = is_open,
		.approximate = span->approximate,
		.interrupt = span->interrupt,
		.label = { span->label, span->label_size },
		.more = span->has_more ? reel_buffer_bytes(&span->more) : (struct reel_bytes){ 0 },
	};
}

static struct reel_error *fill(struct reel_span_output *output, struct reel_held *held,
			       const struct reel_record *record)
{
	uint8_t *bytes = malloc(record->size);
	REEL_TRY_ALLOC(bytes);
	held->record = *record;
	held->record.data = memcpy(bytes, record->data, record->size);
	output->held_bytes += record->size;
	return NULL;
}

/** Adds an empty entry behind `before`, which is NULL only if there are none. */
static struct reel_held *insert(struct reel_span_output *output, struct reel_held *before)
{
	struct reel_held *held = calloc(1, sizeof *held);
	if (!held)
		return NULL;
	struct reel_held **link = before ? &before->next : &output->first_held;
	held->next = *link;
	*link = held;
	if (!held->next)
		output->last_held = held;
	output->held_bytes += sizeof *held;
	return held;
}

static void remove_first(struct reel_span_output *output)
{
	struct reel_held *held = output->first_held;
	output->first_held = held->next;
	if (!held->next)
		output->last_held = NULL;
	output->held_bytes -= sizeof *held + held->record.size;
	free((void *)held->record.data);
	free(held);
}

/** With `place`, goes behind it and moves it on. */
static struct reel_error *put(struct reel_span_output *output, struct reel_held **place,
			      const struct reel_record *record)
{
	if (REEL_LIKELY(!*place && !output->first_held)) {
		REEL_TRY_ALLOC(reel_vec_push(output->records, *record));
		return NULL;
	}
	struct reel_held *held = insert(output, *place ? *place : output->last_held);
	REEL_TRY_ALLOC(held);
	*place = held;
	return fill(output, held, record);
}

struct reel_error *reel_span_output_hold(struct reel_span_output *output, const struct reel_record *record)
{
	REEL_TRY(put(output, &(struct reel_held *){ NULL }, record));
	return reel_span_output_drain(output);
}

/** The sources stand just before the sample's bytes. The end's bytes are the batch's already. */
static struct reel_error *attach_sources(struct reel_span_output *output, const struct reel_open_span *span,
					 const struct reel_record *end, const struct reel_record *record)
{
	struct reel_span_sources *sources = (struct reel_span_sources *)(void *)record->data - 1;
	*sources = (struct reel_span_sources){ 0 };
	if (end && end->type == REEL_RECORD_SAMPLE)
		sources->end = *end;
	if (!span->source.is_kept)
		return NULL;
	sources->start = span->source.record;
	sources->start.data = reel_arena_copy(&output->batch->arena, span->source.bytes, span->source.record.size);
	REEL_TRY_ALLOC(sources->start.data);
	return NULL;
}

/** Like every record of its input, the sample has the input's own clock in its bytes. */
static struct reel_error *build(const struct reel_span_port *port, const struct reel_span_sample *sample,
				const struct reel_span *details, size_t lead, struct reel_record *record)
{
	REEL_TRY_ALLOC(reel_span_sample_build(sample, details, &port->engine->output->batch->arena, lead, record));
	if (REEL_UNLIKELY(port->shift)) {
		reel_span_shift(record, (uint8_t *)record->data, -port->shift);
		reel_record_patch_time(record, (uint8_t *)record->data, record->key.time - (uint64_t)port->shift);
	}
	return NULL;
}

static struct reel_error *write_piece(struct reel_open_span *span, const struct reel_span_piece *piece, bool is_last)
{
	const struct reel_span_options *options = span->port->engine->options;
	struct reel_span_output *output = span->port->engine->output;
	const struct reel_span_outlet *outlet = &span->port->outlets.items[span->rule->index];
	// A call that may have been left is only known to have lasted until then.
	bool is_unwound = !piece->end && reel_span_seems_left(span);
	uint64_t until = is_unwound ? REEL_MIN(piece->until, REEL_MAX(span->from, span->call.left_at)) : piece->until;
	if (span->has_more)
		span->more.data[REEL_MORE_UNWOUND] = is_unwound;
	struct reel_span details = reel_span_describe(span, until, piece->is_open);
	struct reel_range range = span->port->engine->range;
	uint64_t from = REEL_MAX(span->from, range.start);
	if (details.end - details.start < options->min_duration || details.end < from || from >= range.end)
		return NULL;
	// As with a stored span, the range's end cuts it short, and its sample moves to just before that.
	struct reel_span_piece cut;
	if (REEL_UNLIKELY(details.end >= range.end)) {
		cut = (struct reel_span_piece){ { range.end - 1, UINT64_MAX }, range.end, true, NULL };
		piece = &cut;
		details = reel_span_describe(span, range.end, true);
	}

	span->rule->shown.starts += is_last && piece->is_open;
	span->rule->shown.ends += !piece->is_open && span->open_start;

	struct reel_held *place = span->place;
	struct reel_span_sample sample = {
		.event = outlet->span,
		.stack = options->no_stacks ? NULL : &span->source,
		.key = place ? place->record.key : piece->stamp,
		.pid = span->pid == REEL_NO_ID ? span->thread->sched.pid : span->pid,
		.tid = span->thread->sched.tid,
		.cpu = span->cpu,
		.period = details.end - from,
	};
	struct reel_record record;
	size_t lead = options->keep_sources ? sizeof(struct reel_span_sources) : 0;
	REEL_TRY(build(span->port, &sample, &details, lead, &record));
	if (lead)
		REEL_TRY(attach_sources(output, span, piece->end, &record));
	REEL_TRY(put(output, &place, &record));
	if (!outlet->waker || !span->waker.is_kept)
		return NULL;

	// A companion is written with its span, by when the waker may be running another program.
	const struct reel_span_thread *waker = reel_table_get(&span->port->engine->sched.threads, span->waker_pid);
	span->waker.is_stale |= waker && waker->last_exec >= span->waker.record.key.time;
	details.peer_pid = sample.pid;
	details.peer_tid = sample.tid;
	sample.event = outlet->waker;
	sample.stack = &span->waker;
	sample.pid = span->waker_pid;
	sample.tid = span->waker_tid;
	sample.cpu = span->waker_cpu;
	REEL_TRY(build(span->port, &sample, &details, 0, &record));
	return put(output, &place, &record);
}

struct reel_error *reel_span_output_write(struct reel_open_span *span, const struct reel_span_piece *piece)
{
	return write_piece(span, piece, true);
}

/** Writes what has passed of the span while its stack still resolves. The rest will have no user frames. */
static struct reel_error *split(struct reel_open_span *span, struct reel_key stamp)
{
	if (span->visibility == REEL_SHOWN && stamp.time > span->from) {
		REEL_TRY(write_piece(span, &(struct reel_span_piece){ stamp, stamp.time, true, NULL }, false));
		span->from = stamp.time;
	}
	span->source.is_stale = true;
	return NULL;
}

struct reel_error *reel_span_output_reserve(struct reel_open_span *span, bool is_required)
{
	const struct reel_span_engine *engine = span->port->engine;
	struct reel_span_output *output = engine->output;
	if (span->visibility == REEL_MUTED || engine->sched.now.time >= engine->range.end)
		return NULL;
	if (span->place) {
		span->place->is_required |= is_required;
		return NULL;
	}
	struct reel_key stamp = { engine->sched.now.time, reel_sub_saturating(engine->sched.now.position, 1) };
	if (stamp.time < engine->range.start || span->visibility == REEL_CLAIMED) {
		span->source.is_stale |= is_required;
		return NULL;
	}
	if (!output->hold_limit)
		return is_required ? split(span, stamp) : NULL;
	REEL_TRY_ALLOC(span->place = insert(output, output->last_held));
	span->place->span = span;
	span->place->is_required = is_required;
	span->place->record.key = stamp;
	return NULL;
}

struct reel_error *reel_span_output_drain(struct reel_span_output *output)
{
	for (struct reel_held *held; (held = output->first_held); remove_first(output)) {
		if (held->span && output->held_bytes <= output->hold_limit)
			break;
		if (held->span) {
			if (held->is_required)
				REEL_TRY(split(held->span, held->record.key));
			held->span->place = NULL;
			held->span = NULL;
		} else if (held->record.data) {
			struct reel_record record = held->record;
			REEL_TRY_ALLOC(record.data = reel_arena_copy(&output->batch->arena, record.data, record.size));
			REEL_TRY_ALLOC(reel_vec_push(output->records, record));
		}
	}
	return NULL;
}

void reel_span_output_release(struct reel_span_output *output)
{
	while (output->first_held)
		remove_first(output);
}
