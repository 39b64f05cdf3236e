/* Threaded test: the keeper identifies files, and holds each for only as long as a record can need it. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "elf/elf_id.h"
#include "os/io.h"
#include "recorder/binaries/keeper.h"
#include "support/fixture.h"

enum { START = 0x10000, LENGTH = 0x1000, ABSENT_PID = 0x7ffffff0, PATH_SIZE = 64 };

struct bench {
	struct reel_fixture fixture;
	struct reel_keeper *keeper;
	struct reel_tasks *tasks;
};

static struct bench bench_make(void)
{
	struct bench bench = { .fixture = reel_fixture_make(false), .tasks = reel_tasks_new(REEL_TASKS_PRESENT) };
	struct reel_keeper_options options = { .buildid_dir = "/nonexistent", .clock = CLOCK_MONOTONIC };
	assert_ok(reel_keeper_new(&options, NULL, &bench.keeper));
	return bench;
}

static void bench_release(struct bench *bench)
{
	reel_keeper_free(bench->keeper);
	reel_tasks_free(bench->tasks);
	reel_fixture_release(&bench->fixture);
}

/** Shows the fixture's one record to the keeper and the tasks, and gives the identity that it then has. */
static struct reel_file_identity deliver(struct bench *bench)
{
	const struct reel_record *record = reel_fixture_batch(&bench->fixture)->records.items;
	struct reel_mmap_record map = { 0 };
	reel_keeper_see(bench->keeper, record, (uint8_t *)record->data);
	assert_ok(reel_tasks_apply(bench->tasks, record));
	require(record->type != REEL_RECORD_MMAP2 || reel_mmap_decode(record, &map));
	bench->fixture.bytes.size = 0;
	return map.identity;
}

static struct reel_file_identity map_file(struct bench *bench, uint64_t time, const char *path, uint64_t inode_error)
{
	struct reel_mmap_record map = { REEL_RECORD_MMAP2, PERF_RECORD_MISC_USER, ABSENT_PID, ABSENT_PID, START, LENGTH,
					.path = path };
	struct stat status;
	if (!stat(path, &status))
		map.identity = (struct reel_file_identity){ .major = major(status.st_dev),
							    .minor = minor(status.st_dev),
							    .inode = status.st_ino + inode_error };
	require(reel_mmap_encode(&map, bench->fixture.meta->events.items[0], &(struct reel_origin){ .time = time },
				 &bench->fixture.bytes));
	return deliver(bench);
}

static size_t open_descriptors(void)
{
	size_t count = 0;
	DIR *folder = opendir("/proc/self/fd");
	require(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void a_build_id_is_supplied_only_from_the_mapped_inode(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	REEL_AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY);
	struct reel_build_id ours;
	if (!reel_build_id_from_file(fd, &ours))
		skip();
	assert_int_equal(map_file(&bench, 1, "/proc/self/exe", 1).build_id.size, 0);
	struct reel_file_identity identity = map_file(&bench, 2, "/proc/self/exe", 0);
	assert_true(reel_build_id_matches(&identity.build_id, &ours));
}

static void a_file_that_was_written_over_since_its_mapping_is_not_identified(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	REEL_LOCAL(reel_buffer) program = { 0 };
	REEL_AUTO_CLOSE int fd = -1;
	REEL_AUTO_FREE char *path = NULL;
	uint64_t before = reel_clock_now(CLOCK_MONOTONIC) - REEL_MS(100);
	assert_ok(reel_io_slurp(AT_FDCWD, "/bin/true", REEL_MIB(64), &program));
	assert_ok(reel_io_temporary_named(&fd, &path));
	assert_ok(reel_io_flush(fd, path, &program));
	size_t early = map_file(&bench, before, path, 0).build_id.size;
	size_t late = map_file(&bench, reel_clock_now(CLOCK_MONOTONIC) + 1, path, 0).build_id.size;
	unlink(path);
	assert_int_equal(early, 0);
	assert_int_not_equal(late, 0);
}

static void each_program_under_a_pid_gets_its_own_tag(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	uint64_t first = map_file(&bench, 10, "//anon", 0).generation;
	reel_fixture_exec(&bench.fixture, 5, ABSENT_PID, "late news");
	deliver(&bench);
	assert_int_equal(map_file(&bench, 11, "//anon", 0).generation, first);
	reel_fixture_exec(&bench.fixture, 20, ABSENT_PID, "next");
	deliver(&bench);
	uint64_t second = map_file(&bench, 21, "//anon", 0).generation;
	assert_true(first && second && first != second);
}

/** Replaces the one mapping by a nameless file that is enough of an ELF file to be held. */
static void map_another_file(struct bench *bench)
{
	REEL_AUTO_CLOSE int fd = -1;
	char path[PATH_SIZE];
	assert_ok(reel_io_temporary(&fd));
	assert_ok(reel_io_write(fd, "a test file", "\177ELF", 4));
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	map_file(bench, 1, path, 0);
}

static void files_are_held_until_no_record_can_name_them(void **state)
{
	(void)state;
	REEL_LOCAL(bench) bench = bench_make();
	size_t before = open_descriptors();
	for (unsigned round = 0; round < 50; round++) {
		uint64_t window_start = reel_clock_now(CLOCK_MONOTONIC);
		for (unsigned i = 0; i < 10; i++)
			map_another_file(&bench);
		reel_keeper_sweep(bench.keeper, bench.tasks, window_start);
		reel_keeper_sweep(bench.keeper, bench.tasks, window_start);
		assert_int_equal(open_descriptors(), before + 10 + (round > 0));
		reel_keeper_sweep(bench.keeper, bench.tasks, UINT64_MAX);
		assert_int_equal(open_descriptors(), before + 1);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_build_id_is_supplied_only_from_the_mapped_inode),
		cmocka_unit_test(a_file_that_was_written_over_since_its_mapping_is_not_identified),
		cmocka_unit_test(each_program_under_a_pid_gets_its_own_tag),
		cmocka_unit_test(files_are_held_until_no_record_can_name_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
