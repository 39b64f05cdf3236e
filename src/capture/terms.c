#include "capture/terms.h"

#include "base/suggest.h"
#include "capture/builtin.h"
#include "capture/pmu.h"

#define MODIFIER_LETTERS "ukhIGHpPSDeW"
#define MAX_PRECISION 3

struct term {
	const char *name, *value; // The value is NULL if there is no "=".
};

struct term_reader {
	const struct reel_machine *machine; // All borrowed.
	const char *pmu;
	struct reel_spec *spec;
	const char *given; // The user's whole list.
	bool in_alias;
};

enum general_term {
	NAME,
	PERIOD,
	FREQ,
	CALL_GRAPH,
	STACK_SIZE,
	MAX_STACK,
	OVERWRITE,
	NO_OVERWRITE,
	INHERIT,
	NO_INHERIT
};

static const char *const general_terms[] = { "name",	  "period",    "freq",	       "call-graph", "stack-size",
					     "max-stack", "overwrite", "no-overwrite", "inherit",    "no-inherit" };

static struct reel_error *apply_list(struct term_reader reader, const char *terms);

/** Cuts the next term out of *list. A value in quotes may hold commas. */
static struct term take_term(char **list)
{
	char *name = *list + strspn(*list, " "), *end = name + strcspn(name, "=,"), *value = NULL;
	if (*end == '=') {
		*end = 0;
		value = end = end + 1;
		char *closing = *value == '\'' || *value == '"' ? strchr(value + 1, *value) : NULL;
		if (closing) {
			*closing = 0;
			value++;
			end = closing + 1;
		}
		end += strcspn(end, ",");
	}
	*list = end + (*end == ',');
	*end = 0;
	return (struct term){ name, value };
}

static struct reel_error *term_number(struct term term, uint64_t max, uint64_t *value)
{
	*value = 1;
	struct reel_error *error = term.value ? reel_parse_number(term.value, max, value) : NULL;
	return error ? reel_error_context(error, "in the term '%s'", term.name) : NULL;
}

static struct reel_error *apply_general(enum general_term which, struct term term, struct reel_spec *spec)
{
	if (which <= MAX_STACK && (!term.value || !*term.value))
		return reel_error_new(REEL_ERR_USAGE, "the term '%s' needs a value, as in %s=...", term.name,
				      term.name);
	if (which == NAME)
		return reel_spec_rename(spec, "%s", term.value);
	if (which == CALL_GRAPH) {
		uint32_t size = spec->stacks.size;
		REEL_TRY(reel_capture_parse_stacks(term.value, &spec->stacks));
		spec->stacks.size = spec->stacks.size ? spec->stacks.size : size;
		return NULL;
	}
	uint64_t number;
	REEL_TRY(term_number(term, which <= FREQ ? INT64_MAX : UINT16_MAX - 7, &number));
	if (which <= MAX_STACK && !number)
		return reel_error_new(REEL_ERR_USAGE, "the term '%s' must be at least 1", term.name);
	if (which == PERIOD || which == FREQ) {
		spec->attr.sample_period = number;
		reel_attr_set(&spec->attr, REEL_ATTR_FREQ, which == FREQ);
		spec->has_rate = true;
	} else if (which == STACK_SIZE) {
		spec->stacks.size = number;
	} else if (which == MAX_STACK) {
		spec->attr.sample_max_stack = number;
	} else if (which == OVERWRITE || which == NO_OVERWRITE) {
		spec->overwrite = (which == OVERWRITE) == (number != 0);
	} else {
		reel_attr_set(&spec->attr, REEL_ATTR_INHERIT, (which == INHERIT) == (number != 0));
		spec->has_inherit = true;
	}
	return NULL;
}

static struct reel_error *unknown_term(struct term_reader reader, const char *name)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_LOCAL(reel_names) formats = { 0 };
	REEL_LOCAL(reel_names) aliases = { 0 };
	if (reader.pmu) {
		REEL_TRY_ALLOC(
			reel_pseudo_list(&formats, reader.machine->sysfs, REEL_PMU_FOLDER "/%s/format", reader.pmu));
		REEL_TRY_ALLOC(reel_pmu_list_aliases(reader.machine, reader.pmu, &aliases));
	}
	REEL_LOCAL(reel_buffer) known = { 0 };
	REEL_EACH(format, &formats.names) {
		reel_suggestion_offer(&suggestion, *format);
		reel_buffer_printf(&known, "%s, ", *format);
	}
	REEL_EACH(alias, &aliases.names)
		reel_suggestion_offer(&suggestion, *alias);
	for (size_t i = 0; i < REEL_COUNT(general_terms); i++) {
		reel_suggestion_offer(&suggestion, general_terms[i]);
		reel_buffer_printf(&known, "%s, ", general_terms[i]);
	}
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "unknown term '%s'; did you mean '%s'?", name, suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "unknown term '%s'; there are %sand config to config4", name,
			      reel_buffer_string(&known));
}

/** A named event can leave a term open, as "NAME=?". */
static struct reel_error *require_parameter(struct term_reader reader, const char *name)
{
	REEL_AUTO_FREE char *copy = strdup(reader.given);
	REEL_TRY_ALLOC(copy);
	for (char *list = copy; *list;)
		if (!strcmp(take_term(&list).name, name))
			return NULL;
	return reel_error_new(REEL_ERR_USAGE, "it needs a value for the term '%s'", name);
}

/** A bare word between a PMU's slashes: one of its named events, a raw code, or a generic event on that PMU. */
static struct reel_error *apply_event_name(struct term_reader reader, const char *name)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *terms = reel_pmu_alias(reader.machine, reader.pmu, name, &buffer);
	if (terms) {
		reader.in_alias = true;
		return apply_list(reader, terms);
	}
	struct reel_attr generic = { 0 }, *attr = &reader.spec->attr;
	if (!reel_builtin_find(name, &generic) || generic.type == PERF_TYPE_SOFTWARE)
		return unknown_term(reader, name);
	attr->config = generic.config;
	if (generic.type != PERF_TYPE_RAW) {
		attr->config |= reader.spec->pmu_cpus.ranges.count ? (uint64_t)attr->type << 32 : 0;
		attr->type = generic.type;
	}
	return NULL;
}

static struct reel_error *apply_term(struct term_reader reader, struct term term)
{
	if (reader.in_alias && term.value && !strcmp(term.value, "?"))
		return require_parameter(reader, term.name);
	for (size_t i = 0; i < REEL_COUNT(general_terms); i++)
		if (!strcmp(term.name, general_terms[i]))
			return apply_general(i, term, reader.spec);
	uint64_t number, *field = reel_attr_config_field(&reader.spec->attr, term.name);
	if (!field && !reader.pmu)
		return unknown_term(reader, term.name);
	if (field && reel_spec_is_occurrence(reader.spec))
		return reel_error_new(REEL_ERR_USAGE, "the term '%s' would make it another event", term.name);
	REEL_TRY(term_number(term, UINT64_MAX, &number));
	if (field) {
		*field = number;
		return NULL;
	}
	bool known;
	REEL_TRY(reel_pmu_set_term(reader.machine, reader.pmu, term.name, number, &reader.spec->attr, &known));
	if (known)
		return NULL;
	return term.value || reader.in_alias ? unknown_term(reader, term.name) : apply_event_name(reader, term.name);
}

static struct reel_error *apply_list(struct term_reader reader, const char *terms)
{
	REEL_AUTO_FREE char *copy = strdup(terms);
	REEL_TRY_ALLOC(copy);
	for (char *list = copy; *list;)
		REEL_TRY(apply_term(reader, take_term(&list)));
	return NULL;
}

struct reel_error *reel_terms_apply(const struct reel_machine *machine, const char *pmu, const char *terms,
				    struct reel_spec *spec)
{
	return apply_list((struct term_reader){ machine, pmu, spec, terms, false }, terms);
}

bool reel_is_modifiers(const char *text)
{
	return *text && !text[strspn(text, MODIFIER_LETTERS)];
}

/** The letters name what is wanted, and the attr what is not. A group's letters add to an event's own. */
static void include_only(struct reel_attr *attr, const char *letters, const char *choices,
			 const enum reel_attr_flag *flags, bool *chosen)
{
	if (!strpbrk(letters, choices))
		return;
	for (size_t i = 0; choices[i]; i++)
		reel_attr_set(attr, flags[i],
			      !strchr(letters, choices[i]) && (!*chosen || reel_attr_has(attr, flags[i])));
	*chosen = true;
}

struct reel_error *reel_modifiers_apply(const char *letters, struct reel_spec *spec)
{
	static const enum reel_attr_flag levels[] = { REEL_ATTR_EXCLUDE_USER, REEL_ATTR_EXCLUDE_KERNEL,
						      REEL_ATTR_EXCLUDE_HV };
	static const enum reel_attr_flag sides[] = { REEL_ATTR_EXCLUDE_GUEST, REEL_ATTR_EXCLUDE_HOST };
	if (*letters && !reel_is_modifiers(letters))
		return reel_error_new(REEL_ERR_USAGE, "unknown modifier in '%s'; the letters are " MODIFIER_LETTERS,
				      letters);
	struct reel_attr *attr = &spec->attr;
	include_only(attr, letters, "ukh", levels, &spec->has_levels);
	include_only(attr, letters, "GH", sides, &spec->has_guest_choice);
	for (const char *letter = letters; *letter; letter++) {
		if (*letter == 'p' && (attr->flags >> REEL_ATTR_PRECISE_LOW & MAX_PRECISION) == MAX_PRECISION)
			return reel_error_new(REEL_ERR_USAGE, "'p' can be given at most %d times", MAX_PRECISION);
		if (*letter == 'p')
			attr->flags += UINT64_C(1) << REEL_ATTR_PRECISE_LOW;
		else if (*letter == 'I')
			reel_attr_set(attr, REEL_ATTR_EXCLUDE_IDLE, true);
		else if (*letter == 'D' && !spec->is_member)
			reel_attr_set(attr, REEL_ATTR_PINNED, true);
		else if (*letter == 'e' && !spec->is_member)
			reel_attr_set(attr, REEL_ATTR_EXCLUSIVE, true);
		spec->most_precise |= *letter == 'P';
		spec->reads_counters |= *letter == 'S';
	}
	return NULL;
}
