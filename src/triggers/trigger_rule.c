#include "triggers/trigger_rule.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "format/span_payload.h"

#define BLANKS " \t\r\n"
#define MIN_OVER REEL_MS(100)
#define MAX_OVER REEL_SECONDS(86400)
#define DEFAULT_PRESSURE_OVER REEL_SECONDS(2)

struct scanner {
	const char *text;
	size_t at;
	char token[1024]; // The latest one.
};

static const char *rest_of(struct scanner *scanner)
{
	scanner->at += strspn(scanner->text + scanner->at, BLANKS);
	return scanner->text + scanner->at;
}

/** Takes a sign, or a whole word. */
static bool accept(struct scanner *scanner, const char *word)
{
	const char *rest = rest_of(scanner);
	size_t length = strlen(word);
	if (strncasecmp(rest, word, length) != 0 ||
	    (isalpha((unsigned char)*word) && !strchr(BLANKS "(),", rest[length])))
		return false;
	scanner->at += length;
	return true;
}

static struct reel_error *expected(struct scanner *scanner, const char *what)
{
	const char *rest = rest_of(scanner);
	if (!*rest)
		return reel_error_new(REEL_ERR_USAGE, "expected %s at the end", what);
	return reel_error_new(REEL_ERR_USAGE, "expected %s at '%s'", what, rest);
}

static struct reel_error *require(struct scanner *scanner, const char *sign, const char *what)
{
	return accept(scanner, sign) ? NULL : expected(scanner, what);
}

static struct reel_error *take_token(struct scanner *scanner, const char *stops, const char *what)
{
	const char *rest = rest_of(scanner);
	size_t length = strcspn(rest, stops);
	while (length && strchr(BLANKS, rest[length - 1]))
		length--;
	if (!length || length >= sizeof scanner->token)
		return expected(scanner, what);
	memcpy(scanner->token, rest, length);
	scanner->token[length] = '\0';
	scanner->at += length;
	return NULL;
}

static struct reel_error *take_copy(struct scanner *scanner, const char *stops, const char *what, char **copy)
{
	REEL_TRY(take_token(scanner, stops, what));
	REEL_TRY_ALLOC(*copy = strdup(scanner->token));
	return NULL;
}

static struct reel_error *take_duration(struct scanner *scanner, uint64_t *ns)
{
	REEL_TRY(take_token(scanner, BLANKS, "a duration such as 150ms"));
	// "150 ms", as durations are printed.
	const char *unit = rest_of(scanner);
	size_t used = strlen(scanner->token), length = strcspn(unit, BLANKS);
	if (isdigit((unsigned char)scanner->token[used - 1]) && length && strchr("smh", unit[length - 1]) &&
	    used + length < sizeof scanner->token) {
		memcpy(scanner->token + used, unit, length);
		scanner->token[used + length] = '\0';
		scanner->at += length;
	}
	return reel_parse_duration(scanner->token, 0, ns);
}

static struct reel_error *parse_condition(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	if (!accept(scanner, "if") && !accept(scanner, "where"))
		return NULL;
	return reel_expr_parse_prefix(scanner->text, &scanner->at, &rule->condition);
}

static struct reel_error *parse_over(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	if (accept(scanner, "over") || accept(scanner, "for"))
		REEL_TRY(take_duration(scanner, &rule->over));
	if (rule->over < MIN_OVER || rule->over > MAX_OVER)
		return reel_error_new(REEL_ERR_USAGE, "an average must be over 100ms to 1d");
	return NULL;
}

static struct reel_error *parse_per(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->per = REEL_SECONDS(1);
	if (!accept(scanner, "/") || accept(scanner, "s") || accept(scanner, "sec"))
		return NULL;
	if (accept(scanner, "m") || accept(scanner, "min"))
		rule->per = REEL_SECONDS(60);
	else if (accept(scanner, "h"))
		rule->per = REEL_SECONDS(3600);
	else
		return expected(scanner, "s, m or h");
	return NULL;
}

static struct reel_error *parse_rate_limit(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_RATE;
	rule->is_below = accept(scanner, "<");
	if (!rule->is_below)
		REEL_TRY(require(scanner, ">", "'>' or '<' and a rate such as 1000/s"));
	REEL_TRY(take_token(scanner, BLANKS "/", "a rate such as 1000/s"));
	REEL_TRY(reel_parse_number(scanner->token, UINT64_MAX, &rule->threshold));
	if (rule->is_below && !rule->threshold)
		return reel_error_new(REEL_ERR_USAGE, "no rate is below 0; for silence, write '< 1/s'");
	REEL_TRY(parse_per(scanner, rule));
	rule->over = rule->per;
	return parse_over(scanner, rule);
}

static struct reel_error *parse_rate(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	REEL_TRY(require(scanner, "(", "'(' and an event"));
	REEL_TRY(take_copy(scanner, BLANKS ")", "an event", &rule->subject));
	REEL_TRY(parse_condition(scanner, rule));
	REEL_TRY(require(scanner, ")", "'if' or ')'"));
	return parse_rate_limit(scanner, rule);
}

static struct reel_error *parse_share(struct scanner *scanner, uint64_t *ppm)
{
	const char *text = rest_of(scanner);
	char *end;
	double percent = strtod(text, &end);
	end += strspn(end, BLANKS);
	if (!isdigit((unsigned char)*text) || *end != '%' || percent >= 100)
		return expected(scanner, "a share below 100%, such as 20%");
	scanner->at += (size_t)(end + 1 - text);
	*ppm = (uint64_t)(percent / 100 * (double)REEL_PPM);
	return NULL;
}

static struct reel_error *parse_pressure(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_PRESSURE;
	REEL_TRY(require(scanner, "(", "'(' and cpu, memory or io"));
	const char *resource = accept(scanner, "cpu")	 ? "cpu" :
			       accept(scanner, "memory") ? "memory" :
			       accept(scanner, "io")	 ? "io" :
							   NULL;
	if (!resource)
		return expected(scanner, "cpu, memory or io");
	REEL_TRY_ALLOC(rule->subject = strdup(resource));
	rule->is_full = !accept(scanner, "some") && accept(scanner, "full");
	if (accept(scanner, ","))
		REEL_TRY(take_copy(scanner, ")", "a cgroup", &rule->cgroup));
	REEL_TRY(require(scanner, ")", "'some', 'full', ', CGROUP' or ')'"));
	REEL_TRY(require(scanner, ">", "'>' and a share such as 20%"));
	REEL_TRY(parse_share(scanner, &rule->threshold));
	rule->over = DEFAULT_PRESSURE_OVER;
	return parse_over(scanner, rule);
}

static struct reel_error *parse_exit(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_EXIT;
	if (!accept(scanner, "("))
		return NULL;
	REEL_TRY(take_copy(scanner, ")", "a pid or a process's name", &rule->subject));
	return require(scanner, ")", "')'");
}

static struct reel_error *parse_span_limit(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_SPAN;
	size_t prefix = strlen(REEL_SPAN_PREFIX);
	if (!strncmp(rule->subject, REEL_SPAN_PREFIX, prefix))
		memmove(rule->subject, rule->subject + prefix, strlen(rule->subject) - prefix + 1);
	bool is_inclusive = accept(scanner, ">=") || !accept(scanner, ">");
	REEL_TRY(take_duration(scanner, &rule->threshold));
	rule->threshold = reel_sub_saturating(rule->threshold, is_inclusive);
	return parse_condition(scanner, rule);
}

static struct reel_error *parse_event_or_span(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	rule->kind = REEL_FACT_EVENT;
	REEL_TRY(take_copy(scanner, BLANKS "<>", "an event, a span, rate(), pressure(), exit, signal or control",
			   &rule->subject));
	const char *rest = rest_of(scanner);
	if (*rest != '>' && *rest != '<')
		return parse_condition(scanner, rule);
	// "EVENT > 1000/s" is short for a rate.
	const char *limit = rest + strspn(rest, BLANKS "<>=");
	if (*rest == '<' || limit[strspn(limit, "0123456789")] == '/')
		return parse_rate_limit(scanner, rule);
	return parse_span_limit(scanner, rule);
}

static struct reel_error *parse(struct scanner *scanner, struct reel_trigger_rule *rule)
{
	if (accept(scanner, "signal") || accept(scanner, "SIGUSR2"))
		rule->kind = REEL_FACT_SIGNAL;
	else if (accept(scanner, "control"))
		rule->kind = REEL_FACT_CONTROL;
	else if (accept(scanner, "exit"))
		REEL_TRY(parse_exit(scanner, rule));
	else if (accept(scanner, "rate"))
		REEL_TRY(parse_rate(scanner, rule));
	else if (accept(scanner, "pressure") || accept(scanner, "psi"))
		REEL_TRY(parse_pressure(scanner, rule));
	else
		REEL_TRY(parse_event_or_span(scanner, rule));
	if (*rest_of(scanner))
		return expected(scanner, rule->kind == REEL_FACT_EVENT && !rule->condition ?
						 "'if CONDITION' or '> DURATION'" :
						 "the end of the rule");
	return NULL;
}

struct reel_error *reel_trigger_rule_parse(const char *text, struct reel_trigger_rule *rule)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	*rule = (struct reel_trigger_rule){ .text = strndup(text, length) };
	REEL_TRY_ALLOC(rule->text);
	struct reel_error *error = parse(&(struct scanner){ .text = rule->text }, rule);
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
	if (pattern_means(rule->subject, name))
		return true;
	REEL_AUTO_FREE char *list = strdup(rule->subject);
	char *rest;
	for (char *pattern = list ? strtok_r(list, ",", &rest) : NULL; pattern; pattern = strtok_r(NULL, ",", &rest))
		if (pattern_means(pattern, name))
			return true;
	return false;
}
