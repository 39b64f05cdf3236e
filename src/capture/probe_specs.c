/* Turns the probes among the specs into tracepoints of our own, once all their mentions have been joined. */
#include "capture/probe.h"
#include "capture/spec.h"

/** A payload has 16 bits for the id. The kernel counts its own ids up, so ours count down. */
#define FIRST_STORED_ID UINT16_MAX
#define MAX_TASK_ID (1U << 22)

static struct reel_error *add_listed(const char *list, struct reel_proc_ids *pids)
{
	enum { MAX_IN_A_RANGE = 4096 };
	REEL_LOCAL(reel_ranges) ids = { 0 };
	if (list)
		REEL_TRY(reel_ranges_parse(&ids, list, MAX_TASK_ID));
	REEL_EACH(range, &ids.ranges)
		for (uint32_t id = range->first; id <= range->last && id - range->first < MAX_IN_A_RANGE; id++)
			REEL_TRY_ALLOC(reel_vec_push(&pids->list, id));
	return NULL;
}

static struct reel_error *find_targets(const struct reel_capture_options *options, const struct reel_spec *spec,
				       struct reel_probe_targets *targets)
{
	if (options->pids || options->tids) {
		REEL_TRY(add_listed(options->pids, &targets->pids));
		return add_listed(options->tids, &targets->pids);
	}
	if (spec->cgroup >= 0)
		return reel_cgroup_processes(spec->cgroup, &targets->pids);
	targets->is_machine_wide = options->all_cpus || options->cpus || options->cgroups;
	REEL_TRY_ALLOC(!targets->is_machine_wide || reel_proc_processes(&targets->pids));
	return NULL;
}

static bool reads_memory(const struct reel_probe *probe)
{
	for (size_t i = 0; i < probe->fields.count; i++)
		if (probe->fields.items[i].load_count || probe->fields.items[i].type.is_text)
			return true;
	return false;
}

static struct reel_error *resolve(const struct reel_capture_options *options, uint16_t id, struct reel_spec *spec)
{
	struct reel_probe *probe = spec->probe;
	REEL_LOCAL(reel_probe_targets) targets = { 0 };
	REEL_LOCAL(reel_buffer) format = { 0 };
	probe->model.stored_id = id;
	if (!reel_probe_in_kernel(probe))
		REEL_TRY(find_targets(options, spec, &targets));
	REEL_TRY(reel_probe_resolve(probe, &targets, spec->name, spec->optional ? NULL : options->observer));
	REEL_EACH(file, &probe->files)
		REEL_EACH(site, &(*file)->sites)
			REEL_TRY_ALLOC(reel_vec_push(&spec->sites, site));
	reel_probe_format(&probe->model, *probe->function ? probe->function : "unwind", &format);
	REEL_TRY_ALLOC(spec->format = strdup(reel_buffer_string(&format)));
	REEL_TRY_ALLOC(spec->system = strdup(reel_probe_kind_name(probe->kind)));
	spec->attr.type = PERF_TYPE_TRACEPOINT;
	spec->attr.config = id;
	// A probe in a program is opened for all tasks. The kernel would otherwise search the target's descriptors at
	// each hit, and a new file could not be added for tasks that have inherited theirs.
	if (!reel_probe_in_kernel(probe) || !reads_memory(probe))
		spec->scope = REEL_SCOPE_FILTERED;
	return reel_buffer_check(&format);
}

struct reel_error *reel_specs_resolve_probes(struct reel_specs *specs, const struct reel_capture_options *options)
{
	for (size_t i = 0; i < specs->list.count; i++) {
		struct reel_spec *spec = specs->list.items[i];
		REEL_AUTO(reel_error) error =
			spec->probe ? resolve(options, (uint16_t)(FIRST_STORED_ID - i), spec) : NULL;
		if (!spec->probe || spec->sites.count) {
			REEL_TRY(REEL_TAKE(error));
			continue;
		}
		if (!error)
			error = reel_error_new(REEL_ERR_USAGE, "the file neither throws, catches nor calls longjmp");
		if (!spec->optional || spec->is_member || spec->members)
			return reel_error_context(REEL_TAKE(error), "event '%s'", spec->name);
		reel_specs_remove(specs, i--);
	}
	return NULL;
}
