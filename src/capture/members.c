#include "capture/members.h"

#include "base/vec.h"

#define LAST_GASP REEL_MS(100) // A thread still runs for a moment after its EXIT record.

static bool raise_time(struct reel_table *table, uint32_t tid, uint64_t time)
{
	union reel_value *value = reel_table_put(table, tid);
	if (value)
		value->number = REEL_MAX(value->number, time);
	return value;
}

bool reel_members_start(struct reel_members *members, uint32_t tid, uint64_t time)
{
	return raise_time(&members->started, tid, time);
}

bool reel_members_end(struct reel_members *members, uint32_t tid, uint64_t time)
{
	return raise_time(&members->ended, tid, time);
}

bool reel_members_has(const struct reel_members *members, uint32_t tid, uint64_t time)
{
	const union reel_value *started = reel_table_find(&members->started, tid);
	if (!started)
		return false;
	const union reel_value *ended = reel_table_find(&members->ended, tid);
	return !ended || ended->number < started->number || time <= ended->number + LAST_GASP;
}

uint64_t reel_members_since(const struct reel_members *members, uint32_t tid)
{
	const union reel_value *started = reel_table_find(&members->started, tid);
	return started ? started->number : 0;
}

void reel_members_forget(struct reel_members *members, uint64_t time)
{
	REEL_LOCAL_VEC(struct reel_table_slot) old = { 0 };
	REEL_EACH_ENTRY(slot, &members->ended)
		if (slot->value.number < time && !reel_vec_push(&old, *slot))
			break;
	REEL_EACH(ended, &old) {
		if (reel_members_since(members, ended->key) <= ended->value.number)
			reel_table_remove(&members->started, ended->key);
		reel_table_remove(&members->ended, ended->key);
	}
}

void reel_members_release(struct reel_members *members)
{
	reel_table_release(&members->started);
	reel_table_release(&members->ended);
}
