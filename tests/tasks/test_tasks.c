/* The task timeline, case by case and against a naive model. */
#include <stdio.h>

#include "support/fixture.h"
#include "tasks/tasks.h"

static struct reel_tasks *build(struct reel_fixture *fixture, enum reel_tasks_mode mode)
{
	struct reel_tasks *tasks = reel_tasks_new(mode);
	require(tasks);
	struct reel_batch *batch = reel_fixture_batch(fixture);
	REEL_EACH(record, &batch->records)
		assert_ok(reel_tasks_apply(tasks, record));
	return tasks;
}

/* "COMM PATH+OFFSET", with "?" for what is not known. */
static const char *describe(const struct reel_tasks *tasks, uint32_t pid, uint32_t tid, uint64_t time, uint64_t address)
{
	static char text[96];
	struct reel_task task;
	reel_tasks_find(tasks, pid, tid, (struct reel_key){ time, UINT64_MAX }, &task);
	const struct reel_mapping *mapping = reel_maps_find(task.maps, address);
	snprintf(text, sizeof text, "%s %s+%u", task.comm ? task.comm : "?", mapping ? mapping->image->path : "?",
		 mapping ? (unsigned)(address - mapping->start + mapping->offset) : 0);
	return text;
}

static void fork_copies_maps_and_exec_starts_with_none(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	reel_fixture_exec(&fixture, 1, 10, "sh");
	reel_fixture_mmap(&fixture, 2, 10, 100, 50, "/bin/sh");
	reel_fixture_fork(&fixture, 3, 10, 11, 11);
	reel_fixture_mmap(&fixture, 4, 10, 100, 50, "/lib/later");
	reel_fixture_exec(&fixture, 5, 11, "ls");
	REEL_AUTO(reel_tasks) tasks = build(&fixture, REEL_TASKS_HISTORY);
	assert_string_equal(describe(tasks, 11, 11, 2, 110), "? ?+0");
	assert_string_equal(describe(tasks, 11, 11, 4, 110), "sh /bin/sh+10");
	assert_string_equal(describe(tasks, 10, 10, 4, 110), "sh /lib/later+10");
	assert_string_equal(describe(tasks, 11, 11, 5, 110), "ls ?+0");
}

static void a_task_keeps_its_name_after_exit_until_its_tid_is_reused(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(true);
	reel_fixture_exec(&fixture, 1, 10, "old");
	reel_fixture_mmap(&fixture, 1, 10, 100, 50, "/old");
	reel_fixture_exit(&fixture, 2, 10, 10);
	reel_fixture_exec(&fixture, 3, 20, "new");
	reel_fixture_fork(&fixture, 5, 20, 20, 10);
	REEL_AUTO(reel_tasks) tasks = build(&fixture, REEL_TASKS_HISTORY);
	assert_string_equal(describe(tasks, 10, 10, 4, 100), "old /old+0");
	assert_string_equal(describe(tasks, 10, REEL_NO_ID, 4, 100), "? /old+0");
	assert_string_equal(describe(tasks, 20, 10, 5, 100), "new ?+0");
	assert_string_equal(describe(tasks, 30, 10, 6, 100), "? ?+0"); // Reused again, and the FORK was lost.
}

static void exited_tasks_are_forgotten_but_a_leader_outlasts_its_threads(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	reel_fixture_exec(&fixture, 1, 10, "app");
	reel_fixture_mmap(&fixture, 1, 10, 100, 50, "/app");
	reel_fixture_fork(&fixture, 2, 10, 10, 11);
	reel_fixture_exit(&fixture, 3, 10, 10);
	reel_fixture_exit(&fixture, 9, 10, 11);
	REEL_AUTO(reel_tasks) tasks = build(&fixture, REEL_TASKS_PRESENT);
	reel_tasks_forget(tasks, 9);
	assert_string_equal(describe(tasks, 10, 10, 9, 100), "app /app+0");
	reel_tasks_forget(tasks, 10);
	assert_int_equal(reel_tasks_thread_count(tasks), 0);
	assert_null(reel_tasks_next_image(tasks, &(size_t){ 0 }));
}

static void every_version_of_the_maps_equals_a_table_of_addresses(void **state)
{
	(void)state;
	enum { PIDS = 4, SPACE = 96, STEPS = 400 };
	static struct {
		uint16_t file, offset; // File 0: nothing is mapped.
	} model[STEPS + 1][PIDS + 1][SPACE];
	uint64_t seed = 7;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	for (unsigned step = 1; step <= STEPS; step++) {
		unsigned pid = 1 + reel_random(&seed, PIDS), other = 1 + pid % PIDS, choice = reel_random(&seed, 30);
		memcpy(model[step], model[step - 1], sizeof *model);
		if (choice == 0) {
			reel_fixture_exec(&fixture, step, pid, "x");
			memset(model[step][pid], 0, sizeof **model);
		} else if (choice <= 2) {
			reel_fixture_fork(&fixture, step, other, pid, pid);
			memcpy(model[step][pid], model[step][other], sizeof **model);
		} else {
			unsigned start = reel_random(&seed, SPACE),
				 length = reel_random(&seed, 1 + (SPACE - start) / (1 + step % 8));
			char name[16];
			snprintf(name, sizeof name, "%u", step);
			reel_fixture_mmap(&fixture, step, pid, start, length, name);
			for (unsigned i = 0; i < length; i++) {
				model[step][pid][start + i].file = step;
				model[step][pid][start + i].offset = i;
			}
		}
	}
	REEL_AUTO(reel_tasks) tasks = build(&fixture, REEL_TASKS_HISTORY);
	for (unsigned step = 0; step <= STEPS; step++) {
		for (unsigned at = 0; at < PIDS * SPACE; at++) {
			unsigned pid = 1 + at / SPACE, address = at % SPACE;
			char expected[32] = "?+0";
			if (model[step][pid][address].file)
				snprintf(expected, sizeof expected, "%u+%u", model[step][pid][address].file,
					 model[step][pid][address].offset);
			assert_string_equal(strchr(describe(tasks, pid, pid, step, address), ' ') + 1, expected);
		}
	}
}

/* Large spaces keep their latest mappings in a list in front of the tree. */
static void every_version_of_a_large_space_lists_its_mappings(void **state)
{
	(void)state;
	enum { SPACE = 1000, STEPS = 1500 };
	static uint16_t model[STEPS + 1][SPACE]; // The step that mapped each address, or 0.
	static struct reel_maps *versions[STEPS + 1];
	REEL_LOCAL(reel_table) images = { 0 };
	struct reel_image *image = reel_image_get(&images, REEL_IMAGE_USER, "file", &(struct reel_file_identity){ 0 });
	uint64_t seed = 11;
	for (unsigned step = 1; step <= STEPS; step++) {
		unsigned from = step - 1 - (step > 20 && !reel_random(&seed, 9) ? reel_random(&seed, 9) : 0);
		uint64_t start = 2 * reel_random(&seed, SPACE / 2 - 4);
		uint64_t end = start + (reel_random(&seed, 40) ? 2 : 1 + reel_random(&seed, 7));
		memcpy(model[step], model[from], sizeof *model);
		for (uint64_t address = start; address < end; address++)
			model[step][address] = step;
		versions[step] = reel_maps_hold(versions[from]);
		assert_true(reel_maps_assign(&versions[step],
					     &(struct reel_mapping){ start, end, 0, image, .flags = step }));
	}
	for (unsigned step = 1; step <= STEPS; step++) {
		uint16_t listed[SPACE] = { 0 };
		for (const struct reel_mapping *at = reel_maps_next(versions[step], 0); at;
		     at = reel_maps_next(versions[step], at->end))
			for (uint64_t address = at->start; address < at->end; address++)
				listed[address] = at->flags;
		assert_memory_equal(listed, model[step], sizeof listed);
		reel_maps_drop(versions[step]);
	}
	assert_int_equal(image->references, 1);
	reel_image_drop(image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fork_copies_maps_and_exec_starts_with_none),
		cmocka_unit_test(a_task_keeps_its_name_after_exit_until_its_tid_is_reused),
		cmocka_unit_test(exited_tasks_are_forgotten_but_a_leader_outlasts_its_threads),
		cmocka_unit_test(every_version_of_the_maps_equals_a_table_of_addresses),
		cmocka_unit_test(every_version_of_a_large_space_lists_its_mappings),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
