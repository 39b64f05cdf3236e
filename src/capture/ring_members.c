/*
 * Learns from the task rings which tasks belong to the target, before those are drained. A FORK is in its ring before
 * the child first runs, so reading ahead finds the task of any sample.
 */
#include "capture/ring_memory.h"

static void scan_record(struct reel_ring_state *state, uint64_t at, size_t size)
{
	struct reel_rings *rings = state->all;
	uint32_t type = load32(field_at(state, at));
	bool has_trailer = !rings->layout.lacks_trailers;
	bool is_exec = type == REEL_RECORD_COMM && has_trailer &&
		       reel_load16(field_at(state, at + RECORD_MISC), false) & REEL_MISC_COMM_EXEC;
	if (type != REEL_RECORD_FORK && type != REEL_RECORD_EXIT && !is_exec)
		return;
	uint32_t tid = load32(field_at(state, at + (is_exec ? TASK_TID : FORK_TID)));
	uint64_t time = load64(field_at(state, at + (is_exec ? size - TRAILER_TIME : FORK_TIME)));
	if (type == REEL_RECORD_EXIT) {
		reel_members_end(&rings->members, tid, time);
		return;
	}
	if (has_trailer &&
	    reel_table_find(&rings->bystander_ids, load64(field_at(state, at + size - rings->layout.trailer_id))))
		return;
	if (is_exec)
		rings->target_since = REEL_MIN(rings->target_since, time);
	// A thread that calls exec takes over its leader's tid, after the leader's EXIT.
	if (rings->follows_children || (is_exec && reel_members_has(&rings->members, tid, time)))
		reel_members_start(&rings->members, tid, time);
}

void reel_ring_scan_members(struct reel_ring_state *state)
{
	for (uint64_t head = load_head(state); state->scanned != head;) {
		size_t size = size_at(state, state->scanned);
		if (!size || size > head - state->scanned) {
			state->scanned = head;
			return;
		}
		scan_record(state, state->scanned, size);
		state->scanned += size;
	}
}

void reel_rings_lock_members(struct reel_rings *rings)
{
	pthread_mutex_lock(&rings->members_lock);
	for (size_t i = 0; rings->tracks_members && i < rings->task_ring_count; i++)
		reel_ring_scan_members(rings->list.items[i]);
}

void reel_rings_unlock_members(struct reel_rings *rings)
{
	pthread_mutex_unlock(&rings->members_lock);
}
