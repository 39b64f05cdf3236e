#include "rewrite/pieces.h"

#include "base/hash.h"
#include "format/span_payload.h"

#define DROP UINT64_MAX

struct piece {
	uint64_t span[4]; // Its kind, key and start.
	uint64_t from, until;
};

struct piece_list {
	REEL_VEC(struct piece) pieces;
};

struct reel_crossing {
	uint64_t from;
	struct reel_record record; // Its bytes are in the arena.
};

static bool is_span(const struct reel_event *event)
{
	return reel_span_role(event) != REEL_NOT_A_SPAN;
}

bool reel_pieces_possible(const struct reel_recording *recording)
{
	REEL_EACH(kind, &recording->kinds)
		if (is_span(*kind))
			return true;
	return false;
}

/** Runs `pass` over the span samples alone. */
static struct reel_error *run_over_spans(struct reel_query *query, struct reel_pass pass)
{
	const struct reel_recording *recording = query->recording;
	REEL_AUTO_FREE bool *kinds = calloc(recording->kinds.count, sizeof *kinds);
	REEL_TRY_ALLOC(kinds);
	for (size_t kind = 0; kind < recording->kinds.count; kind++)
		kinds[kind] = is_span(recording->kinds.items[kind]);
	pass.order = REEL_ORDER_TIME;
	pass.samples_only = true;
	pass.kinds = kinds;
	pass.phase = "finding spans";
	return reel_query_run(query, &pass);
}

/** False for what is no span, and for a span that is all in this one sample. */
static bool decode_piece(const struct reel_record *record, struct piece *piece)
{
	struct reel_span span;
	if (record->type != REEL_RECORD_SAMPLE || !reel_span_decode(record, &span))
		return false;
	*piece = (struct piece){
		.span = { record->event->kind, span.key[0], span.key[1], span.start },
		.from = reel_sub_saturating(span.until, reel_sample_period(record)),
		.until = span.until,
	};
	return span.open_end || piece->from > span.start || span.until < span.end;
}

static struct reel_error *collect_pieces(void *context, struct reel_batch *batch)
{
	struct piece_list *list = context;
	struct piece piece;
	REEL_EACH(record, &batch->records)
		if (decode_piece(record, &piece))
			REEL_TRY_ALLOC(reel_vec_push(&list->pieces, piece));
	return NULL;
}

static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	int order = memcmp(a->span, b->span, sizeof a->span);
	return order ?: a->from != b->from ? REEL_COMPARE(a->from, b->from) : REEL_COMPARE(a->until, b->until);
}

static struct reel_error *set_fate(struct reel_pieces *pieces, const struct piece *piece, uint64_t fate)
{
	union reel_value *value = reel_table_put(&pieces->joins, reel_hash_bytes(piece, sizeof *piece));
	REEL_TRY_ALLOC(value);
	value->number = fate;
	return NULL;
}

static void piece_list_release(struct piece_list *list)
{
	reel_vec_release(&list->pieces);
}

struct reel_error *reel_pieces_find_joins(struct reel_pieces *pieces, struct reel_query *query)
{
	REEL_LOCAL(piece_list) list = { 0 };
	struct reel_pass pass = { 0 };
	reel_pass_add(&pass, (struct reel_stage){ collect_pieces, &list, true });
	REEL_TRY(run_over_spans(query, pass));
	reel_vec_sort(&list.pieces, compare_pieces);

	size_t first = 0; // Of the run of touching pieces.
	for (size_t i = 1; i < list.pieces.count; i++) {
		const struct piece *earlier = &list.pieces.items[i - 1], *later = &list.pieces.items[i];
		if (memcmp(earlier->span, later->span, sizeof later->span) != 0 || earlier->until != later->from ||
		    !compare_pieces(earlier, later)) {
			first = i;
			continue;
		}
		REEL_TRY(set_fate(pieces, earlier, DROP));
		REEL_TRY(set_fate(pieces, later, list.pieces.items[first].from));
	}
	return NULL;
}

struct reel_error *reel_pieces_join(const struct reel_pieces *pieces, struct reel_batch *batch)
{
	if (!pieces->joins.count)
		return NULL;
	size_t kept = 0;
	REEL_EACH(record, &batch->records) {
		struct piece piece;
		const union reel_value *fate =
			decode_piece(record, &piece) ?
				reel_table_find(&pieces->joins, reel_hash_bytes(&piece, sizeof piece)) :
				NULL;
		if (fate && fate->number == DROP)
			continue;
		if (fate) {
			uint8_t *copy = reel_arena_copy(&batch->arena, record->data, record->size);
			REEL_TRY_ALLOC(copy);
			reel_span_extend(record, copy, fate->number);
			record->data = copy;
		}
		batch->records.items[kept++] = *record;
	}
	batch->records.count = kept;
	return NULL;
}

static uint64_t edge_after(const struct reel_pieces *pieces, uint64_t time)
{
	uint64_t elapsed = reel_sub_saturating(time, pieces->origin);
	return reel_add_saturating(pieces->origin + (elapsed - elapsed % pieces->interval), pieces->interval);
}

static struct reel_error *collect_crossings(void *context, struct reel_batch *batch)
{
	struct reel_pieces *pieces = context;
	struct reel_span span;
	REEL_EACH(record, &batch->records) {
		if (!reel_span_decode(record, &span))
			continue;
		struct reel_crossing crossing = { reel_sub_saturating(span.until, reel_sample_period(record)),
						  *record };
		if (edge_after(pieces, crossing.from) > record->key.time)
			continue;
		REEL_TRY_ALLOC(crossing.record.data = reel_arena_copy(&pieces->bytes, record->data, record->size));
		REEL_TRY_ALLOC(reel_vec_push(&pieces->crossings, crossing));
	}
	return NULL;
}

static int compare_crossings(const void *left, const void *right)
{
	const struct reel_crossing *a = left, *b = right;
	if (a->from != b->from)
		return REEL_COMPARE(a->from, b->from);
	return reel_key_before(b->record.key, a->record.key) - reel_key_before(a->record.key, b->record.key);
}

struct reel_error *reel_pieces_find_crossings(struct reel_pieces *pieces, struct reel_query *query,
					      struct reel_stage convert, uint64_t origin, uint64_t interval)
{
	pieces->origin = origin;
	pieces->interval = interval;
	struct reel_pass pass = { 0 };
	reel_pass_add(&pass, convert);
	reel_pass_add(&pass, (struct reel_stage){ collect_crossings, pieces, true });
	REEL_TRY(run_over_spans(query, pass));
	reel_vec_sort(&pieces->crossings, compare_crossings);
	return NULL;
}

uint64_t reel_pieces_next_edge(const struct reel_pieces *pieces, uint64_t edge, uint64_t time)
{
	uint64_t last = time - (time - pieces->origin) % pieces->interval;
	if (pieces->first_live == pieces->crossings.count)
		return last;
	uint64_t crossed = edge_after(pieces, pieces->crossings.items[pieces->first_live].from);
	return REEL_MIN(last, REEL_MAX(edge, crossed));
}

struct reel_error *reel_pieces_add_before(struct reel_pieces *pieces, uint64_t edge, struct reel_slicer *slicer)
{
	struct reel_crossing *all = pieces->crossings.items;
	while (pieces->first_waiting < pieces->crossings.count && all[pieces->first_waiting].from < edge)
		pieces->first_waiting++;
	size_t live = pieces->first_waiting; // Those whose sample has passed make way, at the front.
	for (size_t i = pieces->first_waiting; i-- > pieces->first_live;)
		if (all[i].record.key.time >= edge)
			all[--live] = all[i];
	pieces->first_live = live;

	REEL_LOCAL(reel_buffer) copy = { 0 };
	for (size_t i = live; i < pieces->first_waiting; i++) {
		struct reel_record piece = all[i].record;
		copy.size = 0;
		reel_buffer_add(&copy, piece.data, piece.size);
		REEL_TRY(reel_buffer_check(&copy));
		reel_span_clip(&piece, copy.data, (struct reel_range){ 0, edge });
		reel_record_patch_time(&piece, copy.data, edge - 1);
		piece.data = copy.data;
		piece.key = (struct reel_key){ edge - 1, UINT64_MAX };
		REEL_TRY(reel_slicer_add(slicer, &piece, 1));
	}
	return NULL;
}

void reel_pieces_release(struct reel_pieces *pieces)
{
	reel_table_release(&pieces->joins);
	reel_vec_release(&pieces->crossings);
	reel_arena_release(&pieces->bytes);
}
