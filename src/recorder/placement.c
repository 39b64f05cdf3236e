#include "recorder/placement.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "os/io.h"

enum grouping { BY_CPU, BY_CORE, BY_PACKAGE, BY_NODE, BY_LIST };

static enum grouping grouping_of(const char *rule)
{
	static const char *const names[] = { "cpu", "core", "package", "numa" };
	enum grouping grouping = BY_CPU;
	while (grouping < BY_LIST && strcmp(rule, names[grouping]) != 0)
		grouping++;
	return grouping;
}

/** The lowest CPU of a topology list stands for the group. A CPU that is offline has no list, and stays alone. */
static uint32_t first_sibling(uint32_t cpu, const char *list)
{
	char path[128];
	snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%u/topology/%s", cpu, list);
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_AUTO(reel_error) error = reel_io_slurp(AT_FDCWD, path, REEL_KIB(64), &text);
	return error || !text.size ? cpu : (uint32_t)strtoul(reel_buffer_string(&text), NULL, 10);
}

static uint32_t group_of(const struct reel_ring *ring, enum grouping grouping)
{
	switch (grouping) {
	case BY_CORE:
		return first_sibling(ring->cpu, "thread_siblings_list");
	case BY_PACKAGE:
		return first_sibling(ring->cpu, "core_siblings_list");
	case BY_NODE:
		return ring->node;
	default:
		return ring->cpu;
	}
}

static struct reel_error *place_by_topology(struct reel_ring_source *source, enum grouping grouping,
					    struct reel_drain_groups *groups)
{
	REEL_LOCAL(reel_table) numbers = { 0 }; // Of groups, from 1, by group.
	for (size_t index = 0; index < source->ring_count; index++) {
		const struct reel_ring *ring = source->calls->ring(source, index);
		union reel_value *entry = reel_table_put(&numbers, group_of(ring, grouping));
		REEL_TRY_ALLOC(entry);
		if (!entry->number) {
			REEL_TRY_ALLOC(reel_vec_resize(groups, groups->count + 1));
			entry->number = groups->count;
		}
		struct reel_drain_group *group = &groups->items[entry->number - 1];
		REEL_TRY_ALLOC(reel_vec_push(&group->rings, index));
		REEL_TRY_ALLOC(ring->cpu >= REEL_MAX_CPUS || reel_ranges_add(&group->cpus, ring->cpu, ring->cpu));
	}
	return NULL;
}

/** Fills in each group's affinity, and in `served` the CPUs whose rings it drains. */
static struct reel_error *parse_list(const char *rule, struct reel_drain_groups *groups,
				     struct reel_drain_groups *served)
{
	REEL_AUTO_FREE char *copy = strdup(rule);
	REEL_TRY_ALLOC(copy);
	for (char *rest = copy, *affinity; (affinity = strsep(&rest, ":"));) {
		const char *cpus = strsep(&affinity, "/");
		if (!affinity || !*cpus || !*affinity)
			return reel_error_new(REEL_ERR_USAGE,
					      "--threads takes cpu, core, package, numa or a list such as "
					      "0-3/0:4-7/4, not '%s'",
					      rule);
		REEL_TRY_ALLOC(reel_vec_resize(groups, groups->count + 1) && reel_vec_resize(served, groups->count));
		REEL_TRY(reel_ranges_parse(&reel_vec_last(served)->cpus, cpus, REEL_MAX_CPUS - 1));
		REEL_TRY(reel_ranges_parse(&reel_vec_last(groups)->cpus, affinity, REEL_MAX_CPUS - 1));
	}
	return NULL;
}

static struct reel_error *place_by_list(struct reel_ring_source *source, const char *rule,
					struct reel_drain_groups *groups)
{
	REEL_LOCAL(reel_drain_groups) served = { 0 };
	if (rule)
		REEL_TRY(parse_list(rule, groups, &served));
	for (size_t index = 0; index < source->ring_count; index++) {
		uint32_t cpu = source->calls->ring(source, index)->cpu;
		size_t at = 0;
		while (at < served.count && !reel_ranges_has(&served.items[at].cpus, cpu))
			at++;
		REEL_TRY_ALLOC(reel_vec_resize(groups, REEL_MAX(groups->count, at + 1)));
		REEL_TRY_ALLOC(reel_vec_push(&groups->items[at].rings, index));
	}
	return NULL;
}

struct reel_error *reel_drain_groups_choose(struct reel_ring_source *source, const char *rule,
					    struct reel_drain_groups *groups)
{
	enum grouping grouping = rule ? grouping_of(rule) : BY_LIST;
	REEL_TRY(grouping == BY_LIST ? place_by_list(source, rule, groups) :
				       place_by_topology(source, grouping, groups));
	// Even with no ring, some thread has to move the watermark.
	REEL_TRY_ALLOC(reel_vec_resize(groups, REEL_MAX(groups->count, 1)));
	return NULL;
}

struct reel_error *reel_drain_groups_check(const char *rule)
{
	REEL_LOCAL(reel_drain_groups) groups = { 0 };
	REEL_LOCAL(reel_drain_groups) served = { 0 };
	return rule && grouping_of(rule) == BY_LIST ? parse_list(rule, &groups, &served) : NULL;
}

void reel_drain_group_enter(const struct reel_drain_group *group)
{
	cpu_set_t *set = group->cpus.ranges.count ? CPU_ALLOC(REEL_MAX_CPUS) : NULL;
	size_t size = CPU_ALLOC_SIZE(REEL_MAX_CPUS);
	if (!set)
		return;
	// Staying within our own affinity respects whoever confined the recorder with taskset.
	if (sched_getaffinity(0, size, set) == 0) {
		for (uint32_t cpu = 0; cpu < REEL_MAX_CPUS; cpu++)
			if (CPU_ISSET_S(cpu, size, set) && !reel_ranges_has(&group->cpus, cpu))
				CPU_CLR_S(cpu, size, set);
		if (CPU_COUNT_S(size, set))
			sched_setaffinity(0, size, set);
	}
	CPU_FREE(set);
}

void reel_drain_groups_release(struct reel_drain_groups *groups)
{
	REEL_EACH(group, groups) {
		reel_vec_release(&group->rings);
		reel_ranges_release(&group->cpus);
	}
	reel_vec_release(groups);
}
