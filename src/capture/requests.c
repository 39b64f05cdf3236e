#include "capture/requests.h"

#include <errno.h>
#include <mntent.h>
#include <stdio.h>

#include "capture/probe_parse.h"

static struct reel_error *apply_request(const struct reel_event_request *request, struct reel_spec *spec)
{
	spec->is_default = !request->text;
	spec->optional = request->optional;
	spec->implied = request->implied;
	if (!spec->stacks.mode)
		spec->stacks =
			(struct reel_stack_options){ request->stacks.mode,
						     spec->stacks.size ? spec->stacks.size : request->stacks.size };
	if (request->cpu_wide && spec->scope == REEL_SCOPE_TARGET) {
		// In a container, a payload's pids cannot be compared with the target's, so everything is kept.
		bool can_filter = request->task_field && reel_in_first_pid_namespace();
		spec->scope = can_filter ? REEL_SCOPE_FILTERED : REEL_SCOPE_ALL;
		if (can_filter)
			REEL_TRY_ALLOC(spec->task_field = strdup(request->task_field));
	}
	if (request->filter && spec->format)
		REEL_TRY_ALLOC(spec->filter = strdup(request->filter));
	return NULL;
}

static struct reel_error *add_request(const struct reel_event_request *request, struct reel_machine *machine,
				      struct reel_specs *specs)
{
	size_t first = specs->list.count;
	REEL_TRY(reel_specs_parse(specs, machine, request->text ? request->text : "cycles"));
	bool filtered = false;
	for (size_t i = first; i < specs->list.count; i++) {
		REEL_TRY(apply_request(request, specs->list.items[i]));
		filtered |= specs->list.items[i]->filter != NULL;
	}
	if (request->filter && !filtered)
		return reel_error_new(REEL_ERR_USAGE,
				      "--filter applies to tracepoints, so it must follow an -e that names one");
	return NULL;
}

/** Makes `kept` serve both purposes. */
static void widen(struct reel_spec *kept, struct reel_spec *other)
{
	if (other->scope > kept->scope) {
		kept->scope = other->scope;
		free(kept->task_field);
		kept->task_field = REEL_TAKE(other->task_field);
	} else if (kept->task_field && other->task_field && strcmp(kept->task_field, other->task_field) != 0) {
		kept->scope = REEL_SCOPE_ALL;
	}
	if (other->stacks.mode > REEL_CALL_GRAPH_NONE ? other->stacks.mode > kept->stacks.mode :
							kept->implied && kept->stacks.mode == REEL_CALL_GRAPH_NONE)
		kept->stacks = other->stacks;
	kept->optional &= other->optional;
	kept->implied |= other->implied;
}

/** A probe is one event, whatever fields its mentions ask for. */
static struct reel_error *join_implied(struct reel_specs *specs)
{
	for (size_t i = specs->list.count; i--;) {
		struct reel_spec *spec = specs->list.items[i];
		bool has_fields = spec->probe && spec->probe->fields.count;
		if (!(spec->implied || has_fields) || spec->is_member || spec->members || spec->filter)
			continue;
		for (size_t j = 0; j < specs->list.count; j++) {
			struct reel_spec *other = specs->list.items[j];
			if (j != i && !strcmp(other->name, spec->name)) {
				if (has_fields && other->probe)
					REEL_TRY(reel_probe_merge(other->probe, spec->probe));
				widen(other, spec);
				reel_specs_remove(specs, i);
				break;
			}
		}
	}
	return NULL;
}

/** The hierarchy that has the perf_event controller: one of version 1 if there is such, else that of version 2. */
static bool find_cgroup_root(struct reel_buffer *root)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	struct mntent mount;
	char line[8192];
	while (mounts && getmntent_r(mounts, &mount, line, sizeof line)) {
		bool is_first_version = !strcmp(mount.mnt_type, "cgroup") && hasmntopt(&mount, "perf_event");
		if (is_first_version || (!root->size && !strcmp(mount.mnt_type, "cgroup2"))) {
			root->size = 0;
			reel_buffer_text(root, mount.mnt_dir);
		}
	}
	if (mounts)
		endmntent(mounts);
	return root->size;
}

static struct reel_error *open_cgroup(const char *name, size_t length, struct reel_spec *spec)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	if (!find_cgroup_root(&path))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "no cgroup file system with the perf_event controller is mounted");
	if (length > path.size && !memcmp(name, path.data, path.size) && name[path.size] == '/')
		path.size = 0;
	else if (*name != '/')
		reel_buffer_char(&path, '/');
	reel_buffer_add(&path, name, length);
	REEL_TRY_ALLOC(spec->cgroup_path = strdup(reel_buffer_string(&path)));
	spec->cgroup = open(spec->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return spec->cgroup < 0 ? reel_error_system(errno, "cannot open the cgroup %s", spec->cgroup_path) : NULL;
}

static struct reel_error *assign_cgroups(const char *list, struct reel_specs *specs)
{
	bool one_for_all = !strchr(list, ',');
	REEL_EACH(each, &specs->list) {
		struct reel_spec *spec = *each;
		size_t length = strcspn(list, ",");
		if (length && (spec->scope == REEL_SCOPE_TARGET || spec->probe))
			REEL_TRY(open_cgroup(list, length, spec));
		if (!one_for_all)
			list += length + (list[length] == ',');
	}
	if (!one_for_all && *list)
		return reel_error_new(
			REEL_ERR_USAGE,
			"there are more cgroups than events; give one for all, or repeat the event for each");
	return NULL;
}

struct reel_error *reel_requests_expand(const struct reel_capture_options *options, struct reel_machine *machine,
					struct reel_specs *specs)
{
	for (size_t i = 0; i < options->event_count; i++) {
		size_t first = specs->list.count;
		REEL_AUTO(reel_error) error = add_request(&options->events[i], machine, specs);
		if (!error)
			continue;
		if (!options->events[i].optional || error->code == REEL_ERR_NOMEM)
			return REEL_TAKE(error);
		reel_note(options->observer, "going without %s", error->message);
		while (specs->list.count > first)
			reel_specs_remove(specs, specs->list.count - 1);
	}
	if (!specs->list.count)
		REEL_TRY(add_request(&(struct reel_event_request){ 0 }, machine, specs));
	REEL_TRY(join_implied(specs));
	return options->cgroups ? assign_cgroups(options->cgroups, specs) : NULL;
}
