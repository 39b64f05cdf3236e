#include "format/facts.h"
#include "support/fixture.h"

static const struct reel_fact slow_call = {
	.kind = REEL_FACT_SPAN,
	.unit = REEL_UNIT_NS,
	.time = 77,
	.value = REEL_MS(212),
	.held_back = 3,
	.pid = 70,
	.tid = 71,
	.cpu = 2,
	.is_open = true,
	.text = "req > 150ms",
	.detail = "ser\033ver",
};

static struct reel_record *store(struct reel_fixture *fixture, const struct reel_fact *fact)
{
	assert_ok(reel_facts_declare(fixture->meta));
	require(reel_fact_encode(fixture->meta, fact, &fixture->bytes));
	return reel_fixture_batch(fixture)->records.items;
}

static void a_cause_survives_in_either_byte_order(void **state)
{
	(void)state;
	for (int swap = 0; swap < 2; swap++) {
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(swap);
		struct reel_fact fact;
		require(reel_fact_decode(store(&fixture, &slow_call), &fact));
		assert_int_equal(fact.time, 77);
		assert_int_equal(fact.cpu, 2);
		REEL_LOCAL(reel_buffer) line = { 0 };
		reel_fact_print(&fact, &line);
		assert_string_equal(reel_buffer_string(&line),
				    "req > 150ms: 212 ms and still open, thread 71 (ser\\x1bver), after 3 held back");
	}
}

static void the_payload_has_the_bytes_of_version_1(void **state)
{
	(void)state;
	static const uint8_t stored[] = "\1\0\x18\0\2\0\3\1"
					"\x00\xdd\xa2\x0c\0\0\0\0"
					"\3\0\0\0\0\0\0\0"
					"req > 150ms\0ser\033ver";
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(true);
	struct reel_bytes raw = reel_sample_raw(store(&fixture, &slow_call));
	require(raw.size >= sizeof stored);
	assert_memory_equal(raw.data, stored, sizeof stored);
}

static void a_long_mark_is_cut_between_characters(void **state)
{
	(void)state;
	REEL_LOCAL(reel_buffer) text = { 0 };
	while (text.size < 2 * (size_t)REEL_FACT_MAX_TEXT)
		reel_buffer_text(&text, "\u20ac");
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	struct reel_fact fact = { .kind = REEL_FACT_MARK, .time = 1, .text = reel_buffer_string(&text) };
	const struct reel_record *record = store(&fixture, &fact);
	assert_string_equal(record->event->name, REEL_MARK_EVENT);
	require(reel_fact_decode(record, &fact));
	assert_int_equal(strlen(fact.text), REEL_FACT_MAX_TEXT / 3 * 3);
}

static void damage_never_leads_outside_the_record(void **state)
{
	(void)state;
	uint64_t seed = 1, refused = 0;
	for (int round = 0; round < 2000; round++) {
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
		const struct reel_record *record = store(&fixture, &slow_call);
		struct reel_bytes raw = reel_sample_raw(record);
		for (int i = 0; i < 4; i++)
			((uint8_t *)raw.data)[reel_random(&seed, raw.size)] = (uint8_t)reel_random(&seed, 256);
		struct reel_fact fact;
		if (reel_fact_decode(record, &fact))
			assert_true((const uint8_t *)strchr(fact.detail, 0) < raw.data + raw.size);
		else
			refused++;
	}
	assert_in_range(refused, 100, 1900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cause_survives_in_either_byte_order),
		cmocka_unit_test(the_payload_has_the_bytes_of_version_1),
		cmocka_unit_test(a_long_mark_is_cut_between_characters),
		cmocka_unit_test(damage_never_leads_outside_the_record),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
