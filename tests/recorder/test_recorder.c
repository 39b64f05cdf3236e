/* Threaded test: the whole recorder on simulated rings, whose every sample and name is known. */
#include <unistd.h>

#include "format/coverage.h"
#include "format/sample.h"
#include "recorder/window/spool.h"
#include "support/audit.h"

#define START REEL_SIMULATION_START

static struct reel_simulation large_machine(void)
{
	return (struct reel_simulation){
		.cpus = 1024,
		.length = REEL_MS(200),
		.step = REEL_MS(10),
		.period = REEL_US(1000),
		.lifetime = REEL_MS(30),
	};
}

static struct reel_simulation small_machine(void)
{
	return (struct reel_simulation){
		.cpus = 8,
		.length = REEL_SECONDS(4),
		.step = REEL_MS(50),
		.period = REEL_US(250),
		.lifetime = REEL_MS(14),
	};
}

static void record(struct reel_simulation *simulation, struct reel_audit *audit, struct reel_recorder_settings settings)
{
	settings.output = "out";
	assert_ok(reel_simulation_record(simulation, settings,
					 &(struct reel_recorder_hook){ .context = audit, .saved = reel_audit_note }));
}

static void expect_all_named(const struct reel_audit *audit)
{
	REEL_EACH(file, &audit->files)
		assert_int_equal(file->unnamed, 0);
	assert_int_equal(audit->failures, 0);
}

static uint64_t length_of(const struct reel_audited_file *file)
{
	return file->saved.range.end - file->saved.range.start;
}

static void snapshot_twice(struct reel_simulation *simulation, uint64_t elapsed)
{
	if (elapsed == simulation->length / 2 || elapsed == simulation->length / 2 + simulation->step)
		assert_ok(reel_recorder_rotate(simulation->recorder, NULL, NULL));
}

static void expect_three_whole_windows(struct reel_simulation simulation, struct reel_recorder_settings settings)
{
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	simulation.on_step = snapshot_twice;
	settings.window = simulation.length / 4;
	record(&simulation, &audit, settings);
	assert_int_equal(audit.files.count, 3);
	reel_audit_check(&audit);
	expect_all_named(&audit);
	REEL_EACH(file, &audit.files) {
		assert_int_equal(length_of(file), settings.window);
		assert_int_equal(file->flags, 0);
	}
}

static void every_snapshot_of_1024_cpus_holds_the_whole_window(void **state)
{
	(void)state;
	expect_three_whole_windows(large_machine(), (struct reel_recorder_settings){ 0 });
}

static void a_window_may_be_compressed_spooled_and_drained_by_node(void **state)
{
	(void)state;
	expect_three_whole_windows(small_machine(), (struct reel_recorder_settings){ .compression = 1 });
	expect_three_whole_windows(small_machine(), (struct reel_recorder_settings){ .spool = "spool" });
	struct reel_recorder_settings all = {
		.compression = 1, .spool = "spool", .threads = "numa", .directory = true
	};
	expect_three_whole_windows(large_machine(), all);
}

static void watch_memory(struct reel_simulation *simulation, uint64_t elapsed)
{
	(void)elapsed;
	struct reel_recorder_status status;
	reel_recorder_status(simulation->recorder, &status);
	*(uint64_t *)simulation->context = REEL_MAX(*(uint64_t *)simulation->context, status.memory);
}

static void the_budget_shortens_the_window_alike_on_busy_and_idle_cpus(void **state)
{
	(void)state;
	uint64_t peak = 0, budget = REEL_MIB(1);
	struct reel_simulation simulation = small_machine();
	simulation.on_step = watch_memory;
	simulation.context = &peak;
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	record(&simulation, &audit, (struct reel_recorder_settings){ .window = REEL_SECONDS(3), .budget = budget });
	require(audit.files.count == 1);
	reel_audit_check(&audit);
	expect_all_named(&audit);
	assert_int_equal(audit.files.items[0].flags, REEL_COVERAGE_SHORTENED);
	assert_in_range(audit.files.items[0].saved.bytes, budget / 2, budget * 5 / 4);
	assert_in_range(peak, budget / 2, budget * 5 / 4); // With a pass that is on its way to the window.
}

static void a_pass_larger_than_the_budget_leaves_its_newest_part(void **state)
{
	(void)state;
	uint64_t budget = REEL_MIB(2);
	struct reel_simulation simulation = {
		.cpus = 2,
		.length = REEL_SECONDS(1),
		.step = REEL_SECONDS(1),
		.period = REEL_US(20),
		.lifetime = REEL_MS(14),
	};
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	record(&simulation, &audit, (struct reel_recorder_settings){ .window = UINT64_MAX, .budget = budget });
	require(audit.files.count == 1);
	reel_audit_check(&audit);
	expect_all_named(&audit);
	assert_in_range(audit.files.items[0].saved.bytes, budget / 2, budget * 5 / 4);
}

/** Each pass is larger than the budget, and is in the window before the thread that compresses has seen it. */
static void a_window_that_fits_once_compressed_is_whole(void **state)
{
	(void)state;
	struct reel_simulation simulation = {
		.cpus = 2,
		.length = REEL_SECONDS(1),
		.step = REEL_MS(500),
		.period = REEL_US(12),
		.lifetime = REEL_MS(100),
	};
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	record(&simulation, &audit,
	       (struct reel_recorder_settings){ .window = REEL_MS(900), .budget = REEL_MIB(2), .compression = 1 });
	require(audit.files.count == 1);
	reel_audit_check(&audit);
	assert_int_equal(audit.files.items[0].flags, 0);
	assert_int_equal(length_of(&audit.files.items[0]), REEL_MS(900));
}

static void expect_rotation_by_size(struct reel_simulation simulation, struct reel_recorder_settings settings)
{
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	settings.timestamp_names = true;
	record(&simulation, &audit, settings);
	assert_true(audit.files.count > 3);
	reel_audit_check_rotation(&audit);
	expect_all_named(&audit);
	REEL_EACH(file, &audit.files)
		assert_in_range(file->saved.bytes,
				file == reel_vec_last(&audit.files) ? 1 : settings.switch_size * 3 / 4,
				settings.switch_size);
}

static void rotation_of_1024_cpus_puts_each_sample_in_one_file(void **state)
{
	(void)state;
	expect_rotation_by_size(large_machine(), (struct reel_recorder_settings){ .switch_size = REEL_MIB(2) });
}

static void size_limits_hold_for_compressed_files_and_directories(void **state)
{
	(void)state;
	expect_rotation_by_size(small_machine(),
				(struct reel_recorder_settings){ .switch_size = REEL_KIB(200), .compression = 1 });
	expect_rotation_by_size(small_machine(), (struct reel_recorder_settings){ .switch_size = REEL_MIB(1),
										  .threads = "0-2/0:3/0",
										  .directory = true });
}

static void timers_do_not_drift(void **state)
{
	(void)state;
	uint64_t period = REEL_MS(333);
	struct reel_simulation simulation = small_machine();
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	record(&simulation, &audit, (struct reel_recorder_settings){ .switch_time = period, .timestamp_names = true });
	reel_audit_check_rotation(&audit);
	expect_all_named(&audit);
	assert_int_equal(audit.files.count, simulation.length / period + 1);
	for (size_t at = 0; at < audit.files.count; at++)
		assert_int_equal(audit.files.items[at].saved.range.start, START + at * period);
}

/** Files end just before an EXIT, just after it, and after the samples that follow it on the other CPU. */
static void cut_around_exits(struct reel_simulation *simulation, uint64_t elapsed)
{
	uint64_t exit = START + 5 * simulation->lifetime - REEL_SIMULATION_EXIT_LEAD;
	uint64_t ends[] = { exit, exit + 1, exit + REEL_SIMULATION_EXIT_LEAD };
	for (size_t at = 0; at < REEL_COUNT(ends) && !elapsed; at++)
		assert_ok(reel_recorder_snapshot(simulation->recorder,
						 &(struct reel_snapshot_request){ .range.end = ends[at] }, NULL));
}

/** The step ends between the two, so a pass finds the EXIT on one CPU before earlier samples are in the other's ring.
 */
static void an_exit_never_parts_from_its_last_samples(void **state)
{
	(void)state;
	struct reel_simulation simulation = {
		.cpus = 2,
		.length = REEL_MS(100),
		.step = REEL_MS(50) - REEL_SIMULATION_EXIT_LEAD + REEL_US(10),
		.period = REEL_US(10),
		.lifetime = REEL_MS(10),
		.on_step = cut_around_exits,
	};
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	record(&simulation, &audit, (struct reel_recorder_settings){ .timestamp_names = true });
	require(audit.files.count == 4);
	reel_audit_check_rotation(&audit);
	expect_all_named(&audit);
	const struct reel_audited_file *files = audit.files.items;
	assert_int_equal(files[0].exits, 4 * simulation.cpus);
	assert_int_equal(files[1].exits, simulation.cpus);
	assert_int_equal(files[2].samples, simulation.cpus * REEL_SIMULATION_EXIT_LEAD / simulation.period);
	assert_int_equal(simulation.status.late, 0);
}

static void after_lost_task_records_tasks_are_unknown_and_never_misnamed(void **state)
{
	(void)state;
	for (uint64_t window = 0; window <= REEL_SECONDS(3); window += REEL_SECONDS(3)) {
		struct reel_simulation simulation = small_machine();
		simulation.lifetime = REEL_MS(140);
		simulation.outage = (struct reel_range){ REEL_MS(2020), REEL_MS(2400) };
		REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
		record(&simulation, &audit, (struct reel_recorder_settings){ .window = window });
		require(audit.files.count == 1);
		reel_audit_check(&audit);
		const struct reel_audited_file *file = audit.files.items;
		assert_true(file->lost > 0 && file->unnamed > 0);
		assert_int_equal(file->lost, simulation.status.lost_tasks);
		assert_true(file->unnamed_range.start >= START + simulation.outage.start - simulation.step);
		assert_true(file->unnamed_range.end <= START + simulation.outage.end + 2 * simulation.step);
	}
}

struct echo {
	struct reel_audit audit;
	struct reel_simulation *simulation;
	struct reel_event *event;
	uint64_t seen, last_time, answers;
};

static void echo_release(struct echo *echo)
{
	reel_audit_release(&echo->audit);
}

static struct reel_error *check_stream(void *context, struct reel_batch *batch)
{
	struct echo *echo = context;
	REEL_EACH(record, &batch->records) {
		assert_true(record->key.time >= echo->last_time);
		echo->last_time = record->key.time;
		if (record->type != REEL_RECORD_SAMPLE || record->event->index >= REEL_SIMULATION_EVENTS)
			continue;
		struct reel_task task;
		reel_tasks_find(reel_recorder_tasks(echo->simulation->recorder), REEL_NO_ID, reel_sample_tid(record),
				record->key, &task);
		assert_string_equal(
			task.comm,
			reel_simulation_name(echo->simulation, reel_sample_cpu(record), record->key.time).text);
		echo->seen++;
	}
	return NULL;
}

static void add_own_sample(const struct echo *echo, uint64_t time, struct reel_buffer *out)
{
	struct reel_sample sample = { .origin = { REEL_NO_ID, REEL_NO_ID, 0, time, 0, 0 }, .period = 1 };
	require(reel_sample_encode(echo->event, &sample, out));
}

static struct reel_error *add_at_edge(void *context, struct reel_range range, struct reel_buffer *records)
{
	struct echo *echo = context;
	assert_true(echo->last_time < range.end);
	add_own_sample(echo, range.end - 1, records);
	return NULL;
}

static void note_for_echo(void *context, const struct reel_saved *saved)
{
	reel_audit_note(&((struct echo *)context)->audit, saved);
}

static void count_answer(void *context, const struct reel_saved *saved)
{
	((struct echo *)context)->answers += saved->path != NULL;
}

/** Asks early for a window that ends much later, with a cause of its own; and puts a mark into the stream. */
static void ask_ahead(struct reel_simulation *simulation, uint64_t elapsed)
{
	struct echo *echo = simulation->context;
	if (elapsed != REEL_SECONDS(1))
		return;
	REEL_LOCAL(reel_buffer) records = { 0 };
	add_own_sample(echo, reel_recorder_now(simulation->recorder), &records);
	assert_ok(reel_recorder_inject(simulation->recorder, reel_buffer_bytes(&records)));
	struct reel_snapshot_request request = {
		.range = { START + REEL_MS(700), UINT64_MAX },
		.records = reel_buffer_bytes(&records),
		.path = "asked",
		.done = count_answer,
		.context = echo,
	};
	uint64_t ticket;
	assert_ok(reel_recorder_snapshot(simulation->recorder, &request, &ticket));
	reel_recorder_move_end(simulation->recorder, ticket, START + REEL_MS(2512));
}

static struct reel_error *declare_event(struct reel_simulation *simulation)
{
	struct echo *echo = simulation->context;
	struct reel_meta *meta = reel_recorder_meta(simulation->recorder);
	struct reel_attr attr = meta->events.items[0]->attr;
	attr.sample_type &= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			    PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
	REEL_TRY(reel_meta_add_event(meta, &attr, "test:own", &echo->event));
	return reel_meta_add_id(meta, echo->event, reel_meta_unused_id(meta));
}

static void stages_see_every_sample_in_order_and_requests_hold_their_start(void **state)
{
	(void)state;
	struct reel_simulation simulation = small_machine();
	REEL_LOCAL(echo) echo = { .audit = reel_audit_make(&simulation), .simulation = &simulation };
	simulation.on_ready = declare_event;
	simulation.on_step = ask_ahead;
	simulation.context = &echo;
	struct reel_recorder_hook hook = { &echo, .stage = check_stream, .edge = add_at_edge, .saved = note_for_echo };
	assert_ok(reel_simulation_record(
		&simulation, (struct reel_recorder_settings){ .output = "out", .window = REEL_MS(400) }, &hook));
	assert_int_equal(echo.seen, simulation.status.samples);
	require(echo.audit.files.count == 2 && echo.answers == 1);
	reel_audit_check(&echo.audit);
	expect_all_named(&echo.audit);
	const struct reel_audited_file *asked = echo.audit.files.items;
	assert_string_equal(asked->path, "asked");
	assert_int_equal(asked->saved.range.start, START + REEL_MS(700));
	assert_int_equal(asked->saved.range.end, START + REEL_MS(2512));
	assert_int_equal(asked->added, 3);
	assert_int_equal(asked[1].added, 0);
}

static struct reel_error *fail_midway(void *context, struct reel_batch *batch)
{
	(void)context;
	return batch->watermark > START + REEL_SECONDS(1) ? reel_error_new(REEL_ERR_LIMIT, "the stage gave up") : NULL;
}

static void a_failing_stage_ends_the_run_with_its_file_complete(void **state)
{
	(void)state;
	struct reel_simulation simulation = small_machine();
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	struct reel_recorder_hook hook = { &audit, .stage = fail_midway, .saved = reel_audit_note };
	assert_fails(reel_simulation_record(&simulation, (struct reel_recorder_settings){ .output = "out" }, &hook),
		     "the stage gave up");
	require(audit.files.count == 1);
	reel_audit_check(&audit);
	expect_all_named(&audit);
	assert_in_range(length_of(audit.files.items), REEL_SECONDS(1), REEL_SECONDS(2));
}

/** Holds the clock until the spool has caught up. Each try meets the spool's thread at another point of its work. */
static void recover_spool(struct reel_simulation *simulation, uint64_t elapsed)
{
	if (!elapsed || elapsed % REEL_MS(700))
		return;
	struct reel_label name = reel_format_seconds(elapsed);
	struct reel_spool_recovery recovery = { .output = name.text };
	REEL_AUTO(reel_error) error = reel_spool_recover("spool", &recovery);
	simulation->is_held = error || recovery.range.end != START + elapsed - REEL_SIMULATION_SLACK;
	struct reel_saved saved = {
		.path = recovery.path, .range = recovery.range, .bytes = recovery.bytes, .samples = recovery.samples
	};
	if (!simulation->is_held)
		reel_audit_note(simulation->context, &saved);
	free(recovery.path);
}

static void a_spool_holds_a_whole_window_at_any_moment(void **state)
{
	(void)state;
	struct reel_simulation simulation = small_machine();
	REEL_LOCAL(reel_audit) audit = reel_audit_make(&simulation);
	simulation.on_step = recover_spool;
	simulation.context = &audit;
	record(&simulation, &audit,
	       (struct reel_recorder_settings){ .window = REEL_MS(500), .spool = "spool", .budget = REEL_MIB(4) });
	assert_int_equal(audit.files.count, 6);
	REEL_EACH(file, &audit.files)
		assert_int_equal(length_of(file), REEL_MS(500));
	reel_audit_check(&audit);
	expect_all_named(&audit);
	assert_false(reel_spool_exists("spool"));
	assert_int_equal(rmdir("spool"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_snapshot_of_1024_cpus_holds_the_whole_window),
		cmocka_unit_test(a_window_may_be_compressed_spooled_and_drained_by_node),
		cmocka_unit_test(the_budget_shortens_the_window_alike_on_busy_and_idle_cpus),
		cmocka_unit_test(a_pass_larger_than_the_budget_leaves_its_newest_part),
		cmocka_unit_test(a_window_that_fits_once_compressed_is_whole),
		cmocka_unit_test(rotation_of_1024_cpus_puts_each_sample_in_one_file),
		cmocka_unit_test(size_limits_hold_for_compressed_files_and_directories),
		cmocka_unit_test(timers_do_not_drift),
		cmocka_unit_test(an_exit_never_parts_from_its_last_samples),
		cmocka_unit_test(after_lost_task_records_tasks_are_unknown_and_never_misnamed),
		cmocka_unit_test(stages_see_every_sample_in_order_and_requests_hold_their_start),
		cmocka_unit_test(a_failing_stage_ends_the_run_with_its_file_complete),
		cmocka_unit_test(a_spool_holds_a_whole_window_at_any_moment),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
