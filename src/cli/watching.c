#include "cli/watching.h"

#include "cli/console.h"
#include "control/control_perf.h"
#include "os/shell.h"

#define FIELD(name) offsetof(struct reel_watching, name)

const struct reel_option reel_watching_options[] = {
	{ 0, "trigger", "RULE", reel_option_list, FIELD(triggers_typed),
	  "save a snapshot when RULE is met; repeatable" },
	{ 0, "switch-output-event", "EVENT", reel_option_list, FIELD(switch_events),
	  "a snapshot or a new file at each EVENT, by default with no cooldown or cap" },
	{ 0, "after", "TIME", reel_option_duration, FIELD(firing.after),
	  "let a snapshot go on this long past its trigger" },
	{ 0, "max-wait", "TIME", reel_option_duration, FIELD(firing.max_wait),
	  "how long a snapshot waits for slow spans to end (default: 5s; 0 with --after)" },
	{ 0, "cooldown", "TIME", reel_option_duration, FIELD(firing.cooldown),
	  "the least time between two snapshots of one rule (default: 10s)" },
	{ 0, "max-per-hour", "COUNT", reel_option_u64, FIELD(firing.per_hour),
	  "the most snapshots that rules take in an hour (default: 60; 0: any number)" },
	{ 0, "on-snapshot", "CMD", reel_option_string, FIELD(firing.on_snapshot),
	  "run CMD with each snapshot's path, and its cause in $PERFREEL_TRIGGER*" },
	{ 0, "socket", "PATH", reel_option_string, FIELD(socket),
	  "listen for 'perfreel ctl --socket PATH' (default: where plain 'perfreel ctl' looks)" },
	{ 0, "socket-group", "GROUP", reel_option_string, FIELD(group_name), "let this group use the socket too" },
	{ 0, "no-socket", NULL, reel_option_flag, FIELD(no_socket),
	  "do not listen, as a window, rotation or trigger does" },
	{ 0, "control", "fifo:CTL[,ACK]", reel_option_string, FIELD(perf_control),
	  "take perf's commands; also fd:CTL[,ACK]" },
	{ 0 },
};

/* Preparing */

static bool defines(const char *definition, const char *name)
{
	const char *start;
	size_t length = reel_span_definition_name(definition, &start);
	return length == strlen(name) && !memcmp(start, name, length);
}

static struct reel_error *need_span(const struct reel_trigger_rule *rule, struct reel_words_list *spans,
				    uint64_t min_duration)
{
	if (rule->threshold < min_duration)
		return reel_error_new(REEL_ERR_USAGE, "--min-duration would leave out the spans that fire it");
	REEL_EACH(definition, spans)
		if (defines(*definition, rule->subject))
			return NULL;
	REEL_LOCAL(reel_span_needs) needs = { 0 };
	REEL_AUTO(reel_error) not_built_in = reel_spans_needs((const char *const[]){ rule->subject }, 1, true, &needs);
	if (not_built_in)
		return reel_error_new(
			REEL_ERR_USAGE,
			"there is no span '%s'; define it with --span, or for an event, write 'EVENT if FIELD > N'",
			rule->subject);
	return reel_option_list(spans, rule->subject);
}

static struct reel_error *add_rules(struct reel_watching *watching, const struct reel_words_list *texts,
				    struct reel_error *(*parse)(const char *, struct reel_trigger_rule *))
{
	REEL_EACH(text, texts) {
		REEL_TRY_ALLOC(reel_vec_resize(&watching->rules, watching->rules.count + 1));
		const struct reel_trigger_rule *rule = reel_vec_last(&watching->rules);
		REEL_TRY(parse(*text, reel_vec_last(&watching->rules)));
		for (const struct reel_trigger_rule *earlier = watching->rules.items; earlier < rule; earlier++)
			if (!strcmp(earlier->text, rule->text))
				return reel_error_new(REEL_ERR_USAGE, "the trigger '%s' is given twice", rule->text);
	}
	return NULL;
}

struct reel_error *reel_watching_prepare(struct reel_watching *watching, struct reel_words_list *spans,
					 uint64_t min_duration)
{
	REEL_TRY(add_rules(watching, &watching->triggers_typed, reel_trigger_rule_parse));
	REEL_TRY(add_rules(watching, &watching->switch_events, reel_trigger_rule_for_events));
	REEL_EACH(rule, &watching->rules) {
		struct reel_error *error = rule->kind == REEL_FACT_SPAN ? need_span(rule, spans, min_duration) : NULL;
		if (error)
			return reel_error_context(error, "trigger '%s'", rule->text);
	}
	if (watching->no_socket && (watching->socket || watching->group_name))
		return reel_error_new(REEL_ERR_USAGE, "--no-socket contradicts --socket and --socket-group");
	if (watching->firing.on_snapshot)
		REEL_TRY(reel_shell_check("--on-snapshot", watching->firing.on_snapshot));
	if (watching->perf_control)
		REEL_TRY(reel_perf_control_check(watching->perf_control));
	watching->group = REEL_NO_GROUP;
	return watching->group_name ? reel_socket_parse_group(watching->group_name, &watching->group) : NULL;
}

const char *reel_watching_next_event(const struct reel_watching *watching, size_t *position)
{
	while (*position < watching->rules.count) {
		const struct reel_trigger_rule *rule = &watching->rules.items[(*position)++];
		if (reel_trigger_rule_needs_event(rule))
			return rule->subject;
	}
	return NULL;
}

/* Running */

struct reel_error *reel_watching_attach(struct reel_watching *watching, const struct reel_trigger_scope *scope)
{
	const struct reel_recorder_settings *settings = scope->settings;
	bool is_asked_for = watching->socket || watching->group_name;
	bool is_long_lived = settings->window || settings->switch_size || settings->switch_time ||
			     settings->timestamp_names || watching->rules.count;
	bool listens = is_asked_for || (is_long_lived && !watching->no_socket);
	watching->firing.is_plain = !is_asked_for && !watching->rules.count && !watching->perf_control &&
				    !watching->firing.on_snapshot && watching->firing.after == REEL_UNSET;
	if (!listens && watching->firing.is_plain)
		return NULL;

	watching->firing.prepare = watching->report ? reel_record_report_write : NULL;
	watching->firing.prepare_context = watching->report;
	REEL_TRY(reel_triggers_new(watching->rules.items, watching->rules.count, scope, &watching->firing,
				   &watching->triggers));
	struct reel_control_options options = {
		.recorder = scope->recorder,
		.settings = settings,
		.triggers = watching->triggers,
		.perf_control = watching->perf_control,
		.last_summary = watching->report ? reel_record_report_summary : NULL,
		.summary_context = watching->report,
	};
	REEL_TRY(reel_control_new(&options, &watching->control));
	REEL_AUTO(reel_error) error =
		listens ? reel_control_listen(watching->control, watching->socket, watching->group) : NULL;
	if (!error || is_asked_for)
		return REEL_TAKE(error);
	reel_note(reel_console(), "'perfreel ctl' cannot reach this recorder unless it has --socket: %s",
		  error->message);
	return NULL;
}

static void tell_held_back(const struct reel_gate *gate, uint64_t count, const char *reason)
{
	if (count)
		reel_note(reel_console(), "trigger '%s' fired %s times; %s held back by %s", gate->rule,
			  reel_format_count(gate->fired).text, reel_format_count(count).text, reason);
}

void reel_watching_finish(const struct reel_watching *watching)
{
	const struct reel_gate *gate;
	for (size_t at = 0; watching->triggers && (gate = reel_triggers_next(watching->triggers, &at));) {
		tell_held_back(gate, gate->cooled, "--cooldown");
		tell_held_back(gate, gate->capped, "--max-per-hour");
		tell_held_back(gate, gate->backlogged, "snapshots that were still to be written");
	}
}

void reel_watching_release(struct reel_watching *watching)
{
	reel_triggers_free(REEL_TAKE(watching->triggers));
	reel_control_free(REEL_TAKE(watching->control));
	REEL_EACH(rule, &watching->rules)
		reel_trigger_rule_release(rule);
	reel_vec_release(&watching->rules);
	reel_vec_release(&watching->triggers_typed);
	reel_vec_release(&watching->switch_events);
}
