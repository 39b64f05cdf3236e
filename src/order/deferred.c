#include "order/deferred.h"

#include "format/sample.h"

static uint64_t name_chain(uint32_t tid, uint64_t cookie)
{
	return reel_hash_word(reel_hash_word(cookie)) + tid;
}

bool reel_deferred_add(struct reel_deferred *deferred, const struct reel_record *record, uint64_t position)
{
	struct reel_cursor body = reel_record_body(record);
	struct reel_deferred_chain chain = { name_chain(reel_record_origin(record).tid, reel_cursor_u64(&body)),
					     record->key.time, position, record->size };
	return reel_vec_push(&deferred->chains, chain);
}

static int compare_chains(const void *left, const void *right)
{
	const struct reel_deferred_chain *a = left, *b = right;
	if (a->name != b->name)
		return REEL_COMPARE(a->name, b->name);
	return a->time != b->time ? REEL_COMPARE(a->time, b->time) : REEL_COMPARE(a->position, b->position);
}

void reel_deferred_sort(struct reel_deferred *deferred)
{
	reel_vec_sort(&deferred->chains, compare_chains);
}

/* The kernel reuses cookies, so take the first chain with this cookie that is no older than the sample. */
static const struct reel_deferred_chain *find_chain(const struct reel_deferred *deferred, uint64_t name, uint64_t time)
{
	const struct reel_deferred_chain wanted = { .name = name, .time = time };
	size_t low = 0, high = deferred->chains.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (compare_chains(&deferred->chains.items[middle], &wanted) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < deferred->chains.count && deferred->chains.items[low].name == name ? &deferred->chains.items[low] :
											  NULL;
}

static struct reel_error *read_frames(const struct reel_deferred_chain *chain, const struct reel_source *source,
				      struct reel_source_cache *cache, struct reel_arena *arena,
				      struct reel_bytes *frames)
{
	uint8_t *bytes = reel_arena_alloc(arena, chain->size);
	REEL_TRY_ALLOC(bytes);
	REEL_TRY(reel_source_read(source, cache, chain->position, bytes, chain->size));
	struct reel_cursor cursor = reel_cursor_make(bytes, chain->size, source->swap);
	reel_cursor_bytes(&cursor, REEL_RECORD_HEADER_SIZE + sizeof(uint64_t));
	*frames = reel_cursor_array(&cursor, reel_cursor_u64(&cursor), sizeof(uint64_t));
	if (frames->size && reel_load64(frames->data, source->swap) == PERF_CONTEXT_USER)
		*frames = (struct reel_bytes){ frames->data + 8, frames->size - 8 };
	return NULL;
}

struct reel_error *reel_deferred_stitch(const struct reel_deferred *deferred, const struct reel_source *source,
					struct reel_source_cache *cache, struct reel_arena *arena,
					struct reel_record *record)
{
	struct reel_words own = reel_sample_callchain(record);
	if (own.count < 2 || reel_words_at(own, own.count - 2) != REEL_CONTEXT_USER_DEFERRED)
		return NULL;
	uint64_t name = name_chain(reel_sample_tid(record), reel_words_at(own, own.count - 1));
	const struct reel_deferred_chain *chain = find_chain(deferred, name, record->key.time);
	struct reel_bytes frames = { 0 };
	if (chain)
		REEL_TRY(read_frames(chain, source, cache, arena, &frames));
	frames.size = REEL_MIN(frames.size, (REEL_MAX_RECORD_SIZE - record->size) & ~7U);

	// The marker becomes an ordinary one, and the frames take the cookie's place.
	size_t start = own.data - record->data, cookie = start + 8 * (own.count - 1),
	       size = record->size - 8 + frames.size;
	uint8_t *copy = reel_arena_alloc(arena, size);
	REEL_TRY_ALLOC(copy);
	memcpy(copy, record->data, cookie);
	if (frames.size)
		memcpy(copy + cookie, frames.data, frames.size);
	memcpy(copy + cookie + frames.size, record->data + cookie + 8, record->size - cookie - 8);
	reel_store16(copy + 6, size, own.swap);
	reel_store64(copy + start - 8, own.count - 1 + frames.size / 8, own.swap);
	reel_store64(copy + cookie - 8, PERF_CONTEXT_USER, own.swap);
	record->data = copy;
	record->size = size;
	return NULL;
}
