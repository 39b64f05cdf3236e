/* Which threads are part of the target. Reports about one thread may come in any order. A zeroed set is empty. */
#pragma once

#include "base/table.h"

struct reel_members {
	struct reel_table started; // By tid: when a thread last took it.
	struct reel_table ended;   // By tid: when a thread last gave it up.
};

/** Both give false when memory runs out. */
bool reel_members_start(struct reel_members *members, uint32_t tid, uint64_t time);
bool reel_members_end(struct reel_members *members, uint32_t tid, uint64_t time);
bool reel_members_has(const struct reel_members *members, uint32_t tid, uint64_t time);
/** When the thread started; 0 if that is not known. */
uint64_t reel_members_since(const struct reel_members *members, uint32_t tid);
/** Forgets the threads that ended before `time`. */
void reel_members_forget(struct reel_members *members, uint64_t time);
void reel_members_release(struct reel_members *members);
