#include "order/gather.h"

#include "base/pages.h"
#include "format/frame.h"
#include "order/unseen.h"
#include "store/describe.h"

/* Stretches that lie side by side are read in one call, but walked while they are still in the cache. */
#define LONGEST_READ REEL_KIB(256)
#define FAR_AHEAD 1024

/* The part of the key space that the bucket takes, in the agenda's own positions. */
struct bounds {
	struct reel_key start, end;
};

void reel_gatherer_release(struct reel_gatherer *gatherer)
{
	reel_batch_release(&gatherer->batch);
	reel_source_cache_release(&gatherer->cache);
	reel_vec_release(&gatherer->members);
	reel_vec_release(&gatherer->flaws);
	reel_pages_free(gatherer->bytes, gatherer->capacity);
}

static bool make_room(struct reel_gatherer *gatherer, size_t size)
{
	if (gatherer->bytes && size <= gatherer->capacity)
		return true;
	reel_pages_free(gatherer->bytes, gatherer->capacity);
	gatherer->capacity = size;
	return (gatherer->bytes = reel_pages_new(size));
}

static struct reel_error *changed_meanwhile(const struct reel_part *part)
{
	return reel_error_new(REEL_ERR_CORRUPT, "%s changed while it was being read; try again on a copy",
			      part->input->path);
}

static bool is_inside(const struct bounds *bounds, struct reel_key key)
{
	return !reel_key_before(key, bounds->start) && reel_key_before(key, bounds->end);
}

/* Adds a record that is the bucket's, if the pass wants it. */
static struct reel_error *offer(const struct reel_gathering *gathering, struct reel_gatherer *gatherer,
				struct reel_record record)
{
	const struct reel_delivered *delivered = &gathering->delivered;
	if (record.key.position < delivered->position && record.key.time <= delivered->time)
		return NULL;
	gatherer->late_records +=
		record.key.time && record.key.time < delivered->time && !reel_record_inherits_time(&record);
	if (!reel_sieve_keeps(&gathering->sieve, &record))
		return NULL;
	if (!gathering->sieve.as_stored) {
		const struct reel_part *part = &gathering->recording->parts.items[record.event->input];
		if (reel_record_describes(record.type) || record.type == REEL_RECORD_CALLCHAIN_DEFERRED)
			return NULL;
		if (record.type == REEL_RECORD_SAMPLE &&
		    (part->index->deferred.chains.count ||
		     reel_attr_has(&record.event->attr, REEL_ATTR_DEFER_CALLCHAIN)))
			REEL_TRY(reel_deferred_stitch(&part->index->deferred, part->input->source, &gatherer->cache,
						      &gatherer->batch.arena, &record));
	}
	REEL_TRY_ALLOC(reel_vec_push(&gatherer->batch.records, record));
	return NULL;
}

/* A stretch being walked. */
struct walk {
	const uint8_t *start, *at, *end;
	uint64_t position; // Of `start`.
	uint64_t time;	   // Of the record before `at`.
	const struct reel_stretch *stretch;
};

/*
 * A pass's fast path: takes ordinary samples until another record comes. It also stops at a sample with the time of a
 * bucket's edge, as its position then decides the bucket. The caller has made room in `records`.
 */
static void take_plain_samples(const struct reel_framer *shared_framer, const struct reel_sieve *sieve,
			       const struct bounds *bounds, struct walk *walk, struct reel_records *records)
{
	const struct reel_framer framer = *shared_framer;
	const uint64_t first_edge = bounds->start.time, last_edge = bounds->end.time;
	const uint64_t least = REEL_MAX(first_edge, sieve->range.start);
	const uint64_t span = reel_sub_saturating(REEL_MIN(last_edge, sieve->range.end), least);
	const uint64_t first_time = walk->stretch->first_time, length = walk->stretch->last_time - first_time;
	const bool *kinds = sieve->kinds;
	const uint8_t *at = walk->at, *end = walk->end;
	struct reel_record *out = records->items + records->count;
	uint64_t position = walk->position + (at - walk->start), previous = walk->time;
	const struct reel_event *event;
	for (uint32_t size; (event = reel_frame_sample(&framer, at, end - at, &size)); at += size, position += size) {
		// Where a record starts follows from the one before, so the processor cannot look ahead by itself.
		__builtin_prefetch(at + FAR_AHEAD);
		__builtin_prefetch(at + FAR_AHEAD + 64);
		__builtin_prefetch((char *)out + FAR_AHEAD, 1);
		uint64_t time = reel_load64(at + event->layout.time, false);
		if (REEL_UNLIKELY(!event->layout.time || time == first_edge || time == last_edge ||
				  time - first_time > length))
			break;
		*out = (struct reel_record){ at, event, { time, position }, size, REEL_RECORD_SAMPLE };
		out += (time - least < span) & (!kinds || kinds[event->kind]);
		previous = time;
	}
	records->count = out - records->items;
	walk->at = at;
	walk->time = previous;
}

static bool has_plain_samples(const struct reel_gathering *gathering, const struct reel_part *part)
{
	const struct reel_event *first = part->input->meta->events.items[0];
	return !part->shift && !part->index->deferred.chains.count &&
	       !reel_attr_has(&first->attr, REEL_ATTR_DEFER_CALLCHAIN) && !gathering->delivered.position;
}

static struct reel_error *walk_stretch(const struct reel_gathering *gathering, struct reel_gatherer *gatherer,
				       const struct bounds *bounds, const struct reel_stretch *stretch,
				       const uint8_t *bytes)
{
	enum { SMALLEST_TIMED_SAMPLE = 16 };
	const struct reel_part *part = &gathering->recording->parts.items[stretch->position >> REEL_PART_SHIFT];
	const struct reel_framer framer = reel_framer_make(part->input->meta);
	struct reel_records *records = &gatherer->batch.records;
	struct walk walk = { bytes, bytes, bytes + stretch->size, stretch->position, stretch->first_time, stretch };
	bool is_plain = has_plain_samples(gathering, part) && stretch->size < 2 * REEL_MIB(1) &&
			stretch->last_time != UINT64_MAX;
	while (walk.at < walk.end) {
		if (is_plain) {
			REEL_TRY_ALLOC(reel_vec_reserve(
				records, records->count + (walk.end - walk.at) / SMALLEST_TIMED_SAMPLE + 1));
			take_plain_samples(&framer, &gathering->sieve, bounds, &walk, records);
			if (walk.at == walk.end)
				break;
		}
		struct reel_record record;
		enum reel_frame_status status = reel_framer_next(&framer, walk.at, walk.end - walk.at, &record);
		if (status != REEL_FRAME_OK && (status != REEL_FRAME_UNKNOWN_ID || stretch->is_unseen))
			return changed_meanwhile(part);
		record.key.position = walk.position + (walk.at - walk.start);
		walk.at += record.size;
		if (status == REEL_FRAME_UNKNOWN_ID)
			continue;
		if (!reel_record_inherits_time(&record))
			walk.time = reel_time_shifted(record.key.time, part->shift);
		record.key.time = walk.time;
		if (stretch->is_unseen && !reel_stretch_allows(stretch, &record))
			return changed_meanwhile(part);
		if (is_inside(bounds, record.key))
			REEL_TRY(offer(gathering, gatherer, record));
	}
	return NULL;
}

/* In the sorted spill, each record follows its key. */
static struct reel_error *walk_sorted(const struct reel_gathering *gathering, struct reel_gatherer *gatherer,
				      const struct bounds *bounds, const struct reel_stretch *stretch,
				      const uint8_t *bytes)
{
	struct reel_record record;
	for (size_t at = 0; at < stretch->size; at += sizeof record.key + record.size) {
		struct reel_key key;
		memcpy(&key, bytes + at, sizeof key);
		const struct reel_part *part = &gathering->recording->parts.items[key.position >> REEL_PART_SHIFT];
		const struct reel_framer framer = reel_framer_make(part->input->meta);
		if (reel_framer_next(&framer, bytes + at + sizeof key, stretch->size - at - sizeof key, &record) !=
		    REEL_FRAME_OK)
			return changed_meanwhile(part);
		record.key = key;
		if (is_inside(bounds, (struct reel_key){ key.time, stretch->position + at }))
			REEL_TRY(offer(gathering, gatherer, record));
	}
	return NULL;
}

static struct reel_error *read_run(const struct reel_gathering *gathering, struct reel_gatherer *gatherer,
				   uint64_t position, uint8_t *to, size_t size)
{
	if (gathering->sorted)
		return reel_spill_read(gathering->sorted, position, to, size);
	const struct reel_part *part = &gathering->recording->parts.items[position >> REEL_PART_SHIFT];
	return reel_source_read(part->input->source, &gatherer->cache, reel_position_in_source(position), to, size);
}

/*
 * Gives how many of the bytes just read must stay, for the records from `first` on. If those are few, it moves them
 * together, so that the next read goes to memory that is still in the cache.
 */
static size_t keep_bytes(struct reel_records *records, size_t first, uint8_t *bytes, size_t size)
{
	size_t kept = 0;
	for (size_t i = first; i < records->count; i++)
		if ((kept += records->items[i].size) > size / 2)
			return size;
	kept = 0;
	for (size_t i = first; i < records->count; i++) {
		struct reel_record *record = &records->items[i];
		if ((uintptr_t)record->data - (uintptr_t)bytes >= size)
			continue; // It was stitched, and lies in the arena.
		record->data = memmove(bytes + kept, record->data, record->size);
		kept += record->size;
	}
	return kept;
}

static struct reel_error *gather_stretches(const struct reel_gathering *gathering, struct reel_gatherer *gatherer,
					   const struct bounds *bounds, const struct reel_stretches *stretches)
{
	uint8_t *bytes = gatherer->bytes;
	reel_batch_reset(&gatherer->batch);
	for (size_t at = 0, end = 0; at < stretches->count;) {
		uint64_t position = stretches->items[at].position;
		size_t size = 0, count = gatherer->batch.records.count;
		for (;
		     end < stretches->count && size < LONGEST_READ && stretches->items[end].position == position + size;
		     end++)
			size += stretches->items[end].size;
		REEL_TRY(read_run(gathering, gatherer, position, bytes, size));
		for (; at < end; at++) {
			const struct reel_stretch *stretch = &stretches->items[at];
			REEL_TRY((gathering->sorted ? walk_sorted : walk_stretch)(
				gathering, gatherer, bounds, stretch, bytes + (stretch->position - position)));
		}
		bytes += keep_bytes(&gatherer->batch.records, count, bytes, size);
	}
	return NULL;
}

struct reel_error *reel_gather(const struct reel_gathering *gathering, size_t number, struct reel_gatherer *gatherer)
{
	const struct reel_agenda *agenda = gathering->agenda;
	const struct reel_bucket *bucket = &agenda->buckets.items[number];
	const struct bounds bounds = { bucket[0].start, gathering->by_time ? bucket[1].start : REEL_KEY_LAST };
	struct reel_stretches *members = &gatherer->members;
	REEL_TRY_ALLOC(make_room(gatherer, agenda->largest_size) &&
		       reel_vec_resize(members, bucket[1].first_member - bucket[0].first_member));
	for (size_t i = 0; i < members->count; i++)
		members->items[i] = agenda->stretches[agenda->members.items[bucket->first_member + i]];
	REEL_AUTO(reel_error) error = gather_stretches(gathering, gatherer, &bounds, members);
	if (!error || error->code != REEL_ERR_CORRUPT)
		return REEL_TAKE(error);

	// If no stretch is unseen, this fails in the same way.
	__attribute__((cleanup(reel_vec_auto_free))) struct reel_stretches sound = { 0 };
	REEL_EACH(member, members)
		REEL_TRY(reel_unseen_survey(gathering->recording, member, &sound, &gatherer->flaws));
	return gather_stretches(gathering, gatherer, &bounds, &sound);
}
