/* Sessions on this very process: targets, losses, races and old kernels. Threaded test. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "capture/machine.h"
#include "format/counters.h"
#include "format/features.h"
#include "format/task_records.h"
#include "support/self_recording.h"

#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)

static void own_process_and_its_new_threads_are_recorded(void **state)
{
	struct self_run *run = *state;
	self_begin(run);
	uint64_t before = reel_capture_now(run->capture);
	self_touch_in_two_threads(run);
	uint64_t after = reel_capture_now(run->capture);
	struct pollfd watch[64];
	size_t task_rings = REEL_MIN(reel_capture_ring_count(run->capture) / 2, REEL_COUNT(watch));
	for (size_t i = 0; i < task_rings; i++)
		watch[i] = (struct pollfd){ .fd = reel_capture_ring(run->capture, i)->fd, .events = POLLIN };
	assert_true(task_rings == REEL_COUNT(watch) || poll(watch, task_rings, 10000) > 0);
	assert_false(reel_capture_finished(run->capture));
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, SELF_PAGES), SELF_PAGES);
	assert_int_equal(self_count_faults(run, SELF_PAGES, SELF_PAGES), SELF_PAGES);
	assert_in_range(self_time_of_name(run, "toucher"), before, after);
	const struct reel_meta *meta = reel_capture_meta(run->capture);
	assert_int_equal(meta->events.count, 1);
	assert_int_equal(meta->events.items[0]->ids.count, 1);
	assert_in_range(reel_attr_shortest_size(&meta->events.items[0]->attr), 64, 128);
	assert_true(reel_capture_owns(run->capture, getpid(), after));
	assert_false(reel_capture_owns(run->capture, getppid(), after));
}

static void without_inheritance_new_threads_are_left_out(void **state)
{
	struct self_run *run = *state;
	run->options.no_inherit = true;
	self_begin(run);
	self_touch_in_two_threads(run);
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, SELF_PAGES), SELF_PAGES);
	assert_int_equal(self_count_faults(run, SELF_PAGES, SELF_PAGES), 0);
}

static void events_are_switched_by_name(void **state)
{
	struct self_run *run = *state;
	run->options.start_disabled = true;
	self_begin(run);
	self_touch(run, 0, 10);
	assert_ok(reel_capture_enable(run->capture, "page-faults", true));
	self_touch(run, 10, 20);
	assert_ok(reel_capture_enable(run->capture, NULL, false));
	self_touch_in_two_threads(run);
	assert_fails(reel_capture_enable(run->capture, "cycles", true), "no event 'cycles'");
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, run->pages), 20);
	assert_true(self_time_of_name(run, "toucher"));
}

static void a_period_thins_out_counted_events(void **state)
{
	struct self_run *run = *state;
	run->request.text = "page-faults:u";
	run->options.period = 50;
	self_begin(run);
	self_touch(run, 0, 5000);
	self_finish(run);
	assert_in_range(self_count_faults(run, 0, 5000), 20, 120); // A sanitizer's own faults take their share.
	struct reel_record record;
	size_t at = 0;
	require(self_next_record(run, &at, REEL_RECORD_SAMPLE, &record));
	assert_int_equal(reel_sample_period(&record), 50);
}

static void a_loss_is_reported_once_although_no_record_follows(void **state)
{
	struct self_run *run = *state;
	run->options.ring_size = run->page;
	self_begin(run);
	if (strstr(reel_buffer_string(&run->notes), "PERF_FORMAT_LOST"))
		skip();
	for (size_t round = 1; round <= 2; round++) {
		assert_ok(reel_capture_enable(run->capture, NULL, true));
		self_touch(run, (round - 1) * 5000, 5000);
		assert_ok(reel_capture_enable(run->capture, NULL, false));
		self_drain(run);
		assert_in_range(self_count_faults(run, 0, run->pages) + run->lost, round * 5000, round * 5000 * 3);
	}
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
	assert_in_range(self_count_faults(run, 0, run->pages) + run->lost, 10000, 10020);
#endif
}

static void group_counters_carry_stable_ids(void **state)
{
	struct self_run *run = *state;
	run->request.text = "faults{page-faults/period=1/,minor-faults}:uS";
	self_begin(run);
	self_touch(run, 0, SELF_PAGES);
	self_finish(run);
	const struct reel_meta *meta = reel_capture_meta(run->capture);
	assert_non_null(meta->features[REEL_FEATURE_GROUP_DESC].data);
	REEL_LOCAL(reel_table) last = { 0 };
	uint64_t sums[2] = { 0 };
	struct reel_record record;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_SAMPLE, &record);) {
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
	assert_int_equal(self_count_faults(run, 0, SELF_PAGES), SELF_PAGES);
	assert_in_range(sums[0], SELF_PAGES, SELF_PAGES * 4);
	assert_in_range(sums[1], SELF_PAGES - 8, sums[0] + 8);
}

struct sibling {
	struct self_run *run;
	pthread_barrier_t go;
	void *code;
};

static void *map_code_and_touch(void *context)
{
	struct sibling *sibling = context;
	pthread_barrier_wait(&sibling->go);
	sibling->code = mmap(NULL, sibling->run->page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return self_touch_as_thread(sibling->run);
}

static void one_thread_is_sampled_but_its_siblings_maps_are_seen(void **state)
{
	struct self_run *run = *state;
	self_need_events();
	struct sibling sibling = { .run = run };
	pthread_barrier_init(&sibling.go, NULL, 2);
	pthread_t thread;
	require(!pthread_create(&thread, NULL, map_code_and_touch, &sibling));
	run->options.tids = REEL_TAKE(run->options.pids);
	self_begin(run);
	self_touch(run, 0, SELF_PAGES);
	pthread_barrier_wait(&sibling.go);
	pthread_join(thread, NULL);
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, run->pages), SELF_PAGES);
	size_t found = 0;
	struct reel_record record;
	struct reel_mmap_record map;
	for (size_t at = 0; self_next_record(run, &at, REEL_RECORD_MMAP2, &record);)
		found += reel_mmap_decode(&record, &map) && (uintptr_t)sibling.code - map.start < map.length;
	assert_int_equal(found, 1);
}

static void a_breakpoint_sees_each_write(void **state)
{
	struct self_run *run = *state;
	char text[64];
	snprintf(text, sizeof text, "mem:%p/1:w:u", (void *)run->area);
	run->request.text = text;
	struct reel_error *error = reel_capture_open(&run->options, &run->capture);
	if (error && error->code != REEL_ERR_USAGE) {
		reel_error_free(error);
		skip();
	}
	assert_ok(error);
	assert_ok(reel_capture_start(run->capture));
	for (int i = 0; i < 25; i++)
		self_touch(run, 0, 2);
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, run->pages), 25);
}

/* Threads that start while the events are being opened. */

struct racer {
	struct self_run *run;
	pthread_barrier_t go;
	pthread_t thread;
	int opens_left;
};

static void *wait_and_touch(void *context)
{
	struct racer *racer = context;
	pthread_barrier_wait(&racer->go);
	return self_touch_as_thread(racer->run);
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
		self_tear_down(state);
		self_set_up(state);
		struct self_run *run = *state;
		struct racer racer = { .run = run, .opens_left = opens };
		pthread_barrier_init(&racer.go, NULL, 2);
		run->options.kernel = (struct reel_kernel){ .open = open_and_race, .context = &racer };
		self_begin(run);
		pthread_barrier_wait(&racer.go);
		pthread_join(racer.thread, NULL);
		self_finish(run);
		assert_int_equal(self_count_faults(run, SELF_PAGES, SELF_PAGES), SELF_PAGES);
	}
}

static int refuse_to_ask_for_build_ids(void *context, const struct reel_attr *attr, int pid, int cpu, int group,
				       unsigned long flags)
{
	assert_false(attr->flags & FLAG(BUILD_ID));
	return reel_kernel_open(context, attr, pid, cpu, group, flags);
}

static void no_event_asks_for_build_ids_which_would_spoil_other_sessions(void **state)
{
	struct self_run *run = *state;
	run->request.text = "page-faults/period=1/u";
	run->options.kernel = (struct reel_kernel){ .open = refuse_to_ask_for_build_ids };
	self_begin(run);
	self_finish(run);
}

/* Old kernels. */

static const struct {
	const char *given_up;
	uint64_t flags, sample_type, read_format, open_flags;
	bool lacks_dummy;
} history[] = {
	{ "PERF_FORMAT_LOST", .read_format = REEL_READ_FORMAT_LOST },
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
		self_tear_down(state);
		self_set_up(state);
		struct self_run *run = *state;
		run->request.text = "page-faults/period=1/u,cpu-clock:u";
		run->options.switch_events = true;
		run->options.kernel = (struct reel_kernel){ .open = open_as_old_kernel, .context = &age };
		self_begin(run);
		uint64_t before = reel_capture_now(run->capture);
		self_touch_in_two_threads(run);
		self_finish(run);
		assert_int_equal(self_count_faults(run, 0, run->pages), 2 * SELF_PAGES);
		assert_non_null(strstr(reel_buffer_string(&run->notes), history[age].given_up));
		if (age + 2 < REEL_COUNT(history) && !history[age + 1].lacks_dummy)
			assert_null(strstr(reel_buffer_string(&run->notes), history[age + 1].given_up));
		// The thread's name comes after its FORK, and before its samples.
		struct reel_record record;
		struct reel_sample sample;
		size_t at = 0;
		require(self_next_record(run, &at, REEL_RECORD_FORK, &record));
		uint64_t named = self_time_of_name(run, "toucher");
		assert_in_range(record.key.time, before, named - 1);
		for (at = 0; self_next_record(run, &at, REEL_RECORD_SAMPLE, &record);)
			if (reel_sample_decode(&record, &sample) &&
			    sample.addr == (uintptr_t)run->area + SELF_PAGES * run->page)
				assert_in_range(record.key.time, named,
						reel_capture_now(run->capture) + REEL_SECONDS(1));
	}
}

/* Commands and limits. */

static void a_command_is_held_run_and_reaped(void **state)
{
	struct self_run *run = *state;
	run->options.pids = NULL;
	run->options.command = (char *[]){ "sh", "-c", "exit 3", NULL };
	self_need_events();
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_false(reel_capture_finished(run->capture));
	assert_ok(reel_capture_start(run->capture));
	int status;
	assert_true(reel_capture_reap(run->capture, true, &status));
	assert_int_equal(status, 3);
	assert_true(reel_capture_finished(run->capture));
	assert_int_equal(reel_capture_command_pid(run->capture), 0);
	self_finish(run);
	assert_true(self_time_of_name(run, "sh"));
}

static void a_missing_command_or_process_is_an_error(void **state)
{
	struct self_run *run = *state;
	self_need_events();
	run->options.pids = "4194303";
	assert_fails(reel_capture_open(&run->options, &run->capture), "there is no process 4194303");
	run->options.pids = NULL;
	run->options.command = (char *[]){ "/no/such/program", NULL };
	assert_ok(reel_capture_open(&run->options, &run->capture));
	assert_fails(reel_capture_start(run->capture), "cannot run /no/such/program");
}

static void the_soft_descriptor_limit_is_raised(void **state)
{
	struct self_run *run = *state;
	struct rlimit limit;
	require(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = 24;
	require(!setrlimit(RLIMIT_NOFILE, &limit));
	run->request.text =
		"page-faults/period=1/u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u,cs:u";
	self_begin(run);
	self_touch(run, 0, SELF_PAGES);
	self_finish(run);
	assert_int_equal(self_count_faults(run, 0, SELF_PAGES), SELF_PAGES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SELF_TEST(own_process_and_its_new_threads_are_recorded),
		SELF_TEST(without_inheritance_new_threads_are_left_out),
		SELF_TEST(events_are_switched_by_name),
		SELF_TEST(a_period_thins_out_counted_events),
		SELF_TEST(a_loss_is_reported_once_although_no_record_follows),
		SELF_TEST(group_counters_carry_stable_ids),
		SELF_TEST(one_thread_is_sampled_but_its_siblings_maps_are_seen),
		SELF_TEST(a_breakpoint_sees_each_write),
		SELF_TEST(a_thread_that_starts_while_attaching_is_recorded_exactly_once),
		SELF_TEST(no_event_asks_for_build_ids_which_would_spoil_other_sessions),
		SELF_TEST(old_kernels_give_up_only_what_they_lack),
		SELF_TEST(a_command_is_held_run_and_reaped),
		SELF_TEST(a_missing_command_or_process_is_an_error),
		SELF_TEST(the_soft_descriptor_limit_is_raised),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
