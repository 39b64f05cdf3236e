#include "capture/abilities.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)

static const struct {
	uint64_t flags, sample_type, read_format;
	unsigned long open_flags;
	const char *benefit;
} marks[REEL_ABILITY_COUNT] = {
	[REEL_CAN_SAMPLE_ID_ALL] = { .flags = FLAG(SAMPLE_ID_ALL),
				     .benefit = "exact times on task records (sample_id_all)" },
	[REEL_CAN_IDENTIFIER] = { .sample_type = PERF_SAMPLE_IDENTIFIER },
	[REEL_CAN_CLOSE_ON_EXEC] = { .open_flags = PERF_FLAG_FD_CLOEXEC },
	[REEL_CAN_MMAP2] = { .flags = FLAG(MMAP2), .benefit = "inodes in map records (mmap2)" },
	[REEL_CAN_COMM_EXEC] = { .flags = FLAG(COMM_EXEC), .benefit = "telling an exec from a renaming (comm_exec)" },
	[REEL_CAN_CLOCKID] = { .flags = FLAG(USE_CLOCKID), .benefit = "a choice of clock (use_clockid)" },
	[REEL_CAN_SWITCH_RECORDS] = { .flags = FLAG(CONTEXT_SWITCH), .benefit = "switch records (context_switch)" },
	[REEL_CAN_KSYMBOL] = { .flags = FLAG(KSYMBOL), .benefit = "names of new BPF programs (ksymbol)" },
	[REEL_CAN_COUNT_LOST] = { .read_format = REEL_READ_FORMAT_LOST,
				  .benefit = "counting losses that no record follows (PERF_FORMAT_LOST)" },
};

const char *reel_ability_benefit(enum reel_ability ability)
{
	return marks[ability].benefit;
}

struct reel_attr reel_abilities_quiet_attr(const struct reel_abilities *abilities)
{
	return (struct reel_attr){ .type = PERF_TYPE_SOFTWARE,
				   .config = abilities->quiet_config,
				   .flags = FLAG(DISABLED) | FLAG(EXCLUDE_KERNEL) | FLAG(EXCLUDE_HV) };
}

static int try_open(const struct reel_machine *machine, const struct reel_attr *attr, bool cpu_wide,
		    unsigned long flags)
{
	int cpu = cpu_wide ? (int)machine->online.ranges.items[0].first : -1;
	int fd = machine->open(machine->context, attr, cpu_wide ? -1 : 0, cpu, -1, flags);
	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}

int reel_machine_try(const struct reel_machine *machine, const struct reel_attr *attr, bool cpu_wide)
{
	return try_open(machine, attr, cpu_wide, 0);
}

static struct reel_error *nothing_opens(int errnum)
{
	struct reel_error *error = reel_error_system(errnum, "cannot open any perf event");
	if (errnum == EACCES || errnum == EPERM)
		return reel_paranoid_remedy(error, 2);
	if (errnum == EMFILE)
		return reel_error_remedy(error, "raise the limit with 'ulimit -n'");
	return reel_error_remedy(
		error, "it takes a kernel with CONFIG_PERF_EVENTS, and no sandbox that hides perf_event_open");
}

struct reel_error *reel_abilities_find(const struct reel_machine *machine, struct reel_abilities *abilities)
{
	abilities->quiet_config = PERF_COUNT_SW_DUMMY;
	struct reel_attr quiet = reel_abilities_quiet_attr(abilities);
	if (reel_machine_try(machine, &quiet, false)) {
		// Before the dummy event, any event that only counts does the same job.
		quiet.config = abilities->quiet_config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
		int errnum = reel_machine_try(machine, &quiet, false);
		if (errnum)
			return nothing_opens(errnum);
	}
	// Each on its own, since distributions carry single features back to older kernels.
	for (size_t i = 0; i < REEL_ABILITY_COUNT; i++) {
		struct reel_attr attr = quiet;
		attr.flags |= marks[i].flags;
		attr.sample_type = marks[i].sample_type;
		attr.read_format = marks[i].read_format;
		attr.clockid = i == REEL_CAN_CLOCKID ? CLOCK_MONOTONIC : 0;
		abilities->can[i] = !try_open(machine, &attr, false, marks[i].open_flags);
	}
	reel_attr_set(&quiet, REEL_ATTR_EXCLUDE_KERNEL, false);
	abilities->sees_kernel = !reel_machine_try(machine, &quiet, false);
	return NULL;
}

int reel_machine_open(const struct reel_machine *machine, const struct reel_abilities *abilities,
		      const struct reel_attr *attr, int pid, int cpu, int group_fd, unsigned long flags)
{
	bool atomic = abilities->can[REEL_CAN_CLOSE_ON_EXEC];
	int fd = machine->open(machine->context, attr, pid, cpu, group_fd, flags | (atomic ? PERF_FLAG_FD_CLOEXEC : 0));
	if (fd >= 0 && !atomic)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}
