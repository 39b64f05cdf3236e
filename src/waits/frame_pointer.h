/*
 * /proc gives a blocked thread's stack pointer and address, but not its frame pointer. Where a walk needs one that no
 * inner frame has saved, this looks for the frame record on the stack. Earlier calls leave old records there too, so a
 * candidate must agree with the function's prologue, or with the call that it claims to come from.
 */
#pragma once

#include "recorder/stacks/unwinder.h"

/** The code of a blocked thread. All is borrowed. */
struct reel_blocked_code {
	struct reel_unwinder *unwinder;
	uint32_t pid, tid;
	const struct reel_maps *maps;
};

/** `walk` lacks its frame pointer. Sets thread->fp and walks again; or leaves both as they are if nothing is certain.
 */
void reel_frame_pointer_recover(const struct reel_blocked_code *code, struct reel_user_state *thread,
				struct reel_walk *walk);
