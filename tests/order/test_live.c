/* Ordering live chunks, against a plain sort. */
#include "order/live.h"
#include "support/fixture.h"

enum { SEEDS = 30, ROUNDS = 12, ROUND_LENGTH = 1000, DISORDER = 40 };

struct expected {
	uint64_t time, serial;
};

struct bench {
	struct reel_fixture fixture;
	struct reel_live *live;
	uint64_t sequence, serial;
	REEL_VEC(struct expected) added, given;
};

static struct bench bench_make(void)
{
	struct bench bench = { .fixture = reel_fixture_make(false) };
	require(bench.live = reel_live_new(bench.fixture.meta));
	return bench;
}

static void bench_release(struct bench *bench)
{
	reel_live_free(bench->live);
	reel_fixture_release(&bench->fixture);
	reel_vec_release(&bench->added);
	reel_vec_release(&bench->given);
}

static void add_sample(struct bench *bench, uint64_t time)
{
	reel_fixture_sample(&bench->fixture, time, 1, 1, ++bench->serial);
	require(reel_vec_push(&bench->added, (struct expected){ time, bench->serial }));
}

/** Makes a chunk of what the fixture has gathered. */
static void end_chunk(struct bench *bench, bool is_tasks, bool compress)
{
	struct reel_bytes records = reel_buffer_bytes(&bench->fixture.bytes);
	struct reel_chunk model = { .data = records.data, .stored_size = (uint32_t)records.size };
	for (struct reel_record record; reel_records_next(bench->fixture.meta, &records, &record);)
		reel_chunk_summary_add(&model.summary, &record);
	model.summary.sequence = ++bench->sequence;
	model.summary.is_tasks = is_tasks;
	size_t room = ZSTD_compressBound(model.stored_size);
	REEL_AUTO_FREE uint8_t *packed = malloc(room);
	if (compress) {
		model.stored_size = (uint32_t)ZSTD_compress(packed, room, model.data, model.stored_size, 1);
		model.data = packed;
		model.is_compressed = true;
	}
	REEL_AUTO(reel_chunk) chunk = reel_chunk_new(&model);
	require(chunk);
	assert_ok(reel_live_add(bench->live, chunk));
	bench->fixture.bytes.size = 0;
}

/** Gives the size of the largest batch. */
static size_t take_until(struct bench *bench, uint64_t watermark)
{
	size_t largest = 0;
	for (;;) {
		struct reel_batch *batch;
		assert_ok(reel_live_next(bench->live, watermark, &batch));
		if (!batch)
			return largest;
		largest = REEL_MAX(largest, batch->records.count);
		REEL_EACH(record, &batch->records) {
			assert_true(record->key.time < batch->watermark);
			uint64_t serial = record->type == REEL_RECORD_SAMPLE ? reel_sample_ip(record) : 0;
			require(reel_vec_push(&bench->given, (struct expected){ record->key.time, serial }));
		}
	}
}

static int compare_expected(const void *left, const void *right)
{
	const struct expected *a = left, *b = right;
	return a->time != b->time ? REEL_COMPARE(a->time, b->time) : REEL_COMPARE(a->serial, b->serial);
}

static void expect_all_in_order(struct bench *bench)
{
	reel_vec_sort(&bench->added, compare_expected);
	assert_int_equal(bench->given.count, bench->added.count);
	assert_memory_equal(bench->given.items, bench->added.items, bench->added.count * sizeof *bench->added.items);
	assert_int_equal(reel_live_late(bench->live), 0);
}

static void any_rings_come_out_as_a_stable_sort_gives_them(void **state)
{
	(void)state;
	for (uint64_t number = 1; number <= SEEDS; number++) {
		REEL_LOCAL(bench) bench = bench_make();
		uint64_t seed = number, rings = 1 + reel_random(&seed, 40);
		for (uint64_t round = 1; round <= ROUNDS; round++) {
			for (uint64_t ring = 0; ring < rings; ring++) {
				uint64_t count = reel_random(&seed, ring % 8 ? 20 : 2000);
				bool is_backward = !reel_random(&seed, 10);
				for (uint64_t at = 0; at < count; at++) {
					uint64_t offset = (is_backward ? count - 1 - at : at) * ROUND_LENGTH / count;
					add_sample(&bench,
						   round * ROUND_LENGTH + offset - reel_random(&seed, DISORDER));
				}
				if (count)
					end_chunk(&bench, false, !reel_random(&seed, 8));
			}
			if (number % 2)
				take_until(&bench, (round + 1) * ROUND_LENGTH - DISORDER);
		}
		take_until(&bench, UINT64_MAX);
		expect_all_in_order(&bench);
	}
}

static void batches_stay_small_however_much_is_waiting(void **state)
{
	(void)state;
	enum { CHUNKS = 200, RECORDS = 1500, RINGS = 4 };
	REEL_LOCAL(bench) bench = bench_make();
	for (uint64_t chunk = 0; chunk < CHUNKS; chunk++) {
		for (uint64_t at = 0; at < RECORDS; at++)
			add_sample(&bench, 1 + (chunk / RINGS * RECORDS + at) * RINGS + chunk % RINGS);
		end_chunk(&bench, false, false);
	}
	assert_in_range(take_until(&bench, UINT64_MAX), 1, CHUNKS * RECORDS / 20);
	expect_all_in_order(&bench);
}

static void nothing_passes_the_watermark(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	for (uint64_t time = 1; time <= 10; time++)
		add_sample(&bench, time);
	end_chunk(&bench, false, false);
	take_until(&bench, 5);
	assert_int_equal(bench.given.count, 4);
}

static void a_late_record_is_counted_and_kept(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	take_until(&bench, 100);
	add_sample(&bench, 150);
	add_sample(&bench, 99);
	end_chunk(&bench, false, false);
	take_until(&bench, 200);
	require(bench.given.count == 2);
	assert_int_equal(bench.given.items[0].time, 99);
	assert_int_equal(reel_live_late(bench.live), 1);
}

static void a_sample_precedes_a_task_record_of_its_time(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	reel_fixture_exec(&bench.fixture, 7, 1, "new");
	end_chunk(&bench, true, false);
	add_sample(&bench, 7);
	end_chunk(&bench, false, false);
	take_until(&bench, 8);
	require(bench.given.count == 2);
	assert_int_equal(bench.given.items[0].serial, 1);
}

static void a_record_of_no_event_is_counted(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	reel_fixture_event(&bench.fixture, "second", 0);
	add_sample(&bench, 1);
	size_t second = bench.fixture.bytes.size;
	add_sample(&bench, 2);
	add_sample(&bench, 3);
	reel_store64(bench.fixture.bytes.data + second + REEL_RECORD_HEADER_SIZE, 9999, false);
	end_chunk(&bench, false, false);
	take_until(&bench, 10);
	assert_int_equal(bench.given.count, 2);
	assert_int_equal(reel_live_damaged(bench.live), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_rings_come_out_as_a_stable_sort_gives_them),
		cmocka_unit_test(batches_stay_small_however_much_is_waiting),
		cmocka_unit_test(nothing_passes_the_watermark),
		cmocka_unit_test(a_late_record_is_counted_and_kept),
		cmocka_unit_test(a_sample_precedes_a_task_record_of_its_time),
		cmocka_unit_test(a_record_of_no_event_is_counted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
