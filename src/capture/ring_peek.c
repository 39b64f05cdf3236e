/* Looks at the samples in the rings without taking them. The ring's lock keeps a drain from giving their room back. */
#include <fcntl.h>

#include "capture/session.h"
#include "capture/state.h"

#define RECORD_SIZE 6

static bool has_stack_copies(const struct reel_stream *stream)
{
	return stream->spec->is_unwound && stream->spec->attr.sample_stack_user;
}

/** Records are aligned to 8, so a field never wraps around the end. */
static const uint8_t *field_at(const struct reel_ring_state *state, uint64_t position)
{
	return state->data + (position & (state->ring.size - 1));
}

static void add_sample(const struct reel_ring_state *state, uint64_t at, struct reel_new_samples *samples)
{
	const struct reel_ring_layout *layout = &state->all->layout;
	const union reel_value *index =
		reel_table_find(&state->by_kernel_id, reel_load64(field_at(state, at + layout->id), false));
	if (!index || !has_stack_copies(&state->streams.items[index->number]))
		return;
	const uint8_t *ids = field_at(state, at + layout->tid);
	(void)reel_vec_push(&samples->list, (struct reel_new_sample){
						    reel_load32(ids, false), reel_load32(ids + sizeof(uint32_t), false),
						    reel_load64(field_at(state, at + layout->time), false) });
}

void reel_capture_peek(struct reel_capture *capture, struct reel_new_samples *samples)
{
	const struct reel_rings *rings = &capture->rings;
	samples->list.count = 0;
	if (!reel_vec_resize(&samples->seen, rings->list.count))
		return;
	for (size_t i = rings->task_ring_count; i < rings->list.count; i++) {
		struct reel_ring_state *state = rings->list.items[i];
		// Acquire: the records before the head must be read after it.
		uint64_t head = __atomic_load_n(&state->page->data_head, __ATOMIC_ACQUIRE);
		if (head == samples->seen.items[i])
			continue;
		pthread_mutex_lock(&state->lock);
		uint64_t tail = __atomic_load_n(&state->page->data_tail, __ATOMIC_RELAXED);
		for (uint64_t at = REEL_MAX(tail, samples->seen.items[i]), size = 1; at < head && size; at += size) {
			size = reel_load16(field_at(state, at + RECORD_SIZE), false);
			if (reel_load32(field_at(state, at), false) == REEL_RECORD_SAMPLE)
				add_sample(state, at, samples);
		}
		pthread_mutex_unlock(&state->lock);
		samples->seen.items[i] = head;
	}
}

void reel_capture_signal_samples(struct reel_capture *capture, int tid)
{
	const struct f_owner_ex owner = { F_OWNER_TID, tid };
	REEL_EACH(state, &capture->rings.list) {
		pthread_mutex_lock(&(*state)->lock);
		REEL_EACH(stream, &(*state)->streams) {
			if (stream->fd >= 0 && has_stack_copies(stream) &&
			    (!tid || !fcntl(stream->fd, F_SETOWN_EX, &owner)))
				fcntl(stream->fd, F_SETFL,
				      (fcntl(stream->fd, F_GETFL) & ~O_ASYNC) | (tid ? O_ASYNC : 0));
		}
		pthread_mutex_unlock(&(*state)->lock);
	}
}
