#include "format/coverage.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/units.h"

enum { LOSS_SIZE = 12 };

struct reel_recorder_id reel_recorder_id_new(void)
{
	struct reel_recorder_id id;
	if (getrandom(id.bytes, sizeof id.bytes, GRND_NONBLOCK) == (ssize_t)sizeof id.bytes)
		return id;
	// Early in a boot there is no randomness yet. The id only has to differ from other recorders'.
	reel_store64(id.bytes, reel_clock_now(CLOCK_REALTIME), false);
	reel_store64(id.bytes + 8, reel_hash_word(reel_clock_now(CLOCK_MONOTONIC)) + (uint64_t)getpid(), false);
	return id;
}

bool reel_coverage_decode(const struct reel_meta *meta, struct reel_coverage *coverage)
{
	struct reel_bytes body = meta->features[REEL_FEATURE_COVERAGE];
	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	*coverage = (struct reel_coverage){ 0 };
	if (reel_cursor_u32(&cursor) != REEL_COVERAGE_VERSION)
		return false;
	coverage->flags = reel_cursor_u32(&cursor);
	struct reel_bytes recorder = reel_cursor_bytes(&cursor, sizeof coverage->recorder.bytes);
	coverage->range.start = reel_cursor_u64(&cursor);
	coverage->range.end = reel_cursor_u64(&cursor);
	coverage->window = reel_cursor_u64(&cursor);
	uint32_t count = reel_cursor_u32(&cursor);
	bool ok = !cursor.failed && coverage->range.start <= coverage->range.end && count <= cursor.left / LOSS_SIZE;
	for (uint32_t i = 0; ok && i < count; i++) {
		uint32_t cpu = reel_cursor_u32(&cursor);
		ok = reel_coverage_add_loss(coverage, cpu, reel_cursor_u64(&cursor));
	}
	if (ok)
		memcpy(coverage->recorder.bytes, recorder.data, recorder.size);
	else
		reel_coverage_release(coverage);
	return ok;
}

void reel_coverage_encode(const struct reel_coverage *coverage, struct reel_buffer *out)
{
	reel_buffer_u32(out, REEL_COVERAGE_VERSION);
	reel_buffer_u32(out, coverage->flags);
	reel_buffer_add(out, coverage->recorder.bytes, sizeof coverage->recorder.bytes);
	reel_buffer_u64(out, coverage->range.start);
	reel_buffer_u64(out, coverage->range.end);
	reel_buffer_u64(out, coverage->window);
	reel_buffer_u32(out, (uint32_t)coverage->losses.count);
	REEL_EACH(loss, &coverage->losses) {
		reel_buffer_u32(out, loss->cpu);
		reel_buffer_u64(out, loss->count);
	}
}

bool reel_coverage_add_loss(struct reel_coverage *coverage, uint32_t cpu, uint64_t count)
{
	cpu = cpu < REEL_MAX_CPUS ? cpu : REEL_NO_ID;
	size_t low = 0, high = coverage->losses.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (coverage->losses.items[middle].cpu < cpu)
			low = middle + 1;
		else
			high = middle;
	}
	size_t above = coverage->losses.count - low;
	if (!above || coverage->losses.items[low].cpu != cpu) {
		if (!reel_vec_resize(&coverage->losses, low + above + 1))
			return false;
		struct reel_cpu_loss *place = &coverage->losses.items[low];
		memmove(place + 1, place, above * sizeof *place);
		*place = (struct reel_cpu_loss){ .cpu = cpu };
	}
	coverage->losses.items[low].count = reel_add_saturating(coverage->losses.items[low].count, count);
	return true;
}

void reel_coverage_release(struct reel_coverage *coverage)
{
	reel_vec_release(&coverage->losses);
}
