/* Threaded test: containers, text and the worker pool. */
#include "base/escape.h"
#include "base/radix.h"
#include "base/ranges.h"
#include "base/table.h"
#include "base/units.h"
#include "os/parallel.h"
#include "support/check.h"

static void table_equals_an_array_under_random_changes(void **state)
{
	(void)state;
	enum { KEYS = 300 };
	uint64_t seed = 1, model[KEYS] = { 0 }, count = 0;
	REEL_LOCAL(reel_table) table = { 0 };
	for (uint64_t step = 1; step < 50000; step++) {
		uint64_t key = reel_random(&seed, KEYS), other = reel_random(&seed, KEYS);
		count -= model[key] != 0;
		if (reel_random(&seed, 2)) {
			assert_int_equal(reel_table_remove(&table, key << 40), model[key] != 0);
			model[key] = 0;
		} else {
			union reel_value *value = reel_table_put(&table, key << 40);
			require(value && value->number == model[key]);
			value->number = model[key] = step;
			count++;
		}
		const union reel_value *found = reel_table_find(&table, other << 40);
		assert_int_equal(found ? found->number : 0, model[other]);
		assert_int_equal(table.count, count);
	}
	for (size_t at = 0; reel_table_next(&table, &at);)
		count--;
	assert_int_equal(count, 0);
}

static void radix_sort_is_stable(void **state)
{
	(void)state;
	static struct reel_pair pairs[3000];
	for (uint64_t trial = 0; trial < 64; trial++) {
		uint64_t seed = trial, mask = reel_random(&seed, 0) >> trial << trial / 2;
		for (size_t i = 0; i < REEL_COUNT(pairs); i++)
			pairs[i] = (struct reel_pair){ reel_random(&seed, 0) & mask, i };
		require(reel_radix_sort(pairs, REEL_COUNT(pairs)));
		for (const struct reel_pair *pair = pairs + 1; pair < pairs + REEL_COUNT(pairs); pair++)
			require(pair[-1].key < pair->key ||
				(pair[-1].key == pair->key && pair[-1].value < pair->value));
	}
}

static void units_are_read_exactly(void **state)
{
	(void)state;
	uint64_t value;
	assert_ok(reel_parse_duration("123456789.123456789", REEL_SECONDS(1), &value));
	assert_int_equal(value, UINT64_C(123456789123456789));
	assert_ok(reel_parse_duration("1.5m", 0, &value));
	assert_int_equal(value, REEL_SECONDS(90));
	assert_ok(reel_parse_size("1.5GiB", &value));
	assert_int_equal(value, REEL_MIB(1536));
	assert_fails(reel_parse_duration("30", 0, &value), "a number and a unit");
	assert_fails(reel_parse_duration("-1s", 0, &value), "not a duration");
	assert_fails(reel_parse_duration("999999999999d", 0, &value), "too long");
	assert_fails(reel_parse_size("64Q", &value), "not a size");
	assert_fails(reel_parse_number("-1", UINT64_MAX, &value), "not a whole number");
	assert_string_equal(reel_format_duration(1500000).text, "1.50 ms");
	assert_string_equal(reel_format_count(1234567).text, "1,234,567");
}

static void lists_of_ranges_are_joined(void **state)
{
	(void)state;
	REEL_LOCAL(reel_ranges) set = { 0 };
	REEL_LOCAL(reel_buffer) text = { 0 };
	assert_ok(reel_ranges_parse(&set, "9, 0-2,12,4-7,3\n", 100));
	reel_ranges_print(&set, &text);
	assert_string_equal(reel_buffer_string(&text), "0-7,9,12");
	assert_true(reel_ranges_has(&set, 9) && !reel_ranges_has(&set, 8));
	assert_fails(reel_ranges_parse(&set, "3-1", 100), "not a list");
}

static void hostile_names_stay_text(void **state)
{
	(void)state;
	const char *name = "\033[2J\n\xc2\x9b\xff\xc3\xa9\"</script>'";
	REEL_LOCAL(reel_buffer) out = { 0 };
	reel_escape_text(&out, name, strlen(name));
	assert_string_equal(reel_buffer_string(&out), "\\x1b[2J\\x0a\\xc2\\x9b\\xff\xc3\xa9\"</script>'");
	out.size = 0;
	reel_escape_json(&out, name, strlen(name));
	assert_string_equal(reel_buffer_string(&out),
			    "\"\\u001b[2J\\u000a\\u009b\\ufffd\xc3\xa9\\\"\\u003c/script>'\"");
	out.size = 0;
	reel_escape_shell(&out, "a'b $c");
	assert_string_equal(reel_buffer_string(&out), "'a'\\''b $c'");
}

struct turns {
	size_t next, failing;
};

static struct reel_error *take_turn(void *context, const struct reel_job *job)
{
	struct turns *turns = context;
	if (job->number == turns->failing)
		return reel_error_new(REEL_ERR_CORRUPT, "the planned failure");
	REEL_TRY(reel_job_enter(job, 0));
	if (turns->next++ != job->number)
		return reel_error_new(REEL_ERR_CORRUPT, "out of turn");
	reel_job_leave(job, 0);
	return NULL;
}

static void gates_keep_order_and_a_failure_releases_the_waiting(void **state)
{
	(void)state;
	struct turns turns = { 0, SIZE_MAX };
	assert_ok(reel_parallel_run(8, 500, take_turn, &turns));
	assert_int_equal(turns.next, 500);
	turns = (struct turns){ 0, 100 };
	assert_fails(reel_parallel_run(8, 500, take_turn, &turns), "the planned failure");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(table_equals_an_array_under_random_changes),
		cmocka_unit_test(radix_sort_is_stable),
		cmocka_unit_test(units_are_read_exactly),
		cmocka_unit_test(lists_of_ranges_are_joined),
		cmocka_unit_test(hostile_names_stay_text),
		cmocka_unit_test(gates_keep_order_and_a_failure_releases_the_waiting),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
