#include "capture/tracepoints.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "base/suggest.h"
#include "format/features.h"
#include "format/tracing.h"
#include "os/io.h"

#define MAX_TEXT_SIZE REEL_MIB(16)

struct reel_error *reel_tracepoints_match(struct reel_machine *machine, const char *system, const char *name,
					  struct reel_names *list)
{
	REEL_TRY(reel_machine_need_tracefs(machine));
	REEL_LOCAL(reel_names) systems = { 0 };
	REEL_LOCAL(reel_names) events = { 0 };
	list->names.count = 0;
	REEL_TRY_ALLOC(reel_pseudo_list(&systems, machine->tracefs, "events"));
	REEL_EACH(folder, &systems.names) {
		// What the tracers themselves log is no tracepoint, so a pattern does not reach it.
		if (fnmatch(system, *folder, 0) || (!strcmp(*folder, "ftrace") && strcmp(system, "ftrace") != 0))
			continue;
		REEL_TRY_ALLOC(reel_pseudo_list(&events, machine->tracefs, "events/%s", *folder));
		REEL_EACH(event, &events.names) {
			if (fnmatch(name, *event, 0) || !strcmp(*event, "enable") || !strcmp(*event, "filter"))
				continue;
			REEL_TRY_ALLOC(reel_names_add(list, "%s:%s", *folder, *event));
		}
	}
	return NULL;
}

static struct reel_error *none_matches(struct reel_machine *machine, const char *system, const char *name)
{
	REEL_LOCAL(reel_names) all = { 0 };
	REEL_TRY(reel_tracepoints_match(machine, "*", "*", &all));
	REEL_LOCAL(reel_buffer) typed = { 0 };
	reel_buffer_printf(&typed, "%s:%s", system, name);
	struct reel_suggestion suggestion = { .word = reel_buffer_string(&typed) };
	REEL_EACH(each, &all.names)
		reel_suggestion_offer(&suggestion, *each);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "this kernel has no such tracepoint; did you mean '%s'?",
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE,
			      "this kernel has no such tracepoint; 'perfreel list tracepoint' names them");
}

static struct reel_error *load(const struct reel_machine *machine, const char *full_name, struct reel_spec *spec)
{
	const char *colon = strchr(full_name, ':');
	REEL_TRY(reel_spec_rename(spec, "%s", full_name));
	REEL_TRY_ALLOC(spec->system = strndup(full_name, colon - full_name));
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *format =
		reel_pseudo_text(&buffer, machine->tracefs, "events/%s/%s/format", spec->system, colon + 1);
	if (!format)
		return reel_error_remedy(reel_error_system(errno, "cannot read the format of %s", full_name),
					 "run as root");
	const char *id = reel_pseudo_field(format, "ID");
	if (!id)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the format of %s has no ID", full_name);
	spec->attr.type = PERF_TYPE_TRACEPOINT;
	spec->attr.config = strtoull(id, NULL, 10);
	reel_buffer_char(&buffer, '\n');
	REEL_TRY_ALLOC(spec->format = strdup(reel_buffer_string(&buffer)));
	return reel_buffer_check(&buffer);
}

struct reel_error *reel_tracepoints_add(struct reel_machine *machine, const char *system, const char *name,
					struct reel_specs *specs)
{
	REEL_LOCAL(reel_names) matches = { 0 };
	REEL_TRY(reel_tracepoints_match(machine, system, name, &matches));
	if (!matches.names.count)
		return none_matches(machine, system, name);
	REEL_EACH(match, &matches.names) {
		struct reel_spec *spec;
		REEL_TRY(reel_specs_add(specs, &spec));
		REEL_TRY(load(machine, *match, spec));
	}
	return NULL;
}

void reel_tracepoint_print_fields(const char *format, struct reel_buffer *out)
{
	const char *separator = "";
	for (const char *line = strstr(format, "\tfield:"); line; line = strstr(line + 1, "\tfield:")) {
		const char *name = line + strcspn(line, ";");
		const char *length = name[-1] == ']' ? memrchr(line, '[', name - line) : NULL;
		name = length ? length : name;
		while (name > line && name[-1] != ' ' && name[-1] != '*')
			name--;
		if (!strncmp(name, "common_", strlen("common_")))
			continue;
		reel_buffer_printf(out, "%s%.*s", separator, (int)strcspn(name, "[;"), name);
		separator = ", ";
	}
}

static int compare_tracepoints(const void *left, const void *right)
{
	const struct reel_tracepoint *a = left, *b = right;
	int order = strcmp(a->system, b->system);
	return order ? order : REEL_COMPARE(a->id, b->id);
}

struct reel_error *reel_tracepoints_describe(const struct reel_machine *machine, const struct reel_specs *specs,
					     struct reel_meta *meta)
{
	REEL_LOCAL_VEC(struct reel_tracepoint) used = { 0 };
	REEL_LOCAL(reel_table) seen = { 0 };
	bool points_to_strings = false;
	REEL_EACH(each, &specs->list) {
		const struct reel_spec *spec = *each;
		if (!spec->format || spec->left_out || reel_table_find(&seen, spec->attr.config))
			continue;
		struct reel_tracepoint tracepoint = { .id = spec->attr.config,
						      .system = spec->system,
						      .format = spec->format };
		REEL_TRY_ALLOC(reel_table_put(&seen, tracepoint.id) && reel_vec_push(&used, tracepoint));
		points_to_strings |= strstr(spec->format, "field:const char *") != NULL;
	}
	if (!used.count)
		return NULL;
	reel_vec_sort(&used, compare_tracepoints);

	REEL_LOCAL(reel_buffer) page = { 0 };
	REEL_LOCAL(reel_buffer) event = { 0 };
	REEL_LOCAL(reel_buffer) strings = { 0 };
	REEL_TRY(reel_io_slurp(machine->tracefs, "events/header_page", MAX_TEXT_SIZE, &page));
	REEL_TRY(reel_io_slurp(machine->tracefs, "events/header_event", MAX_TEXT_SIZE, &event));
	// The kernel's table of constant strings is large, and every file would repeat it.
	if (points_to_strings)
		reel_error_free(reel_io_slurp(machine->tracefs, "printk_formats", MAX_TEXT_SIZE, &strings));
	const struct reel_tracing tracing = {
		.big_endian = REEL_HOST_BIG_ENDIAN,
		.long_size = sizeof(long),
		.page_size = sysconf(_SC_PAGESIZE),
		.header_page = reel_buffer_bytes(&page),
		.header_event = reel_buffer_bytes(&event),
		.printk_formats = reel_buffer_bytes(&strings),
		.tracepoints = used.items,
		.count = used.count,
	};
	REEL_LOCAL(reel_buffer) blob = { 0 };
	reel_tracing_encode(&tracing, &blob);
	return reel_meta_set_built(meta, REEL_FEATURE_TRACING_DATA, &blob);
}
