#include "triggers/trigger_rule.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/scanner.h"
#include "format/probe_format.h"
#include "format/span_payload.h"

#define MIN_OVER REEL_MS(100)
#define MAX_OVER REEL_SECONDS(86400)
#define DEFAULT_PRESSURE_OVER REEL_SECONDS(2)

struct parser {
	struct reel_scanner in;
	char token[1024]; // The latest one.
};

/** Takes a sign, or a whole word. */
static bool accept(struct parser *parser, const char *word)
{
	return isalpha((unsigned char)*word) ? reel_scanner_take_word(&parser->in, word, "(),") :
					       reel_scanner_take(&parser->in, word);
}

static struct reel_error *require(struct parser *parser, const char *sign, const char *what)
{
	return accept(parser, sign) ? NULL : reel_scanner_expected(&parser->in, what);
}

static struct reel_error *take_token(struct parser *parser, const char *stops, const char *what)
{
	const char *rest = reel_scanner_rest(&parser->in);
	size_t length = reel_probe_kind_of_text(rest) ? reel_event_text_length(rest, stops) : strcspn(rest, stops);
	while (length && strchr(REEL_BLANKS, rest[length - 1]))
		length--;
	if (!length || length >= sizeof parser->token)
		return reel_scanner_expected(&parser->in, what);
	memcpy(parser->token, rest, length);
	parser->token[length] = '\0';
	parser->in.at += length;
	return NULL;
}

static struct reel_error *take_copy(struct parser *parser, const char *stops, const char *what, char **copy)
{
	REEL_TRY(take_token(parser, stops, what));
	REEL_TRY_ALLOC(*copy = strdup(parser->token));
	return NULL;
}

static struct reel_error *take_duration(struct parser *parser, uint64_t *ns)
{
	REEL_TRY(take_token(parser, REEL_BLANKS, "a duration such as 150ms"));
	// "150 ms", as durations are printed.
	const char *unit = reel_scanner_rest(&parser->in);
	size_t used = strlen(parser->token), length = strcspn(unit, REEL_BLANKS);
	if (isdigit((unsigned char)parser->token[used - 1]) && length && strchr("smh", unit[length - 1]) &&
	    used + length < sizeof parser->token) {
		memcpy(parser->token + used, unit, length);
		parser->token[used + length] = '\0';
		parser->in.at += length;
	}
	return reel_parse_duration(parser->token, 0, ns);
}

static struct reel_error *parse_condition(struct parser *parser, struct reel_trigger_rule *rule)
{
	if (!accept(parser, "if") && !accept(parser, "where"))
		return NULL;
	return reel_expr_parse_prefix(parser->in.text, &parser->in.at, &rule->condition);
}

static struct reel_error *parse_over(struct parser *parser, struct reel_trigger_rule *rule)
{
	if (accept(parser, "over") || accept(parser, "for"))
		REEL_TRY(take_duration(parser, &rule->over));
	if (rule->over < MIN_OVER || rule->over > MAX_OVER)
		return reel_error_new(REEL_ERR_USAGE, "an average must be over 100ms to 1d");
	return NULL;
}

static struct reel_error *parse_per(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->per = REEL_SECONDS(1);
	if (!accept(parser, "/") || accept(parser, "s") || accept(parser, "sec"))
		return NULL;
	if (accept(parser, "m") || accept(parser, "min"))
		rule->per = REEL_SECONDS(60);
	else if (accept(parser, "h"))
		rule->per = REEL_SECONDS(3600);
	else
		return reel_scanner_expected(&parser->in, "s, m or h");
	return NULL;
}

static struct reel_error *parse_rate_limit(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_RATE;
	rule->is_below = accept(parser, "<");
	if (!rule->is_below)
		REEL_TRY(require(parser, ">", "'>' or '<' and a rate such as 1000/s"));
	REEL_TRY(take_token(parser, REEL_BLANKS "/", "a rate such as 1000/s"));
	REEL_TRY(reel_parse_number(parser->token, UINT64_MAX, &rule->threshold));
	if (rule->is_below && !rule->threshold)
		return reel_error_new(REEL_ERR_USAGE, "no rate is below 0; for silence, write '< 1/s'");
	REEL_TRY(parse_per(parser, rule));
	rule->over = rule->per;
	return parse_over(parser, rule);
}

static struct reel_error *parse_rate(struct parser *parser, struct reel_trigger_rule *rule)
{
	REEL_TRY(require(parser, "(", "'(' and an event"));
	REEL_TRY(take_copy(parser, REEL_BLANKS ")", "an event", &rule->subject));
	REEL_TRY(parse_condition(parser, rule));
	REEL_TRY(require(parser, ")", "'if' or ')'"));
	return parse_rate_limit(parser, rule);
}

static struct reel_error *parse_share(struct parser *parser, uint64_t *ppm)
{
	const char *text = reel_scanner_rest(&parser->in);
	char *end;
	double percent = strtod(text, &end);
	end += strspn(end, REEL_BLANKS);
	if (!isdigit((unsigned char)*text) || *end != '%' || percent >= 100)
		return reel_scanner_expected(&parser->in, "a share below 100%, such as 20%");
	parser->in.at += (size_t)(end + 1 - text);
	*ppm = (uint64_t)(percent / 100 * (double)REEL_PPM);
	return NULL;
}

static struct reel_error *parse_pressure(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_PRESSURE;
	REEL_TRY(require(parser, "(", "'(' and cpu, memory or io"));
	const char *resource = accept(parser, "cpu")	? "cpu" :
			       accept(parser, "memory") ? "memory" :
			       accept(parser, "io")	? "io" :
							  NULL;
	if (!resource)
		return reel_scanner_expected(&parser->in, "cpu, memory or io");
	REEL_TRY_ALLOC(rule->subject = strdup(resource));
	rule->is_full = !accept(parser, "some") && accept(parser, "full");
	if (accept(parser, ","))
		REEL_TRY(take_copy(parser, ")", "a cgroup", &rule->cgroup));
	REEL_TRY(require(parser, ")", "'some', 'full', ', CGROUP' or ')'"));
	REEL_TRY(require(parser, ">", "'>' and a share such as 20%"));
	REEL_TRY(parse_share(parser, &rule->threshold));
	rule->over = DEFAULT_PRESSURE_OVER;
	return parse_over(parser, rule);
}

static struct reel_error *parse_exit(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_EXIT;
	if (!accept(parser, "("))
		return NULL;
	REEL_TRY(take_copy(parser, ")", "a pid or a process's name", &rule->subject));
	return require(parser, ")", "')'");
}

static struct reel_error *parse_span_limit(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_SPAN;
	size_t prefix = strlen(REEL_SPAN_PREFIX);
	if (!strncmp(rule->subject, REEL_SPAN_PREFIX, prefix))
		memmove(rule->subject, rule->subject + prefix, strlen(rule->subject) - prefix + 1);
	bool is_inclusive = accept(parser, ">=") || !accept(parser, ">");
	REEL_TRY(take_duration(parser, &rule->threshold));
	rule->threshold = reel_sub_saturating(rule->threshold, is_inclusive);
	return parse_condition(parser, rule);
}

static struct reel_error *parse_event_or_span(struct parser *parser, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_EVENT;
	REEL_TRY(take_copy(parser, REEL_BLANKS "<>", "an event, a span, rate(), pressure(), exit, signal or control",
			   &rule->subject));
	const char *rest = reel_scanner_rest(&parser->in);
	if (*rest != '>' && *rest != '<')
		return parse_condition(parser, rule);
	// "EVENT > 1000/s" is short for a rate.
	const char *limit = rest + strspn(rest, REEL_BLANKS "<>=");
	if (*rest == '<' || limit[strspn(limit, REEL_DIGITS)] == '/')
		return parse_rate_limit(parser, rule);
	return parse_span_limit(parser, rule);
}

static struct reel_error *parse(struct parser *parser, struct reel_trigger_rule *rule)
{
	if (accept(parser, "signal") || accept(parser, "SIGUSR2"))
		rule->kind = REEL_FACT_SIGNAL;
	else if (accept(parser, "control"))
		rule->kind = REEL_FACT_CONTROL;
	else if (accept(parser, "exit"))
		REEL_TRY(parse_exit(parser, rule));
	else if (accept(parser, "rate"))
		REEL_TRY(parse_rate(parser, rule));
	else if (accept(parser, "pressure") || accept(parser, "psi"))
		REEL_TRY(parse_pressure(parser, rule));
	else
		REEL_TRY(parse_event_or_span(parser, rule));
	if (*reel_scanner_rest(&parser->in))
		return reel_scanner_expected(&parser->in, rule->kind == REEL_FACT_EVENT && !rule->condition ?
								  "'if CONDITION' or '> DURATION'" :
								  "the end of the rule");
	return NULL;
}

struct reel_error *reel_trigger_rule_parse(const char *text, struct reel_trigger_rule *rule)
{
	text += strspn(text, REEL_BLANKS);
	size_t length = strlen(text);
	while (length && strchr(REEL_BLANKS, text[length - 1]))
		length--;
	*rule = (struct reel_trigger_rule){ .text = strndup(text, length) };
	REEL_TRY_ALLOC(rule->text);
	struct reel_error *error = parse(&(struct parser){ .in = { .text = rule->text, .ignores_case = true } }, rule);
	return error ? reel_error_context(error, "trigger '%s'", rule->text) : NULL;
}

struct reel_error *reel_trigger_rule_for_events(const char *events, struct reel_trigger_rule *rule)
{
	*rule = (struct reel_trigger_rule){
		.kind = REEL_FACT_EVENT, .text = strdup(events), .subject = strdup(events), .is_switch_event = true
	};
	REEL_TRY_ALLOC(rule->text && rule->subject);
	return NULL;
}

void reel_trigger_rule_release(struct reel_trigger_rule *rule)
{
	free(rule->text);
	free(rule->subject);
	free(rule->cgroup);
	reel_expr_free(rule->condition);
	*rule = (struct reel_trigger_rule){ 0 };
}

/** An event may have gained terms or modifiers, as "cycles" does in "cycles/period=9/" and "cycles:u". */
static bool pattern_means(const char *pattern, const char *name)
{
	size_t length = strlen(pattern);
	if (!strncmp(pattern, name, length)) {
		const char *rest = name + length;
		if (!*rest || *rest == '/' || (*rest == ':' && !rest[1 + strspn(rest + 1, "ukhpPGHSDIWe")]))
			return true;
	}
	return !fnmatch(pattern, name, 0);
}

bool reel_trigger_rule_means_event(const struct reel_trigger_rule *rule, const char *name)
{
	REEL_AUTO_FREE char *list = reel_event_name_of_text(rule->subject);
	if (list && pattern_means(list, name))
		return true;
	char *rest;
	for (char *pattern = list ? strtok_r(list, ",", &rest) : NULL; pattern; pattern = strtok_r(NULL, ",", &rest))
		if (pattern_means(pattern, name))
			return true;
	return false;
}

static bool is_root_cgroup(const char *name)
{
	static const char MOUNT[] = "/sys/fs/cgroup";
	name += strncmp(name, MOUNT, strlen(MOUNT)) ? 0 : strlen(MOUNT);
	return !name[strspn(name, "/.")];
}

struct reel_error *reel_trigger_rule_check_cgroups(const struct reel_trigger_rule *rule, const char *cgroups)
{
	if (rule->kind != REEL_FACT_PRESSURE)
		return NULL;
	if (!rule->cgroup && cgroups && strchr(cgroups, ','))
		return reel_error_new(REEL_ERR_USAGE,
				      "several cgroups are recorded; name one, as in pressure(%s, NAME)",
				      rule->subject);
	if (rule->is_full && !strcmp(rule->subject, "cpu") && is_root_cgroup(rule->cgroup ?: cgroups ?: "/"))
		return reel_error_new(REEL_ERR_USAGE,
				      "it would never fire, as the kernel keeps 'cpu full' at 0 for the whole "
				      "system; write pressure(cpu), or pressure(cpu full, CGROUP)");
	return NULL;
}
