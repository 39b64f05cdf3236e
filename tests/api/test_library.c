/* Threaded test: the shared library, through its public header alone. */
#include <errno.h>
#include <perfreel.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "support/check.h"

#define PATH "library.data"
#define assert_done(call) assert_string_equal(perfreel_error_message(call), "no error")

static void assert_refused(struct perfreel_error *error, const char *text)
{
	require(error && strstr(perfreel_error_message(error), text));
	perfreel_error_free(error);
}

static void write_samples(uint64_t count, size_t zstd_level)
{
	const char *events[] = { "even", "odd", NULL };
	const uint64_t stack[] = { 0x1010, 0x9000 };
	struct perfreel_writer_options options = { sizeof options, events, zstd_level };
	struct perfreel_writer *writer;
	assert_done(perfreel_writer_open(PATH, &options, &writer));
	assert_done(perfreel_writer_name(writer, 1, 7, 8, "worker"));
	assert_done(perfreel_writer_map(writer, 1, 7, 0x1000, 0x1000, 0, "/missing/app"));
	for (uint64_t i = 0; i < count; i++)
		assert_done(perfreel_writer_sample(
			writer, &(struct perfreel_new_sample){ sizeof(struct perfreel_new_sample), i % 2, 10 + i, 1 + i,
							       stack, 2, 7, 8, 3 }));
	assert_refused(perfreel_writer_name(writer, 2, 7, 8, "late"), "earlier");
	assert_done(perfreel_writer_finish(writer));
	assert_refused(perfreel_writer_finish(writer), "has finished");
	perfreel_writer_close(writer);
}

static void what_is_written_is_read_back(void **state)
{
	(void)state;
	write_samples(50000, 3);
	struct perfreel_reader_options options = { .size = sizeof options, .events = "odd", .threads = 3 };
	struct perfreel_reader *reader;
	const struct perfreel_sample *sample;
	assert_done(perfreel_reader_open(PATH, &options, &reader));
	for (uint64_t i = 1; i < 50000; i += 2) {
		assert_done(perfreel_reader_next(reader, &sample));
		require(sample && sample->time == 10 + i && sample->period == 1 + i && sample->tid == 8 &&
			sample->cpu == 3);
		require(!strcmp(sample->event, "odd") && !strcmp(sample->comm, "worker") &&
			!strcmp(sample->dso, "app"));
		require(perfreel_reader_frame(reader, 1)->ip == 0x9000 && !perfreel_reader_frame(reader, 2));
	}
	for (int again = 0; again < 2; again++) {
		assert_done(perfreel_reader_next(reader, &sample));
		assert_null(sample);
	}
	assert_false(perfreel_reader_is_damaged(reader) || perfreel_reader_lost(reader) ||
		     perfreel_reader_text(reader, "comm"));
	perfreel_reader_close(reader);
}

static void a_reader_can_be_closed_midway_and_a_writer_abandoned(void **state)
{
	(void)state;
	write_samples(50000, 0);
	struct perfreel_reader *reader;
	struct perfreel_writer *writer;
	const struct perfreel_sample *sample;
	assert_done(perfreel_reader_open(PATH, NULL, &reader));
	assert_done(perfreel_reader_next(reader, &sample));
	perfreel_reader_close(reader);
	assert_int_equal(unlink(PATH), 0);
	assert_done(perfreel_writer_open(PATH, NULL, &writer));
	perfreel_writer_close(writer);
	struct perfreel_error *error = perfreel_reader_open(PATH, NULL, &reader);
	assert_int_equal(perfreel_error_errno(error), ENOENT);
	assert_refused(error, PATH);
}

static void options_from_other_releases_are_taken_or_refused_aloud(void **state)
{
	(void)state;
	write_samples(1, 0);
	struct {
		struct perfreel_reader_options known;
		uint64_t newer;
	} options = { { .size = sizeof(size_t), .where = "beyond its size" }, 0 };
	struct perfreel_reader *reader;
	assert_done(perfreel_reader_open(PATH, &options.known, &reader));
	perfreel_reader_close(reader);
	options.known = (struct perfreel_reader_options){ .size = sizeof options };
	assert_done(perfreel_reader_open(PATH, &options.known, &reader));
	perfreel_reader_close(reader);
	options.newer = 1;
	assert_refused(perfreel_reader_open(PATH, &options.known, &reader), "upgrade");
	options.known.size = 0;
	assert_refused(perfreel_reader_open(PATH, &options.known, &reader), "sizeof");
}

static void count_saved(void *context, const struct perfreel_error *error)
{
	*(int *)context += !error;
}

/** The main thread's waits of at least that many nanoseconds. */
static unsigned count_waits(uint64_t least)
{
	struct perfreel_reader_options options = { .size = sizeof options, .span = "offcpu", .events = "span:offcpu" };
	struct perfreel_reader *reader;
	const struct perfreel_sample *sample;
	unsigned count = 0;
	assert_done(perfreel_reader_open(PATH, &options, &reader));
	while (!perfreel_reader_next(reader, &sample) && sample)
		count += sample->tid == (uint32_t)getpid() && sample->period >= least;
	perfreel_reader_close(reader);
	return count;
}

static void a_process_records_its_own_tracepoints_and_keeps_its_signals(void **state)
{
	(void)state;
	if (geteuid() != 0)
		skip();
	struct sigaction before[NSIG] = { 0 }, after = { 0 };
	for (int number = 1; number < SIGSYS; number++)
		sigaction(number, NULL, &before[number]);
	struct perfreel_recorder_options options = { .size = sizeof options, .events = "sched:sched_switch" };
	struct perfreel_recorder *recorder;
	int saved = 0;
	assert_done(perfreel_recorder_start(&options, &recorder));
	for (int i = 0; i < 5; i++)
		nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
	assert_done(perfreel_recorder_snapshot(recorder, PATH, count_saved, &saved));
	assert_refused(perfreel_recorder_snapshot(recorder, "/missing/folder/x", NULL, NULL), "/missing/folder");
	for (int number = 1; number < SIGSYS; number++) {
		sigaction(number, NULL, &after);
		require(after.sa_handler == before[number].sa_handler);
	}
	assert_done(perfreel_recorder_stop(recorder));
	assert_int_equal(saved, 1);

	struct perfreel_reader *reader;
	const struct perfreel_sample *sample;
	int64_t task_state, sleeps = 0, whole_sleeps = 0;
	assert_done(perfreel_reader_open(PATH, NULL, &reader));
	while (!perfreel_reader_next(reader, &sample) && sample) {
		require(perfreel_reader_number(reader, "prev_state", &task_state));
		assert_string_equal(perfreel_reader_text(reader, "prev_comm"), sample->comm);
		sleeps += sample->tid == (uint32_t)getpid() && task_state == 1;
		// libc has no frame pointers, so only unwinding finds its caller.
		const struct perfreel_frame *frame;
		for (size_t depth = 0; (frame = perfreel_reader_frame(reader, depth)); depth++)
			whole_sleeps += task_state == 1 && !strcmp(frame->symbol, __func__);
	}
	assert_true(sleeps >= 5 && whole_sleeps >= 5);
	perfreel_reader_close(reader);
	assert_true(count_waits(1000000) >= 5);
}

static int remove_file(void **state)
{
	(void)state;
	unlink(PATH);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_is_written_is_read_back),
		cmocka_unit_test(a_reader_can_be_closed_midway_and_a_writer_abandoned),
		cmocka_unit_test(options_from_other_releases_are_taken_or_refused_aloud),
		cmocka_unit_test(a_process_records_its_own_tracepoints_and_keeps_its_signals),
	};
	return cmocka_run_group_tests(tests, NULL, remove_file);
}
