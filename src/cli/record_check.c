#include "cli/record_check.h"

#include <errno.h>
#include <stdio.h>

#include "capture/requests.h"
#include "capture/tracepoints.h"
#include "format/tracing.h"
#include "format/wait_notes.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static bool has_relative_probe(const char *text)
{
	static const char *const kinds[] = { "uprobe:", "uretprobe:", "usdt:" };
	for (size_t i = 0; i < REEL_COUNT(kinds); i++)
		for (const char *at = text; (at = strstr(at, kinds[i]));)
			if (*(at += strlen(kinds[i])) != '/')
				return true;
	return false;
}

static struct reel_error *find_events(const struct reel_record_options *options, struct reel_machine *machine,
				      struct reel_specs *specs)
{
	REEL_LOCAL_VEC(struct reel_event_request) requests = { 0 };
	REEL_EACH(request, &options->events)
		if (request->text && !has_relative_probe(request->text))
			REEL_TRY_ALLOC(reel_vec_push(&requests, *request));
	if (!requests.count)
		return NULL;
	struct reel_capture_options capture = options->capture;
	capture.events = requests.items;
	capture.event_count = requests.count;
	capture.observer = NULL;
	capture.cgroups = NULL; // A service has none until it starts.
	REEL_TRY(reel_requests_expand(&capture, machine, specs));
	return reel_specs_resolve_probes(specs, &capture);
}

/** The events as a recorder would have them, but with every field that a sample can have. */
static struct reel_error *describe(const struct reel_machine *machine, struct reel_specs *specs, struct reel_meta *meta)
{
	REEL_EACH(spec, &specs->list) {
		struct reel_attr attr = (*spec)->attr;
		attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				   PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
				   PERF_SAMPLE_RAW;
		reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);
		reel_attr_set(&attr, REEL_ATTR_CONTEXT_SWITCH, true);
		struct reel_event *event;
		REEL_TRY(reel_meta_add_event(meta, &attr, (*spec)->name, &event));
		REEL_TRY(reel_meta_add_id(meta, event, reel_meta_unused_id(meta)));
		(*spec)->event = event;
	}
	if (specs->list.count)
		REEL_TRY(reel_wait_notes_declare(meta));
	return reel_tracepoints_describe(machine, specs, meta);
}

/** In the kernel's filters each comparison begins with a field. Their other mistakes are left to the kernel. */
static struct reel_error *check_filter(const struct reel_spec *spec)
{
	static const char generic[] = " comm COMM cpu CPU common_cpu common_comm stacktrace STACKTRACE ";
	for (const char *at = spec->filter; *at;) {
		at += strspn(at, " \t\n(!&|");
		char name[80];
		int length = (int)strspn(at, NAME_LETTERS);
		snprintf(name, sizeof name, " %.*s ", length, at);
		bool is_generic = strstr(generic, name);
		snprintf(name, sizeof name, "%.*s", length, at);
		if (length && !is_generic && !reel_tracepoint_field(spec->event->tracepoint, name))
			return reel_error_new(REEL_ERR_USAGE, "--filter '%s': %s has no field '%s'", spec->filter,
					      spec->name, name);
		for (char quote = 0; *at && (quote || (strncmp(at, "&&", 2) != 0 && strncmp(at, "||", 2) != 0)); at++)
			if (quote ? *at == quote : *at == '"' || *at == '\'')
				quote ^= *at;
	}
	return NULL;
}

static struct reel_error *has_events_for(const char *definition, const struct reel_meta *meta, bool *has_all)
{
	REEL_LOCAL(reel_span_needs) needs = { 0 };
	REEL_TRY(reel_spans_needs(&definition, 1, true, &needs));
	*has_all = meta->events.count;
	REEL_EACH(need, &needs.events)
		*has_all &= need->without || !has_relative_probe(need->event);
	return NULL;
}

/** Adds the spans' events to the meta. */
static struct reel_error *check_spans(const struct reel_record_options *options, struct reel_meta *meta)
{
	REEL_LOCAL_VEC(const char *) definitions = { 0 };
	REEL_EACH(definition, &options->spans) {
		bool has_all = false;
		REEL_TRY(has_events_for(*definition, meta, &has_all));
		REEL_TRY_ALLOC(!has_all || reel_vec_push(&definitions, *definition));
	}
	REEL_AUTO(reel_tasks) tasks = reel_tasks_new(REEL_TASKS_PRESENT);
	REEL_TRY_ALLOC(tasks);
	struct reel_live_spans wanted = {
		.definitions = definitions.items,
		.count = definitions.count,
		.options = options->span_options,
		.meta = meta,
		.tasks = tasks,
		.system_wide = true,
	};
	REEL_AUTO(reel_spans) spans = NULL;
	return definitions.count ? reel_spans_for_live(&wanted, &spans) : NULL;
}

static struct reel_error *check_condition(const struct reel_trigger_rule *rule, const struct reel_meta *meta)
{
	REEL_EACH(each, &meta->events) {
		const struct reel_event *event = *each;
		bool is_span = reel_span_role(event) == REEL_ROLE_SPAN;
		bool is_meant = rule->kind == REEL_FACT_SPAN ?
					is_span && !strcmp(reel_span_name(event), rule->subject) :
					event->tracepoint && reel_trigger_rule_means_event(rule, event->name);
		REEL_AUTO(reel_formula) formula = NULL;
		if (is_meant)
			REEL_TRY(reel_expr_bind(rule->condition, event, NULL, &formula));
	}
	return NULL;
}

struct reel_error *reel_record_check(const struct reel_record_options *options, struct reel_error **missing)
{
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_LOCAL(reel_specs) specs = { 0 };
	REEL_AUTO(reel_meta) meta = reel_meta_new(false);
	REEL_TRY_ALLOC(meta);
	REEL_AUTO(reel_error) unknown = reel_machine_new(NULL, &machine);
	unknown = unknown ?: reel_machine_need_tracefs(machine);
	bool can_list = !unknown;
	unknown = unknown ?: find_events(options, machine, &specs);
	if (can_list && unknown && unknown->errnum != EACCES && unknown->errnum != EPERM) {
		*missing = REEL_TAKE(unknown);
	} else if (!unknown) {
		REEL_TRY(describe(machine, &specs, meta));
		REEL_EACH(spec, &specs.list)
			if ((*spec)->filter && (*spec)->event->tracepoint)
				REEL_TRY(check_filter(*spec));
		REEL_TRY(check_spans(options, meta));
	}
	REEL_EACH(rule, &options->watching.rules) {
		struct reel_error *error = reel_trigger_rule_check_cgroups(rule, options->capture.cgroups);
		if (error || (rule->condition && (error = check_condition(rule, meta))))
			return reel_error_context(error, "trigger '%s'", rule->text);
	}
	return NULL;
}
