#include <inttypes.h>

#include "control/control_message.h"
#include "support/check.h"
#include "triggers/trigger_limits.h"
#include "triggers/trigger_meter.h"
#include "triggers/trigger_rule.h"

static void check_rule(const char *text, const char *meaning)
{
	REEL_LOCAL(reel_trigger_rule) rule = { 0 };
	assert_ok(reel_trigger_rule_parse(text, &rule));
	REEL_LOCAL(reel_buffer) out = { 0 };
	reel_buffer_printf(&out, "%s %s", reel_fact_kind_name(rule.kind), rule.subject ? rule.subject : "-");
	if (rule.threshold)
		reel_buffer_printf(&out, " %c%" PRIu64, rule.is_below ? '<' : '>', rule.threshold);
	if (rule.per)
		reel_buffer_printf(&out, " per %" PRIu64, rule.per / REEL_MS(1));
	if (rule.over)
		reel_buffer_printf(&out, " over %" PRIu64, rule.over / REEL_MS(1));
	if (rule.condition)
		reel_buffer_printf(&out, " [%s]", reel_expr_text(rule.condition));
	if (rule.cgroup)
		reel_buffer_printf(&out, " in %s", rule.cgroup);
	reel_buffer_text(&out, rule.is_full ? " full" : "");
	assert_string_equal(reel_buffer_string(&out), meaning);
}

static void rules_mean_what_they_say(void **state)
{
	(void)state;
	check_rule("req > 150ms", "span req >150000000");
	check_rule(" span:req>=2 us if @comm == \"db\" ", "span req >1999 [@comm == \"db\"]");
	check_rule("signal:signal_deliver", "event signal:signal_deliver");
	check_rule("exits > 1s", "span exits >1000000000");
	check_rule("syscalls:sys_exit_read if ret < 0", "event syscalls:sys_exit_read [ret < 0]");
	check_rule("rate(a:b if (x > 1)) > 50/s over 200ms", "rate a:b >50 per 1000 over 200 [(x > 1)]");
	check_rule("rate(a:b) < 3/min", "rate a:b <3 per 60000 over 60000");
	check_rule("a:b > 1000/s", "rate a:b >1000 per 1000 over 1000");
	check_rule("pressure(cpu) > 12.5%", "pressure cpu >125000 over 2000");
	check_rule("pressure(io full, a.slice/b c) > 1% over 1m", "pressure io >10000 over 60000 in a.slice/b c full");
	check_rule("exit", "exit -");
	check_rule("exit( my server )", "exit my server");
	check_rule("SIGUSR2", "signal -");
	check_rule("control", "control -");
}

static void a_bad_rule_says_what_was_expected(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "", "expected an event" },
		{ "req > 150", "trigger 'req > 150'" },
		{ "req 150ms", "expected 'if CONDITION' or '> DURATION' at '150ms'" },
		{ "req > 1s soon", "expected the end of the rule at 'soon'" },
		{ "rate(a:b)", "expected '>' or '<'" },
		{ "rate(a:b) < 0", "no rate is below 0" },
		{ "rate(a:b) > 5 over 1ms", "100ms" },
		{ "pressure(disk) > 1%", "cpu, memory or io" },
		{ "pressure(io) > 20", "such as 20%" },
		{ "pressure(io) > nan%", "such as 20%" },
		{ "exit(", "a pid or" },
	};
	for (size_t i = 0; i < REEL_COUNT(cases); i++) {
		REEL_LOCAL(reel_trigger_rule) rule = { 0 };
		assert_fails(reel_trigger_rule_parse(cases[i][0], &rule), cases[i][1]);
	}
}

static void any_run_of_words_is_a_rule_or_a_usage_error(void **state)
{
	(void)state;
	static const char *const words[] = {
		"rate", "pressure", "exit", "(", ")", "cpu", ",",  ">",	  "<",	  "=",
		"5",	"%",	    "/",    "s", " ", " ",   "if", "a:b", "over", "span:"
	};
	uint64_t seed = 2, accepted = 0;
	for (int round = 0; round < 20000; round++) {
		REEL_LOCAL(reel_buffer) text = { 0 };
		for (uint64_t left = reel_random(&seed, 10); left; left--)
			reel_buffer_text(&text, words[reel_random(&seed, REEL_COUNT(words))]);
		REEL_LOCAL(reel_trigger_rule) rule = { 0 };
		REEL_AUTO(reel_error) error = reel_trigger_rule_parse(reel_buffer_string(&text), &rule);
		accepted += !error;
		assert_true(!error || error->code == REEL_ERR_USAGE);
	}
	assert_in_range(accepted, 1, 19999);
}

static void a_rule_means_its_events_and_no_others(void **state)
{
	(void)state;
	REEL_LOCAL(reel_trigger_rule) rule = { 0 };
	assert_ok(reel_trigger_rule_for_events("cycles,sched:sched_wak*,uprobe:./a:f", &rule));
	assert_true(reel_trigger_rule_means_event(&rule, "cycles:u"));
	assert_true(reel_trigger_rule_means_event(&rule, "sched:sched_waking"));
	assert_true(reel_trigger_rule_means_event(&rule, "uprobe:./a:f"));
	assert_false(reel_trigger_rule_means_event(&rule, "uprobe:./a:free"));
	assert_false(reel_trigger_rule_means_event(&rule, "sched:sched_switch"));
}

static void limits_match_a_naive_model(void **state)
{
	(void)state;
	enum { FIRINGS = 2000 };
	uint64_t seed = 3, verdicts[3] = { 0 };
	for (int round = 0; round < 20; round++) {
		REEL_LOCAL(reel_hourly_cap) cap = { .limit = reel_random(&seed, 20) };
		struct reel_cooldown cooldown = { .length = REEL_SECONDS(reel_random(&seed, 200)) };
		uint64_t taken[FIRINGS], count = 0, time = 1;
		for (int i = 0; i < FIRINGS; i++, time += REEL_SECONDS(reel_random(&seed, 100))) {
			uint64_t recent = 0;
			for (uint64_t k = 0; k < count; k++)
				recent += time - taken[k] < REEL_HOUR;
			enum reel_firing_decision truth = count && time - taken[count - 1] < cooldown.length ?
								  REEL_COOLING_DOWN :
							  cap.limit && recent >= cap.limit ? REEL_CAPPED :
											     REEL_ADMITTED;
			assert_int_equal(reel_limits_admit(&cooldown, &cap, time), truth);
			verdicts[truth]++;
			if (truth == REEL_ADMITTED)
				taken[count++] = time;
		}
	}
	assert_true(verdicts[REEL_ADMITTED] && verdicts[REEL_COOLING_DOWN] && verdicts[REEL_CAPPED]);
}

static void a_meter_gives_the_growth_of_exactly_its_stretch(void **state)
{
	(void)state;
	enum { READINGS = 200, STEP = 50 };
	uint64_t seed = 4, totals[READINGS] = { 0 };
	struct reel_meter meter;
	reel_meter_start(&meter, (uint64_t)REEL_METER_STEPS * STEP, 1000, 0);
	for (size_t i = 1; i < READINGS; i++) {
		totals[i] = totals[i - 1] + reel_random(&seed, 100);
		size_t back = REEL_MIN(i, (size_t)REEL_METER_STEPS);
		struct reel_meter_reading growth = reel_meter_read(&meter, meter.due, totals[i]);
		assert_int_equal(growth.total, totals[i] - totals[i - back]);
		assert_int_equal(growth.time, back * STEP);
	}
}

static void any_text_survives_a_control_message(void **state)
{
	(void)state;
	uint64_t seed = 5;
	for (int round = 0; round < 500; round++) {
		char text[40] = "";
		for (size_t i = reel_random(&seed, sizeof text); i--;)
			text[i] = (char)(1 + reel_random(&seed, 255));
		REEL_LOCAL(reel_buffer) line = { 0 };
		reel_message_begin(&line, "mark");
		reel_message_text(&line, "text", text);
		reel_message_number(&line, "n", UINT64_MAX);
		reel_message_end(&line);
		struct reel_message message;
		assert_ok(reel_message_parse((char *)line.data, line.size - 1, &message));
		assert_string_equal(reel_message_get(&message, "text"), text);
		assert_int_equal(reel_message_get_number(&message, "n"), UINT64_MAX);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_mean_what_they_say),
		cmocka_unit_test(a_bad_rule_says_what_was_expected),
		cmocka_unit_test(any_run_of_words_is_a_rule_or_a_usage_error),
		cmocka_unit_test(a_rule_means_its_events_and_no_others),
		cmocka_unit_test(limits_match_a_naive_model),
		cmocka_unit_test(a_meter_gives_the_growth_of_exactly_its_stretch),
		cmocka_unit_test(any_text_survives_a_control_message),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
