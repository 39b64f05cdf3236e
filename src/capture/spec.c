#include "capture/spec.h"

#include <stdio.h>

#include "capture/probe.h"

struct reel_error *reel_specs_add(struct reel_specs *specs, struct reel_spec **spec)
{
	if (specs->list.count >= REEL_MAX_EVENTS)
		return reel_error_new(REEL_ERR_LIMIT, "at most %d events can be recorded at once", REEL_MAX_EVENTS);
	REEL_TRY_ALLOC(reel_vec_reserve(&specs->list, specs->list.count + 1));
	REEL_TRY_ALLOC(*spec = calloc(1, sizeof **spec));
	(*spec)->cgroup = -1;
	specs->list.items[specs->list.count++] = *spec;
	return NULL;
}

void reel_specs_remove(struct reel_specs *specs, size_t index)
{
	struct reel_spec **slot = &specs->list.items[index], *spec = *slot;
	memmove(slot, slot + 1, (--specs->list.count - index) * sizeof *slot);
	free(spec->name);
	free(spec->group);
	free(spec->system);
	free(spec->format);
	reel_probe_free(spec->probe);
	free(spec->filter);
	free(spec->task_field);
	reel_auto_close(&spec->cgroup);
	free(spec->cgroup_path);
	reel_vec_release(&spec->sites);
	reel_ranges_release(&spec->pmu_cpus);
	free(spec);
}

void reel_specs_release(struct reel_specs *specs)
{
	while (specs->list.count)
		reel_specs_remove(specs, specs->list.count - 1);
	reel_vec_release(&specs->list);
}

struct reel_error *reel_spec_rename(struct reel_spec *spec, const char *format, ...)
{
	char *name;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&name, format, arguments);
	va_end(arguments);
	REEL_TRY_ALLOC(length >= 0);
	free(spec->name);
	spec->name = name;
	return NULL;
}

bool reel_spec_is_occurrence(const struct reel_spec *spec)
{
	return spec->attr.type == PERF_TYPE_TRACEPOINT || spec->attr.type == PERF_TYPE_BREAKPOINT || spec->probe;
}
