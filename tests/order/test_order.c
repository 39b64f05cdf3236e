/* Threaded test: the ordering engine against a plain stable sort, and the reader against damage. */
#include <stdio.h>
#include <unistd.h>

#include "order/stretch.h"
#include "support/fixture.h"

#define START REEL_SECONDS(1000)

/* Each sample's ip is its number in the file. */
struct seen {
	uint64_t time, number;
};

struct list {
	REEL_VEC(struct seen) samples;
	uint64_t watermark, last_batches;
};

static void list_release(struct list *list)
{
	reel_vec_release(&list->samples);
}

static char path[64];

static int make_path(void **state)
{
	(void)state;
	snprintf(path, sizeof path, "order-%d.data", getpid());
	return 0;
}

static int remove_path(void **state)
{
	(void)state;
	return unlink(path);
}

static void add_sample(struct reel_fixture *fixture, struct list *truth, uint64_t time, size_t depth)
{
	static const uint64_t frames[400];
	struct reel_sample sample = {
		.origin = { .pid = 1, .tid = 1, .time = time },
		.ip = truth->samples.count,
		.period = 1,
		.callchain = { (const uint8_t *)frames, depth, false },
	};
	const struct reel_event *event = fixture->meta->events.items[sample.ip % fixture->meta->events.count];
	require(reel_sample_encode(event, &sample, &fixture->bytes));
	require(reel_vec_push(&truth->samples, (struct seen){ time, sample.ip }));
}

static void add_round(struct reel_fixture *fixture)
{
	require(reel_record_end(&fixture->bytes, reel_record_begin(&fixture->bytes, REEL_RECORD_FINISHED_ROUND, 0),
				NULL, NULL));
}

static int compare_seen(const void *left, const void *right)
{
	const struct seen *a = left, *b = right;
	return a->time != b->time ? REEL_COMPARE(a->time, b->time) : REEL_COMPARE(a->number, b->number);
}

static struct reel_error *collect(void *context, struct reel_batch *batch)
{
	struct list *list = context;
	if (list->last_batches)
		return reel_error_new(REEL_ERR_CORRUPT, "a batch follows the last");
	REEL_EACH(record, &batch->records) {
		if (record->key.time < list->watermark)
			return reel_error_new(REEL_ERR_CORRUPT, "a record is older than the watermark");
		if (record->type == REEL_RECORD_SAMPLE)
			REEL_TRY_ALLOC(reel_vec_push(&list->samples,
						     (struct seen){ record->key.time, reel_sample_ip(record) }));
	}
	list->watermark = batch->watermark;
	list->last_batches += batch->is_last;
	return NULL;
}

static struct reel_recording *read_back(unsigned threads, struct reel_pass pass, struct list *list)
{
	struct reel_recording *recording;
	const char *paths[] = { path };
	assert_ok(reel_recording_open(paths, 1, &(struct reel_recording_options){ .threads = threads }, &recording));
	reel_pass_add(&pass, (struct reel_stage){ collect, list, true });
	assert_ok(reel_recording_run(recording, &pass));
	assert_int_equal(list->last_batches, 1);
	return recording;
}

static void assert_same(const struct list *got, const struct list *truth)
{
	assert_int_equal(got->samples.count, truth->samples.count);
	require(got->samples.items && truth->samples.items);
	assert_memory_equal(got->samples.items, truth->samples.items, got->samples.count * sizeof(struct seen));
}

static void add_rings(struct reel_fixture *fixture, struct list *truth, uint64_t *seed)
{
	size_t rings = 1 + reel_random(seed, reel_random(seed, 2) ? 8 : 300), rounds = 1 + reel_random(seed, 12);
	size_t each = 1 + 30000 / rings / rounds, depth = 1 + reel_random(seed, 40);
	uint64_t round_length = UINT64_C(1) << reel_random(seed, 32), lateness = reel_random(seed, 4);
	for (size_t round = 0; round < rounds; round++) {
		for (size_t ring = 0; ring < rings; ring++) {
			size_t count = reel_random(seed, 5) ? each : reel_random(seed, each);
			bool is_backward = !reel_random(seed, 10);
			for (size_t i = 0; i < count; i++) {
				uint64_t time = START + round * round_length +
						(is_backward ? count - i : i) * round_length / count;
				if (lateness && !reel_random(seed, 200))
					time -= reel_random(seed, 1 + (lateness == 1 ? round_length / count :
										       round_length * lateness));
				add_sample(fixture, truth, reel_random(seed, 5000) ? time : 0,
					   reel_random(seed, depth));
			}
		}
		if (reel_random(seed, 4))
			add_round(fixture);
	}
}

static void order_equals_a_stable_sort_for_any_layout_and_threads(void **state)
{
	(void)state;
	for (uint64_t trial = 0; trial < 24; trial++) {
		uint64_t seed = trial;
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(trial % 6 == 5);
		REEL_LOCAL(list) truth = { 0 };
		REEL_LOCAL(list) got = { 0 };
		if (trial % 2)
			reel_fixture_event(&fixture, "other", PERF_SAMPLE_ADDR);
		add_rings(&fixture, &truth, &seed);
		require(truth.samples.items);
		reel_fixture_save(&fixture, path, trial % 4 == 3);
		reel_vec_sort(&truth.samples, compare_seen);

		struct reel_pass pass = { .order = REEL_ORDER_TIME };
		if (trial % 3 == 2) {
			size_t kept = 0, count = truth.samples.count;
			pass.range = (struct reel_range){ truth.samples.items[count / 4].time,
							  truth.samples.items[count / 2].time + 1 };
			REEL_EACH(sample, &truth.samples)
				if (sample->time >= pass.range.start && sample->time < pass.range.end)
					truth.samples.items[kept++] = *sample;
			truth.samples.count = kept;
		}
		REEL_AUTO(reel_recording) recording = read_back(1 + reel_random(&seed, 7), pass, &got);
		assert_same(&got, &truth);
		assert_int_equal(recording->parts.items[0].input->damage_count, 0);
	}
}

static void a_shuffled_file_is_presorted_and_exact(void **state)
{
	(void)state;
#ifdef __SANITIZE_THREAD__
	skip(); // Half a minute, for threads that the other cases start too.
#endif
	uint64_t seed = 1;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	REEL_LOCAL(list) truth = { 0 };
	REEL_LOCAL(list) got = { 0 };
	while (fixture.bytes.size < REEL_MIB(150))
		add_sample(&fixture, &truth, START + reel_random(&seed, 100000), 100);
	reel_fixture_save(&fixture, path, false);
	reel_vec_sort(&truth.samples, compare_seen);
	REEL_AUTO(reel_recording) recording = read_back(3, (struct reel_pass){ .order = REEL_ORDER_TIME }, &got);
	assert_non_null(recording->index->sorted);
	assert_same(&got, &truth);
}

/* Payloads that are themselves runs of records mislead every thread's guess of where its block starts. */
static void records_inside_payloads_are_not_taken_for_records(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	REEL_LOCAL(reel_fixture) decoys = reel_fixture_make(false);
	REEL_LOCAL(list) truth = { 0 };
	REEL_LOCAL(list) got = { 0 };
	while (decoys.bytes.size < REEL_KIB(60))
		reel_fixture_sample(&decoys, START, 1, 1, 0);
	const struct reel_event *carrier = reel_fixture_event(&fixture, "carrier", PERF_SAMPLE_RAW);
	for (uint64_t i = 0; i < 300; i++) {
		struct reel_sample sample = {
			.origin.time = START + i, .ip = i, .period = 1, .raw = reel_buffer_bytes(&decoys.bytes)
		};
		require(reel_sample_encode(carrier, &sample, &fixture.bytes) &&
			reel_vec_push(&truth.samples, (struct seen){ START + i, i }));
	}
	reel_fixture_save(&fixture, path, false);
	REEL_AUTO(reel_recording) recording = read_back(4, (struct reel_pass){ .order = REEL_ORDER_TIME }, &got);
	assert_same(&got, &truth);
	assert_int_equal(recording->parts.items[0].input->damage_count, 0);
}

static void damage_costs_only_the_records_that_it_touches(void **state)
{
	(void)state;
	enum { COUNT = 120000, DEPTH = 3, SIZE = 64 + 8 * DEPTH };
	for (uint64_t trial = 0; trial < 12; trial++) {
		uint64_t seed = trial;
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
		REEL_LOCAL(list) truth = { 0 };
		REEL_LOCAL(list) got = { 0 };
		for (uint64_t i = 0; i < COUNT; i++)
			add_sample(&fixture, &truth, START + i, DEPTH);
		// It starts among the fields that can be checked, and may cover whole blocks of the scan.
		size_t first = 1 + reel_random(&seed, COUNT / 4), start = first * SIZE + reel_random(&seed, 56);
		size_t end = start + 200 + reel_random(&seed, trial % 3 ? 5000 : REEL_MIB(7)),
		       after = (end + SIZE - 1) / SIZE;
		for (size_t at = start; at < end; at++)
			fixture.bytes.data[at] = trial % 2 ? 0 : 1 + reel_random(&seed, 255);
		reel_fixture_save(&fixture, path, false);
		memmove(truth.samples.items + first, truth.samples.items + after,
			(COUNT - after) * sizeof(struct seen));
		truth.samples.count -= after - first;
		REEL_AUTO(reel_recording) recording =
			read_back(3, (struct reel_pass){ .order = REEL_ORDER_TIME }, &got);
		assert_same(&got, &truth);
		assert_int_equal(recording->parts.items[0].input->damage_count, 1);
		assert_int_equal(recording->parts.items[0].input->damaged_bytes, (after - first) * SIZE);
	}
}

static void an_input_that_shrinks_between_passes_is_an_error(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	REEL_LOCAL(list) truth = { 0 };
	REEL_LOCAL(list) got = { 0 };
	for (uint64_t i = 0; i < 1000; i++)
		add_sample(&fixture, &truth, START + i, 0);
	reel_fixture_save(&fixture, path, false);
	REEL_AUTO(reel_recording) recording = read_back(2, (struct reel_pass){ .order = REEL_ORDER_TIME }, &got);
	assert_int_equal(truncate(path, 5000), 0);
	assert_fails(reel_recording_run(recording, &(struct reel_pass){ 0 }), "became shorter");
}

static void batches_sort_stably_whatever_the_spread_of_times(void **state)
{
	(void)state;
	for (uint64_t trial = 0; trial < 120; trial++) {
		uint64_t seed = trial;
		REEL_LOCAL(reel_batch) batch = { 0 };
		size_t count = reel_random(&seed, UINT64_C(2) << trial % 17);
		for (size_t i = 0; i < count; i++) {
			uint64_t time = reel_random(&seed, 0) >> (trial % 2 ? reel_random(&seed, 64) : trial % 64);
			require(reel_vec_push(&batch.records, (struct reel_record){ .key = { time, i } }));
		}
		assert_ok(reel_batch_sort(&batch));
		assert_int_equal(batch.records.count, count);
		for (size_t i = 1; i < count; i++)
			require(reel_key_before(batch.records.items[i - 1].key, batch.records.items[i].key));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(order_equals_a_stable_sort_for_any_layout_and_threads),
		cmocka_unit_test(a_shuffled_file_is_presorted_and_exact),
		cmocka_unit_test(records_inside_payloads_are_not_taken_for_records),
		cmocka_unit_test(damage_costs_only_the_records_that_it_touches),
		cmocka_unit_test(an_input_that_shrinks_between_passes_is_an_error),
		cmocka_unit_test(batches_sort_stably_whatever_the_spread_of_times),
	};
	return cmocka_run_group_tests(tests, make_path, remove_path);
}
