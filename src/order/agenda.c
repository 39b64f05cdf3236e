#include "order/agenda.h"

/*
 * Every ring has a stretch across each bucket's edge, and that one is read twice. So buckets grow with the number of
 * rings, from a size that suits the cache to one that memory allows.
 */
#define SMALLEST_BUCKET REEL_KIB(512)
#define LARGEST_BUCKET REEL_MIB(32)
#define LARGEST_READ REEL_MIB(128)
enum { SIZE_OVER_OVERLAP = 8, MOST_READS = 5, PROBES_PER_BUCKET = 64, FEW_IN = 16 };

void reel_agenda_release(struct reel_agenda *agenda)
{
	reel_vec_release(&agenda->buckets);
	reel_vec_release(&agenda->members);
	reel_vec_release(&agenda->few);
}

static bool reaches(const struct reel_stretch *stretch, struct reel_range range)
{
	return stretch->last_time >= range.start && (stretch->first_time < range.end || range.end == UINT64_MAX);
}

static void measure(struct reel_agenda *agenda)
{
	agenda->read_size = agenda->largest_size = 0;
	REEL_EACH(bucket, &agenda->buckets) {
		agenda->read_size += bucket->size;
		agenda->largest_size = REEL_MAX(agenda->largest_size, bucket->size);
	}
}

struct reel_error *reel_agenda_in_file_order(struct reel_agenda *agenda, const struct reel_stretches *stretches,
					     struct reel_range range, uint64_t bucket_size)
{
	*agenda = (struct reel_agenda){ .stretches = stretches->items };
	REEL_TRY_ALLOC(reel_vec_reserve(&agenda->members, stretches->count) && reel_vec_resize(&agenda->buckets, 1));
	for (size_t i = 0; i < stretches->count; i++) {
		if (!reaches(&stretches->items[i], range))
			continue;
		if (reel_vec_last(&agenda->buckets)->size >= bucket_size)
			REEL_TRY_ALLOC(reel_vec_push(&agenda->buckets,
						     (struct reel_bucket){ .first_member = agenda->members.count }));
		reel_vec_last(&agenda->buckets)->size += stretches->items[i].size;
		agenda->members.items[agenda->members.count++] = i;
	}
	REEL_TRY_ALLOC(reel_vec_push(&agenda->buckets, (struct reel_bucket){ .first_member = agenda->members.count }));
	measure(agenda);
	agenda->size = agenda->read_size;
	return NULL;
}

struct probes {
	struct reel_key *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

static int compare_keys(const void *left, const void *right)
{
	const struct reel_key *a = left, *b = right;
	return reel_key_before(*b, *a) - reel_key_before(*a, *b);
}

/* Samples a key about every `spacing` bytes, and sorts them. Steps vary, or they could hit each ring at one time. */
static struct reel_error *take_probes(struct probes *probes, const struct reel_stretches *stretches,
				      struct reel_range range, uint64_t spacing)
{
	uint64_t passed = 0, next = 0;
	probes->count = 0;
	REEL_EACH(stretch, stretches) {
		if (!reaches(stretch, range))
			continue;
		for (passed += stretch->size; next < passed;) {
			REEL_TRY_ALLOC(
				reel_vec_push(probes, (struct reel_key){ stretch->first_time, stretch->position }));
			next = probes->count * spacing + reel_hash_word(reel_hash_word(probes->count)) % spacing;
		}
	}
	reel_vec_sort(probes, compare_keys);
	return NULL;
}

/* The bucket that holds `key`. Neighbouring stretches lie close in time, so `hint` or the next one is usually right. */
static size_t find_bucket(const struct reel_agenda *agenda, struct reel_key key, size_t hint)
{
	const struct reel_bucket *buckets = agenda->buckets.items;
	size_t low = 0, count = agenda->buckets.count - 1;
	for (size_t at = hint; at < count && at < hint + 2 && !reel_key_before(key, buckets[at].start); at++)
		if (reel_key_before(key, buckets[at + 1].start))
			return at;
	while (count > 1) {
		size_t half = count / 2;
		low += reel_key_before(key, buckets[low + half].start) ? 0 : half;
		count -= half;
	}
	return low;
}

struct reach {
	size_t first, last;
};

static struct reach find_reach(const struct reel_agenda *agenda, const struct reel_stretch *stretch, size_t hint)
{
	size_t first = find_bucket(agenda, (struct reel_key){ stretch->first_time, stretch->position }, hint);
	return (struct reach){ first, find_bucket(agenda,
						  (struct reel_key){ stretch->last_time,
								     stretch->position + stretch->size - 1 },
						  first) };
}

/* Sets the buckets' edges and sizes, and leaves in first_member how many members each has. */
static struct reel_error *lay_out(struct reel_agenda *agenda, const struct reel_stretches *stretches,
				  struct reel_range range, uint64_t bucket_size)
{
	__attribute__((cleanup(reel_vec_auto_free))) struct probes probes = { 0 };
	REEL_TRY(take_probes(&probes, stretches, range, bucket_size / PROBES_PER_BUCKET));
	agenda->buckets.count = 0;
	REEL_TRY_ALLOC(reel_vec_resize(&agenda->buckets, 1));
	for (size_t i = PROBES_PER_BUCKET; i < probes.count; i += PROBES_PER_BUCKET)
		if (reel_key_before(reel_vec_last(&agenda->buckets)->start, probes.items[i]))
			REEL_TRY_ALLOC(
				reel_vec_push(&agenda->buckets, (struct reel_bucket){ .start = probes.items[i] }));
	REEL_TRY_ALLOC(reel_vec_push(&agenda->buckets, (struct reel_bucket){ .start = REEL_KEY_LAST }));

	// Sizes are first noted as differences, so that a stretch costs the same however many buckets it reaches.
	struct reel_bucket *buckets = agenda->buckets.items;
	struct reach reach = { 0 };
	agenda->size = 0;
	REEL_EACH(stretch, stretches) {
		if (!reaches(stretch, range))
			continue;
		reach = find_reach(agenda, stretch, reach.last);
		agenda->size += stretch->size;
		buckets[reach.first].size += stretch->size;
		buckets[reach.first].first_member++;
		buckets[reach.last + 1].size -= stretch->size;
		buckets[reach.last + 1].first_member--;
	}
	for (size_t i = 1; i < agenda->buckets.count; i++) {
		buckets[i].size += buckets[i - 1].size;
		buckets[i].first_member += buckets[i - 1].first_member;
	}
	measure(agenda);
	return NULL;
}

static struct reel_error *list_members(struct reel_agenda *agenda, const struct reel_stretches *stretches,
				       struct reel_range range)
{
	// Filled from the back, which leaves each first_member at its bucket's start.
	size_t total = 0;
	REEL_EACH(bucket, &agenda->buckets)
		bucket->first_member = total += bucket->first_member;
	REEL_TRY_ALLOC(reel_vec_resize(&agenda->members, total));
	struct reach reach = { 0 };
	for (size_t i = stretches->count; i--;) {
		if (!reaches(&stretches->items[i], range))
			continue;
		reach = find_reach(agenda, &stretches->items[i], reach.first ? reach.first - 1 : 0);
		for (size_t bucket = reach.first; bucket <= reach.last; bucket++)
			agenda->members.items[--agenda->buckets.items[bucket].first_member] = i;
	}
	return NULL;
}

/* Laying out goes over the stretches many times. So if few reach the range, it gets a copy of those. */
static const struct reel_stretches *choose_few(struct reel_agenda *agenda, const struct reel_stretches *stretches,
					       struct reel_range range)
{
	REEL_EACH(stretch, stretches) {
		if (reaches(stretch, range) &&
		    (agenda->few.count >= stretches->count / FEW_IN || !reel_vec_push(&agenda->few, *stretch))) {
			reel_vec_release(&agenda->few);
			return stretches;
		}
	}
	return &agenda->few;
}

struct reel_error *reel_agenda_in_time_order(struct reel_agenda *agenda, const struct reel_stretches *stretches,
					     struct reel_range range, bool may_refuse)
{
	*agenda = (struct reel_agenda){ 0 };
	stretches = choose_few(agenda, stretches, range);
	agenda->stretches = stretches->items;
	REEL_TRY(lay_out(agenda, stretches, range, LARGEST_BUCKET));
	if (may_refuse &&
	    (agenda->read_size > MOST_READS * agenda->size + LARGEST_READ || agenda->largest_size > LARGEST_READ)) {
		reel_agenda_release(agenda);
		return NULL;
	}
	// With few large buckets there are too few edges to measure the overlap at.
	if (agenda->size < PROBES_PER_BUCKET * LARGEST_BUCKET)
		REEL_TRY(
			lay_out(agenda, stretches, range, REEL_MAX(agenda->size / PROBES_PER_BUCKET, SMALLEST_BUCKET)));
	uint64_t overlap = (agenda->read_size - agenda->size) / REEL_MAX(agenda->buckets.count - 2, 1);
	uint64_t size = REEL_MAX(overlap * SIZE_OVER_OVERLAP, SMALLEST_BUCKET);
	// Beyond half of the largest size, the cache misses of sorting cost as much as the reads that are saved.
	size = size > LARGEST_BUCKET / 2 ? REEL_MAX(size / 2, LARGEST_BUCKET / 2) : size;
	REEL_TRY(lay_out(agenda, stretches, range, REEL_MIN(size, LARGEST_BUCKET)));
	return list_members(agenda, stretches, range);
}
