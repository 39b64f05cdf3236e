/*
 * Random histories of forks, execs, exits and reused tids, cut and filtered at random. Each sample of each file must
 * resolve as the history says, both for our reader and for a naive model of perf's.
 */
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "slice/slice.h"
#include "support/fixture.h"
#include "support/written.h"
#include "tasks/restate.h"

enum { TIDS = 12, PAGES = 8, PAGE = 4096, NAME_SIZE = 16, STEPS = 1500, ROOT = 1 };

/** Names and files are numbers; 0 is unknown. A page also knows its offset in its file. */
struct page {
	uint32_t file, offset;
};

struct space {
	struct page pages[PAGES];
};

struct thread {
	uint32_t pid, name;
	struct space *space; // NULL if there is no such thread.
};

/** Tasks as the kernel has them, or as perf does: by tid alone, with threads pointing at their maps. */
struct world {
	struct thread threads[TIDS];
	struct reel_arena spaces;
};

struct answer {
	uint32_t name;
	struct page page;
};

struct history {
	struct reel_fixture fixture;
	struct answer answers[STEPS]; // By the sample's period.
};

struct files {
	REEL_VEC(int) fds;
	bool refuses;
};

static struct space *new_space(struct world *world, const struct space *model)
{
	struct space *space = reel_arena_copy(&world->spaces, model ?: &(struct space){ 0 }, sizeof *space);
	require(space);
	return space;
}

static void map_pages(struct space *space, uint64_t first, uint64_t count, uint32_t file, uint64_t offset)
{
	for (uint64_t i = 0; i < count; i++)
		space->pages[first + i] = (struct page){ file, (uint32_t)(offset + i) };
}

static struct reel_label name_of(uint32_t number)
{
	struct reel_label label;
	snprintf(label.text, sizeof label.text, "%u", number);
	return label;
}

static uint32_t number_of(const char *name)
{
	return name ? (uint32_t)strtoul(name, NULL, 10) : 0;
}

static bool is_alone(const struct world *world, uint32_t tid)
{
	for (uint32_t other = 1; other < TIDS; other++)
		if (other != tid && world->threads[other].space && world->threads[other].pid == tid)
			return false;
	return true;
}

static void add_sample(struct history *history, const struct world *world, uint32_t tid, uint32_t step, uint64_t time,
		       uint64_t page)
{
	const struct thread *thread = &world->threads[tid];
	history->answers[step] = (struct answer){ thread->name, thread->space->pages[page] };
	struct reel_sample sample = {
		.origin = { .pid = thread->pid, .tid = tid, .time = time },
		.misc = PERF_RECORD_MISC_USER,
		.ip = page * PAGE,
		.period = step,
	};
	require(reel_sample_encode(history->fixture.meta->events.items[0], &sample, &history->fixture.bytes));
}

static void take_step(struct history *history, struct world *world, uint64_t *seed, uint32_t step, uint64_t time)
{
	struct reel_fixture *fixture = &history->fixture;
	uint32_t tid = ROOT + (uint32_t)reel_random(seed, TIDS - 1),
		 other = ROOT + (uint32_t)reel_random(seed, TIDS - 1);
	struct thread *thread = &world->threads[tid];
	uint64_t page = reel_random(seed, PAGES), count = 1 + reel_random(seed, PAGES - page),
		 action = reel_random(seed, 14);
	if (!thread->space)
		return;
	if (action < 2 && tid == thread->pid && !world->threads[other].space) {
		uint32_t pid = action ? other : tid;
		world->threads[other] =
			(struct thread){ pid, thread->name, action ? new_space(world, thread->space) : thread->space };
		reel_fixture_fork(fixture, time, tid, pid, other);
	} else if (action == 2 && tid != ROOT && is_alone(world, tid)) {
		reel_fixture_exit(fixture, time, thread->pid, tid);
		add_sample(history, world, tid, step, time, page);
		thread->space = NULL;
	} else if (action == 3 && tid == thread->pid && is_alone(world, tid)) {
		*thread = (struct thread){ tid, step, new_space(world, NULL) };
		reel_fixture_exec(fixture, time, tid, name_of(step).text);
	} else if (action == 4) {
		reel_fixture_comm(fixture, time, thread->pid, tid, name_of(thread->name = step).text);
	} else if (action == 5 || action == 6) {
		map_pages(thread->space, page, count, step, 0);
		reel_fixture_mmap(fixture, time, thread->pid, page * PAGE, count * PAGE, name_of(step).text);
	} else {
		add_sample(history, world, tid, step, time, page);
	}
}

static void make_history(struct history *history, uint64_t *seed)
{
	struct world world = { 0 };
	history->fixture = reel_fixture_make(!reel_random(seed, 4));
	world.threads[ROOT] = (struct thread){ ROOT, STEPS, new_space(&world, NULL) };
	reel_fixture_comm(&history->fixture, 0, ROOT, ROOT, name_of(STEPS).text);
	uint64_t time = 1;
	for (uint32_t step = 1; step < STEPS; step++)
		take_step(history, &world, seed, step, time += reel_random(seed, 2));
	reel_arena_release(&world.spaces);
}

static struct thread *perf_thread(struct world *perf, uint32_t pid, uint32_t tid)
{
	require(pid < TIDS && tid < TIDS);
	if (!perf->threads[pid].space)
		perf->threads[pid] = (struct thread){ pid, 0, new_space(perf, NULL) };
	if (!perf->threads[tid].space)
		perf->threads[tid] = (struct thread){ pid, 0, perf->threads[pid].space };
	return &perf->threads[tid];
}

static void perf_fork(struct world *perf, const struct reel_fork_record *fork)
{
	struct thread parent = { 0 };
	if (fork->parent_tid != REEL_NO_ID) {
		if (perf_thread(perf, fork->parent_pid, fork->parent_tid)->pid != fork->parent_pid)
			perf->threads[fork->parent_tid].space = NULL;
		parent = *perf_thread(perf, fork->parent_pid, fork->parent_tid);
	}
	perf->threads[fork->tid].space = NULL;
	struct thread *child = perf_thread(perf, fork->pid, fork->tid);
	child->name = parent.name;
	if (parent.space && parent.pid != child->pid && !(fork->misc & REEL_MISC_FORK_NO_MAPS))
		*child->space = *parent.space;
}

static void perf_apply(struct world *perf, const struct reel_record *record)
{
	struct reel_fork_record fork;
	struct reel_comm_record comm;
	struct reel_mmap_record map;
	if (record->type == REEL_RECORD_FORK && reel_fork_decode(record, &fork))
		perf_fork(perf, &fork);
	if (record->type == REEL_RECORD_COMM && reel_comm_decode(record, &comm))
		perf_thread(perf, comm.pid, comm.tid)->name = number_of(comm.name);
	if ((record->type == REEL_RECORD_MMAP || record->type == REEL_RECORD_MMAP2) && reel_mmap_decode(record, &map))
		map_pages(perf_thread(perf, map.pid, map.tid)->space, map.start / PAGE, map.length / PAGE,
			  number_of(map.path), map.offset / PAGE);
}

static void check_sample(const struct history *history, struct world *perf, const struct reel_tasks *ours,
			 const struct reel_record *sample)
{
	struct answer wanted = history->answers[reel_sample_period(sample)];
	uint64_t ip = reel_sample_ip(sample);
	struct reel_task task;
	reel_tasks_find(ours, reel_sample_pid(sample), reel_sample_tid(sample), sample->key, &task);
	const struct reel_mapping *mapping = reel_maps_find(task.maps, ip);
	assert_int_equal(number_of(task.comm), wanted.name);
	assert_int_equal(mapping ? number_of(mapping->image->path) : 0, wanted.page.file);
	assert_int_equal(mapping ? (ip - mapping->start + mapping->offset) / PAGE : 0, wanted.page.offset);

	const struct thread *thread = perf_thread(perf, task.pid, task.tid);
	assert_int_equal(thread->pid, task.pid);
	assert_int_equal(thread->name, wanted.name);
	if (wanted.page.file) // perf keeps what an exec has unmapped.
		assert_memory_equal(&thread->space->pages[ip / PAGE], &wanted.page, sizeof wanted.page);
}

/** Gives the file's samples. */
static size_t check_file(const struct history *history, int fd, uint64_t max_size)
{
	REEL_LOCAL(reel_written) written = reel_written_load(fd, history->fixture.meta);
	REEL_AUTO(reel_tasks) ours = reel_tasks_new(REEL_TASKS_PRESENT);
	struct world perf = { 0 };
	size_t samples = 0;
	uint64_t time = 1;
	assert_true(!max_size || written.file.size <= max_size);
	REEL_EACH(record, &written.records) {
		assert_true(record->key.time >= time);
		time = record->key.time;
		assert_ok(reel_tasks_apply(ours, record));
		perf_apply(&perf, record);
		if (record->type == REEL_RECORD_SAMPLE) {
			check_sample(history, &perf, ours, record);
			samples++;
		}
	}
	reel_arena_release(&perf.spaces);
	return samples;
}

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	struct files *files = context;
	if (files->refuses)
		return reel_error_new(REEL_ERR_SYSTEM, "the disk is full");
	*name = "slice";
	*fd = memfd_create(*name, 0);
	require(*fd >= 0 && reel_vec_push(&files->fds, *fd));
	return NULL;
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	const struct files *files = context;
	if (slice)
		assert_int_equal(slice->size, lseek(*reel_vec_last(&files->fds), 0, SEEK_END));
	return NULL;
}

static void files_release(struct files *files)
{
	REEL_EACH(fd, &files->fds)
		close(*fd);
	reel_vec_release(&files->fds);
}

static struct reel_slicer *new_slicer(struct reel_slicer_options options, struct files *files)
{
	struct reel_slicer *slicer;
	options.files = (struct reel_slice_files){ .open = open_file, .close = close_file, .context = files };
	assert_ok(reel_slicer_new(&options, &slicer));
	return slicer;
}

/** Feeds the records in runs, some of which it skips, and gives the samples that it did not. */
static size_t feed(struct reel_slicer *slicer, const struct reel_records *records, uint64_t *seed, bool filters)
{
	size_t samples = 0, start = reel_random(seed, records->count / 2);
	assert_ok(reel_slicer_skip(slicer, records->items, start));
	for (size_t at = start, run; at < records->count; at += run) {
		run = 1 + reel_random(seed, REEL_MIN(records->count - at, filters ? 4 : 50));
		if (filters && !reel_random(seed, 3)) {
			assert_ok(reel_slicer_skip(slicer, records->items + at, run));
			continue;
		}
		assert_ok(reel_slicer_add(slicer, records->items + at, run));
		for (size_t i = at; i < at + run; i++)
			samples += records->items[i].type == REEL_RECORD_SAMPLE;
		if (!reel_random(seed, 20))
			assert_ok(reel_slicer_flush(slicer, records->items[at + run - 1].key.time));
	}
	assert_ok(reel_slicer_cut(slicer, reel_vec_last(records)->key.time + 1));
	return samples;
}

static void slice_randomly(uint64_t seed, enum reel_tasks_mode mode)
{
	static struct history history;
	make_history(&history, &seed);
	const struct reel_records *records = &reel_fixture_batch(&history.fixture)->records;
	REEL_AUTO(reel_tasks) tasks = reel_tasks_new(mode);
	struct reel_slice_source source = { .tasks = tasks, .meta = history.fixture.meta };
	struct reel_slicer_options options = {
		.meta = history.fixture.meta,
		.writer = { .zstd_level = !reel_random(&seed, 4), .always_readable = reel_random(&seed, 2) },
		.present = mode == REEL_TASKS_PRESENT ? tasks : NULL,
		.sources = &source,
		.source_count = 1,
		.coverage.flags = reel_random(&seed, 2) ? REEL_COVERAGE_FILTERED : 0,
		.max_size = reel_random(&seed, 2) ? 4000 + reel_random(&seed, 8000) : 0,
		.interval = reel_random(&seed, 2) ? 20 + reel_random(&seed, 200) : 0,
		.omits_unsampled = !reel_random(&seed, 4),
	};
	for (size_t i = 0; i < records->count && mode == REEL_TASKS_HISTORY; i++)
		assert_ok(reel_tasks_apply(tasks, &records->items[i]));

	REEL_LOCAL(files) files = { 0 };
	struct reel_slicer *slicer = new_slicer(options, &files);
	size_t samples = feed(slicer, records, &seed, reel_random(&seed, 2));
	reel_slicer_free(slicer);
	REEL_EACH(fd, &files.fds)
		samples -= check_file(&history, *fd, options.max_size);
	assert_int_equal(samples, 0);
	reel_fixture_release(&history.fixture);
}

static void slices_of_a_timeline_resolve_alone(void **state)
{
	(void)state;
	for (uint64_t seed = 1; seed <= 300; seed++)
		slice_randomly(seed, REEL_TASKS_HISTORY);
}

static void slices_of_a_live_stream_resolve_alone(void **state)
{
	(void)state;
	for (uint64_t seed = 301; seed <= 600; seed++)
		slice_randomly(seed, REEL_TASKS_PRESENT);
}

static void copied_state_resolves_as_the_original(void **state)
{
	(void)state;
	for (uint64_t round = 1; round <= 50; round++) {
		static struct history history;
		uint64_t seed = round;
		make_history(&history, &seed);
		const struct reel_meta *meta = history.fixture.meta;
		const struct reel_records *records = &reel_fixture_batch(&history.fixture)->records;
		REEL_AUTO(reel_tasks) tasks = reel_tasks_new(REEL_TASKS_PRESENT);
		size_t half = records->count / 2;
		for (size_t i = 0; i < half; i++)
			assert_ok(reel_tasks_apply(tasks, &records->items[i]));
		REEL_LOCAL(reel_buffer) bytes = { .swap = meta->swap };
		assert_ok(reel_restate_all(&(struct reel_restatement){ &bytes, meta->events.items[0], 1, 0 }, tasks));
		REEL_AUTO(reel_tasks) copy = reel_tasks_new(REEL_TASKS_PRESENT);
		assert_ok(reel_restate_apply(copy, meta, reel_buffer_bytes(&bytes)));

		REEL_LOCAL(files) files = { 0 };
		REEL_AUTO(reel_slicer) slicer =
			new_slicer((struct reel_slicer_options){ .meta = meta, .present = copy }, &files);
		assert_ok(reel_slicer_add(slicer, records->items + half, records->count - half));
		assert_ok(reel_slicer_cut(slicer, UINT64_MAX));
		require(files.fds.count == 1);
		assert_true(check_file(&history, files.fds.items[0], 0) > 0);
		reel_fixture_release(&history.fixture);
	}
}

/** The records of the last file, as "TYPE@time", with a star if restated. */
static void assert_last_file(const struct files *files, const struct reel_meta *meta, const char *wanted)
{
	require(files->fds.count);
	REEL_LOCAL(reel_written) written = reel_written_load(*reel_vec_last(&files->fds), meta);
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_EACH(record, &written.records)
		reel_buffer_printf(&text, "%s%.4s%s@%u", text.size ? " " : "", reel_record_type_name(record->type),
				   reel_record_misc(record) & REEL_MISC_RESTATED ? "*" : "",
				   (unsigned)record->key.time);
	assert_string_equal(reel_buffer_string(&text), wanted);
}

struct live {
	struct reel_fixture fixture;
	struct reel_tasks *tasks;
	struct files files;
	struct reel_slicer *slicer;
};

static void live_start(struct live *live, uint64_t max_size)
{
	*live = (struct live){ .fixture = reel_fixture_make(false), .tasks = reel_tasks_new(REEL_TASKS_PRESENT) };
	live->slicer = new_slicer((struct reel_slicer_options){ .meta = live->fixture.meta,
								.present = live->tasks,
								.max_size = max_size },
				  &live->files);
	for (uint32_t pid = 1; pid <= 2; pid++) {
		reel_fixture_comm(&live->fixture, 0, pid, pid, "app");
		reel_fixture_mmap(&live->fixture, 0, pid, 0, PAGE, "/bin/app");
	}
}

/** Adds the records made since the last call. */
static struct reel_error *live_add(struct live *live)
{
	const struct reel_records *records = &reel_fixture_batch(&live->fixture)->records;
	struct reel_error *error = reel_slicer_add(live->slicer, records->items, records->count);
	live->fixture.bytes.size = 0;
	return error;
}

static void live_release(struct live *live)
{
	reel_slicer_free(live->slicer);
	reel_tasks_free(live->tasks);
	files_release(&live->files);
	reel_fixture_release(&live->fixture);
}

static void only_named_tasks_are_restated_and_only_once(void **state)
{
	(void)state;
	REEL_LOCAL(live) live;
	live_start(&live, 0);
	reel_fixture_sample(&live.fixture, 50, 1, 1, 0);
	reel_fixture_mmap(&live.fixture, 60, 1, PAGE, PAGE, "/lib/new");
	reel_fixture_sample(&live.fixture, 70, 1, 1, 0);
	assert_ok(live_add(&live));
	assert_ok(reel_slicer_cut(live.slicer, 100));
	assert_last_file(&live.files, live.fixture.meta, "COMM*@50 MMAP*@50 SAMP@50 MMAP@60 SAMP@70");
}

static void late_sample_gets_state_that_sorts_before_it(void **state)
{
	(void)state;
	REEL_LOCAL(live) live;
	live_start(&live, 0);
	reel_fixture_sample(&live.fixture, 50, 1, 1, 0);
	assert_ok(live_add(&live));
	reel_fixture_sample(&live.fixture, 40, 1, 1, 0);
	assert_ok(live_add(&live));
	assert_ok(reel_slicer_cut(live.slicer, 100));
	assert_last_file(&live.files, live.fixture.meta, "COMM*@50 MMAP*@50 SAMP@50 COMM*@40 MMAP*@40 SAMP@40");
}

static void state_follows_what_a_full_disk_kept_out(void **state)
{
	(void)state;
	REEL_LOCAL(live) live;
	live_start(&live, 0);
	live.files.refuses = true;
	reel_fixture_sample(&live.fixture, 10, 1, 1, 0);
	reel_fixture_mmap(&live.fixture, 20, 1, PAGE, PAGE, "/lib/new");
	assert_fails(live_add(&live), "full");
	live.files.refuses = false;
	reel_fixture_sample(&live.fixture, 30, 1, 1, 0);
	assert_ok(live_add(&live));
	assert_ok(reel_slicer_cut(live.slicer, 100));
	assert_last_file(&live.files, live.fixture.meta, "COMM*@30 MMAP*@30 MMAP*@30 SAMP@30");
}

static void size_that_holds_no_record_is_refused(void **state)
{
	(void)state;
	REEL_LOCAL(live) live;
	live_start(&live, 700);
	reel_fixture_sample(&live.fixture, 10, 1, 1, 0);
	assert_fails(live_add(&live), "allow at least");
}

static void coverage_counts_losses_by_cpu(void **state)
{
	(void)state;
	REEL_LOCAL(live) live;
	live_start(&live, 0);
	const struct reel_cpu_loss losses[] = { { 3, 10 }, { 1, 5 }, { 3, 1 } };
	for (size_t i = 0; i < REEL_COUNT(losses); i++)
		require(reel_lost_encode(losses[i].count, live.fixture.meta->events.items[0],
					 &(struct reel_origin){ .cpu = losses[i].cpu, .time = 10 + i },
					 &live.fixture.bytes));
	assert_ok(live_add(&live));
	reel_slicer_coverage(live.slicer)->window = 30;
	assert_ok(reel_slicer_cut(live.slicer, 100));

	REEL_LOCAL(reel_written) written = reel_written_load(live.files.fds.items[0], live.fixture.meta);
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	require(reel_written_feature(&written, REEL_FEATURE_COVERAGE, live.fixture.meta));
	require(reel_coverage_decode(live.fixture.meta, &coverage) && coverage.losses.count == 2);
	assert_true(coverage.range.end == 100 && coverage.window == 30);
	assert_true(coverage.losses.items[0].cpu == 1 && coverage.losses.items[0].count == 5);
	assert_true(coverage.losses.items[1].cpu == 3 && coverage.losses.items[1].count == 11);
}

static size_t heap_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();
	return heap.uordblks + heap.hblkhd;
}

static void memory_stays_flat_over_many_short_lives(void **state)
{
	(void)state;
	enum { LIVES = 200000 };
	if (!heap_in_use())
		skip(); // A sanitizer has its own heap.
	REEL_LOCAL(live) live;
	live_start(&live, 0);
	size_t peaks[2] = { 0 };
	for (uint32_t pid = 10; pid < LIVES; pid++) {
		uint64_t time = REEL_MS(pid);
		reel_fixture_fork(&live.fixture, time, 1, pid, pid);
		reel_fixture_sample(&live.fixture, time, pid, pid, 0);
		reel_fixture_exit(&live.fixture, time, pid, pid);
		if (pid % 1000)
			continue;
		assert_ok(live_add(&live));
		require(!ftruncate(live.files.fds.items[0], 0));
		peaks[pid > LIVES / 2] = REEL_MAX(peaks[pid > LIVES / 2], heap_in_use());
	}
	assert_in_range(peaks[1], 0, peaks[0] + peaks[0] / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slices_of_a_timeline_resolve_alone),
		cmocka_unit_test(slices_of_a_live_stream_resolve_alone),
		cmocka_unit_test(copied_state_resolves_as_the_original),
		cmocka_unit_test(only_named_tasks_are_restated_and_only_once),
		cmocka_unit_test(late_sample_gets_state_that_sorts_before_it),
		cmocka_unit_test(state_follows_what_a_full_disk_kept_out),
		cmocka_unit_test(size_that_holds_no_record_is_refused),
		cmocka_unit_test(coverage_counts_losses_by_cpu),
		cmocka_unit_test(memory_stays_flat_over_many_short_lives),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
