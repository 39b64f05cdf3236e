#include "capture/plan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "capture/plan_stacks.h"
#include "capture/requests.h"

#define DEFAULT_FREQUENCY 4000
#define USUAL_SAMPLE_BYTES 256
#define MIN_SAMPLE_RING REEL_KIB(256)
#define MAX_SAMPLE_RING REEL_MIB(16) // A third of a second of 450,000 tracepoints a second.
#define MAX_RING_FOR_COPIES REEL_MIB(32)
#define MIN_TASK_RING REEL_KIB(128)
#define MAX_TASK_RING REEL_MIB(1)
#define MAX_RING_MEMORY REEL_MIB(512)
#define RING_SHARE_OF_MEMORY 64

struct planner {
	const struct reel_capture_options *options; // All borrowed.
	const struct reel_abilities *abilities;
	struct reel_plan *plan;
	uint64_t max_frequency;
	bool lowered_frequency, hid_kernel, needs_data_maps;
};

static struct reel_error *parse_clock(const char *text, int32_t *clock)
{
	static const struct {
		const char *name, *brief;
		clockid_t id;
	} clocks[] = { { "monotonic", "mono", CLOCK_MONOTONIC },
		       { "monotonic_raw", "raw", CLOCK_MONOTONIC_RAW },
		       { "realtime", "real", CLOCK_REALTIME },
		       { "boottime", "boot", CLOCK_BOOTTIME },
		       { "tai", "tai", CLOCK_TAI } };
	const char *name = strncasecmp(text, "CLOCK_", 6) ? text : text + 6;
	char *end;
	long number = strtol(text, &end, 10);
	for (size_t i = 0; i < REEL_COUNT(clocks); i++) {
		*clock = clocks[i].id;
		if (!strcasecmp(name, clocks[i].name) || !strcasecmp(name, clocks[i].brief) ||
		    (end != text && !*end && number == *clock))
			return NULL;
	}
	return reel_error_new(REEL_ERR_USAGE,
			      "unknown clock '%s'; use monotonic, monotonic_raw, realtime, boottime or tai", text);
}

static struct reel_error *plan_common(const struct planner *planner)
{
	const bool *can = planner->abilities->can;
	struct reel_attr *common = &planner->plan->common;
	// Without IDENTIFIER, the id has one place in all samples as long as they agree on the fields before it.
	common->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
			      (can[REEL_CAN_IDENTIFIER] ? PERF_SAMPLE_IDENTIFIER : PERF_SAMPLE_ID) |
			      (planner->options->data_addresses ? PERF_SAMPLE_ADDR : 0);
	common->read_format = PERF_FORMAT_ID | (can[REEL_CAN_COUNT_LOST] ? REEL_READ_FORMAT_LOST : 0);
	reel_attr_set(common, REEL_ATTR_SAMPLE_ID_ALL, can[REEL_CAN_SAMPLE_ID_ALL]);
	reel_attr_set(common, REEL_ATTR_USE_CLOCKID, can[REEL_CAN_CLOCKID]);
	REEL_TRY(parse_clock(planner->options->clock ? planner->options->clock : "monotonic", &common->clockid));
	common->clockid = can[REEL_CAN_CLOCKID] ? common->clockid : 0;
	return NULL;
}

static bool is_timer(const struct reel_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE &&
	       (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static void plan_rate(struct planner *planner, struct reel_spec *spec)
{
	const struct reel_capture_options *options = planner->options;
	struct reel_attr *attr = &spec->attr;
	bool counts_hits = reel_spec_is_occurrence(spec) || (attr->type == PERF_TYPE_SOFTWARE && !is_timer(attr));
	if (counts_hits && spec->implied) {
		attr->sample_period = 1;
		reel_attr_set(attr, REEL_ATTR_FREQ, false);
	} else if (!spec->has_rate && (options->period || reel_spec_is_occurrence(spec))) {
		attr->sample_period = options->period ? options->period : 1;
	} else if (!spec->has_rate) {
		attr->sample_period =
			options->frequency ? options->frequency : REEL_MIN(DEFAULT_FREQUENCY, planner->max_frequency);
		reel_attr_set(attr, REEL_ATTR_FREQ, true);
	}
	bool by_frequency = reel_attr_has(attr, REEL_ATTR_FREQ);
	if (by_frequency && attr->sample_period > planner->max_frequency) {
		attr->sample_period = planner->max_frequency;
		planner->lowered_frequency = true;
	}
	// Asked for the period of a counted event, the kernel samples every hit whatever period was set.
	if (by_frequency || !counts_hits || attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
}

static struct reel_error *plan_levels(struct planner *planner, struct reel_spec *spec)
{
	const struct reel_capture_options *options = planner->options;
	struct reel_attr *attr = &spec->attr;
	// Nearly all tracepoints are hit in kernel mode, so leaving that out would silently record nothing.
	if (spec->has_levels || spec->format)
		return NULL;
	bool forced = !planner->abilities->sees_kernel && !options->kernel_only && !options->user_only;
	reel_attr_set(attr, REEL_ATTR_EXCLUDE_USER, options->kernel_only);
	reel_attr_set(attr, REEL_ATTR_EXCLUDE_KERNEL, options->user_only || forced);
	reel_attr_set(attr, REEL_ATTR_EXCLUDE_HV, options->user_only || forced);
	if (!forced)
		return NULL;
	planner->hid_kernel = true;
	bool has_letters = strpbrk(spec->name, ":/");
	return spec->implied ? NULL : reel_spec_rename(spec, "%s%s", spec->name, has_letters ? "u" : ":u");
}

/** What events and the specs that only cause records have alike. */
static void plan_shared(const struct planner *planner, struct reel_spec *spec)
{
	const struct reel_plan *plan = planner->plan;
	struct reel_attr *attr = &spec->attr;
	attr->sample_type |= plan->common.sample_type;
	attr->read_format |= plan->common.read_format;
	attr->flags |= plan->common.flags;
	attr->clockid = plan->common.clockid;
	bool per_task = !reel_plan_is_cpu_wide(plan, spec), is_tracker = spec->role == REEL_SPEC_TRACKER;
	bool inherit = spec->has_inherit ? reel_attr_has(attr, REEL_ATTR_INHERIT) :
					   is_tracker || !planner->options->no_inherit;
	reel_attr_set(attr, REEL_ATTR_INHERIT, per_task && inherit);
	reel_attr_set(attr, REEL_ATTR_DISABLED, !spec->is_member);
	reel_attr_set(attr, REEL_ATTR_ENABLE_ON_EXEC,
		      per_task && plan->waits_for_exec && !spec->is_member &&
			      (is_tracker || !planner->options->start_disabled));
}

static struct reel_error *plan_event(struct planner *planner, struct reel_spec *spec)
{
	struct reel_attr *attr = &spec->attr;
	plan_shared(planner, spec);
	plan_rate(planner, spec);
	// A probe's hits in other tasks are dropped as they leave the ring.
	bool is_for_others = !planner->plan->cpu_wide && spec->scope != REEL_SCOPE_TARGET && !spec->probe;
	REEL_TRY(reel_stacks_plan(spec, planner->options->stacks, is_for_others));
	// perf's unwinder finds the start of a file, and its unwind tables, through the maps that are not code.
	planner->needs_data_maps |= spec->stacks.mode == REEL_CALL_GRAPH_DWARF;
	if (spec->format)
		attr->sample_type |= PERF_SAMPLE_RAW;
	if (!spec->implied)
		attr->sample_type |=
			planner->options->more_fields | (planner->options->data_addresses ? PERF_SAMPLE_DATA_SRC : 0);
	if (spec->most_precise)
		attr->flags |= UINT64_C(3) << REEL_ATTR_PRECISE_LOW;
	if (!spec->has_guest_choice && attr->type != PERF_TYPE_SOFTWARE && !reel_spec_is_occurrence(spec))
		reel_attr_set(attr, REEL_ATTR_EXCLUDE_GUEST, true);
	if (spec->reads_counters) {
		attr->sample_type |= PERF_SAMPLE_READ;
		attr->read_format = PERF_FORMAT_ID | (spec->members ? PERF_FORMAT_GROUP : 0);
	}
	return plan_levels(planner, spec);
}

/** The kernel schedules a group as one, so all of it is opened alike. */
static struct reel_error *plan_group(struct planner *planner, struct reel_spec **specs)
{
	struct reel_spec *leader = specs[0];
	bool cpu_wide = false;
	for (size_t i = 0; i <= leader->members; i++) {
		cpu_wide |= specs[i]->scope != REEL_SCOPE_TARGET;
		if (leader->members && specs[i]->sites.count > 1)
			return reel_error_new(REEL_ERR_USAGE, "%s is planted in %zu places, so it cannot be in a group",
					      specs[i]->name, specs[i]->sites.count);
	}
	for (size_t i = 0; i <= leader->members; i++) {
		struct reel_spec *spec = specs[i];
		if (cpu_wide && spec->scope == REEL_SCOPE_TARGET)
			spec->scope = REEL_SCOPE_FILTERED;
		if (spec->scope == REEL_SCOPE_FILTERED && !planner->plan->cpu_wide &&
		    (spec->reads_counters || leader->reads_counters))
			return reel_error_new(
				REEL_ERR_USAGE,
				"%s is opened for all tasks, so the counts of the modifier S would include others; use -a",
				spec->name);
		spec->optional &= !leader->members;
		REEL_TRY(plan_event(planner, spec));
		if (i && leader->reads_counters) {
			// Only the leader samples. perf shows the members' values as samples in the leader's form.
			spec->reads_counters = true;
			spec->attr.sample_type = leader->attr.sample_type;
			spec->attr.read_format = leader->attr.read_format;
			spec->attr.sample_regs_user = leader->attr.sample_regs_user;
			spec->attr.sample_stack_user = leader->attr.sample_stack_user;
			spec->stacks = leader->stacks;
			spec->is_unwound = leader->is_unwound;
			spec->stored_registers = leader->stored_registers;
			spec->attr.sample_period = 0;
			reel_attr_set(&spec->attr, REEL_ATTR_FREQ, false);
		}
	}
	return NULL;
}

static struct reel_error *add_quiet(const struct planner *planner, enum reel_spec_role role, const char *name,
				    struct reel_spec **spec)
{
	REEL_TRY(reel_specs_add(&planner->plan->specs, spec));
	(*spec)->role = role;
	(*spec)->scope = role == REEL_SPEC_WITNESS ? REEL_SCOPE_ALL : REEL_SCOPE_TARGET;
	(*spec)->attr = reel_abilities_quiet_attr(planner->abilities);
	plan_shared(planner, *spec);
	return reel_spec_rename(*spec, "%s", name);
}

/** `cgroup` is borrowed; or -1. */
static struct reel_error *add_switches(const struct planner *planner, int cgroup)
{
	struct reel_spec *spec;
	REEL_TRY(add_quiet(planner, REEL_SPEC_SWITCHES, "switch records", &spec));
	reel_attr_set(&spec->attr, REEL_ATTR_CONTEXT_SWITCH, true);
	if (cgroup >= 0 && (spec->cgroup = fcntl(cgroup, F_DUPFD_CLOEXEC, 0)) < 0)
		return reel_error_system(errno, "cannot open the cgroup for switch records");
	return NULL;
}

/** With cgroups, there are switch records for each that an event is opened on. */
static struct reel_error *plan_switches(const struct planner *planner)
{
	if (!planner->options->switch_events || !planner->abilities->can[REEL_CAN_SWITCH_RECORDS])
		return NULL;
	REEL_LOCAL(reel_table) seen = { 0 };
	for (size_t i = 0, count = planner->plan->specs.list.count; i < count; i++) {
		int cgroup = planner->plan->specs.list.items[i]->cgroup;
		struct stat status;
		if (cgroup < 0 || fstat(cgroup, &status) || reel_table_find(&seen, status.st_ino))
			continue;
		REEL_TRY_ALLOC(reel_table_put(&seen, status.st_ino));
		REEL_TRY(add_switches(planner, cgroup));
	}
	return seen.count ? NULL : add_switches(planner, -1);
}

static struct reel_error *plan_witness(const struct planner *planner)
{
	struct reel_plan *plan = planner->plan;
	bool needed = false;
	REEL_EACH(spec, &plan->specs.list)
		needed |= (*spec)->scope != REEL_SCOPE_TARGET;
	plan->has_witness = plan->cpu_wide || needed;
	if (plan->cpu_wide || !needed)
		return NULL;
	struct reel_spec *spec;
	REEL_TRY(add_quiet(planner, REEL_SPEC_WITNESS, "CPUs", &spec));
	spec->attr.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED;
	spec->optional = true;
	return NULL;
}

static struct reel_error *plan_tracker(const struct planner *planner)
{
	const bool *can = planner->abilities->can;
	struct reel_spec *spec;
	REEL_TRY(add_quiet(planner, REEL_SPEC_TRACKER, "task records", &spec));
	struct reel_attr *attr = &spec->attr;
	attr->read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED; // It stands still once the CPU has been offline.
	reel_attr_set(attr, REEL_ATTR_MMAP, true);
	reel_attr_set(attr, REEL_ATTR_COMM, true);
	reel_attr_set(attr, REEL_ATTR_TASK, true);
	reel_attr_set(attr, REEL_ATTR_MMAP_DATA, planner->needs_data_maps || planner->options->data_addresses);
	reel_attr_set(attr, REEL_ATTR_MMAP2, can[REEL_CAN_MMAP2]);
	reel_attr_set(attr, REEL_ATTR_COMM_EXEC, can[REEL_CAN_COMM_EXEC]);
	// Not build_id: the kernel then marks other sessions' map records as having one too, and perf aborts on those.
	reel_attr_set(attr, REEL_ATTR_KSYMBOL, can[REEL_CAN_KSYMBOL] && planner->abilities->sees_kernel);
	return NULL;
}

static void note_limits(const struct planner *planner)
{
	const struct reel_observer *observer = planner->options->observer;
	REEL_LOCAL(reel_buffer) missing = { 0 };
	for (int i = 0; i < REEL_ABILITY_COUNT; i++)
		if (!planner->abilities->can[i] && reel_ability_benefit(i) &&
		    (i != REEL_CAN_SWITCH_RECORDS || planner->options->switch_events))
			reel_buffer_printf(&missing, "%s%s", missing.size ? ", " : "", reel_ability_benefit(i));
	if (missing.size)
		reel_note(observer, "this kernel is too old for %s; recording without", reel_buffer_string(&missing));
	REEL_EACH(spec, &planner->plan->specs.list)
		if ((*spec)->caveat)
			reel_note(observer, "%s %s", (*spec)->name, (*spec)->caveat);
	if (planner->lowered_frequency)
		reel_note(observer,
			  "sampling %" PRIu64 " times a second, the most that kernel.perf_event_max_sample_rate allows",
			  planner->max_frequency);
	if (planner->hid_kernel) {
		REEL_AUTO(reel_error) advice = reel_paranoid_remedy(
			reel_error_new(REEL_ERR_SYSTEM,
				       "recording user mode only, without time or stacks in the kernel"),
			1);
		reel_note(observer, "%s", advice->message);
	}
	if (planner->plan->cpu_wide && !reel_in_first_pid_namespace())
		reel_note(
			observer,
			"tasks outside this pid namespace have no names or maps, and appear as pid 0 like the idle task");
}

static struct reel_error *check_options(const struct reel_capture_options *options)
{
	if (options->frequency && options->period)
		return reel_error_new(REEL_ERR_USAGE, "give a frequency (-F) or a period (-c), not both");
	if (options->period > INT64_MAX)
		return reel_error_new(REEL_ERR_USAGE, "a period can be at most %" PRId64, INT64_MAX);
	if (options->user_only && options->kernel_only)
		return reel_error_new(REEL_ERR_USAGE, "user mode only and kernel mode only leave nothing to record");
	if (options->cgroups && (options->pids || options->tids))
		return reel_error_new(REEL_ERR_USAGE, "give cgroups (-G) or tasks (-p, -t), not both");
	if (!options->pids && !options->tids && !options->all_cpus && !options->cpus && !options->cgroups &&
	    !(options->command && options->command[0]))
		return reel_error_new(REEL_ERR_USAGE,
				      "nothing to record; give a command, -p PID, -t TID, -C CPUS or -a");
	return NULL;
}

struct reel_error *reel_plan_make(const struct reel_capture_options *options, struct reel_machine *machine,
				  const struct reel_abilities *abilities, struct reel_plan *plan)
{
	REEL_TRY(check_options(options));
	struct planner planner = { .options = options, .abilities = abilities, .plan = plan };
	planner.max_frequency = reel_kernel_setting("perf_event_max_sample_rate", INT32_MAX);
	bool attaches = options->pids || options->tids;
	plan->cpu_wide = !attaches && (options->all_cpus || options->cpus || options->cgroups);
	plan->pids_may_be_gone = options->pids_may_be_gone;
	plan->waits_for_exec = !attaches && !plan->cpu_wide;
	REEL_TRY(plan_common(&planner));
	REEL_TRY(reel_requests_expand(options, machine, &plan->specs));
	REEL_TRY(reel_specs_resolve_probes(&plan->specs, options));
	for (size_t i = 0; i < plan->specs.list.count; i += 1 + plan->specs.list.items[i]->members)
		REEL_TRY(plan_group(&planner, plan->specs.list.items + i));
	REEL_TRY(plan_switches(&planner));
	REEL_TRY(plan_witness(&planner));
	REEL_TRY(plan_tracker(&planner));
	note_limits(&planner);
	return NULL;
}

/** The smallest power of two from `least` up that holds `wanted`, as far as `most` and the memory allow. */
static size_t fit_ring(uint64_t wanted, size_t least, size_t most, uint64_t memory)
{
	size_t size = REEL_MAX(least, (size_t)sysconf(_SC_PAGESIZE));
	while (size < wanted && size < most && size * 2 <= memory)
		size *= 2;
	return size;
}

static uint64_t ring_memory(void)
{
	uint64_t share = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / RING_SHARE_OF_MEMORY;
	return REEL_MIN(share, MAX_RING_MEMORY);
}

size_t reel_plan_sample_ring_size(const struct reel_plan *plan, size_t cpus)
{
	// Room for a second of samples, and a quarter of one of stack copies. Only a frequency or a timer says how
	// many those are.
	uint64_t wanted = 0;
	size_t most = MAX_SAMPLE_RING;
	REEL_EACH(each, &plan->specs.list) {
		const struct reel_attr *attr = &(*each)->attr;
		uint64_t rate = reel_attr_sample_rate(attr);
		most = attr->sample_stack_user ? MAX_RING_FOR_COPIES : most;
		if (rate)
			wanted += rate * USUAL_SAMPLE_BYTES +
				  REEL_MAX(rate / 4, REEL_LEAST_COPIES_IN_RING) * attr->sample_stack_user;
		else if (attr->sample_period || (*each)->role == REEL_SPEC_SWITCHES)
			wanted += attr->sample_stack_user ? MAX_RING_FOR_COPIES : MAX_SAMPLE_RING;
	}
	return fit_ring(wanted, MIN_SAMPLE_RING, most, ring_memory() / cpus);
}

size_t reel_plan_task_ring_size(size_t cpus)
{
	return fit_ring(MAX_TASK_RING, MIN_TASK_RING, MAX_TASK_RING, ring_memory() / 8 / cpus);
}

void reel_plan_release(struct reel_plan *plan)
{
	reel_specs_release(&plan->specs);
}
