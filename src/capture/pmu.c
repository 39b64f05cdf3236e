#include "capture/pmu.h"

#include <inttypes.h>

#include "base/name_list.h"

static bool read_type(const struct reel_machine *machine, const char *pmu, uint32_t *type)
{
	int64_t number;
	if (!reel_pseudo_is_name(pmu) || !reel_pseudo_number(&number, machine->sysfs, REEL_PMU_FOLDER "/%s/type", pmu))
		return false;
	*type = number;
	return true;
}

bool reel_pmu_exists(const struct reel_machine *machine, const char *pmu)
{
	uint32_t type;
	return read_type(machine, pmu, &type);
}

struct reel_error *reel_pmu_select(const struct reel_machine *machine, const char *pmu, struct reel_spec *spec)
{
	if (!read_type(machine, pmu, &spec->attr.type))
		return reel_error_new(REEL_ERR_UNSUPPORTED, "this kernel has no event source '%s'", pmu);
	// A cpumask marks a PMU outside the cores, which knows nothing of tasks.
	if (reel_pseudo_cpus(&spec->pmu_cpus, machine->sysfs, REEL_PMU_FOLDER "/%s/cpumask", pmu))
		spec->scope = REEL_SCOPE_ALL;
	else
		reel_pseudo_cpus(&spec->pmu_cpus, machine->sysfs, REEL_PMU_FOLDER "/%s/cpus", pmu);
	return NULL;
}

uint64_t *reel_attr_config_field(struct reel_attr *attr, const char *name)
{
	static const char *const names[] = { "config", "config1", "config2", "config3", "config4" };
	uint64_t *const fields[] = { &attr->config, &attr->config1, &attr->config2, &attr->config3, &attr->config4 };
	for (size_t i = 0; i < REEL_COUNT(names); i++)
		if (!strcmp(name, names[i]))
			return fields[i];
	return NULL;
}

struct reel_error *reel_pmu_set_term(const struct reel_machine *machine, const char *pmu, const char *term,
				     uint64_t value, struct reel_attr *attr, bool *known)
{
	// A format reads like "config:0-7,32-35": the value's bits go to those places, lowest first.
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	char *places = reel_pseudo_is_name(term) ?
			       reel_pseudo_text(&buffer, machine->sysfs, REEL_PMU_FOLDER "/%s/format/%s", pmu, term) :
			       NULL;
	*known = places;
	if (!places)
		return NULL;
	uint64_t *field = reel_attr_config_field(attr, strsep(&places, ":"));
	REEL_LOCAL(reel_ranges) bits = { 0 };
	REEL_AUTO(reel_error) malformed = places ? reel_ranges_parse(&bits, places, 63) : NULL;
	if (!field || malformed || !bits.ranges.count)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "sysfs describes the term '%s' of %s in an unknown way",
				      term, pmu);
	uint64_t width = reel_ranges_count(&bits);
	if (width < 64 && value >> width)
		return reel_error_new(REEL_ERR_USAGE, "'%s' can be at most %#" PRIx64, term,
				      (UINT64_C(1) << width) - 1);
	REEL_EACH(range, &bits.ranges)
		for (uint32_t bit = range->first; bit <= range->last; bit++, value >>= 1)
			*field = (*field & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
	return NULL;
}

/** Files such as NAME.unit and NAME.scale describe an event, and are none. */
static bool is_description(const char *name)
{
	static const char *const endings[] = { ".unit", ".scale", ".per-pkg", ".snapshot" };
	const char *dot = strrchr(name, '.');
	return dot && reel_is_one_of(dot, endings);
}

char *reel_pmu_alias(const struct reel_machine *machine, const char *pmu, const char *name, struct reel_buffer *text)
{
	if (!reel_pseudo_is_name(name) || is_description(name))
		return NULL;
	return reel_pseudo_text(text, machine->sysfs, REEL_PMU_FOLDER "/%s/events/%s", pmu, name);
}

bool reel_pmu_list_aliases(const struct reel_machine *machine, const char *pmu, struct reel_names *list)
{
	if (!reel_pseudo_list(list, machine->sysfs, REEL_PMU_FOLDER "/%s/events", pmu))
		return false;
	size_t kept = 0;
	REEL_EACH(name, &list->names)
		if (!is_description(*name))
			list->names.items[kept++] = *name;
	list->names.count = kept;
	return true;
}

uint32_t reel_pmu_of_core(const struct reel_machine *machine, uint32_t cpu)
{
	// Only Intel's need it. Arm's drivers each claim the generic events of their own CPUs.
	static const char *const kinds[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	for (size_t i = 0; i < REEL_COUNT(kinds); i++) {
		REEL_LOCAL(reel_ranges) cpus = { 0 };
		uint32_t type;
		if (reel_pseudo_cpus(&cpus, machine->sysfs, REEL_PMU_FOLDER "/%s/cpus", kinds[i]) &&
		    reel_ranges_has(&cpus, cpu) && read_type(machine, kinds[i], &type))
			return type;
	}
	return 0;
}
