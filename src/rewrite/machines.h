/* Which inputs of a merge come from one boot of one machine, and how their clocks relate. */
#pragma once

#include "order/recording.h"

/** Pids stay below 2^22 on Linux, so this many apart they cannot collide, and can still be read. */
#define REEL_PID_STRIDE 10000000

/** Where an input belongs. */
struct reel_machine_place {
	uint32_t machine;      // 0 for the first input's, then counting up.
	bool has_other_kernel; // Its kernel addresses would resolve wrongly in the first input's.
};

/**
 * Before the scan: sets each part's shift. Without `force`, fails where the descriptions show that the inputs cannot
 * be merged truthfully.
 */
struct reel_error *reel_machines_align(struct reel_recording *recording, bool force);
/** The input whose clock the others are shifted to. */
size_t reel_machines_clock_owner(const struct reel_recording *recording);
/** After the scan, which may show more differences: fills in one place for each part. */
struct reel_error *reel_machines_place(const struct reel_recording *recording, bool force,
				       struct reel_machine_place *places);
