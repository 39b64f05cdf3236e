/* One event on its way from the user's text to the kernel. */
#pragma once

#include "capture/options.h"
#include "format/meta.h"

enum reel_spec_role {
	REEL_SPEC_EVENT,    // Asked for, and named in the file.
	REEL_SPEC_SWITCHES, // These two only cause records, which go under event 0's id.
	REEL_SPEC_TRACKER,
	REEL_SPEC_WITNESS, // Shows whether a CPU has been offline, where the tracker is not opened for all tasks.
};

enum reel_spec_scope {
	REEL_SCOPE_TARGET,   // Opened on the target, whatever that is.
	REEL_SCOPE_FILTERED, // Opened for all tasks; the samples of others are dropped from the ring.
	REEL_SCOPE_ALL,
};

struct reel_spec {
	struct reel_attr attr;
	char *name;	// Owned.
	char *group;	// Owned; on a leader with members, the group's name, which may be empty.
	size_t members; // On a leader: how many of the following specs belong to it.
	bool is_member;

	/* What the text said beyond the attr. */
	struct reel_stack_options stacks;
	bool has_rate, has_levels, has_inherit, has_guest_choice;
	bool most_precise, reads_counters, overwrite;
	bool is_default; // Becomes cpu-clock if there are no cycles to sample.

	const char *caveat;				// Static; a warning that follows its name, or NULL.
	char *system, *format;				// Owned; of a tracepoint, or of a probe once it is resolved.
	struct reel_probe *probe;			// Owned; or NULL.
	REEL_VEC(const struct reel_probe_site *) sites; // Borrowed from the probe; those that it starts with.
	struct reel_ranges pmu_cpus;			// The only CPUs that its PMU serves; empty for all.

	/* Settled by the plan. */
	enum reel_spec_role role;
	enum reel_spec_scope scope;
	char *filter, *task_field; // Owned, or NULL.
	int cgroup;		   // Owned, or -1.
	char *cgroup_path;	   // Owned; or NULL, also where the cgroup is another spec's.
	bool is_cgroup_gone;
	bool optional, implied;
	bool on_all_cpus, keeps_self; // See feeds_spans in the options.
	bool is_unwound; // The recorder unwinds its samples, so they are stored in another form than `attr` gives.
	uint64_t stored_registers; // Those of the user registers that are stored then.

	/* Settled by opening it. */
	bool opened, left_out, enabled;
	const struct reel_event *event; // Borrowed from the session's meta.
	const struct reel_field *field; // Borrowed from it too; what task_field names.
};

/** A zeroed list is empty. Specs are owned, and never move. */
struct reel_specs {
	REEL_VEC(struct reel_spec *) list;
};

/** Appends an empty spec. */
struct reel_error *reel_specs_add(struct reel_specs *specs, struct reel_spec **spec);
/** Frees the spec at `index`, and closes the gap. */
void reel_specs_remove(struct reel_specs *specs, size_t index);
void reel_specs_release(struct reel_specs *specs);

REEL_PRINTF(2, 3) struct reel_error *reel_spec_rename(struct reel_spec *spec, const char *format, ...);
/** Tracepoints, probes and breakpoints: each hit is a sample, unless a rate is asked for. */
bool reel_spec_is_occurrence(const struct reel_spec *spec);

static inline bool reel_spec_is_in_task_ring(const struct reel_spec *spec)
{
	return spec->role == REEL_SPEC_TRACKER || spec->role == REEL_SPEC_WITNESS;
}

/** Appends the events of one -e. After a failure, the list may have some of them. */
struct reel_error *reel_specs_parse(struct reel_specs *specs, struct reel_machine *machine, const char *text);
/** Finds the files and places of the probes, and gives them their formats. An optional one that has none is removed. */
struct reel_error *reel_specs_resolve_probes(struct reel_specs *specs, const struct reel_capture_options *options);
