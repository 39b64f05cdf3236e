/* The syntax of -e: lists, groups, and the parts of one event. */
#include <linux/hw_breakpoint.h>

#include "base/suggest.h"
#include "capture/builtin.h"
#include "capture/pmu.h"
#include "capture/probe_parse.h"
#include "capture/terms.h"
#include "capture/tracepoints.h"

#define BREAKPOINT_PREFIX "mem:"

/** One event, cut up in place. */
struct parts {
	const char *typed;
	char *head;
	const char *terms, *modifiers; // NULL where absent.
};

struct parser {
	struct reel_specs *specs; // Both borrowed.
	struct reel_machine *machine;
};

static bool is_breakpoint(const char *text)
{
	return !strncmp(text, BREAKPOINT_PREFIX "0x", strlen(BREAKPOINT_PREFIX "0x"));
}

/** How far an event's name reaches. The length of a breakpoint follows a slash. */
static size_t head_length(const char *text)
{
	size_t length = 0;
	if (reel_probe_kind_of_text(text))
		return reel_probe_length(text);
	for (int depth = 0; text[length]; length++) {
		char letter = text[length];
		depth += (letter == '<' || letter == '(') - (letter == '>' || letter == ')');
		bool is_length =
			letter == '/' && is_breakpoint(text) && text[length + 1] >= '0' && text[length + 1] <= '9';
		if (depth <= 0 && strchr("/,{}", letter) && !is_length)
			break;
	}
	return length;
}

/** The slash that ends the terms which start at `text`; or NULL. */
static const char *closing_slash(const char *text)
{
	for (char quote = 0; *text; text++) {
		if (*text == '/' && !quote)
			return text;
		if (*text == quote)
			quote = 0;
		else if (!quote && (*text == '\'' || *text == '"'))
			quote = *text;
	}
	return NULL;
}

static size_t event_length(const char *text)
{
	const char *end = text + head_length(text);
	if (*end == '/' && !(end = closing_slash(end + 1)))
		return strlen(text);
	return end + strcspn(end, ",{}") - text;
}

static struct reel_error *split(char *text, struct parts *parts)
{
	parts->head = text;
	char *slash = text + head_length(text);
	if (!*slash)
		return NULL;
	const char *closing = closing_slash(slash + 1);
	if (!closing)
		return reel_error_new(REEL_ERR_USAGE, "its terms lack their closing '/'");
	text[closing - text] = *slash = 0;
	parts->terms = slash + 1;
	parts->modifiers = closing + 1 + (closing[1] == ':');
	return NULL;
}

/** Sets *pmu to the first in `pmus` that has a named event `name`. */
static struct reel_error *find_alias(const struct reel_machine *machine, const char *name, struct reel_names *pmus,
				     const char **pmu)
{
	REEL_LOCAL(reel_buffer) terms = { 0 };
	REEL_TRY_ALLOC(reel_pseudo_list(pmus, machine->sysfs, REEL_PMU_FOLDER));
	*pmu = NULL;
	REEL_EACH(each, &pmus->names) {
		if (!reel_pmu_alias(machine, *each, name, &terms))
			continue;
		if (*pmu)
			return reel_error_new(REEL_ERR_USAGE,
					      "several event sources have it; choose one, as in %s/%s/ or %s/%s/", *pmu,
					      name, *each, name);
		*pmu = *each;
	}
	return NULL;
}

/** Offers a name that does not last, keeping a copy if it is the best. */
static void offer_copy(struct reel_suggestion *suggestion, const char *name, struct reel_buffer *best)
{
	reel_suggestion_offer(suggestion, name);
	if (suggestion->best != name)
		return;
	best->size = 0;
	reel_buffer_text(best, name);
	suggestion->best = reel_buffer_string(best);
}

static struct reel_error *unknown_event(struct reel_machine *machine, const char *name, const struct reel_names *pmus)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_LOCAL(reel_buffer) best = { 0 };
	REEL_LOCAL(reel_names) list = { 0 };
	struct reel_builtin builtin;
	for (size_t position = 0; reel_builtin_next(&position, &builtin);)
		offer_copy(&suggestion, builtin.name.text, &best);
	REEL_EACH(pmu, &pmus->names) {
		offer_copy(&suggestion, *pmu, &best);
		REEL_TRY_ALLOC(reel_pmu_list_aliases(machine, *pmu, &list));
		REEL_EACH(alias, &list.names)
			offer_copy(&suggestion, *alias, &best);
	}
	REEL_AUTO(reel_error) no_tracepoints = reel_tracepoints_match(machine, "*", name, &list);
	if (!no_tracepoints && list.names.count)
		suggestion.best = list.names.items[0];
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "there is no such event; did you mean '%s'?", suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "there is no such event; 'perfreel list' names them");
}

/** "mem:0xADDRESS[/LENGTH][:ACCESS]" */
static struct reel_error *parse_breakpoint(char *text, struct reel_spec *spec)
{
	char *access = text + strlen(BREAKPOINT_PREFIX), *length = strsep(&access, ":");
	const char *address = strsep(&length, "/"), *letters = access ? access : "rw";
	if (!*letters || letters[strspn(letters, "rwx")])
		return reel_error_new(REEL_ERR_USAGE, "a breakpoint's access is r, w, rw or x");
	struct reel_attr *attr = &spec->attr;
	attr->type = PERF_TYPE_BREAKPOINT;
	attr->bp_type = (strchr(letters, 'r') ? HW_BREAKPOINT_R : 0) | (strchr(letters, 'w') ? HW_BREAKPOINT_W : 0) |
			(strchr(letters, 'x') ? HW_BREAKPOINT_X : 0);
	attr->config2 = attr->bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
	REEL_TRY(reel_parse_number(address, UINT64_MAX, &attr->config1));
	return length ? reel_parse_number(length, HW_BREAKPOINT_LEN_8, &attr->config2) : NULL;
}

/** A name without a colon: a generic event, a PMU before its terms, or an event that some PMU names. */
static struct reel_error *parse_named(struct reel_machine *machine, struct parts *parts, struct reel_spec *spec)
{
	if (parts->terms && reel_pmu_exists(machine, parts->head)) {
		REEL_TRY(reel_pmu_select(machine, parts->head, spec));
		return reel_terms_apply(machine, parts->head, REEL_TAKE(parts->terms), spec);
	}
	if (reel_builtin_find(parts->head, &spec->attr))
		return NULL;
	REEL_LOCAL(reel_names) pmus = { 0 };
	const char *pmu;
	REEL_TRY(find_alias(machine, parts->head, &pmus, &pmu));
	if (!pmu)
		return unknown_event(machine, parts->head, &pmus);
	REEL_LOCAL(reel_buffer) terms = { 0 };
	reel_buffer_printf(&terms, "%s,%s", parts->head, parts->terms ? REEL_TAKE(parts->terms) : "");
	REEL_TRY(reel_buffer_check(&terms));
	REEL_TRY(reel_pmu_select(machine, pmu, spec));
	return reel_terms_apply(machine, pmu, reel_buffer_string(&terms), spec);
}

/** Modifiers follow the last colon, unless terms came before them. */
static void take_modifiers(struct parts *parts)
{
	char *first = strchr(parts->head, ':'), *last = strrchr(parts->head, ':');
	if (!last || parts->terms)
		return;
	struct reel_attr unused;
	*last = 0;
	bool is_third_part = first != last && (!is_breakpoint(parts->head) || reel_is_modifiers(last + 1));
	if (is_third_part || reel_is_modifiers(last + 1) || reel_builtin_find(parts->head, &unused))
		parts->modifiers = last + 1;
	else
		*last = ':';
}

/** Appends what the head names, which for a pattern is several events. */
static struct reel_error *parse_head(struct parser parser, struct parts *parts)
{
	bool is_probe = reel_probe_place_length(parts->head);
	if (!is_probe)
		take_modifiers(parts);
	char *colon = strchr(parts->head, ':');
	if (colon && !is_probe && !is_breakpoint(parts->head)) {
		*colon = 0;
		return reel_tracepoints_add(parser.machine, parts->head, colon + 1, parser.specs);
	}
	struct reel_spec *spec;
	REEL_TRY(reel_specs_add(parser.specs, &spec));
	REEL_TRY_ALLOC(spec->name = reel_event_name_of_text(parts->typed));
	if (is_probe)
		return reel_probe_parse(parts->head, &spec->probe);
	return colon ? parse_breakpoint(parts->head, spec) : parse_named(parser.machine, parts, spec);
}

static struct reel_error *parse_event(struct parser parser, const char *typed)
{
	REEL_AUTO_FREE char *copy = strdup(typed);
	REEL_TRY_ALLOC(copy);
	struct parts parts = { .typed = typed };
	size_t first = parser.specs->list.count;
	REEL_TRY(split(copy, &parts));
	REEL_TRY(parse_head(parser, &parts));
	for (size_t i = first; i < parser.specs->list.count; i++) {
		struct reel_spec *spec = parser.specs->list.items[i];
		if (spec->attr.type == PERF_TYPE_TRACEPOINT && !spec->format)
			return reel_error_new(REEL_ERR_USAGE,
					      "give a tracepoint by its name, as in sched:sched_switch");
		REEL_TRY(reel_terms_apply(parser.machine, NULL, parts.terms ? parts.terms : "", spec));
		REEL_TRY(reel_modifiers_apply(parts.modifiers ? parts.modifiers : "", spec));
	}
	return NULL;
}

static struct reel_error *take_event(struct parser parser, const char **text)
{
	*text += strspn(*text, " ");
	size_t length = event_length(*text), trimmed = length;
	while (trimmed && (*text)[trimmed - 1] == ' ')
		trimmed--;
	if (!trimmed)
		return reel_error_new(REEL_ERR_USAGE, "an event is missing %s%s",
				      **text ? "before " : "at the end of the list", *text);
	REEL_AUTO_FREE char *typed = strndup(*text, trimmed);
	REEL_TRY_ALLOC(typed);
	*text += length;
	struct reel_error *error = parse_event(parser, typed);
	return error ? reel_error_context(error, "event '%s'", typed) : NULL;
}

/** "NAME{EVENT,...}:MODIFIERS", where the name and the modifiers are optional. */
static struct reel_error *take_group(struct parser parser, const char **text)
{
	const char *start = *text, *brace = strchr(start, '{');
	size_t first = parser.specs->list.count;
	*text = brace;
	do {
		++*text;
		REEL_TRY(take_event(parser, text));
	} while (**text == ',');
	if (**text != '}')
		return reel_error_new(REEL_ERR_USAGE, "the group '%s' %s", start,
				      **text ? "holds another group" : "lacks its closing '}'");
	*text += (*text)[1] == ':' ? 2 : 1;
	REEL_AUTO_FREE char *modifiers = strndup(*text, strcspn(*text, ", "));
	REEL_TRY_ALLOC(modifiers);
	*text += strlen(modifiers);
	*text += strspn(*text, " ");

	struct reel_spec **specs = parser.specs->list.items + first;
	specs[0]->members = parser.specs->list.count - first - 1;
	REEL_TRY_ALLOC(specs[0]->group = strndup(start, brace - start));
	for (size_t i = 0; i <= specs[0]->members; i++) {
		specs[i]->is_member = i > 0;
		REEL_TRY(reel_modifiers_apply(modifiers, specs[i]));
	}
	return NULL;
}

struct reel_error *reel_specs_parse(struct reel_specs *specs, struct reel_machine *machine, const char *text)
{
	const struct parser parser = { specs, machine };
	for (;; text++) {
		text += strspn(text, " ");
		REEL_TRY(text[strcspn(text, "{,:/")] == '{' ? take_group(parser, &text) : take_event(parser, &text));
		if (!*text)
			return NULL;
		if (*text != ',')
			return reel_error_new(REEL_ERR_USAGE, "expected a comma before '%s'", text);
	}
}
