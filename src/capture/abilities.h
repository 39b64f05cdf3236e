/* What this kernel accepts from this user, found by trying. */
#pragma once

#include "capture/machine.h"

enum reel_ability {
	REEL_CAN_SAMPLE_ID_ALL,
	REEL_CAN_IDENTIFIER,
	REEL_CAN_CLOSE_ON_EXEC,
	REEL_CAN_MMAP2,
	REEL_CAN_COMM_EXEC,
	REEL_CAN_CLOCKID,
	REEL_CAN_SWITCH_RECORDS,
	REEL_CAN_KSYMBOL,
	REEL_CAN_COUNT_LOST,
	REEL_ABILITY_COUNT,
};

struct reel_abilities {
	bool can[REEL_ABILITY_COUNT];
	bool sees_kernel;      // Samples may be taken in kernel mode.
	uint64_t quiet_config; // A software event that samples nothing.
};

/** Fails if no event at all can be opened. */
struct reel_error *reel_abilities_find(const struct reel_machine *machine, struct reel_abilities *abilities);
/** What a user goes without where the kernel lacks it; NULL if it makes no difference to them. */
const char *reel_ability_benefit(enum reel_ability ability);
/** An attr that anyone may open on their own process, and that causes no records. */
struct reel_attr reel_abilities_quiet_attr(const struct reel_abilities *abilities);
/** Opens the attr on this thread, or with `cpu_wide` on some CPU, and closes it. Gives 0 or the errno. */
int reel_machine_try(const struct reel_machine *machine, const struct reel_attr *attr, bool cpu_wide);
/** perf_event_open, with a descriptor that is closed on exec. */
int reel_machine_open(const struct reel_machine *machine, const struct reel_abilities *abilities,
		      const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags);
