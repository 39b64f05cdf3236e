/* What a blocked thread waits on, and who holds that, from the arguments of its system call. */
#pragma once

#include "format/wait_notes.h"
#include "os/blocked_thread.h"
#include "os/peers.h"
#include "os/proc.h"
#include "sched/wait_rules.h"
#include "waits/time_budget.h"

/** Set `reads_memory`, and zero the rest. One thread at a time. */
struct reel_wait_objects {
	bool reads_memory;
	struct reel_peers peers;
	struct reel_time_budget searches; // For those that read the tables of the whole machine.
	struct reel_buffer text;
	char path[512], device[64];
	struct reel_proc_task owner;
};

/**
 * Fills in the note's object, owner, path and device, as far as they are certain. It needs the note's `call`.
 * The strings last until the next call.
 */
void reel_wait_object_find(struct reel_wait_objects *objects, const struct reel_blocked_thread *thread,
			   const struct reel_wait_evidence *evidence, struct reel_wait_note *note);
void reel_wait_objects_release(struct reel_wait_objects *objects);
