/* Encodes an input's records for the output's events, ids, clock and pids. */
#include "format/counters.h"
#include "format/span_payload.h"
#include "rewrite/rewrite_plan.h"

struct translation {
	const struct reel_rewrite_plan *plan;
	struct reel_batch *batch;
	struct reel_buffer bytes; // The record that is being made.

	const struct reel_part_plan *part;
	const struct reel_event *target;
	int64_t shift;
	uint32_t pid_offset;
	bool swap;
};

static void translation_release(struct translation *work)
{
	reel_buffer_release(&work->bytes);
}

static uint32_t move_pid(const struct translation *work, uint32_t pid)
{
	return pid && pid != REEL_NO_ID ? pid + work->pid_offset : pid;
}

static uint64_t move_id(const struct translation *work, uint64_t id)
{
	const union reel_value *moved = reel_table_find(&work->part->ids, id);
	if (moved)
		return moved->number;
	return work->target->ids.count ? work->target->ids.items[0] : id;
}

static void move_origin(const struct translation *work, const struct reel_record *record, struct reel_origin *origin)
{
	bool is_rehomed = work->part->events.items[record->event->index].is_dropped;
	origin->pid = move_pid(work, origin->pid);
	origin->tid = move_pid(work, origin->tid);
	origin->time = record->key.time;
	origin->id = is_rehomed || !origin->id ? 0 : move_id(work, origin->id);
}

static bool is_pid_field(const struct reel_field *field)
{
	const char *last_word = strrchr(field->name, '_');
	last_word = last_word ? last_word + 1 : field->name;
	return field->kind == REEL_FIELD_NUMBER && field->size == sizeof(uint32_t) &&
	       (!strcmp(last_word, "pid") || !strcmp(last_word, "tid") || !strcmp(last_word, "tgid") ||
		!strcmp(field->type, "pid_t"));
}

static void patch_payload(const struct translation *work, const struct reel_record *made)
{
	const struct reel_tracepoint *format = made->event->tracepoint;
	struct reel_bytes raw = reel_sample_raw(made);
	uint8_t *payload = work->bytes.data + (raw.data - made->data);
	for (const struct reel_field *field = format->fields; field < format->fields + format->field_count; field++) {
		if ((uint64_t)field->offset + field->size > raw.size)
			continue;
		uint8_t *at = payload + field->offset;
		if (field == format->fields && field->size == sizeof(uint16_t) && !strcmp(field->name, "common_type"))
			reel_store16(at, (uint16_t)format->id, field->swap); // perf prints a payload by this.
		else if (work->pid_offset && is_pid_field(field))
			reel_store32(at, move_pid(work, reel_load32(at, field->swap)), field->swap);
	}
}

static void patch_span(const struct translation *work, const struct reel_record *made)
{
	struct reel_span span;
	reel_span_shift(made, work->bytes.data, work->shift);
	if (!work->pid_offset || !reel_span_decode(made, &span))
		return;
	enum reel_span_flavor flavor = reel_span_flavor(made->event);
	if (flavor != REEL_SPAN_GENERAL && flavor != REEL_SPAN_BLOCK && flavor != REEL_SPAN_IRQ)
		span.key[0] = move_pid(work, (uint32_t)span.key[0]);
	span.peer_pid = move_pid(work, span.peer_pid);
	span.peer_tid = move_pid(work, span.peer_tid);
	uint8_t payload[REEL_SPAN_MAX_PAYLOAD];
	struct reel_bytes raw = reel_sample_raw(made);
	size_t size = reel_span_encode(&span, payload);
	memcpy(work->bytes.data + (raw.data - made->data), payload, REEL_MIN(size, raw.size));
}

static void patch_counters(const struct translation *work, const struct reel_record *made)
{
	for (size_t i = 0, count = reel_sample_counter_count(made); i < count; i++) {
		const union reel_value *moved = reel_table_find(&work->part->ids, reel_sample_counter(made, i).id);
		if (moved)
			reel_counter_patch_id(made, work->bytes.data, i, moved->number);
	}
}

/** No reader looks a hypervisor's addresses up, so calling them that keeps them from getting wrong names. */
static void disown_kernel(const struct translation *work, const struct reel_record *made)
{
	uint16_t misc = reel_record_misc(made);
	if ((misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL)
		reel_store16(work->bytes.data + 4, (misc & ~REEL_MISC_CPUMODE) | PERF_RECORD_MISC_HYPERVISOR,
			     work->swap);
	struct reel_words chain = reel_sample_callchain(made);
	for (size_t i = 0; i < chain.count; i++)
		if (reel_words_at(chain, i) == PERF_CONTEXT_KERNEL)
			reel_store64(work->bytes.data + (chain.data - made->data) + i * 8, PERF_CONTEXT_HV, work->swap);
}

static struct reel_error *too_large(const struct reel_record *record)
{
	return reel_error_new(REEL_ERR_LIMIT, "a record at %s would outgrow 64 KiB in the new layout; leave out %s",
			      reel_format_seconds(record->key.time).text, record->event->name);
}

static struct reel_error *translate_sample(struct translation *work, const struct reel_record *record)
{
	const struct reel_rewrite_edits *edits = work->plan->edits;
	struct reel_sample sample;
	if (!reel_sample_decode(record, &sample))
		return reel_error_new(REEL_ERR_CORRUPT, "an input changed while it was read");
	if (edits->edit_sample)
		REEL_TRY(edits->edit_sample(edits->context, work->batch, record, &sample));
	// Where its event has call chains, perf shows nothing for a sample but its chain.
	bool is_kernel = (sample.misc & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	const uint64_t own_frame[] = { is_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER, sample.ip };
	if (!(record->event->attr.sample_type & PERF_SAMPLE_CALLCHAIN) && !sample.callchain.count && sample.ip)
		sample.callchain = (struct reel_words){ (const uint8_t *)own_frame, REEL_COUNT(own_frame), false };
	move_origin(work, record, &sample.origin);
	if (!reel_sample_encode(work->target, &sample, &work->bytes))
		return work->bytes.failed ? reel_error_nomem() : too_large(record);

	struct reel_record made = { work->bytes.data, work->target, record->key, (uint32_t)work->bytes.size,
				    record->type };
	patch_counters(work, &made);
	if (work->target->tracepoint && (work->pid_offset || work->target->attr.config != record->event->attr.config))
		patch_payload(work, &made);
	if ((work->shift || work->pid_offset) && reel_span_role(work->target) != REEL_NOT_A_SPAN)
		patch_span(work, &made);
	if (work->part->place.has_other_kernel)
		disown_kernel(work, &made);
	return NULL;
}

/** What a record's body holds that must move; a place is one more than an offset, and 0 for none. */
struct body_fields {
	uint8_t pids; // How many it starts with.
	uint8_t time_place, id_place;
};

static const struct body_fields BODIES[REEL_RECORD_USER_END] = {
	[REEL_RECORD_MMAP] = { .pids = 2 },
	[REEL_RECORD_MMAP2] = { .pids = 2 },
	[REEL_RECORD_COMM] = { .pids = 2 },
	[REEL_RECORD_READ] = { .pids = 2 },
	[REEL_RECORD_ITRACE_START] = { .pids = 2 },
	[REEL_RECORD_SWITCH_CPU_WIDE] = { .pids = 2 },
	[REEL_RECORD_NAMESPACES] = { .pids = 2 },
	[REEL_RECORD_FORK] = { .pids = 4, .time_place = 17 },
	[REEL_RECORD_EXIT] = { .pids = 4, .time_place = 17 },
	[REEL_RECORD_THROTTLE] = { .time_place = 1, .id_place = 9 },
	[REEL_RECORD_UNTHROTTLE] = { .time_place = 1, .id_place = 9 },
	[REEL_RECORD_LOST] = { .id_place = 1 },
	[REEL_RECORD_EVENT_UPDATE] = { .id_place = 9 },
	[REEL_RECORD_STAT] = { .id_place = 1 },
};

static uint8_t *word_at(uint8_t *body, size_t size, size_t place)
{
	return place && place - 1 + sizeof(uint64_t) <= size ? body + place - 1 : NULL;
}

/** False if the record speaks of an event that the output lacks. */
static bool patch_body(const struct translation *work, uint32_t type, uint8_t *body, size_t size)
{
	struct body_fields fields = type < REEL_RECORD_USER_END ? BODIES[type] : (struct body_fields){ 0 };
	for (size_t at = 0; at < fields.pids * sizeof(uint32_t) && at + sizeof(uint32_t) <= size;
	     at += sizeof(uint32_t))
		reel_store32(body + at, move_pid(work, reel_load32(body + at, work->swap)), work->swap);
	uint8_t *time = word_at(body, size, fields.time_place), *id = word_at(body, size, fields.id_place);
	if (time && reel_load64(time, work->swap))
		reel_store64(time, reel_load64(time, work->swap) + (uint64_t)work->shift, work->swap);
	if (!id)
		return true;
	bool is_known = reel_table_find(&work->part->ids, reel_load64(id, work->swap));
	reel_store64(id, move_id(work, reel_load64(id, work->swap)), work->swap);
	return is_known || type < REEL_RECORD_KERNEL_END;
}

static bool describes_kernel(const struct reel_record *record)
{
	if (record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2)
		return (reel_record_misc(record) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	return record->type == REEL_RECORD_KSYMBOL || record->type == REEL_RECORD_BPF_EVENT ||
	       record->type == REEL_RECORD_TEXT_POKE;
}

/** Leaves the bytes empty for a record that has no place in the output. */
static struct reel_error *translate_other(struct translation *work, const struct reel_record *record)
{
	if (work->part->place.has_other_kernel && describes_kernel(record))
		return NULL;
	struct reel_cursor body = reel_record_body(record);
	struct reel_origin origin = reel_record_origin(record);
	move_origin(work, record, &origin);
	size_t begin = reel_record_begin(&work->bytes, record->type, reel_record_misc(record));
	reel_buffer_add(&work->bytes, body.at, body.left);
	REEL_TRY(reel_buffer_check(&work->bytes));
	if (!patch_body(work, record->type, work->bytes.data + REEL_RECORD_HEADER_SIZE, body.left))
		work->bytes.size = 0;
	else if (!reel_record_end(&work->bytes, begin, record->type < REEL_RECORD_KERNEL_END ? work->target : NULL,
				  &origin))
		return work->bytes.failed ? reel_error_nomem() : too_large(record);
	return NULL;
}

/** Sets the record's size to 0 if it is to be left out. */
static struct reel_error *translate(struct translation *work, struct reel_record *record)
{
	uint32_t input = record->event->input;
	work->part = &work->plan->parts.items[input];
	const struct reel_event_plan *fate = &work->part->events.items[record->event->index];
	work->target = &fate->target;
	bool is_opaque = record->type >= REEL_RECORD_KERNEL_END && record->type != REEL_RECORD_EVENT_UPDATE &&
			 record->type != REEL_RECORD_STAT;
	if (!work->part->keeps_bytes && !is_opaque) {
		work->shift = work->plan->recording->parts.items[input].shift;
		work->pid_offset = work->part->place.machine * REEL_PID_STRIDE;
		work->bytes.size = 0;
		if (record->type != REEL_RECORD_SAMPLE)
			REEL_TRY(translate_other(work, record));
		else if (!fate->is_dropped)
			REEL_TRY(translate_sample(work, record));
		record->size = (uint32_t)work->bytes.size;
		if (record->size)
			REEL_TRY_ALLOC(record->data =
					       reel_arena_copy(&work->batch->arena, work->bytes.data, record->size));
	}
	record->event = work->target;
	return NULL;
}

struct reel_error *reel_rewrite_plan_translate(void *plan, struct reel_batch *batch)
{
	REEL_LOCAL(translation) work = { .plan = plan, .batch = batch };
	work.swap = work.bytes.swap = work.plan->meta->swap;
	size_t kept = 0;
	for (size_t i = 0; i < batch->records.count; i++) {
		reel_batch_prefetch(batch, i);
		struct reel_record record = batch->records.items[i];
		REEL_TRY(translate(&work, &record));
		if (record.size)
			batch->records.items[kept++] = record;
	}
	batch->records.count = kept;
	return NULL;
}
