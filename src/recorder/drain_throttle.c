#include "recorder/drain_throttle.h"

#include "base/hash.h"
#include "format/abi.h"

#define FLOOD_WAIT REEL_MS(1)
#define SHORT_WAIT REEL_MS(10)
#define LONGEST_WAIT REEL_MS(100)
/** Allow two short waits a second on average, in bursts of up to 64. Beyond that, wait longer between reads. */
#define SHORT_WAIT_PRICE REEL_MS(500)
#define MAX_DEBT (64 * SHORT_WAIT_PRICE)
/** A file counts as new again after this long, as the keeper may have closed it. */
#define MEMORY_LENGTH REEL_SECONDS(10)

enum {
	FLOOD_SHARE = 8,	    // Of a ring.
	STORM_NS_PER_BYTE = 125,    // Threads that start and end as fast as they can write about this fast.
	MMAP2_IDENTITY_OFFSET = 40, // A build id or an inode, the protection and the flags; then the path.
	MMAP2_PATH_OFFSET = 72,
};

static bool is_new_file(struct reel_drain_throttle *throttle, const uint8_t *record, size_t size)
{
	if (size <= MMAP2_PATH_OFFSET)
		return false;
	size_t length = strnlen((const char *)record + MMAP2_PATH_OFFSET, size - MMAP2_PATH_OFFSET);
	uint64_t hash =
		reel_hash_bytes(record + MMAP2_IDENTITY_OFFSET, MMAP2_PATH_OFFSET - MMAP2_IDENTITY_OFFSET + length);
	uint32_t *slot = &throttle->seen[hash % REEL_COUNT(throttle->seen)], tag = (uint32_t)(hash >> 32) | 1;
	bool is_new = *slot != tag;
	*slot = tag;
	return is_new;
}

bool reel_drain_throttle_sees_new_file(struct reel_drain_throttle *throttle, struct reel_bytes records, uint64_t now)
{
	if (now - throttle->cleared_at >= MEMORY_LENGTH) {
		memset(throttle->seen, 0, sizeof throttle->seen);
		throttle->cleared_at = now;
	}
	bool has_news = false;
	for (size_t at = 0, size; records.size - at >= REEL_RECORD_HEADER_SIZE; at += size) {
		uint32_t type = reel_load32(records.data + at, false);
		size = reel_load16(records.data + at + offsetof(struct perf_event_header, size), false);
		if (size < REEL_RECORD_HEADER_SIZE || size > records.size - at)
			break;
		has_news |= type == REEL_RECORD_MMAP2 ? is_new_file(throttle, records.data + at, size) :
							type == REEL_RECORD_MMAP;
	}
	return has_news;
}

uint64_t reel_drain_throttle_wait(struct reel_drain_throttle *throttle, size_t ring_size, size_t drained, uint64_t now)
{
	if (drained > ring_size / FLOOD_SHARE)
		return FLOOD_WAIT;
	uint64_t safe = REEL_MIN((uint64_t)ring_size * STORM_NS_PER_BYTE, LONGEST_WAIT);
	throttle->debt_until = REEL_MAX(throttle->debt_until, now);
	if (throttle->debt_until - now >= MAX_DEBT)
		return safe;
	throttle->debt_until += SHORT_WAIT_PRICE;
	return REEL_MIN(safe, SHORT_WAIT);
}
