#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "daemon/disk.h"
#include "recorder/files/retention.h"
#include "store/writer.h"
#include "support/check.h"

#define STAMP(n) "perf.data.20260131120000" #n
#define UNIT REEL_KIB(64) // A multiple of any block size. The files are sparse.

static int enter_folder(void **state)
{
	char *folder = *state = strdup("/tmp/perfreel-disk-XXXXXX");
	return !folder || !mkdtemp(folder) || chdir(folder) || mkdir("a", 0700) || mkdir("b", 0700);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

static int leave_folder(void **state)
{
	REEL_AUTO_FREE char *folder = *state;
	return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void set_time(const char *path, time_t time)
{
	assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){ { .tv_sec = time }, { .tv_sec = time } }, 0),
			 0);
}

static void make(const char *path, size_t units, time_t time)
{
	REEL_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT, 0600);
	assert_int_equal(ftruncate(fd, (off_t)(units * UNIT)), 0);
	set_time(path, time);
}

/** A recording with no records, as a recorder writes it, padded to that size. */
static void record(const char *path, size_t units, time_t time)
{
	REEL_AUTO(reel_meta) meta = reel_meta_new(false);
	struct reel_event *event;
	assert_ok(reel_meta_add_event(meta, &(struct reel_attr){ .type = PERF_TYPE_SOFTWARE }, "cpu-clock", &event));
	assert_ok(reel_meta_set_string(meta, REEL_FEATURE_VERSION, REEL_RECORDER_MARK "1"));
	REEL_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT, 0600);
	REEL_AUTO(reel_writer) writer = NULL;
	assert_ok(reel_writer_open(fd, path, meta, &(struct reel_writer_options){ 0 }, &writer));
	assert_ok(reel_writer_finish(writer));
	make(path, units, time);
}

static bool exists(const char *path)
{
	return !faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW);
}

/** Gives the units that are left. */
static uint64_t trim(size_t units, const char *base_in_b)
{
	REEL_LOCAL(reel_disk_use) survey = { 0 };
	REEL_AUTO_CLOSE int a = open("a", O_PATH);
	REEL_AUTO_CLOSE int b = open("b", O_PATH);
	assert_ok(reel_disk_use_add_output(&survey, "a", a, "perf.data"));
	assert_ok(reel_disk_use_add_output(&survey, "b", b, base_in_b));
	reel_disk_use_add_folder(&survey, AT_FDCWD, "a");
	reel_disk_use_trim(&survey, units * UNIT, NULL);
	return survey.bytes / UNIT;
}

static void the_largest_user_loses_its_oldest_and_the_newest_stays(void **state)
{
	(void)state;
	record("b/" STAMP(00), 1, 1);
	record("a/" STAMP(09), 2, 2); // The clocks went back after this one.
	make("a/" STAMP(09) ".txt", 1, 9);
	reel_retention_mark_hook_files("a/" STAMP(09));
	record("a/" STAMP(01), 2, 3);
	record("a/" STAMP(02), 2, 4);
	assert_int_equal(trim(8, NULL), 8);
	assert_int_equal(trim(7, NULL), 5);
	assert_false(exists("a/" STAMP(09)) || exists("a/" STAMP(09) ".txt"));
	assert_int_equal(trim(3, NULL), 3);
	assert_true(exists("b/" STAMP(00)));
	assert_int_equal(trim(0, NULL), 2);
	assert_true(exists("a/" STAMP(02)));
}

static void only_what_is_proven_to_be_ours_is_removed(void **state)
{
	(void)state;
	assert_int_equal(mkdir("a/keep", 0700) || mkdir("a/" STAMP(00), 0700) || symlink("../b", "a/" STAMP(01)), 0);
	static const char *const others[] = {
		"a/" STAMP(00) "/data",	 "a/perf.data.2026",	   "a/notes.2026013112000000.txt",
		"a/" STAMP(02) ".notes", "a/" STAMP(02) ".edited", "a/" STAMP(03),
		"a/" STAMP(99)
	};
	static const char *const recordings_to_keep[] = { "a/perf.data", "a/keep/" STAMP(04), "a/copy.2026013112000000",
							  "b/other.2026013112000000", "b/" STAMP(01) };
	record("a/" STAMP(02), 1, 2);
	make("a/" STAMP(02) ".edited", 1, 2);
	make("a/" STAMP(05) ".gz", 1, 2); // Its hook has removed the recording.
	reel_retention_mark_hook_files("a/" STAMP(02));
	reel_retention_mark_hook_files("a/" STAMP(05));
	record("b/" STAMP(00), 1, 2);
	for (size_t i = 0; i < REEL_COUNT(others); i++)
		make(others[i], 1, 9);
	for (size_t i = 0; i < REEL_COUNT(recordings_to_keep); i++)
		record(recordings_to_keep[i], 1, 3);
	trim(0, "perf.data");
	assert_false(exists("a/" STAMP(02)) || exists("a/" STAMP(05) ".gz") || exists("b/" STAMP(00)));
	for (size_t i = 0; i < REEL_COUNT(others); i++)
		assert_true(exists(others[i]));
	for (size_t i = 0; i < REEL_COUNT(recordings_to_keep); i++)
		assert_true(exists(recordings_to_keep[i]));
}

static void a_held_recording_stays_with_its_files(void **state)
{
	(void)state;
	record("a/" STAMP(00), 1, 1);
	make("a/" STAMP(00) ".txt", 1, 1);
	reel_retention_mark_report("a/" STAMP(00));
	record("a/" STAMP(01), 1, 2);
	record("a/" STAMP(02), 1, 3);
	int hold = reel_retention_hold("a/" STAMP(00));
	assert_int_equal(trim(0, NULL), 3);
	assert_false(exists("a/" STAMP(01)));
	close(hold);
	assert_int_equal(trim(0, NULL), 1);
}

static void a_recorders_own_limits_take_the_report_but_not_a_hooks_files(void **state)
{
	(void)state;
	record("a/" STAMP(00), 1, 1);
	make("a/" STAMP(00) ".txt", 1, 1);
	reel_retention_mark_report("a/" STAMP(00));
	make("a/" STAMP(00) ".svg", 1, 1);
	reel_retention_mark_hook_files("a/" STAMP(00));
	record("a/" STAMP(01), 1, 2);
	make("a/" STAMP(01) ".txt", 1, 2);
	record("a/" STAMP(02), 1, 3);
	REEL_AUTO(reel_retention) retention = reel_retention_new("a/perf.data");
	assert_ok(reel_retention_prune(retention, &(struct reel_retention_rules){ .max_files = 1 }));
	assert_false(exists("a/" STAMP(00)) || exists("a/" STAMP(00) ".txt") || exists("a/" STAMP(01)));
	assert_true(exists("a/" STAMP(00) ".svg") && exists("a/" STAMP(01) ".txt") && exists("a/" STAMP(02)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_largest_user_loses_its_oldest_and_the_newest_stays, enter_folder,
						leave_folder),
		cmocka_unit_test_setup_teardown(only_what_is_proven_to_be_ours_is_removed, enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(a_held_recording_stays_with_its_files, enter_folder, leave_folder),
		cmocka_unit_test_setup_teardown(a_recorders_own_limits_take_the_report_but_not_a_hooks_files,
						enter_folder, leave_folder),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
