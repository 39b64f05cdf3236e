#include "triggers/triggers.h"

struct reel_triggers {
	struct reel_trigger_scope scope;
	struct reel_firings *firings;	      // Owned.
	REEL_VEC(struct reel_sensor) sensors; // They never move. The last two serve SIGUSR2 and ctl without a rule.
	bool is_plain;
};

static const struct reel_trigger_rule implied_rules[] = {
	{ .kind = REEL_FACT_SIGNAL, .text = "SIGUSR2" },
	{ .kind = REEL_FACT_CONTROL, .text = "control" },
};

static struct reel_error *arm(struct reel_sensor *sensor)
{
	switch (sensor->rule->kind) {
	case REEL_FACT_EVENT:
	case REEL_FACT_RATE:
		return reel_sensor_watch_events(sensor);
	case REEL_FACT_SPAN:
		return reel_sensor_watch_span(sensor);
	case REEL_FACT_EXIT:
		return reel_sensor_watch_exits(sensor);
	case REEL_FACT_PRESSURE:
		return reel_sensor_watch_pressure(sensor);
	default:
		return NULL; // It comes through reel_triggers_request.
	}
}

struct reel_error *reel_triggers_new(const struct reel_trigger_rule *rules, size_t count,
				     const struct reel_trigger_scope *scope, const struct reel_firing_options *options,
				     struct reel_triggers **triggers)
{
	REEL_AUTO(reel_triggers) made = calloc(1, sizeof *made);
	REEL_TRY_ALLOC(made);
	made->scope = *scope;
	made->is_plain = options->is_plain;
	REEL_TRY(reel_facts_declare(reel_recorder_meta(scope->recorder)));
	REEL_TRY(reel_firings_new(scope->recorder, scope->settings, options, &made->firings));
	REEL_TRY_ALLOC(reel_vec_resize(&made->sensors, count + REEL_COUNT(implied_rules)));
	for (size_t i = 0; i < made->sensors.count; i++) {
		const struct reel_trigger_rule *rule = i < count ? &rules[i] : &implied_rules[i - count];
		made->sensors.items[i] = (struct reel_sensor){
			.rule = rule,
			.scope = &made->scope,
			.firings = made->firings,
			.gate = i < count ? reel_firings_gate(made->firings, rule->text, rule->is_switch_event) :
					    (struct reel_gate){ .rule = rule->text },
		};
		struct reel_error *error = arm(&made->sensors.items[i]);
		if (error)
			return reel_error_context(error, "trigger '%s'", rule->text);
	}
	*triggers = REEL_TAKE(made);
	return NULL;
}

void reel_triggers_free(struct reel_triggers *triggers)
{
	if (!triggers)
		return;
	reel_firings_free(triggers->firings);
	REEL_EACH(sensor, &triggers->sensors)
		if (sensor->state)
			sensor->free_state(sensor->state);
	reel_vec_release(&triggers->sensors);
	free(triggers);
}

struct reel_error *reel_triggers_request(struct reel_triggers *triggers, const struct reel_trigger_request *request)
{
	struct reel_sensor *sensor = triggers->sensors.items;
	while (sensor->rule->kind != request->kind)
		sensor++;
	uint64_t now = reel_recorder_now(triggers->scope.recorder);
	struct reel_gate before = sensor->gate;
	if (!reel_sensor_fire(sensor, now))
		return reel_error_new(REEL_ERR_LIMIT, "the snapshot was held back %s",
				      sensor->gate.cooled > before.cooled ? "by --cooldown" :
				      sensor->gate.capped > before.capped ? "by --max-per-hour" :
									    "as too many are still to be written");
	struct reel_firing firing = reel_sensor_firing(sensor, now);
	firing.cause.detail = request->reason;
	firing.is_unstored = triggers->is_plain && request->kind == REEL_FACT_SIGNAL;
	firing.after = request->after;
	firing.done = request->done;
	firing.context = request->context;
	return reel_firings_save(triggers->firings, &sensor->gate, &firing);
}

struct reel_error *reel_triggers_enable(struct reel_triggers *triggers, const char *event, bool on)
{
	uint64_t before = reel_recorder_now(triggers->scope.recorder);
	REEL_TRY(reel_recorder_enable(triggers->scope.recorder, event, on));
	uint64_t after = reel_recorder_now(triggers->scope.recorder);
	REEL_EACH(sensor, &triggers->sensors) {
		bool is_paused = sensor->pause.end == UINT64_MAX;
		// If only one event is turned off, spans that start later still fire: it may not be theirs.
		if (!on && !is_paused)
			sensor->pause = (struct reel_range){ before, event ? after : UINT64_MAX };
		else if (on && is_paused)
			sensor->pause.end = after;
	}
	return NULL;
}

const struct reel_gate *reel_triggers_next(const struct reel_triggers *triggers, size_t *position)
{
	while (*position < triggers->sensors.count) {
		const struct reel_gate *gate = &triggers->sensors.items[(*position)++].gate;
		if (gate->fired || *position + REEL_COUNT(implied_rules) <= triggers->sensors.count)
			return gate;
	}
	return NULL;
}

uint64_t reel_triggers_hook_failures(const struct reel_triggers *triggers)
{
	return reel_firings_hook_failures(triggers->firings);
}
