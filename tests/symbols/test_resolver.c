/* Threaded test: the resolver's caches never change an answer, on any number of threads or while tasks change. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

#include "format/features.h"
#include "os/parallel.h"
#include "support/fixture.h"
#include "symbols/resolver.h"

enum { PROCESSES = 6, SLOTS = 3, STEPS = 6000, THREADS = 4, SLOT_SIZE = 1 << 28, COLLIDING_TID = 16384 };

/** A function of this very process, and the file that has it. */
struct target {
	const char *name;
	const void *address;
	char path[4096];
	uint64_t offset; // In the file.
};

struct expectation {
	const char *function, *comm;
};

struct scene {
	struct reel_fixture fixture;
	const struct reel_batch *batch;
	struct expectation expected[STEPS]; // By a sample's period.
	struct reel_tasks *tasks;
	struct reel_symbols *symbols;
	size_t wrong[THREADS];
};

static int locate(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size;
	struct target *target = context;
	for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
	     segment++) {
		uint64_t into = (uintptr_t)target->address - object->dlpi_addr - segment->p_vaddr;
		if (segment->p_type == PT_LOAD && into < segment->p_memsz) {
			target->offset = segment->p_offset + into;
			return realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", target->path) !=
			       NULL;
		}
	}
	return 0;
}

/** Processes swap files in and out of a few addresses and rename themselves, often at the very time of a sample. */
__attribute__((noinline)) static void stage(struct scene *scene)
{
	static struct target targets[] = { { "stage", .address = stage }, { "_assert_true", .address = NULL } };
	static const char *const names[] = { "one", "two", "three" };
	targets[1].address = dlsym(RTLD_DEFAULT, targets[1].name);
	for (size_t i = 0; i < REEL_COUNT(targets); i++)
		require(dl_iterate_phdr(locate, &targets[i]));
	const struct target *mapped[PROCESSES][SLOTS] = { 0 };
	const char *comms[PROCESSES] = { 0 };
	struct reel_fixture *fixture = &scene->fixture;
	uint64_t seed = 4, time = 1;
	char host[256];
	require(!gethostname(host, sizeof host));
	assert_ok(reel_meta_set_string(fixture->meta, REEL_FEATURE_HOSTNAME, host));
	reel_meta_drop_feature(fixture->meta, REEL_FEATURE_ARCH);
	for (unsigned step = 0; step < STEPS; step++, time += reel_random(&seed, 2)) {
		unsigned process = reel_random(&seed, PROCESSES), slot = reel_random(&seed, SLOTS);
		uint32_t pid = 100 + process / 2 + process % 2 * COLLIDING_TID;
		uint64_t start = (uint64_t)(slot + 1) * SLOT_SIZE, choice = reel_random(&seed, 30);
		if (choice < REEL_COUNT(targets)) {
			mapped[process][slot] = &targets[choice];
			reel_fixture_mmap(fixture, time, pid, start, SLOT_SIZE, targets[choice].path);
		} else if (choice == REEL_COUNT(targets)) {
			comms[process] = names[reel_random(&seed, REEL_COUNT(names))];
			reel_fixture_comm(fixture, time, pid, pid, comms[process]);
		} else {
			const struct target *target = mapped[process][slot];
			struct reel_sample sample = { .origin = { pid, pid, .time = time },
						      .misc = PERF_RECORD_MISC_USER,
						      .ip = start + (target ? target->offset : 0) + 1,
						      .period = step };
			require(reel_sample_encode(fixture->meta->events.items[0], &sample, &fixture->bytes));
			scene->expected[step] =
				(struct expectation){ target ? target->name : "[unknown]", comms[process] };
		}
	}
	scene->batch = reel_fixture_batch(fixture);
}

static bool is_right(const struct scene *scene, struct reel_resolver *resolver, const struct reel_record *record)
{
	const struct expectation *expected = &scene->expected[reel_sample_period(record)];
	const char *comm;
	const struct reel_function *function = reel_resolver_function(resolver, scene->tasks, record, &comm);
	struct reel_stack stack = reel_resolver_stack(resolver, scene->tasks, record);
	return !strcmp(function->name, expected->function) &&
	       !strcmp(comm ? comm : "", expected->comm ? expected->comm : "") &&
	       reel_resolver_task(resolver, scene->tasks, record)->comm == comm && stack.count == 1 &&
	       stack.frames->function == function && stack.frames->offset == function->is_known;
}

static struct scene *set_up(enum reel_tasks_mode mode)
{
	struct scene *scene = calloc(1, sizeof *scene);
	require(scene && (scene->tasks = reel_tasks_new(mode)));
	scene->fixture = reel_fixture_make(false);
	stage(scene);
	assert_ok(reel_symbols_new(&(struct reel_symbol_options){ .source_lines = true }, NULL, &scene->symbols));
	return scene;
}

static void tear_down(struct scene *scene)
{
	reel_symbols_free(scene->symbols);
	reel_tasks_free(scene->tasks);
	reel_fixture_release(&scene->fixture);
	free(scene);
}

static struct reel_error *resolve_at_random(void *context, const struct reel_job *job)
{
	struct scene *scene = context;
	REEL_AUTO(reel_resolver) resolver = reel_resolver_new(scene->symbols);
	REEL_TRY_ALLOC(resolver);
	uint64_t seed = job->number + 1;
	for (size_t i = 0, at = 0; i < STEPS; i++) {
		at = (i % 50 ? at + 1 : reel_random(&seed, STEPS)) % scene->batch->records.count;
		const struct reel_record *record = &scene->batch->records.items[at];
		scene->wrong[job->number] += record->type == REEL_RECORD_SAMPLE && !is_right(scene, resolver, record);
	}
	return reel_resolver_check(resolver);
}

static void any_order_on_any_thread_gives_the_truth(void **state)
{
	(void)state;
	struct scene *scene = set_up(REEL_TASKS_HISTORY);
	REEL_EACH(record, &scene->batch->records)
		assert_ok(reel_tasks_apply(scene->tasks, record));
	assert_ok(reel_parallel_run(THREADS, THREADS, resolve_at_random, scene));
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(scene->wrong[i], 0);
	tear_down(scene);
}

static void tasks_may_change_between_samples(void **state)
{
	(void)state;
	for (enum reel_tasks_mode mode = REEL_TASKS_PRESENT; mode <= REEL_TASKS_HISTORY; mode++) {
		struct scene *scene = set_up(mode);
		struct reel_resolver *resolver = reel_resolver_new(scene->symbols);
		require(resolver);
		REEL_EACH(record, &scene->batch->records) {
			assert_ok(reel_tasks_apply(scene->tasks, record));
			assert_true(record->type != REEL_RECORD_SAMPLE || is_right(scene, resolver, record));
		}
		reel_resolver_free(resolver);
		tear_down(scene);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_order_on_any_thread_gives_the_truth),
		cmocka_unit_test(tasks_may_change_between_samples),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
