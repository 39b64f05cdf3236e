/* Records this very process, whose page faults are at known addresses. Threaded test. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "capture/machine.h"
#include "capture/session.h"
#include "format/counters.h"
#include "format/features.h"
#include "format/task_records.h"
#include "support/check.h"

#define PAGES 300
#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)

struct run {
	struct reel_capture_options options;
	struct reel_event_request request;
	struct reel_observer observer;
	char pid[16];
	struct reel_capture *capture; // Owned.
	struct reel_buffer notes, bytes;
	uint64_t lost;
	uint8_t *area; // Owned mapping.
	size_t page, pages;
};

static void keep_note(void *context, const char *message)
{
	reel_buffer_printf(context, "%s\n", message);
}

static int set_up(void **state)
{
	struct run *run = *state = calloc(1, sizeof *run);
	require(run);
	snprintf(run->pid, sizeof run->pid, "%d", getpid());
	run->request.text = "page-faults/period=1/u";
	run->observer = (struct reel_observer){ .note = keep_note, .context = &run->notes };
	run->options = (struct reel_capture_options){ .events = &run->request,
						      .event_count = 1,
						      .pids = run->pid,
						      .data_addresses = true,
						      .ring_size = REEL_MIB(1),
						      .observer = &run->observer };
	run->page = sysconf(_SC_PAGESIZE);
	run->pages = 1 << 15;
	run->area = mmap(NULL, run->pages * run->page, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	require(run->area != MAP_FAILED);
	madvise(run->area, run->pages * run->page, MADV_NOHUGEPAGE);
	return 0;
}

static int tear_down(void **state)
{
	struct run *run = *state;
	reel_capture_free(run->capture);
	reel_buffer_release(&run->notes);
	reel_buffer_release(&run->bytes);
	munmap(run->area, run->pages * run->page);
	free(run);
	return 0;
}

static void need_events(void)
{
	const struct reel_attr attr = { .type = PERF_TYPE_SOFTWARE, .flags = FLAG(EXCLUDE_KERNEL) };
	REEL_AUTO_CLOSE int fd = reel_kernel_open(NULL, &attr, 0, -1, -1, 0);
	if (fd < 0)
		skip();
}

static void begin(struct run *run)
{
	need_events();
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_ok(reel_capture_start(run->capture));
}

static void touch(const struct run *run, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		*(volatile uint8_t *)(run->area + i * run->page) = 1;
}

/** Also checks what each drain says about its records. */
static void drain(struct run *run)
{
	for (size_t i = 0; i < reel_capture_ring_count(run->capture); i++) {
		struct reel_drained drained;
		do {
			uint8_t *room = reel_buffer_room(&run->bytes, REEL_RING_MIN_ROOM);
			require(room);
			reel_ring_drain(reel_capture_ring(run->capture, i), room, REEL_RING_MIN_ROOM, &drained);
			struct reel_drained truth = { .min_time = drained.size ? UINT64_MAX : 0 };
			struct reel_record record;
			for (size_t at = 0; at < drained.size; at += record.size, truth.records++) {
				require(reel_record_frame(reel_capture_meta(run->capture), room + at, drained.size - at,
							  &record) == REEL_FRAME_OK);
				truth.samples += record.type == REEL_RECORD_SAMPLE;
				truth.lost += record.type == REEL_RECORD_LOST ? reel_lost_count(&record) : 0;
				truth.min_time = REEL_MIN(truth.min_time, record.key.time);
				truth.max_time = REEL_MAX(truth.max_time, record.key.time);
				assert_int_equal(reel_record_origin(&record).cpu,
						 reel_capture_ring(run->capture, i)->cpu);
			}
			assert_int_equal(drained.records, truth.records);
			assert_int_equal(drained.samples, truth.samples);
			assert_int_equal(drained.lost, truth.lost);
			assert_int_equal(drained.min_time, truth.min_time);
			assert_int_equal(drained.max_time, truth.max_time);
			run->bytes.size += drained.size;
			run->lost += drained.lost;
		} while (drained.more);
	}
}

static void finish(struct run *run)
{
	reel_capture_stop(run->capture);
	drain(run);
}

static bool next_record(const struct run *run, size_t *at, uint32_t type, struct reel_record *record)
{
	while (*at < run->bytes.size) {
		require(reel_record_frame(reel_capture_meta(run->capture), run->bytes.data + *at, run->bytes.size - *at,
					  record) == REEL_FRAME_OK);
		*at += record->size;
		if (record->type == type)
			return true;
	}
	return false;
}

static size_t count_faults(const struct run *run, size_t first, size_t count)
{
	size_t faults = 0;
	struct reel_record record;
	struct reel_sample sample;
	for (size_t at = 0; next_record(run, &at, REEL_RECORD_SAMPLE, &record);) {
		require(reel_sample_decode(&record, &sample));
		faults += !record.event->index &&
			  sample.addr - (uintptr_t)run->area - first * run->page < count * run->page;
	}
	return faults;
}

static uint64_t time_of_name(const struct run *run, const char *name)
{
	struct reel_record record;
	struct reel_comm_record comm;
	for (size_t at = 0; next_record(run, &at, REEL_RECORD_COMM, &record);)
		if (reel_comm_decode(&record, &comm) && !strcmp(comm.name, name))
			return record.key.time;
	return 0;
}

static void *touch_as_thread(void *run)
{
	prctl(PR_SET_NAME, "toucher");
	touch(run, PAGES, PAGES);
	return NULL;
}

static void touch_in_two_threads(struct run *run)
{
	touch(run, 0, PAGES);
	pthread_t thread;
	require(!pthread_create(&thread, NULL, touch_as_thread, run));
	pthread_join(thread, NULL);
}

static void own_process_and_its_new_threads_are_recorded(void **state)
{
	struct run *run = *state;
	begin(run);
	uint64_t before = reel_capture_now(run->capture);
	touch_in_two_threads(run);
	uint64_t after = reel_capture_now(run->capture);
	struct pollfd watch[64];
	size_t task_rings = REEL_MIN(reel_capture_ring_count(run->capture) / 2, REEL_COUNT(watch));
	for (size_t i = 0; i < task_rings; i++)
		watch[i] = (struct pollfd){ .fd = reel_capture_ring(run->capture, i)->fd, .events = POLLIN };
	assert_true(task_rings == REEL_COUNT(watch) || poll(watch, task_rings, 10000) > 0);
	assert_false(reel_capture_finished(run->capture));
	finish(run);
	assert_int_equal(count_faults(run, 0, PAGES), PAGES);
	assert_int_equal(count_faults(run, PAGES, PAGES), PAGES);
	assert_in_range(time_of_name(run, "toucher"), before, after);
	const struct reel_meta *meta = reel_capture_meta(run->capture);
	assert_int_equal(meta->events.count, 1);
	assert_int_equal(meta->events.items[0]->ids.count, 1);
	assert_in_range(reel_attr_shortest_size(&meta->events.items[0]->attr), 64, 128);
	assert_true(reel_capture_owns(run->capture, getpid(), after));
	assert_false(reel_capture_owns(run->capture, getppid(), after));
}

static void without_inheritance_new_threads_are_left_out(void **state)
{
	struct run *run = *state;
	run->options.no_inherit = true;
	begin(run);
	touch_in_two_threads(run);
	finish(run);
	assert_int_equal(count_faults(run, 0, PAGES), PAGES);
	assert_int_equal(count_faults(run, PAGES, PAGES), 0);
}

static void events_are_switched_by_name(void **state)
{
	struct run *run = *state;
	run->options.start_disabled = true;
	begin(run);
	touch(run, 0, 10);
	assert_ok(reel_capture_enable(run->capture, "page-faults", true));
	touch(run, 10, 20);
	assert_ok(reel_capture_enable(run->capture, NULL, false));
	touch_in_two_threads(run);
	assert_fails(reel_capture_enable(run->capture, "cycles", true), "no event 'cycles'");
	finish(run);
	assert_int_equal(count_faults(run, 0, run->pages), 20);
	assert_true(time_of_name(run, "toucher"));
}

static void a_period_thins_out_counted_events(void **state)
{
	struct run *run = *state;
	run->request.text = "page-faults:u";
	run->options.period = 50;
	begin(run);
	touch(run, 0, 5000);
	finish(run);
	assert_in_range(count_faults(run, 0, 5000), 20, 120); // A sanitizer's own faults take their share.
	struct reel_record record;
	size_t at = 0;
	require(next_record(run, &at, REEL_RECORD_SAMPLE, &record));
	assert_int_equal(reel_sample_period(&record), 50);
}

static void a_loss_is_reported_once_although_no_record_follows(void **state)
{
	struct run *run = *state;
	run->options.ring_size = run->page;
	begin(run);
	if (strstr(reel_buffer_string(&run->notes), "PERF_FORMAT_LOST"))
		skip();
	for (size_t round = 1; round <= 2; round++) {
		assert_ok(reel_capture_enable(run->capture, NULL, true));
		touch(run, (round - 1) * 5000, 5000);
		assert_ok(reel_capture_enable(run->capture, NULL, false));
		drain(run);
		assert_in_range(count_faults(run, 0, run->pages) + run->lost, round * 5000, round * 5000 * 3);
	}
	uint64_t total = 0;
	for (size_t i = 0; i < reel_capture_ring_count(run->capture); i++)
		total += reel_ring_lost(reel_capture_ring(run->capture, i));
	assert_int_equal(total, run->lost);
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
	assert_in_range(count_faults(run, 0, run->pages) + run->lost, 10000, 10020);
#endif
}

static void group_counters_carry_stable_ids(void **state)
{
	struct run *run = *state;
	run->request.text = "faults{page-faults/period=1/,minor-faults}:uS";
	begin(run);
	touch(run, 0, PAGES);
	finish(run);
	const struct reel_meta *meta = reel_capture_meta(run->capture);
	assert_non_null(meta->features[REEL_FEATURE_GROUP_DESC].data);
	REEL_LOCAL(reel_table) last = { 0 };
	uint64_t sums[2] = { 0 };
	struct reel_record record;
	for (size_t at = 0; next_record(run, &at, REEL_RECORD_SAMPLE, &record);) {
		assert_int_equal(reel_sample_counter_count(&record), 2);
		for (size_t i = 0; i < 2; i++) {
			struct reel_counter counter = reel_sample_counter(&record, i);
			assert_ptr_equal(reel_meta_event_by_id(meta, counter.id), meta->events.items[i]);
			union reel_value *value = reel_table_put(&last, counter.id);
			require(value && counter.value >= value->number);
			sums[i] += counter.value - value->number;
			value->number = counter.value;
		}
	}
	assert_int_equal(count_faults(run, 0, PAGES), PAGES);
	assert_in_range(sums[0], PAGES, PAGES * 4);
	assert_in_range(sums[1], PAGES - 8, sums[0] + 8);
}

static void own_threads_and_maps_are_described(void **state)
{
	struct run *run = *state;
	prctl(PR_SET_NAME, "a) b\n(c");
	begin(run);
	assert_ok(reel_capture_describe_tasks(run->capture, 77, &run->bytes));
	assert_int_equal(time_of_name(run, "a) b\n(c"), 77);
	REEL_AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct reel_build_id id = { 0 };
	reel_build_id_from_file(self, &id);
	size_t found = 0;
	struct reel_record record;
	struct reel_mmap_record map;
	for (size_t at = 0; next_record(run, &at, REEL_RECORD_MMAP2, &record);) {
		require(reel_mmap_decode(&record, &map));
		assert_int_equal(map.pid, getpid());
		if ((uintptr_t)touch_as_thread - map.start < map.length) {
			assert_non_null(strstr(map.path, "test_capture_session"));
			assert_memory_equal(&map.identity.build_id, &id, sizeof id);
			found++;
		}
	}
	assert_int_equal(found, 1);
}

static void the_kernel_map_covers_its_code(void **state)
{
	struct run *run = *state;
	if (geteuid())
		skip();
	run->request.text = "cpu-clock";
	begin(run);
	assert_ok(reel_capture_describe_kernel(run->capture, 1, &run->bytes));
	struct reel_record record;
	struct reel_mmap_record map;
	size_t at = 0;
	require(next_record(run, &at, REEL_RECORD_MMAP2, &record) && reel_mmap_decode(&record, &map));
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *symbols = reel_pseudo_text(&buffer, AT_FDCWD, "/proc/kallsyms"),
		   *end = strstr(symbols, " _etext\n");
	require(end);
	uint64_t end_address = strtoull((char *)memrchr(symbols, '\n', end - symbols) + 1, NULL, 16);
	assert_int_equal(map.offset, map.start);
	assert_in_range(map.start + map.length, end_address, end_address + REEL_MIB(64));
}

/* Threads that start while the events are being opened. */

struct racer {
	struct run *run;
	pthread_barrier_t go;
	pthread_t thread;
	int opens_left;
};

static void *wait_and_touch(void *context)
{
	struct racer *racer = context;
	pthread_barrier_wait(&racer->go);
	return touch_as_thread(racer->run);
}

static int open_and_race(void *context, const struct reel_attr *attr, int pid, int cpu, int group, unsigned long flags)
{
	struct racer *racer = context;
	if (reel_attr_has(attr, REEL_ATTR_INHERIT) && !racer->opens_left--)
		require(!pthread_create(&racer->thread, NULL, wait_and_touch, racer));
	return reel_kernel_open(NULL, attr, pid, cpu, group, flags);
}

static void a_thread_that_starts_while_attaching_is_recorded_exactly_once(void **state)
{
	for (int opens = 0; opens < REEL_MIN(2 * sysconf(_SC_NPROCESSORS_ONLN), 8); opens++) {
		tear_down(state);
		set_up(state);
		struct run *run = *state;
		struct racer racer = { .run = run, .opens_left = opens };
		pthread_barrier_init(&racer.go, NULL, 2);
		run->options.kernel = (struct reel_kernel){ .open = open_and_race, .context = &racer };
		begin(run);
		pthread_barrier_wait(&racer.go);
		pthread_join(racer.thread, NULL);
		finish(run);
		assert_int_equal(count_faults(run, PAGES, PAGES), PAGES);
	}
}

/* Old kernels. */

static const struct {
	const char *given_up;
	uint64_t flags, sample_type, read_format, open_flags;
	bool lacks_dummy;
} history[] = {
	{ "PERF_FORMAT_LOST", .read_format = REEL_READ_FORMAT_LOST },
	{ "build_id", .flags = ~(FLAG(BUILD_ID) - 1) },
	{ "ksymbol", .flags = ~(FLAG(KSYMBOL) - 1) },
	{ "context_switch", .flags = ~(FLAG(CONTEXT_SWITCH) - 1) },
	{ "use_clockid", .flags = FLAG(USE_CLOCKID) },
	{ "mmap2", .flags = FLAG(MMAP2) | FLAG(COMM_EXEC), .open_flags = PERF_FLAG_FD_CLOEXEC },
	{ "comm_exec", .sample_type = PERF_SAMPLE_IDENTIFIER, .lacks_dummy = true },
	{ "sample_id_all", .flags = ~(FLAG(SAMPLE_ID_ALL) - 1) },
};

static int open_as_old_kernel(void *age, const struct reel_attr *attr, int pid, int cpu, int group, unsigned long flags)
{
	for (size_t i = 0; i <= *(size_t *)age; i++) {
		bool no_event = history[i].lacks_dummy && attr->type == PERF_TYPE_SOFTWARE &&
				attr->config == PERF_COUNT_SW_DUMMY;
		errno = no_event ? ENOENT : EINVAL;
		if (no_event || attr->flags & history[i].flags || attr->sample_type & history[i].sample_type ||
		    attr->read_format & history[i].read_format || flags & history[i].open_flags)
			return -1;
	}
	return reel_kernel_open(NULL, attr, pid, cpu, group, flags);
}

static void old_kernels_give_up_only_what_they_lack(void **state)
{
	for (size_t age = 0; age < REEL_COUNT(history); age++) {
		tear_down(state);
		set_up(state);
		struct run *run = *state;
		run->request.text = "page-faults/period=1/u,cpu-clock:u";
		run->options.switch_events = true;
		run->options.kernel = (struct reel_kernel){ .open = open_as_old_kernel, .context = &age };
		begin(run);
		uint64_t before = reel_capture_now(run->capture);
		touch_in_two_threads(run);
		finish(run);
		assert_int_equal(count_faults(run, 0, run->pages), 2 * PAGES);
		assert_non_null(strstr(reel_buffer_string(&run->notes), history[age].given_up));
		if (age + 2 < REEL_COUNT(history) && !history[age + 1].lacks_dummy)
			assert_null(strstr(reel_buffer_string(&run->notes), history[age + 1].given_up));
		// The thread's name comes after its FORK, and before its samples.
		struct reel_record record;
		struct reel_sample sample;
		size_t at = 0;
		require(next_record(run, &at, REEL_RECORD_FORK, &record));
		uint64_t named = time_of_name(run, "toucher");
		assert_in_range(record.key.time, before, named - 1);
		for (at = 0; next_record(run, &at, REEL_RECORD_SAMPLE, &record);)
			if (reel_sample_decode(&record, &sample) &&
			    sample.addr == (uintptr_t)run->area + PAGES * run->page)
				assert_in_range(record.key.time, named,
						reel_capture_now(run->capture) + REEL_SECONDS(1));
	}
}

/* Commands and limits. */

static void a_command_is_held_run_and_reaped(void **state)
{
	struct run *run = *state;
	run->options.pids = NULL;
	run->options.command = (char *[]){ "sh", "-c", "exit 3", NULL };
	need_events();
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_false(reel_capture_finished(run->capture));
	assert_ok(reel_capture_start(run->capture));
	int status;
	assert_true(reel_capture_reap(run->capture, true, &status));
	assert_int_equal(status, 3);
	assert_true(reel_capture_finished(run->capture));
	assert_int_equal(reel_capture_command_pid(run->capture), 0);
	finish(run);
	assert_true(time_of_name(run, "sh"));
}

static void a_missing_command_or_process_is_an_error(void **state)
{
	struct run *run = *state;
	need_events();
	run->options.pids = "4194303";
	assert_fails(reel_capture_open(&run->options, &run->capture), "there is no process 4194303");
	run->options.pids = NULL;
	run->options.command = (char *[]){ "/no/such/program", NULL };
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_fails(reel_capture_start(run->capture), "cannot run /no/such/program");
}

static void the_soft_descriptor_limit_is_raised(void **state)
{
	struct run *run = *state;
	struct rlimit limit;
	require(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = 24;
	require(!setrlimit(RLIMIT_NOFILE, &limit));
	run->request.text =
		"page-faults/period=1/u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u";
	begin(run);
	touch(run, 0, PAGES);
	finish(run);
	assert_int_equal(count_faults(run, 0, PAGES), PAGES);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(own_process_and_its_new_threads_are_recorded),
		TEST(without_inheritance_new_threads_are_left_out),
		TEST(events_are_switched_by_name),
		TEST(a_period_thins_out_counted_events),
		TEST(a_loss_is_reported_once_although_no_record_follows),
		TEST(group_counters_carry_stable_ids),
		TEST(own_threads_and_maps_are_described),
		TEST(the_kernel_map_covers_its_code),
		TEST(a_thread_that_starts_while_attaching_is_recorded_exactly_once),
		TEST(old_kernels_give_up_only_what_they_lack),
		TEST(a_command_is_held_run_and_reaped),
		TEST(a_missing_command_or_process_is_an_error),
		TEST(the_soft_descriptor_limit_is_raised),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
