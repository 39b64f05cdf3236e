/* Reads the memory that a ring shares with the kernel, for the files ring_*.c. A position counts on past its end. */
#pragma once

#include "capture/rings.h"

#define TRAILER_SIZE 32 // Task, time, CPU and id.
#define TRAILER_TIME 24 // Back from the end.

/* Offsets in the records that are looked into. */
#define RECORD_MISC 4
#define RECORD_SIZE 6
#define TASK_PID 8
#define TASK_TID 12
#define FORK_TID 16
#define FORK_PARENT_TID 20
#define FORK_TIME 24
#define LOST_ID 8
#define LOST_COUNT 16
#define THROTTLE_TIME 8
#define THROTTLE_ID 16
#define THROTTLE_STREAM_ID 24
#define KSYMBOL_NAME 24

REEL_INLINE uint64_t load64(const uint8_t *at)
{
	return reel_load64(at, false);
}

REEL_INLINE uint32_t load32(const uint8_t *at)
{
	return reel_load32(at, false);
}

static inline uint64_t load_head(const struct reel_ring_state *state)
{
	// Acquire: the records before the head must be read after it.
	return __atomic_load_n(&state->page->data_head, __ATOMIC_ACQUIRE);
}

static inline uint64_t load_tail(const struct reel_ring_state *state)
{
	return __atomic_load_n(&state->page->data_tail, __ATOMIC_RELAXED);
}

/** Records are aligned to 8, so a field never wraps around the end. */
static inline const uint8_t *field_at(const struct reel_ring_state *state, uint64_t position)
{
	return state->data + (position & (state->ring.size - 1));
}

static inline void copy_out(const struct reel_ring_state *state, uint64_t position, uint8_t *out, size_t size)
{
	const uint8_t *from = field_at(state, position);
	size_t first = REEL_MIN(size, (size_t)(state->data + state->ring.size - from));
	memcpy(out, from, first);
	memcpy(out + first, state->data, size - first);
}

static inline size_t size_at(const struct reel_ring_state *state, uint64_t position)
{
	return reel_load16(field_at(state, position + RECORD_SIZE), false);
}
