/* Names for generated code, with regard to time. */
#include <stdio.h>

#include "support/check.h"
#include "symbols/jit.h"

enum { LOAD, MOVE, NAME_SIZE = 32 };

static void begin_dump(struct reel_buffer *dump, uint64_t flags)
{
	const uint32_t words[] = { 0x4A695444, 1, 40, 62, 0, 7 };
	for (size_t i = 0; i < REEL_COUNT(words); i++)
		reel_buffer_u32(dump, words[i]);
	reel_buffer_u64(dump, 0);
	reel_buffer_u64(dump, flags);
}

/** A load if there is a name, and otherwise a move. */
static void dump_code(struct reel_buffer *dump, uint64_t time, uint64_t index, uint64_t start, uint64_t size,
		      const char *name)
{
	reel_buffer_u32(dump, name ? LOAD : MOVE);
	reel_buffer_u32(dump, name ? 56 + strlen(name) + 1 + size : 64);
	const uint64_t words[] = { time, 0, start };
	for (size_t i = 0; i < REEL_COUNT(words); i++)
		reel_buffer_u64(dump, words[i]);
	if (!name)
		reel_buffer_u64(dump, 0);
	reel_buffer_u64(dump, start);
	reel_buffer_u64(dump, size);
	reel_buffer_u64(dump, index);
	if (name) {
		reel_buffer_add(dump, name, strlen(name) + 1);
		reel_buffer_fill(dump, 0x90, size);
	}
}

static void add_line(struct reel_jit *jit, const char *line, uint64_t after, uint64_t by)
{
	reel_buffer_text(&jit->map, line);
	jit->growth.swap = REEL_HOST_BIG_ENDIAN;
	reel_buffer_u64(&jit->growth, after);
	reel_buffer_u64(&jit->growth, by);
	reel_buffer_u64(&jit->growth, jit->map.size);
}

static const char *name_at(const struct reel_jit *jit, uint64_t address, uint64_t time)
{
	static char name[NAME_SIZE];
	bool is_ambiguous;
	const struct reel_jit_code *code = reel_jit_find(jit, address, time, &is_ambiguous);
	if (!code)
		return is_ambiguous ? "ambiguous" : "none";
	snprintf(name, sizeof name, "%.*s", (int)code->name_length, code->name);
	return name;
}

static void a_dump_agrees_with_replaying_it(void **state)
{
	(void)state;
	enum { EVENTS = 300, SPACE = 2000, LARGEST = 120 };
	uint64_t seed = 2;
	for (unsigned swap = 0; swap < 2; swap++) {
		REEL_LOCAL(reel_jit) jit = { .dump.swap = swap };
		static uint16_t owners[EVENTS + 1][SPACE + LARGEST]; // After each event, by address.
		begin_dump(&jit.dump, 0);
		for (unsigned event = 1; event <= EVENTS; event++) {
			uint64_t start = reel_random(&seed, SPACE), size = 1 + reel_random(&seed, LARGEST - 1);
			unsigned index = event % 5 ? event : event - 1 - reel_random(&seed, 4);
			char name[NAME_SIZE];
			snprintf(name, sizeof name, "f%u", index);
			dump_code(&jit.dump, event * 10, index, start, size, index == event ? name : NULL);
			memcpy(owners[event], owners[event - 1], sizeof *owners);
			for (uint64_t address = start; address < start + size; address++)
				owners[event][address] = index;
		}
		require(reel_jit_parse(&jit, true));
		for (unsigned probe = 0; probe < 20000; probe++) {
			uint64_t address = reel_random(&seed, SPACE + LARGEST),
				 time = reel_random(&seed, EVENTS * 10 + 9);
			char expected[NAME_SIZE] = "none";
			if (owners[time / 10][address])
				snprintf(expected, sizeof expected, "f%u", owners[time / 10][address]);
			assert_string_equal(name_at(&jit, address, time), expected);
		}
	}
}

static void times_on_another_clock_decide_nothing(void **state)
{
	(void)state;
	for (unsigned is_counter = 0; is_counter < 2; is_counter++) {
		REEL_LOCAL(reel_jit) jit = { 0 };
		begin_dump(&jit.dump, is_counter);
		dump_code(&jit.dump, 100, 1, 0x1000, 0x20, "old");
		dump_code(&jit.dump, 200, 2, 0x1010, 0x20, "new");
		require(reel_jit_parse(&jit, is_counter));
		assert_string_equal(name_at(&jit, 0x1000, 1), "old");
		assert_string_equal(name_at(&jit, 0x1010, 150), "ambiguous");
	}
}

static void a_map_is_timed_by_its_growth(void **state)
{
	(void)state;
	REEL_LOCAL(reel_jit) jit = { 0 };
	add_line(&jit, "1000 20 old one\n", 90, 100);
	add_line(&jit, "junk\n0x1000 0x10 new\r\n", 190, 200);
	reel_buffer_text(&jit.map, "1000 8 unwatched\n  0X00000000000000002000\t10  last one ");
	require(reel_jit_parse(&jit, true));
	assert_string_equal(name_at(&jit, 0x1008, 50), "old one");
	assert_string_equal(name_at(&jit, 0x1008, 189), "old one");
	assert_string_equal(name_at(&jit, 0x1008, 195), "ambiguous");
	assert_string_equal(name_at(&jit, 0x1008, 200), "new");
	assert_string_equal(name_at(&jit, 0x1000, 300), "ambiguous");
	assert_string_equal(name_at(&jit, 0x1018, 300), "old one");
	assert_string_equal(name_at(&jit, 0x2000, 300), "last one");
	assert_int_equal(jit.malformed_lines, 1);
}

static void a_line_that_ends_with_a_full_buffer_is_taken_to_be_cut_short(void **state)
{
	(void)state;
	static const char lines[] = "1000 8 whole\n2000 8 cut_sho";
	REEL_LOCAL(reel_jit) jit = { 0 };
	reel_buffer_fill(&jit.map, '\n', 4096 - strlen(lines));
	reel_buffer_text(&jit.map, lines);
	require(reel_jit_parse(&jit, true));
	assert_string_equal(name_at(&jit, 0x1000, 1), "whole");
	assert_string_equal(name_at(&jit, 0x2000, 1), "none");
}

static void an_untimed_map_names_only_what_it_agrees_on(void **state)
{
	(void)state;
	REEL_LOCAL(reel_jit) jit = { 0 };
	reel_buffer_text(&jit.map, "1000 20 same\n1000 20 same\n1010 20 other\n");
	require(reel_jit_parse(&jit, true));
	assert_string_equal(name_at(&jit, 0x1000, 5), "same");
	assert_string_equal(name_at(&jit, 0x1010, 5), "ambiguous");
	assert_string_equal(name_at(&jit, 0x1020, 5), "other");
}

static void damage_costs_only_what_follows_it(void **state)
{
	(void)state;
	uint64_t seed = 3;
	for (unsigned round = 0; round < 3000; round++) {
		REEL_LOCAL(reel_jit) jit = { 0 };
		begin_dump(&jit.dump, 0);
		dump_code(&jit.dump, 1, 1, 0x1000, 8, "first");
		size_t intact = jit.dump.size;
		for (unsigned i = 2; i < 6; i++)
			dump_code(&jit.dump, UINT64_MAX, i - (i == 4), 0x2000, 8, i == 4 ? NULL : "later");
		for (unsigned i = 0; i < 4; i++)
			jit.dump.data[intact + reel_random(&seed, jit.dump.size - intact)] = reel_random(&seed, 256);
		jit.dump.size -= reel_random(&seed, jit.dump.size - intact);
		reel_buffer_add(&jit.map, jit.dump.data, jit.dump.size);
		reel_buffer_add(&jit.growth, jit.dump.data, jit.dump.size);
		require(reel_jit_parse(&jit, true));
		assert_string_equal(name_at(&jit, 0x1000, 1), "first");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_dump_agrees_with_replaying_it),
		cmocka_unit_test(times_on_another_clock_decide_nothing),
		cmocka_unit_test(a_map_is_timed_by_its_growth),
		cmocka_unit_test(a_line_that_ends_with_a_full_buffer_is_taken_to_be_cut_short),
		cmocka_unit_test(an_untimed_map_names_only_what_it_agrees_on),
		cmocka_unit_test(damage_costs_only_what_follows_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
