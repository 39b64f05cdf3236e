/* The event sources that sysfs describes: their numbers, the bits of their terms, and their named events. */
#pragma once

#include "capture/spec.h"

bool reel_pmu_exists(const struct reel_machine *machine, const char *pmu);
/** Sets the spec's type, and the CPUs that the PMU serves. */
struct reel_error *reel_pmu_select(const struct reel_machine *machine, const char *pmu, struct reel_spec *spec);
/** Puts `value` where the PMU's format says that `term` goes. *known is false if it has no such term. */
struct reel_error *reel_pmu_set_term(const struct reel_machine *machine, const char *pmu, const char *term,
				     uint64_t value, struct reel_attr *attr, bool *known);
/** The terms that a PMU's named event stands for, in `text`; or NULL. */
char *reel_pmu_alias(const struct reel_machine *machine, const char *pmu, const char *name, struct reel_buffer *text);
/** Replaces `list` with the PMU's named events. False when memory runs out. */
bool reel_pmu_list_aliases(const struct reel_machine *machine, const char *pmu, struct reel_names *list);
/** The config field of that name, such as "config1"; or NULL. */
uint64_t *reel_attr_config_field(struct reel_attr *attr, const char *name);
/** On a processor with several kinds of core, a generic hardware event must name the PMU of `cpu`. Else 0. */
uint32_t reel_pmu_of_core(const struct reel_machine *machine, uint32_t cpu);
