/* What to try next when the kernel refuses one event, and what to tell the user when nothing is left. */
#include <errno.h>
#include <inttypes.h>

#include "capture/state.h"

#define PRECISION_MASK (UINT64_C(3) << REEL_ATTR_PRECISE_LOW)

static bool is_unsupported(int errnum)
{
	return errnum == ENOENT || errnum == ENXIO || errnum == ENODEV || errnum == EOPNOTSUPP || errnum == EINVAL;
}

static bool become_timer(struct reel_spec *spec)
{
	const char *modifiers = strchr(spec->name, ':');
	REEL_AUTO(reel_error) error = reel_spec_rename(spec, "cpu-clock%s", modifiers ? modifiers : "");
	spec->is_default = false;
	spec->attr.type = PERF_TYPE_SOFTWARE;
	spec->attr.config = PERF_COUNT_SW_CPU_CLOCK;
	return !error;
}

static bool adapt(struct reel_capture *capture, struct reel_spec *spec, int errnum)
{
	struct reel_attr *attr = &spec->attr;
	bool is_too_new = errnum == EINVAL || errnum == E2BIG;
	if (spec->most_precise && attr->flags & PRECISION_MASK && is_unsupported(errnum)) {
		attr->flags -= UINT64_C(1) << REEL_ATTR_PRECISE_LOW;
		return true;
	}
	if (!spec->has_guest_choice && reel_attr_has(attr, REEL_ATTR_EXCLUDE_GUEST) && is_unsupported(errnum)) {
		reel_attr_set(attr, REEL_ATTR_EXCLUDE_GUEST, false);
		attr->flags |= spec->most_precise ? PRECISION_MASK : 0;
		return true;
	}
	// Newer kernels do not take it for granted that a sample in user mode has no kernel frames.
	if (errnum == EACCES && attr->sample_type & PERF_SAMPLE_CALLCHAIN &&
	    reel_attr_has(attr, REEL_ATTR_EXCLUDE_KERNEL) && !reel_attr_has(attr, REEL_ATTR_EXCLUDE_CALLCHAIN_KERNEL)) {
		reel_attr_set(attr, REEL_ATTR_EXCLUDE_CALLCHAIN_KERNEL, true);
		return true;
	}
	if (spec->is_default && is_unsupported(errnum))
		return become_timer(spec);
	if (is_too_new && spec->reads_counters && reel_attr_has(attr, REEL_ATTR_INHERIT)) {
		if (!spec->is_member)
			reel_note(capture->observer,
				  "%s leaves out the tasks that its target starts: before Linux 6.12, an event with "
				  "the modifier S is not inherited; use -a to have them",
				  spec->name);
		reel_attr_set(attr, REEL_ATTR_INHERIT, false);
		return true;
	}
	if (attr->sample_max_stack && (is_too_new || errnum == EOVERFLOW)) {
		reel_note(capture->observer,
			  "the stacks of %s are as deep as kernel.perf_event_max_stack says, not %u frames", spec->name,
			  attr->sample_max_stack);
		attr->sample_max_stack = 0;
		return true;
	}
	return false;
}

bool reel_refusal_adapt(struct reel_capture *capture, struct reel_spec *spec, int errnum)
{
	bool adapted = adapt(capture, spec, errnum);
	errno = errnum;
	return adapted;
}

static struct reel_error *explain_permission(const struct reel_capture *capture, const struct reel_spec *spec,
					     int thread, int errnum)
{
	if (spec->probe)
		return reel_error_remedy(reel_error_system(errnum, "cannot plant %s", spec->name),
					 "run as root or with CAP_SYS_ADMIN");
	const struct reel_attr quiet = reel_abilities_quiet_attr(&capture->abilities);
	bool cpu_wide = thread == REEL_ALL_THREADS;
	if (!cpu_wide) {
		REEL_AUTO_CLOSE int fd =
			reel_machine_open(capture->machine, &capture->abilities, &quiet, thread, -1, -1, 0);
		if (fd < 0)
			return reel_error_remedy(
				reel_error_system(errnum, "cannot record task %d", thread),
				"it belongs to another user or is protected; run as root, or with CAP_PERFMON and CAP_SYS_PTRACE");
	}
	int level = spec->format ? -1 : cpu_wide ? 0 : 1;
	const char *where = cpu_wide						 ? " for all tasks" :
			    reel_attr_has(&spec->attr, REEL_ATTR_EXCLUDE_KERNEL) ? "" :
										   " in the kernel";
	return reel_paranoid_remedy(reel_error_system(errnum, "cannot record %s%s", spec->name, where), level);
}

static const char *likely_cause(const struct reel_spec *spec, int errnum)
{
	const struct reel_attr *attr = &spec->attr;
	bool slow_clock = reel_attr_has(attr, REEL_ATTR_USE_CLOCKID) && attr->clockid != CLOCK_MONOTONIC &&
			  attr->clockid != CLOCK_MONOTONIC_RAW;
	if (errnum == EMFILE || errnum == ENFILE)
		return "raise the limit with 'ulimit -n', or record fewer events";
	if (errnum == EBUSY)
		return "another program has the counters to itself";
	if (errnum == ENOSPC)
		return "the processor has no more counters or breakpoints";
	if (spec->cgroup >= 0 && (errnum == EBADF || errnum == ENOENT) && attr->type <= PERF_TYPE_TRACEPOINT &&
	    attr->type != PERF_TYPE_HARDWARE)
		return "the cgroup lacks the perf_event controller; enable any controller in cgroup.subtree_control at the root";
	if (errnum == EINVAL && slow_clock && attr->type != PERF_TYPE_SOFTWARE)
		return "only software events can use that clock; choose monotonic or monotonic_raw";
	if (spec->probe)
		return "the kernel cannot probe that instruction, or files on that file system";
	if (errnum == ENOENT || errnum == ENXIO || errnum == ENODEV)
		return "this machine lacks the event, as virtual ones often do; 'perfreel list' names those that it has";
	if (attr->flags & PRECISION_MASK)
		return "try fewer 'p' modifiers, or 'P'";
	if (attr->sample_regs_user)
		return "try --call-graph fp";
	if (spec->is_member)
		return "try it outside its group";
	return "its source may only count and not sample, or not take these terms and modifiers";
}

struct reel_error *reel_refusal_explain(const struct reel_capture *capture, const struct reel_spec *spec, int thread,
					int errnum)
{
	if (errnum == EACCES || errnum == EPERM)
		return explain_permission(capture, spec, thread, errnum);
	return reel_error_remedy(reel_error_system(errnum, "cannot record %s", spec->name), "%s",
				 likely_cause(spec, errnum));
}
