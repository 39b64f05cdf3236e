/* Drains a ring. Only this file writes to the memory that is shared with the kernel. */
#include "capture/probe.h"
#include "capture/ring_memory.h"
#include "format/sample.h"
#include "format/tracing.h"

#define BLOCK_SIZE REEL_KIB(128) // Copied at once, and still in the cache when its records are looked at.
#define LARGE_RECORD 1024	 // Smaller ones are copied as they are, even if they have a stack copy.
#define LOST_SIZE (REEL_RECORD_HEADER_SIZE + 16 + TRAILER_SIZE)

/* From the kernel's form of a record to the stored form. Each function changes a copy in place. */

REEL_INLINE const struct reel_stream *find_stream(const struct reel_ring_state *state, uint64_t kernel_id)
{
	const union reel_value *index = reel_table_find(&state->by_kernel_id, kernel_id);
	return REEL_LIKELY(index) ? &state->streams.items[index->number] : NULL;
}

static uint64_t stable_id(const struct reel_ring_state *state, uint64_t kernel_id)
{
	const struct reel_stream *stream = find_stream(state, kernel_id);
	return stream ? stream->stable_id : REEL_FIRST_EVENT_ID;
}

static void relabel_counters(const struct reel_ring_state *state, const struct reel_record *record, uint8_t *bytes)
{
	struct reel_sample sample;
	if (!reel_sample_decode(record, &sample))
		return;
	uint8_t *words = bytes + (sample.read.data - record->data);
	for (size_t i = record->event->attr.read_format & PERF_FORMAT_GROUP ? 1 : 0; i + 1 < sample.read.count;
	     i += 2) {
		uint8_t *value = words + i * 8, *id = value + 8;
		const struct reel_stream *stream = find_stream(state, load64(id));
		if (!stream)
			continue;
		reel_store64(value,
			     load64(value) + (load64(id) == stream->kernel_id ? stream->count_base :
										stream->earlier_count_base),
			     false);
		reel_store64(id, stream->stable_id, false);
	}
}

static bool concerns_target(const struct reel_rings *rings, const struct reel_spec *spec,
			    const struct reel_record *record)
{
	uint64_t named, time = load64(record->data + rings->layout.time);
	if (time < rings->target_since)
		return false;
	return reel_members_has(&rings->members, reel_sample_tid(record), time) ||
	       (spec->field && reel_field_number(spec->field, reel_sample_raw(record), &named) &&
		reel_members_has(&rings->members, named, time));
}

/** Whether the record came through an inherited copy of an event, although its thread has the event itself. */
static bool is_duplicate(const struct reel_rings *rings, const struct reel_stream *stream, uint32_t tid)
{
	return stream->thread != REEL_ALL_THREADS && (uint32_t)stream->thread != tid &&
	       reel_table_find(&rings->latecomers, tid);
}

/** Gives the sample's new size, or 0 if it is to be left out. Counters and probes get their stored form. */
static size_t screen_sample(const struct reel_ring_state *state, const struct reel_stream *stream, uint8_t *bytes,
			    size_t size)
{
	const struct reel_rings *rings = state->all;
	const struct reel_spec *spec = stream->spec;
	const struct reel_record record = {
		.data = bytes, .event = spec->event, .size = size, .type = REEL_RECORD_SAMPLE
	};
	if ((rings->excluded_pid && !spec->keeps_self && reel_sample_pid(&record) == rings->excluded_pid) ||
	    is_duplicate(rings, stream, reel_sample_tid(&record)))
		return 0;
	if (spec->scope == REEL_SCOPE_FILTERED && !concerns_target(rings, spec, &record))
		return 0;
	if (spec->reads_counters)
		relabel_counters(state, &record, bytes);
	return stream->site ? reel_probe_rewrite(&stream->site->layout, &record, bytes) : size;
}

static size_t add_trailer(const struct reel_ring_state *state, uint8_t *record, size_t size, struct reel_origin origin)
{
	uint8_t *trailer = record + size, *end = trailer + TRAILER_SIZE;
	size_t id_back = state->all->layout.trailer_id;
	memset(trailer, 0, TRAILER_SIZE);
	reel_store32(trailer, origin.pid, false);
	reel_store32(trailer + 4, origin.tid, false);
	reel_store64(end - TRAILER_TIME, origin.time, false);
	reel_store32(end - (id_back == 8 ? 16 : 8), state->ring.cpu, false);
	reel_store64(end - id_back, REEL_FIRST_EVENT_ID, false);
	reel_store16(record + RECORD_SIZE, size + TRAILER_SIZE, false);
	return size + TRAILER_SIZE;
}

/** Without sample_id_all, a record gets its earliest possible time, so that it precedes the samples that need it. */
static size_t supply_trailer(struct reel_ring_state *state, uint8_t *record, size_t size)
{
	struct reel_origin origin = { .pid = REEL_NO_ID,
				      .tid = REEL_NO_ID,
				      .time = REEL_MAX(state->last_stamp, state->emptied_at) };
	uint32_t type = load32(record);
	if (type == REEL_RECORD_FORK || type == REEL_RECORD_EXIT) {
		origin.pid = load32(record + (type == REEL_RECORD_FORK ? TASK_TID : TASK_PID));
		origin.tid = load32(record + (type == REEL_RECORD_FORK ? FORK_PARENT_TID : FORK_TID));
		origin.time = load64(record + FORK_TIME);
	} else if (type == REEL_RECORD_COMM || type == REEL_RECORD_MMAP || type == REEL_RECORD_MMAP2) {
		origin.pid = load32(record + TASK_PID);
		origin.tid = load32(record + TASK_TID);
		origin.time = REEL_MAX(origin.time, reel_members_since(&state->all->members, origin.tid) + 1);
	} else if (type == REEL_RECORD_THROTTLE || type == REEL_RECORD_UNTHROTTLE) {
		origin.time = load64(record + THROTTLE_TIME);
	}
	state->last_stamp = origin.time;
	return add_trailer(state, record, size, origin);
}

/** Takes `total` as a count of all of the ring's losses so far, and gives how many of them are not reported yet. */
static uint64_t account_losses(struct reel_ring_state *state, uint64_t total, struct reel_drained *drained)
{
	uint64_t news = reel_sub_saturating(total, state->lost);
	state->lost += news;
	drained->lost += news;
	return news;
}

/** Gives the record's new size, or 0 if it is to be left out. */
static size_t adopt_other(struct reel_ring_state *state, uint8_t *record, size_t size, struct reel_drained *drained)
{
	const struct reel_rings *rings = state->all;
	uint32_t type = load32(record);
	if (type == REEL_RECORD_KSYMBOL) {
		// While other recorders ask for these too, many kernels add stale bytes after the trailer.
		size_t name = strnlen((const char *)record + KSYMBOL_NAME, size - KSYMBOL_NAME);
		size = REEL_MIN(size, KSYMBOL_NAME + reel_align8(name + 1) + TRAILER_SIZE);
		reel_store16(record + RECORD_SIZE, size, false);
	}
	if (rings->layout.lacks_trailers) {
		size = supply_trailer(state, record, size);
	} else {
		uint8_t *id = record + size - rings->layout.trailer_id;
		const struct reel_stream *stream = find_stream(state, load64(id));
		if (stream && type != REEL_RECORD_LOST &&
		    is_duplicate(rings, stream, load32(record + size - TRAILER_SIZE + 4)))
			return 0;
		reel_store64(id, stream ? stream->stable_id : REEL_FIRST_EVENT_ID, false);
	}
	if (type == REEL_RECORD_THROTTLE || type == REEL_RECORD_UNTHROTTLE) {
		drained->throttles += type == REEL_RECORD_THROTTLE;
		reel_store64(record + THROTTLE_ID, stable_id(state, load64(record + THROTTLE_ID)), false);
		reel_store64(record + THROTTLE_STREAM_ID, load64(record + THROTTLE_ID), false);
	} else if (type == REEL_RECORD_LOST) {
		state->was_full = true;
		state->lost_in_records += load64(record + LOST_COUNT);
		reel_store64(record + LOST_ID, stable_id(state, load64(record + LOST_ID)), false);
		reel_store64(record + LOST_COUNT, account_losses(state, state->lost_in_records, drained), false);
		return load64(record + LOST_COUNT) ? size : 0;
	}
	return size;
}

/** Adopts the whole records among `available` bytes that were copied to the end of `out`. Gives their former size. */
static size_t adopt_block(struct reel_ring_state *state, uint8_t *out, size_t available, struct reel_drained *drained)
{
	const struct reel_ring_layout layout = state->all->layout;
	const bool screens = state->all->screens;
	uint8_t *const block = out + drained->size, *const end = block + available, *from = block, *to = block;
	uint64_t min_time = drained->min_time, max_time = drained->max_time, samples = 0, others = 0, last_id = 0;
	uint64_t to_unwind = 0;
	const struct reel_stream *stream = NULL;
	for (size_t size; end - from >= REEL_RECORD_HEADER_SIZE; from += size) {
		size = reel_load16(from + RECORD_SIZE, false);
		if (REEL_UNLIKELY(size - 1 >= (size_t)(end - from)))
			break;
		size_t kept = size;
		uint64_t time;
		if (REEL_LIKELY(load32(from) == REEL_RECORD_SAMPLE)) {
			if (load64(from + layout.id) != last_id)
				stream = find_stream(state, last_id = load64(from + layout.id));
			if (REEL_UNLIKELY(!stream || (screens && !(kept = screen_sample(state, stream, from, size)))))
				continue;
			reel_store64(from + layout.id, stream->stable_id, false);
			time = load64(from + layout.time);
			samples++;
			to_unwind += stream->spec->is_unwound;
		} else {
			if (!(kept = adopt_other(state, from, size, drained)))
				continue;
			time = load64(from + kept - TRAILER_TIME);
			others++;
		}
		min_time = REEL_MIN(min_time, time);
		max_time = REEL_MAX(max_time, time);
		if (REEL_UNLIKELY(to != from))
			memmove(to, from, kept);
		to += kept;
	}
	drained->size = to - out;
	drained->samples += samples;
	drained->to_unwind += to_unwind;
	drained->records += samples + others;
	drained->min_time = min_time;
	drained->max_time = max_time;
	return from - block;
}

/** The bytes of the small records from `tail` on, up to about `most`. */
static size_t small_records(const struct reel_ring_state *state, uint64_t tail, size_t most)
{
	size_t total = 0;
	for (size_t size; total < most && (size = size_at(state, tail + total)) && size < LARGE_RECORD;)
		total += size;
	return REEL_MIN(total, most);
}

/**
 * Copies one record. The kernel leaves the unused end of a stack copy unwritten, which is most of it, so a sample that
 * is to be unwound is copied without that. Gives the new size.
 */
static size_t copy_large_record(const struct reel_ring_state *state, uint64_t tail, size_t size, uint8_t *out)
{
	enum { WORD = 8 };
	const struct reel_stream *stream =
		load32(field_at(state, tail)) == REEL_RECORD_SAMPLE ?
			find_stream(state, load64(field_at(state, tail + state->all->layout.id))) :
			NULL;
	// Such a sample ends with the size of the copy, the copy, and how much of it is used.
	size_t room = stream && stream->spec->is_unwound ? stream->spec->attr.sample_stack_user : 0;
	size_t start = size - WORD - room;
	uint64_t used = load64(field_at(state, tail + size - WORD));
	if (!room || room + 3 * (size_t)WORD > size || used > room ||
	    load64(field_at(state, tail + start - WORD)) != room) {
		copy_out(state, tail, out, size);
		return size;
	}
	size_t kept = reel_align8(used), end = start + kept + (used ? WORD : 0);
	copy_out(state, tail, out, start + kept);
	reel_store64(out + start - WORD, kept, false);
	if (used)
		reel_store64(out + start + kept, used, false);
	reel_store16(out + RECORD_SIZE, end, false);
	return end;
}

/** Gives the new tail. */
static uint64_t move_records(struct reel_ring_state *state, uint64_t head, uint8_t *out, size_t room,
			     struct reel_drained *drained)
{
	uint64_t tail = load_tail(state);
	while (tail != head) {
		size_t first = size_at(state, tail), block = REEL_MIN(head - tail, BLOCK_SIZE), growth = 0;
		if (state->all->layout.lacks_trailers) {
			block = first;
			growth = load32(field_at(state, tail)) == REEL_RECORD_SAMPLE ? 0 : TRAILER_SIZE;
		}
		if (first + growth > room - drained->size)
			break;
		block = REEL_MIN(block, room - drained->size);
		size_t taken = first;
		if (state->all->has_stack_copies && first >= LARGE_RECORD && first <= head - tail) {
			adopt_block(state, out, copy_large_record(state, tail, first, out + drained->size), drained);
		} else {
			block = state->all->has_stack_copies ? small_records(state, tail, block) : block;
			copy_out(state, tail, out + drained->size, block);
			taken = adopt_block(state, out, block, drained);
		}
		if (REEL_UNLIKELY(!taken)) {
			// No kernel writes a record without a size. Should one, skipping ahead at least keeps us going.
			taken = head - tail;
			state->lost_closed++;
			state->may_have_lost = true;
		}
		if (load_head(state) - tail + REEL_RING_MIN_ROOM > state->ring.size)
			state->may_have_lost = state->was_full = true;
		tail += taken;
		// Release: the kernel may reuse these bytes once it sees the tail, so our copy must finish first.
		__atomic_store_n(&state->page->data_tail, tail, __ATOMIC_RELEASE);
	}
	return tail;
}

/** The kernel reports a loss only along with the next record, which may never come. So ask its counters. */
static void report_silent_losses(struct reel_ring_state *state, uint8_t *out, struct reel_drained *drained)
{
	state->may_have_lost = false;
	uint64_t now = reel_record_clock_now(state->all->clock), total = state->lost_closed;
	struct reel_counter_value reading;
	REEL_EACH(stream, &state->streams)
		if (stream->spec->attr.read_format & REEL_READ_FORMAT_LOST && reel_stream_read(stream, &reading))
			total += reading.lost;
	if (load_head(state) != load_tail(state)) {
		// The kernel's own report is among the new records, and has the better time.
		state->may_have_lost = true;
		return;
	}
	uint64_t news = account_losses(state, total, drained);
	if (!news)
		return;
	uint8_t *record = out + drained->size;
	reel_store64(record, 0, false);
	reel_store32(record, REEL_RECORD_LOST, false);
	reel_store64(record + LOST_ID, REEL_FIRST_EVENT_ID, false);
	reel_store64(record + LOST_COUNT, news, false);
	drained->size += add_trailer(state, record, LOST_SIZE - TRAILER_SIZE,
				     (struct reel_origin){ .pid = REEL_NO_ID, .tid = REEL_NO_ID, .time = now });
	drained->records++;
	drained->min_time = REEL_MIN(drained->min_time, now);
	drained->max_time = REEL_MAX(drained->max_time, now);
}

static void drain_locked(struct reel_ring_state *state, uint8_t *out, size_t room, struct reel_drained *drained)
{
	struct reel_rings *rings = state->all;
	uint64_t before = rings->tracks_members ? reel_record_clock_now(rings->clock) : 0, head = load_head(state);
	bool is_task_ring = state->ring.kind == REEL_RING_TASKS;
	bool needs_members = rings->tracks_members && head != load_tail(state) &&
			     (is_task_ring || rings->screens || rings->layout.lacks_trailers);
	if (needs_members && is_task_ring && !rings->layout.lacks_trailers) {
		pthread_mutex_lock(&rings->members_lock);
		reel_ring_scan_members(state);
	} else if (needs_members) {
		reel_rings_lock_members(rings);
	}
	drained->more = move_records(state, head, out, room, drained) != head;
	if (needs_members)
		reel_rings_unlock_members(rings);
	if (drained->more)
		return;
	state->emptied_at = before;
	if (state->may_have_lost && room - drained->size < LOST_SIZE)
		drained->more = true;
	else if (state->may_have_lost)
		report_silent_losses(state, out, drained);
}

void reel_ring_drain(struct reel_ring *ring, uint8_t *out, size_t room, struct reel_drained *drained)
{
	struct reel_ring_state *state = REEL_CONTAINER(ring, struct reel_ring_state, ring);
	*drained = (struct reel_drained){ .min_time = UINT64_MAX };
	pthread_mutex_lock(&state->lock);
	drain_locked(state, out, room, drained);
	pthread_mutex_unlock(&state->lock);
	if (!drained->records)
		drained->min_time = 0;
}

size_t reel_ring_pending(const struct reel_ring *ring)
{
	const struct reel_ring_state *state = REEL_CONTAINER(ring, struct reel_ring_state, ring);
	uint64_t tail = load_tail(state);
	return load_head(state) - tail + (state->may_have_lost ? LOST_SIZE : 0);
}

bool reel_ring_was_full(const struct reel_ring *ring)
{
	return REEL_CONTAINER(ring, struct reel_ring_state, ring)->was_full;
}
