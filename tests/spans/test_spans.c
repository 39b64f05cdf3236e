/* The span stage as a recorder drives it: batch by batch, with watches, edges and limits. */
#include "spans/span_set.h"
#include "spans/spans.h"
#include "support/fixture.h"

static const char *const call = "call = begin -> end";

struct bench {
	struct reel_fixture fixture;
	struct reel_event *begin, *end;
	struct reel_tasks *tasks;
	struct reel_spans *spans;
	REEL_VEC(struct reel_span) written; // Without their labels.
	REEL_VEC(struct reel_span_alert) alerts;
};

static void bench_release(struct bench *bench)
{
	reel_spans_free(bench->spans);
	reel_tasks_free(bench->tasks);
	reel_fixture_release(&bench->fixture);
	reel_vec_release(&bench->written);
	reel_vec_release(&bench->alerts);
}

static struct bench bench_make(size_t max_open)
{
	struct bench bench = { .fixture = reel_fixture_make(false), .tasks = reel_tasks_new(REEL_TASKS_PRESENT) };
	bench.begin = reel_fixture_event(&bench.fixture, "begin", 0);
	bench.end = reel_fixture_event(&bench.fixture, "end", 0);
	const struct reel_live_spans live = { .definitions = &call,
					      .count = 1,
					      .options.max_open = max_open,
					      .meta = bench.fixture.meta,
					      .tasks = bench.tasks };
	assert_ok(reel_spans_for_live(&live, &bench.spans));
	return bench;
}

static void hit(struct bench *bench, const struct reel_event *event, uint64_t time, uint32_t tid)
{
	const struct reel_sample sample = { .origin = { .pid = tid, .tid = tid, .time = time }, .period = 1 };
	require(reel_sample_encode(event, &sample, &bench->fixture.bytes));
}

static void collect(struct bench *bench, const struct reel_batch *batch)
{
	struct reel_span span;
	REEL_EACH(record, &batch->records)
		if (reel_span_decode(record, &span))
			require(reel_vec_push(&bench->written, span));
}

/** Runs the stage over what was added since the last call. */
static void pass(struct bench *bench, uint64_t watermark, bool is_last)
{
	struct reel_batch *batch = reel_fixture_batch(&bench->fixture);
	struct reel_stage stage = reel_spans_stage(bench->spans);
	batch->watermark = watermark;
	batch->is_last = is_last;
	assert_ok(stage.run(stage.context, batch));
	collect(bench, batch);
	bench->fixture.bytes.size = 0;
}

static void note_alert(void *context, const struct reel_span_alert *alert)
{
	struct bench *bench = context;
	require(reel_vec_push(&bench->alerts, *alert));
}

static void a_watch_fires_once_while_the_span_is_open_and_hears_of_its_end(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(0);
	assert_ok(reel_spans_watch(bench.spans, "call", 100, note_alert, &bench));
	assert_fails(reel_spans_watch(bench.spans, "other", 100, note_alert, &bench), "no span is named other");
	hit(&bench, bench.begin, 1000, 7);
	pass(&bench, 1100, false);
	assert_int_equal(bench.alerts.count, 0);
	pass(&bench, 1101, false);
	pass(&bench, 1500, false);
	hit(&bench, bench.end, 1600, 7);
	pass(&bench, 1700, false);

	require(bench.alerts.count == 2);
	const struct reel_span_alert *first = &bench.alerts.items[0], *last = first + 1;
	assert_true(first->is_first && !first->is_last && first->span.open_end && first->tid == 7);
	assert_true(!last->is_first && last->is_last && !last->span.open_end && last->serial == first->serial);
	assert_int_equal(last->span.end - last->span.start, 600);
}

static void a_watch_ignores_quick_spans_and_those_given_up_in_time(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(0);
	assert_ok(reel_spans_watch(bench.spans, "call", 100, note_alert, &bench));
	for (uint32_t tid = 1; tid <= 3; tid++)
		hit(&bench, bench.begin, 1000, tid);
	hit(&bench, bench.end, 1100, 1);
	hit(&bench, bench.end, 1101, 2);
	reel_fixture_exit(&bench.fixture, 1050, 3, 3);
	pass(&bench, 2000, false);
	require(bench.alerts.count == 1);
	assert_true(bench.alerts.items[0].is_first && bench.alerts.items[0].is_last && bench.alerts.items[0].tid == 2);
}

static void an_edge_shows_open_spans_and_leaves_them_open(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(0);
	REEL_LOCAL(reel_batch) edge = { 0 };
	hit(&bench, bench.begin, 1000, 7);
	pass(&bench, 5000, false);
	assert_ok(reel_spans_cut(bench.spans, 5000, &edge));
	require(edge.records.count == 1);
	assert_int_equal(edge.records.items[0].key.time, 4999);
	assert_int_equal(reel_sample_period(&edge.records.items[0]), 4000);
	collect(&bench, &edge);
	hit(&bench, bench.end, 6000, 7);
	pass(&bench, 7000, true);

	require(bench.written.count == 2);
	assert_true(bench.written.items[0].open_end && reel_span_is_complete(&bench.written.items[1]));
	assert_true(reel_span_is_same(&bench.written.items[0], &bench.written.items[1]));
}

static void a_loss_reported_in_a_later_batch_ends_what_was_open(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(0);
	hit(&bench, bench.begin, REEL_MS(1), 7);
	pass(&bench, REEL_MS(2), false);
	const struct reel_origin origin = { .time = REEL_MS(3) };
	require(reel_lost_encode(5, bench.begin, &origin, &bench.fixture.bytes));
	hit(&bench, bench.end, REEL_MS(4), 7);
	hit(&bench, bench.begin, REEL_MS(5), 7);
	hit(&bench, bench.end, REEL_MS(6), 7);
	pass(&bench, REEL_MS(7), true);
	require(bench.written.count == 1);
	assert_int_equal(bench.written.items[0].start, REEL_MS(5));
	assert_int_equal(reel_spans_counts(bench.spans, 0).after_loss, 1);
}

static void a_loss_that_is_told_ahead_makes_no_span_and_fires_nothing(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(0);
	assert_ok(reel_spans_watch(bench.spans, "call", 1000, note_alert, &bench));
	assert_ok(reel_spans_expect_loss(bench.spans, (struct reel_range){ 1100, 9000 }, 3));
	hit(&bench, bench.begin, 1000, 7);
	pass(&bench, 5000, false);
	hit(&bench, bench.end, 6000, 7);
	hit(&bench, bench.begin, 9100, 7);
	hit(&bench, bench.end, 9200, 7);
	pass(&bench, 9300, true);
	assert_int_equal(bench.alerts.count, 0);
	require(bench.written.count == 1);
	assert_int_equal(bench.written.items[0].start, 9100);
}

static void a_full_table_gives_up_its_oldest_spans(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make(10);
	for (uint32_t tid = 1; tid <= 25; tid++) {
		hit(&bench, bench.begin, tid, tid);
		hit(&bench, bench.end, 100 + tid, tid);
	}
	pass(&bench, 200, true);
	struct reel_span_counts counts = reel_spans_counts(bench.spans, 0);
	assert_true(counts.matched == 10 && counts.evicted == 15);
	assert_true(counts.unmatched_starts == 15 && counts.unmatched_ends == 15);
	require(bench.written.count == 10);
	assert_int_equal(bench.written.items[0].start, 16);
}

static void threads_that_have_exited_are_forgotten(void **state)
{
	(void)state;
	enum { THREADS = 50000, EACH_BATCH = 500 };
	REEL_LOCAL(bench) bench = bench_make(0);
	for (uint32_t tid = 1; tid <= THREADS; tid++) {
		hit(&bench, bench.begin, REEL_MS(tid), tid);
		reel_fixture_exit(&bench.fixture, REEL_MS(tid) + 1, tid, tid);
		if (tid % EACH_BATCH == 0)
			pass(&bench, REEL_MS(tid + 1), false);
	}
	assert_true(bench.spans->engines.items[0]->sched.threads.count < THREADS / 10);
	assert_int_equal(reel_spans_counts(bench.spans, 0).unmatched_starts, THREADS);
}

static void feed_randomly(struct bench *bench, uint64_t seed, uint64_t batch_size)
{
	for (uint64_t time = 1; time <= 3000; time++) {
		uint64_t kind = reel_random(&seed, 21);
		uint32_t tid = 1 + (uint32_t)reel_random(&seed, 200);
		if (kind == 0)
			reel_fixture_exit(&bench->fixture, time, tid, tid);
		else
			hit(bench, kind % 2 ? bench->begin : bench->end, time, tid);
		if (time % batch_size == 0)
			pass(bench, time + 1, false);
	}
	pass(bench, 3001, true);
}

static void the_spans_do_not_depend_on_where_batches_end(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 8; seed++) {
		REEL_LOCAL(bench) whole = bench_make(0);
		REEL_LOCAL(bench) parts = bench_make(0);
		feed_randomly(&whole, seed, UINT64_MAX);
		feed_randomly(&parts, seed, seed * seed);
		require(whole.written.count > 500 && whole.written.count == parts.written.count);
		for (size_t i = 0; i < whole.written.count; i++)
			assert_true(reel_span_is_same(&whole.written.items[i], &parts.written.items[i]) &&
				    whole.written.items[i].end == parts.written.items[i].end);
	}
}

static const struct reel_span_need *need_of(const struct reel_span_needs *needs, const char *event)
{
	REEL_EACH(need, &needs->events)
		if (!strcmp(need->event, event))
			return need;
	reel_check_abandon(event, __FILE__, __LINE__);
}

static void events_from_other_tasks_context_are_opened_for_whole_cpus(void **state)
{
	(void)state;
	const char *const definitions[] = { "offcpu", "wakeup", "syscall", "w = workqueue:a(work) -> workqueue:b(work)",
					    "f = uprobe:./a:f -> uretprobe:./a:f" };
	REEL_LOCAL(reel_span_needs) needs = { 0 };
	assert_ok(reel_spans_needs(definitions, REEL_COUNT(definitions), false, &needs));
	assert_true(needs.switch_records);
	assert_int_equal(needs.events.count, 9);
	REEL_EACH(need, &needs.events)
		assert_int_equal(need->cpu_wide, need == need_of(&needs, "sched:sched_waking") ||
							 need == need_of(&needs, "workqueue:b"));
	assert_string_equal(need_of(&needs, "sched:sched_waking")->task_field, "pid");
	assert_null(need_of(&needs, "sched:sched_waking")->without);
	assert_true(need_of(&needs, "uprobe:./a:f")->stack && !need_of(&needs, "uretprobe:./a:f")->stack);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_watch_fires_once_while_the_span_is_open_and_hears_of_its_end),
		cmocka_unit_test(a_watch_ignores_quick_spans_and_those_given_up_in_time),
		cmocka_unit_test(an_edge_shows_open_spans_and_leaves_them_open),
		cmocka_unit_test(a_loss_reported_in_a_later_batch_ends_what_was_open),
		cmocka_unit_test(a_loss_that_is_told_ahead_makes_no_span_and_fires_nothing),
		cmocka_unit_test(a_full_table_gives_up_its_oldest_spans),
		cmocka_unit_test(threads_that_have_exited_are_forgotten),
		cmocka_unit_test(the_spans_do_not_depend_on_where_batches_end),
		cmocka_unit_test(events_from_other_tasks_context_are_opened_for_whole_cpus),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
