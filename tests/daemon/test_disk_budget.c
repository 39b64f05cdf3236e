#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "daemon/disk.h"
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

static bool exists(const char *path)
{
	return !faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW);
}

/** Gives the units that are left. Folder a is surveyed twice. */
static uint64_t trim(size_t units, const char *prefix_in_b)
{
	REEL_LOCAL(reel_disk_use) survey = { 0 };
	REEL_AUTO_CLOSE int a = open("a", O_PATH);
	REEL_AUTO_CLOSE int b = open("b", O_PATH);
	assert_ok(reel_disk_use_add(&survey, "a", a, NULL));
	assert_ok(reel_disk_use_add(&survey, "a", a, "perf.data"));
	assert_ok(reel_disk_use_add(&survey, "b", b, prefix_in_b));
	reel_disk_use_trim(&survey, units * UNIT, NULL);
	return survey.bytes / UNIT;
}

static void the_largest_user_loses_its_oldest_and_the_newest_stays(void **state)
{
	(void)state;
	make("b/" STAMP(00), 1, 1);
	make("a/" STAMP(09), 2, 2); // The clocks went back after this one.
	make("a/" STAMP(09) ".txt", 1, 9);
	make("a/" STAMP(01), 2, 3);
	make("a/" STAMP(02), 2, 4);
	assert_int_equal(trim(8, NULL), 8);
	assert_int_equal(trim(7, NULL), 5);
	assert_false(exists("a/" STAMP(09)) || exists("a/" STAMP(09) ".txt"));
	assert_int_equal(trim(3, NULL), 3);
	assert_true(exists("b/" STAMP(00)));
	assert_int_equal(trim(0, NULL), 2);
	assert_true(exists("a/" STAMP(02)));
}

static void only_finished_recordings_are_removed(void **state)
{
	(void)state;
	assert_int_equal(mkdir("a/spool", 0700) || mkdir("a/" STAMP(00), 0700) || symlink("../b", "a/" STAMP(01)), 0);
	make("a/" STAMP(00) "/data", 1, 1);
	set_time("a/" STAMP(00), 1);
	make("a/spool/segment", 1, 1);
	make("a/perf.data", 1, 1);
	make("a/perf.data.2026", 1, 1);
	make("b/other.2026013112000000", 5, 1);
	make("b/perf.data.x.2026013112000000", 5, 1);
	make("b/" STAMP(00), 1, 2);
	make("b/" STAMP(01), 1, 3);
	assert_int_equal(trim(0, "perf.data"), 4);
	assert_false(exists("a/" STAMP(00)) || exists("b/" STAMP(00)));
	assert_true(exists("b/other.2026013112000000") && exists("b/perf.data.x.2026013112000000"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_largest_user_loses_its_oldest_and_the_newest_stays, enter_folder,
						leave_folder),
		cmocka_unit_test_setup_teardown(only_finished_recordings_are_removed, enter_folder, leave_folder),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
