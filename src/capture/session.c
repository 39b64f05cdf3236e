#include "capture/session.h"

#include <unistd.h>

#include "base/suggest.h"
#include "capture/plan_stacks.h"
#include "capture/probe.h"
#include "capture/probe_watch.h"
#include "capture/state.h"
#include "os/proc.h"

#define MAX_TASK_ID (1U << 22)

static struct reel_error *parse_tasks(const char *list, const char *what, struct reel_ranges *ids)
{
	struct reel_error *error = list ? reel_ranges_parse(ids, list, MAX_TASK_ID) : NULL;
	if (!error && list && (!ids->ranges.count || reel_ranges_has(ids, 0)))
		error = reel_error_new(REEL_ERR_USAGE, "'%s' names none", list);
	return error ? reel_error_context(error, "in the list of %s", what) : NULL;
}

static struct reel_error *choose_cpus(struct reel_capture *capture, const char *list)
{
	const struct reel_machine *machine = capture->machine;
	REEL_LOCAL(reel_buffer) present = { 0 };
	reel_ranges_print(&machine->present, &present);
	struct reel_error *error =
		reel_ranges_parse(&capture->sample_cpus, list ? list : reel_buffer_string(&present), REEL_MAX_CPUS - 1);
	if (error)
		return reel_error_context(error, "in the list of CPUs");
	if (!capture->sample_cpus.ranges.count)
		return reel_error_new(REEL_ERR_USAGE, "the list of CPUs is empty");
	REEL_EACH(range, &capture->sample_cpus.ranges) {
		for (uint32_t cpu = range->first; cpu <= range->last; cpu++) {
			if (!reel_ranges_has(&machine->present, cpu))
				return reel_error_new(REEL_ERR_USAGE, "there is no CPU %u; this machine has %s", cpu,
						      reel_buffer_string(&present));
			if (list && !reel_ranges_has(&machine->online, cpu))
				reel_note(capture->observer, "CPU %u is offline, and will be recorded once it returns",
					  cpu);
		}
	}
	return NULL;
}

/** Gives whether any spec is opened on all CPUs, whichever are recorded. */
static bool widen_for_spans(struct reel_capture *capture)
{
	bool uses_all_cpus = false;
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		spec->on_all_cpus =
			spec->role == REEL_SPEC_SWITCHES ||
			(spec->implied && spec->scope != REEL_SCOPE_TARGET && !spec->members && !spec->is_member);
		spec->keeps_self = spec->implied && spec->system && !strcmp(spec->system, "sched");
		uses_all_cpus |= spec->on_all_cpus;
	}
	return uses_all_cpus;
}

static struct reel_error *map_rings(struct reel_capture *capture, const struct reel_capture_options *options)
{
	// Tasks are tracked everywhere: one may map a library on one CPU and run it on another.
	const struct reel_ranges *task_cpus = &capture->machine->present;
	const struct reel_ranges *sample_cpus =
		options->feeds_spans && widen_for_spans(capture) ? task_cpus : &capture->sample_cpus;
	size_t task_rings = reel_ranges_count(task_cpus), sample_rings = reel_ranges_count(sample_cpus);
	const struct reel_ring_wishes wishes = {
		.task_cpus = task_cpus,
		.sample_cpus = sample_cpus,
		.task_size = reel_plan_task_ring_size(task_rings),
		.sample_size = options->ring_size ? options->ring_size :
						    reel_plan_sample_ring_size(&capture->plan, sample_rings),
		.common = &capture->plan.common,
		.observer = capture->observer,
	};
	if (wishes.sample_size & (wishes.sample_size - 1) || wishes.sample_size < (size_t)sysconf(_SC_PAGESIZE))
		return reel_error_new(REEL_ERR_USAGE, "a ring's size must be a power of two, and at least a page");
	REEL_EACH(spec, &capture->plan.specs.list)
		reel_stacks_fit_ring(*spec, wishes.sample_size);
	REEL_EACH(spec, &capture->plan.specs.list)
		if ((*spec)->attr.sample_stack_user >= wishes.sample_size / 2)
			return reel_error_new(
				REEL_ERR_USAGE,
				"a ring of %zu bytes is too small for samples with %u bytes of stack; raise -m",
				wishes.sample_size, (*spec)->attr.sample_stack_user);
	REEL_TRY(reel_streams_reserve(task_rings + sample_rings));
	struct reel_rings *rings = &capture->rings;
	REEL_TRY(reel_rings_map(rings, capture->machine, &capture->abilities, &wishes));
	// The rings may have turned out smaller.
	REEL_EACH(spec, &capture->plan.specs.list)
		reel_stacks_fit_ring(*spec, (*reel_vec_last(&rings->list))->ring.size);
	rings->clock = &capture->clock;
	rings->tracks_members = !capture->plan.cpu_wide || rings->layout.lacks_trailers;
	rings->follows_children = capture->plan.cpu_wide || !options->no_inherit;
	if (capture->plan.waits_for_exec && capture->abilities.can[REEL_CAN_COMM_EXEC])
		rings->target_since = UINT64_MAX;
	rings->excluded_pid = options->exclude_self ? getpid() : 0;
	REEL_EACH(ring, &rings->list)
		(*ring)->emptied_at = reel_capture_now(capture);
	return NULL;
}

static void choose_screening(struct reel_capture *capture)
{
	struct reel_rings *rings = &capture->rings;
	rings->screens = rings->excluded_pid || rings->latecomers.count;
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		if (capture->plan.cpu_wide)
			spec->scope = REEL_SCOPE_TARGET;
		rings->screens |= spec->reads_counters || spec->probe || spec->scope == REEL_SCOPE_FILTERED;
	}
}

struct reel_error *reel_capture_open(const struct reel_capture_options *options, struct reel_capture **capture)
{
	REEL_AUTO(reel_capture) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->observer = options->observer;
	made->start_disabled = options->start_disabled;
	made->opened_ticks = reel_proc_ticks();
	REEL_TRY(parse_tasks(options->pids, "processes", &made->pids));
	REEL_TRY(parse_tasks(options->tids, "threads", &made->tids));
	REEL_TRY(reel_machine_new(&options->kernel, &made->machine));
	REEL_TRY(choose_cpus(made, options->cpus));
	REEL_TRY(reel_abilities_find(made->machine, &made->abilities));
	REEL_TRY(reel_plan_make(options, made->machine, &made->abilities, &made->plan));
	reel_record_clock_init(&made->clock, made->machine, &made->plan.common);
	// Before the limit on descriptors is raised, which the command would inherit.
	if (options->command && options->command[0])
		REEL_TRY(reel_child_hold(options->command, &made->child));
	made->is_held = made->child;
	REEL_TRY(map_rings(made, options));
	REEL_TRY(reel_probes_plant(made));
	REEL_TRY(reel_capture_attach(made));
	REEL_TRY(reel_capture_build_meta(made));
	choose_screening(made);
	*capture = REEL_TAKE(made);
	return NULL;
}

void reel_capture_free(struct reel_capture *capture)
{
	if (!capture)
		return;
	reel_child_free(capture->child);
	reel_rings_release(&capture->rings);
	reel_probes_uproot(capture);
	reel_plan_release(&capture->plan);
	reel_meta_free(capture->meta);
	reel_meta_free(capture->ring_meta);
	reel_machine_free(capture->machine);
	reel_ranges_release(&capture->pids);
	reel_ranges_release(&capture->tids);
	reel_ranges_release(&capture->sample_cpus);
	free(capture);
}

const struct reel_meta *reel_capture_meta(const struct reel_capture *capture)
{
	return capture->meta;
}

const struct reel_meta *reel_capture_ring_meta(const struct reel_capture *capture)
{
	return capture->ring_meta;
}

bool reel_capture_wants_overwrite(const struct reel_capture *capture)
{
	REEL_EACH(spec, &capture->plan.specs.list)
		if ((*spec)->overwrite)
			return true;
	return false;
}

bool reel_capture_is_cpu_wide(const struct reel_capture *capture)
{
	return capture->plan.cpu_wide;
}

size_t reel_capture_ring_count(const struct reel_capture *capture)
{
	return capture->rings.list.count;
}

struct reel_ring *reel_capture_ring(const struct reel_capture *capture, size_t index)
{
	return &capture->rings.list.items[index]->ring;
}

uint64_t reel_capture_now(const struct reel_capture *capture)
{
	return reel_record_clock_now(&capture->clock);
}

struct reel_error *reel_capture_start(struct reel_capture *capture)
{
	// Return probes come first. A call whose entry is seen and whose return is not would seem to hang.
	for (int returns_only = 1; returns_only >= 0; returns_only--) {
		REEL_EACH(each, &capture->plan.specs.list) {
			struct reel_spec *spec = *each;
			if (!capture->start_disabled && !spec->enabled &&
			    !reel_attr_has(&spec->attr, REEL_ATTR_ENABLE_ON_EXEC) &&
			    (!returns_only || (spec->probe && spec->probe->model.is_return)))
				REEL_TRY(reel_streams_enable(capture, spec, true));
		}
	}
	capture->is_held = false;
	return capture->child ? reel_child_run(capture->child) : NULL;
}

/** An event may be named without its terms and modifiers. */
static bool is_called(const struct reel_spec *spec, const char *name)
{
	size_t length = strlen(name);
	return !strncmp(spec->name, name, length) &&
	       (!spec->name[length] || (!spec->format && strchr(":/", spec->name[length])));
}

struct reel_error *reel_capture_enable(struct reel_capture *capture, const char *name, bool on)
{
	struct reel_suggestion suggestion = { .word = name };
	bool found = !name;
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		if (reel_spec_is_in_task_ring(spec) || spec->left_out)
			continue;
		if (!name || is_called(spec, name)) {
			REEL_TRY(reel_streams_enable(capture, spec, on));
			found = true;
		} else {
			reel_suggestion_offer(&suggestion, spec->name);
		}
	}
	if (found)
		return NULL;
	struct reel_error *error = reel_error_new(REEL_ERR_USAGE, "no event '%s' is being recorded", name);
	return suggestion.best ? reel_error_remedy(error, "did you mean '%s'?", suggestion.best) : error;
}

void reel_capture_stop(struct reel_capture *capture)
{
	// The tracker is last, so every sample has its task's records.
	REEL_EACH(spec, &capture->plan.specs.list)
		reel_error_free(reel_streams_enable(capture, *spec, false));
	reel_probes_count_misses(capture);
	REEL_EACH(ring, &capture->rings.list)
		(*ring)->may_have_lost = true;
	capture->stopped = true;
}

int reel_capture_command_pid(const struct reel_capture *capture)
{
	return capture->child && !capture->child->reaped ? capture->child->pid : 0;
}

int reel_capture_command_fd(const struct reel_capture *capture)
{
	return capture->child ? capture->child->exit_fd : -1;
}

bool reel_capture_reap(struct reel_capture *capture, bool wait, int *status)
{
	if (!capture->child || !reel_child_reap(capture->child, wait && !capture->is_held))
		return false;
	*status = capture->child->status;
	return true;
}

bool reel_capture_is_attached(const struct reel_capture *capture)
{
	return !capture->plan.cpu_wide && !capture->plan.waits_for_exec;
}

bool reel_capture_is_deserted(struct reel_capture *capture)
{
	return reel_capture_is_attached(capture) && reel_capture_attached_are_gone(capture);
}

bool reel_capture_finished(struct reel_capture *capture)
{
	return (capture->child && reel_child_reap(capture->child, false)) || reel_capture_is_deserted(capture);
}

bool reel_capture_owns(struct reel_capture *capture, uint32_t tid, uint64_t time)
{
	if (capture->plan.cpu_wide)
		return true;
	reel_rings_lock_members(&capture->rings);
	bool owns = reel_members_has(&capture->rings.members, tid, time);
	reel_rings_unlock_members(&capture->rings);
	return owns;
}
