/*
 * Records are recognised by their content and not by the stretch that a file claims, so that it does not matter
 * which of them a snapshot got late, or which a selector left out. Equal records in one input are all kept.
 */
#include "query/overlap.h"

#include "base/hash.h"
#include "format/span_payload.h"
#include "store/input_coverage.h"

struct overlap_input {
	struct reel_coverage coverage;
	bool has_spans;
	uint32_t recorder;	// The first input that has its recorder.
	uint64_t latest_end;	// In that one: of all its recorder's inputs so far.
	struct reel_range owns; // Where its spans count. Each snapshot has its own piece of a long one.
};

struct reel_overlap {
	REEL_VEC(struct overlap_input) inputs;
	uint64_t time;		// Of the records in `seen`.
	struct reel_table seen; // Counts, of each content: those let through, and those of each input.
};

static bool has_spans(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if (reel_span_role(*event) != REEL_NOT_A_SPAN)
			return true;
	return false;
}

static bool has_all_spans(const struct overlap_input *input)
{
	return input->has_spans && !(input->coverage.flags & (REEL_COVERAGE_FILTERED | REEL_COVERAGE_GAPS));
}

/** Each moment belongs to the input that ends last among those that cover it: that one knows how most spans ended. */
static void share_spans(struct overlap_input *earlier, struct overlap_input *later)
{
	if (!has_all_spans(earlier) || !has_all_spans(later))
		return;
	struct reel_range a = earlier->coverage.range, b = later->coverage.range;
	bool later_wins = b.end != a.end ? b.end > a.end : b.start < a.start;
	struct overlap_input *loser = later_wins ? earlier : later;
	loser->owns.end = REEL_MIN(loser->owns.end, later_wins ? b.start : a.start);
	if (loser->owns.end <= loser->coverage.range.start)
		loser->owns.end = 0;
}

struct reel_error *reel_overlap_new(const struct reel_recording *recording, struct reel_overlap **overlap)
{
	*overlap = NULL;
	if (recording->parts.count < 2)
		return NULL;
	REEL_AUTO(reel_overlap) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made && reel_vec_resize(&made->inputs, recording->parts.count));
	REEL_LOCAL(reel_table) by_recorder = { 0 };
	bool is_needed = false;
	for (uint32_t i = 0; i < made->inputs.count; i++) {
		struct overlap_input *input = &made->inputs.items[i];
		reel_input_coverage(recording->parts.items[i].input, &input->coverage);
		input->has_spans = has_spans(recording->parts.items[i].input->meta);
		input->owns = REEL_ALL_TIME;
		union reel_value *first = reel_table_put(
			&by_recorder, reel_hash_bytes(&input->coverage.recorder, sizeof input->coverage.recorder));
		REEL_TRY_ALLOC(first);
		first->number = first->number ?: i + 1;
		input->recorder = (uint32_t)first->number - 1;
		struct overlap_input *head = &made->inputs.items[input->recorder];
		bool may_overlap = input->coverage.range.start < head->latest_end;
		head->latest_end = REEL_MAX(head->latest_end, input->coverage.range.end);
		for (struct overlap_input *other = head; may_overlap && other < input; other++) {
			if (other->recorder != input->recorder)
				continue;
			struct reel_range a = input->coverage.range, b = other->coverage.range;
			if (a.start < b.end && b.start < a.end) {
				is_needed = true;
				share_spans(other, input);
			}
		}
	}
	if (is_needed)
		*overlap = REEL_TAKE(made);
	return NULL;
}

/** Leaves out what a rewrite may have changed: ids, the layout, counter values and the stack. */
static uint64_t hash_content(const struct reel_record *record, uint32_t recorder)
{
	struct reel_origin origin = reel_record_origin(record);
	struct reel_bytes body;
	uint64_t words[] = { (uint64_t)recorder << 32 | record->type, (uint64_t)origin.tid << 32 | origin.cpu, 0, 0,
			     0 };
	if (record->type == REEL_RECORD_SAMPLE) {
		body = reel_sample_raw(record);
		words[2] = record->event->kind;
		words[3] = reel_sample_ip(record);
	} else {
		struct reel_cursor cursor = reel_record_body(record);
		body = (struct reel_bytes){ cursor.at, cursor.left };
		words[2] = reel_record_misc(record);
	}
	words[4] = reel_hash_bytes(body.data, body.size);
	return reel_hash_bytes(words, sizeof words);
}

static struct reel_error *is_repeated(struct reel_overlap *overlap, const struct reel_record *record, bool *repeated)
{
	enum { USUAL_CAPACITY = 256 };
	if (record->key.time != overlap->time) {
		overlap->time = record->key.time;
		if (overlap->seen.capacity > USUAL_CAPACITY) // Or every later clearing would cost as much.
			reel_table_release(&overlap->seen);
		reel_table_clear(&overlap->seen);
	}
	uint64_t content = hash_content(record, overlap->inputs.items[record->event->input].recorder);
	union reel_value *count = reel_table_put(&overlap->seen, reel_hash_word(content) + record->event->input);
	REEL_TRY_ALLOC(count);
	uint64_t in_this_input = ++count->number;
	REEL_TRY_ALLOC(count = reel_table_put(&overlap->seen, content));
	*repeated = in_this_input <= count->number;
	count->number += !*repeated;
	return NULL;
}

static struct reel_error *cut_span(struct reel_batch *batch, struct reel_record *record, struct reel_range owns,
				   bool *is_gone)
{
	uint8_t *copy = reel_arena_copy(&batch->arena, record->data, record->size);
	REEL_TRY_ALLOC(copy);
	*is_gone = !reel_span_clip(record, copy, owns);
	record->data = copy;
	return NULL;
}

static struct reel_error *drop_repeats(void *context, struct reel_batch *batch)
{
	struct reel_overlap *overlap = context;
	struct reel_record *records = batch->records.items;
	size_t kept = 0, count = batch->records.count;
	uint64_t previous = count ? records[0].key.time : 0; // A tie may go on from one batch to the next.
	for (size_t i = 0; i < count; i++) {
		reel_batch_prefetch(batch, i);
		struct reel_record record = records[i];
		struct reel_range owns = overlap->inputs.items[record.event->input].owns;
		bool is_tied =
			record.key.time == previous || i + 1 == count || record.key.time == records[i + 1].key.time;
		bool is_gone = false;
		previous = record.key.time;
		if (owns.end != UINT64_MAX && record.type == REEL_RECORD_SAMPLE &&
		    reel_span_role(record.event) != REEL_NOT_A_SPAN)
			REEL_TRY(cut_span(batch, &record, owns, &is_gone));
		if (is_tied && !is_gone)
			REEL_TRY(is_repeated(overlap, &record, &is_gone));
		if (!is_gone)
			records[kept++] = record;
	}
	batch->records.count = kept;
	return NULL;
}

void reel_overlap_join(struct reel_overlap *overlap, struct reel_pass *pass)
{
	reel_table_clear(&overlap->seen);
	if (pass->order == REEL_ORDER_FILE)
		return;
	pass->order = REEL_ORDER_TIME;
	reel_pass_add(pass, (struct reel_stage){ drop_repeats, overlap, true });
}

void reel_overlap_free(struct reel_overlap *overlap)
{
	if (!overlap)
		return;
	reel_table_release(&overlap->seen);
	reel_vec_release(&overlap->inputs);
	free(overlap);
}
