/* Looks at the samples in the rings without taking them. The ring's lock keeps a drain from giving their room back. */
#include <fcntl.h>

#include "capture/ring_memory.h"
#include "capture/session.h"
#include "capture/state.h"

static bool has_stack_copies(const struct reel_stream *stream)
{
	return stream->spec->is_unwound && stream->spec->attr.sample_stack_user;
}

static void add_sample(const struct reel_ring_state *state, uint64_t at, struct reel_new_samples *samples)
{
	const struct reel_ring_layout *layout = &state->all->layout;
	const union reel_value *index = reel_table_find(&state->by_kernel_id, load64(field_at(state, at + layout->id)));
	if (!index || !has_stack_copies(&state->streams.items[index->number]))
		return;
	const uint8_t *ids = field_at(state, at + layout->tid);
	(void)reel_vec_push(&samples->list, (struct reel_new_sample){ load32(ids), load32(ids + sizeof(uint32_t)),
								      load64(field_at(state, at + layout->time)) });
}

void reel_capture_peek(struct reel_capture *capture, struct reel_new_samples *samples)
{
	const struct reel_rings *rings = &capture->rings;
	samples->list.count = 0;
	if (!reel_vec_resize(&samples->seen, rings->list.count))
		return;
	for (size_t i = rings->task_ring_count; i < rings->list.count; i++) {
		struct reel_ring_state *state = rings->list.items[i];
		uint64_t head = load_head(state);
		if (head == samples->seen.items[i])
			continue;
		pthread_mutex_lock(&state->lock);
		for (uint64_t at = REEL_MAX(load_tail(state), samples->seen.items[i]), size = 1; at < head && size;
		     at += size) {
			size = size_at(state, at);
			if (load32(field_at(state, at)) == REEL_RECORD_SAMPLE)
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
