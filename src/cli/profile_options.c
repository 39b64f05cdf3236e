#include "cli/profile_options.h"

#include "analysis/code_filter.h"
#include "spans/span_definition.h"

struct reel_error *reel_option_percent(void *field, const char *value)
{
	char *end;
	double percent = *(double *)field = strtod(value, &end);
	if (end > value && !end[*end == '%'] && percent >= 0 && percent <= 100)
		return NULL;
	return reel_error_new(REEL_ERR_USAGE, "'%s' is not a percentage from 0 to 100", value);
}

struct reel_error *reel_option_names(void *field, const char *value)
{
	return reel_code_filter_add(field, value);
}

struct reel_error *reel_option_separator(void *field, const char *value)
{
	if (!*value || *value == '.')
		return reel_error_new(REEL_ERR_USAGE,
				      "give a separator other than a dot, which replaces it within names");
	return reel_option_string(field, value);
}

/* Whether --span names the event's span. The recording may hold others. */
static bool is_named_span(const struct reel_reading *reading, const struct reel_event *event)
{
	REEL_EACH(definition, &reading->spans) {
		const char *name;
		size_t length = reel_span_definition_name(*definition, &name);
		if (reel_span_role(event) && strlen(reel_span_name(event)) == length &&
		    !memcmp(reel_span_name(event), name, length))
			return true;
	}
	return false;
}

struct reel_error *reel_reading_summed_kinds(const struct reel_reading *reading, bool **kinds)
{
	if (!reading->spans.count || reading->selection.event)
		return NULL;
	REEL_TRY_ALLOC(*kinds = calloc(reading->recording->kinds.count + 1, sizeof **kinds));
	REEL_EACH(event, &reading->recording->kinds)
		(*kinds)[(*event)->kind] = is_named_span(reading, *event);
	return NULL;
}
