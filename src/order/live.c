/*
 * A chunk waits in a heap until its first time is due. Then it becomes a sorted run. Each batch takes the head of every
 * run up to one common time and is sorted as a whole, so that the cost of a record does not grow with the rings.
 */
#include "order/live.h"

#include "format/frame.h"

enum {
	BATCH_RECORDS = 4096,	 // Their keys and bytes fit the cache.
	RECORDS_PER_RUN = 16,	 // With many runs, batches grow, to pay for the visit to each.
	MAX_INSERTION_MOVES = 8, // For each record. A run that is further out of order gets a real sort.
	MAX_IDLE_RUNS = 16,
};

struct run {
	struct reel_chunk *chunk; // Counted.
	struct reel_buffer room;  // The bytes, unless the chunk has them plain.
	struct reel_batch sorted;
	size_t next;
};

struct reel_live {
	const struct reel_meta *meta; // Borrowed.
	struct reel_chunks waiting;   // A heap by first time.
	REEL_VEC(struct run *) runs;  // Owned; in the order that settles ties.
	REEL_VEC(struct run *) idle;  // Owned; kept for their memory.
	struct reel_chunk_loader loader;
	struct reel_batch batch;
	size_t reach; // The most records that one run gives to a batch, ties apart.
	uint64_t watermark, position, late, damaged;
};

struct reel_live *reel_live_new(const struct reel_meta *meta)
{
	struct reel_live *live = calloc(1, sizeof *live);
	if (live) {
		live->meta = meta;
		live->reach = BATCH_RECORDS;
	}
	return live;
}

static void run_free(struct run *run)
{
	reel_chunk_free(run->chunk);
	reel_buffer_release(&run->room);
	reel_batch_release(&run->sorted);
	free(run);
}

void reel_live_free(struct reel_live *live)
{
	if (!live)
		return;
	REEL_EACH(run, &live->runs)
		run_free(*run);
	REEL_EACH(run, &live->idle)
		run_free(*run);
	reel_vec_release(&live->runs);
	reel_vec_release(&live->idle);
	reel_chunks_release(&live->waiting);
	reel_chunk_loader_release(&live->loader);
	reel_batch_release(&live->batch);
	free(live);
}

static bool starts_before(const struct reel_chunk *a, const struct reel_chunk *b)
{
	return a->summary.first_time < b->summary.first_time;
}

struct reel_error *reel_live_add(struct reel_live *live, struct reel_chunk *chunk)
{
	REEL_TRY(reel_chunks_add(&live->waiting, chunk));
	struct reel_chunk **heap = live->waiting.items;
	size_t at = live->waiting.count - 1;
	for (; at && starts_before(chunk, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = chunk;
	return NULL;
}

static struct reel_chunk *take_earliest(struct reel_chunks *waiting)
{
	struct reel_chunk **heap = waiting->items, *earliest = heap[0], *moved = heap[--waiting->count];
	size_t at = 0;
	for (size_t child = 1; child < waiting->count; at = child, child = 2 * at + 1) {
		child += child + 1 < waiting->count && starts_before(heap[child + 1], heap[child]);
		if (!starts_before(heap[child], moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return earliest;
}

/** An interrupt can store a later time first, so a ring has the odd record a few places out. */
static struct reel_error *sort_run(struct reel_batch *run)
{
	struct reel_record *records = run->records.items;
	size_t moves = 0;
	for (size_t next = 1; next < run->records.count; next++) {
		struct reel_record record = records[next];
		size_t at = next;
		for (; at && records[at - 1].key.time > record.key.time; at--, moves++)
			records[at] = records[at - 1];
		records[at] = record;
		if (moves > run->records.count * MAX_INSERTION_MOVES)
			return reel_batch_sort(run);
	}
	return NULL;
}

static struct reel_error *fill_run(struct reel_live *live, struct run *run)
{
	struct reel_bytes bytes;
	REEL_TRY(reel_chunk_load(run->chunk, &live->loader, &run->room, &bytes));
	struct reel_records *records = &run->sorted.records;
	struct reel_framer framer = reel_framer_make(live->meta);
	bool is_sorted = true;
	uint64_t previous = 0;
	for (size_t at = 0; at < bytes.size;) {
		REEL_TRY_ALLOC(reel_vec_reserve(records, records->count + 1));
		struct reel_record *record = &records->items[records->count];
		// A record starts where the one before ends, so the processor cannot prefetch by itself.
		__builtin_prefetch(bytes.data + at + 1024);
		__builtin_prefetch(bytes.data + at + 1088);
		enum reel_frame_status status = reel_framer_next(&framer, bytes.data + at, bytes.size - at, record);
		if (REEL_LIKELY(status == REEL_FRAME_OK)) {
			is_sorted &= record->key.time >= previous;
			previous = record->key.time;
			records->count++;
		} else {
			live->damaged++;
			if (status == REEL_FRAME_SHORT || status == REEL_FRAME_BAD_HEADER)
				break;
		}
		at += record->size;
	}
	return is_sorted ? NULL : sort_run(&run->sorted);
}

static bool wins_ties(const struct reel_chunk_summary *a, const struct reel_chunk_summary *b)
{
	return a->is_tasks != b->is_tasks ? b->is_tasks : a->sequence < b->sequence;
}

/** An empty run for the earliest chunk. NULL when memory runs out. */
static struct run *open_earliest(struct reel_live *live)
{
	if (!reel_vec_reserve(&live->runs, live->runs.count + 1))
		return NULL;
	struct run *run = live->idle.count ? live->idle.items[--live->idle.count] : calloc(1, sizeof *run);
	if (!run)
		return NULL;
	run->chunk = take_earliest(&live->waiting);
	size_t at = live->runs.count++;
	for (; at && wins_ties(&run->chunk->summary, &live->runs.items[at - 1]->chunk->summary); at--)
		live->runs.items[at] = live->runs.items[at - 1];
	live->runs.items[at] = run;
	return run;
}

static void retire_runs(struct reel_live *live)
{
	size_t kept = 0;
	REEL_EACH(entry, &live->runs) {
		struct run *run = *entry;
		if (run->next < run->sorted.records.count) {
			live->runs.items[kept++] = run;
			continue;
		}
		reel_chunk_free(REEL_TAKE(run->chunk));
		reel_batch_reset(&run->sorted);
		run->next = 0;
		if (live->idle.count >= REEL_MAX(kept, MAX_IDLE_RUNS) || !reel_vec_push(&live->idle, run))
			run_free(run);
	}
	live->runs.count = kept;
}

static uint64_t limit_by_run(const struct run *run, size_t reach, uint64_t limit)
{
	const struct reel_records *records = &run->sorted.records;
	if (records->count - run->next <= reach)
		return limit;
	return REEL_MIN(limit, records->items[run->next + reach].key.time);
}

static size_t wanted_records(const struct reel_live *live)
{
	return REEL_MAX(BATCH_RECORDS, live->runs.count * RECORDS_PER_RUN);
}

/** Lowers *limit to the last time of the next batch, and opens every chunk that starts by then. */
static struct reel_error *choose_limit(struct reel_live *live, uint64_t *limit)
{
	REEL_EACH(run, &live->runs)
		*limit = limit_by_run(*run, live->reach, *limit);
	size_t opened = 0, wanted = wanted_records(live);
	while (live->waiting.count && live->waiting.items[0]->summary.first_time <= *limit) {
		uint64_t first_time = live->waiting.items[0]->summary.first_time;
		struct run *run = open_earliest(live);
		REEL_TRY_ALLOC(run);
		REEL_TRY(fill_run(live, run));
		*limit = limit_by_run(run, live->reach, *limit);
		if (opened >= wanted)
			*limit = REEL_MIN(*limit, first_time);
		opened += run->sorted.records.count;
	}
	return NULL;
}

static struct reel_error *gather(struct reel_live *live, uint64_t limit)
{
	struct reel_records *batch = &live->batch.records;
	bool is_sorted = true;
	REEL_EACH(entry, &live->runs) {
		struct run *run = *entry;
		const struct reel_records *records = &run->sorted.records;
		size_t end = run->next;
		while (end < records->count && records->items[end].key.time <= limit)
			end++;
		size_t count = end - run->next;
		if (!count)
			continue;
		REEL_TRY_ALLOC(reel_vec_reserve(batch, batch->count + count));
		is_sorted &= !batch->count || reel_vec_last(batch)->key.time <= records->items[run->next].key.time;
		memcpy(batch->items + batch->count, records->items + run->next, count * sizeof *batch->items);
		batch->count += count;
		run->next = end;
	}
	return is_sorted ? NULL : reel_batch_sort(&live->batch);
}

/** Adapts how many records each run gives, so that batches have the wanted size however many runs are busy. */
static void adapt_reach(struct reel_live *live)
{
	size_t count = live->batch.records.count, wanted = wanted_records(live);
	if (count > 2 * wanted)
		live->reach = REEL_MAX(live->reach / 2, 1);
	else if (count < wanted / 2)
		live->reach = REEL_MIN(live->reach * 2, wanted);
}

struct reel_error *reel_live_next(struct reel_live *live, uint64_t watermark, struct reel_batch **batch)
{
	*batch = NULL;
	if (!watermark)
		return NULL;
	uint64_t limit;
	do {
		reel_batch_reset(&live->batch);
		retire_runs(live);
		limit = watermark - 1;
		REEL_TRY(choose_limit(live, &limit));
		REEL_TRY(gather(live, limit));
	} while (!live->batch.records.count && limit < watermark - 1);
	adapt_reach(live);

	REEL_EACH(record, &live->batch.records) {
		record->key.position = ++live->position;
		live->late += record->key.time < live->watermark;
	}
	live->batch.watermark = live->watermark = REEL_MAX(live->watermark, limit + 1);
	if (live->batch.records.count)
		*batch = &live->batch;
	return NULL;
}

uint64_t reel_live_late(const struct reel_live *live)
{
	return live->late;
}

uint64_t reel_live_damaged(const struct reel_live *live)
{
	return live->damaged;
}
