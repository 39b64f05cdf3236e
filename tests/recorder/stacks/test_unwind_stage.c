/* Threaded test: the stage with a worker that is held up, because the keeper's lock is taken. */
#include "format/callchain.h"
#include "recorder/binaries/keeper.h"
#include "recorder/binaries/keeper_state.h"
#include "recorder/stacks/unwind_stage.h"
#include "support/check.h"

#define PID 0x3fffff
#define CODE 0x10000
#define COPY REEL_KIB(60)

struct bench {
	struct reel_meta *meta, *ring_meta;
	struct reel_keeper *keeper;
	struct reel_work_queue queue;
	struct reel_status status;
	struct reel_unwind_options options;
	struct reel_unwind_stage *stage;
	uint64_t delivered;
};

static struct reel_meta *make_meta(struct reel_attr attr)
{
	struct reel_meta *meta = reel_meta_new(false);
	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN;
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);
	assert_ok(reel_meta_add_event(meta, &attr, "event", NULL));
	return meta;
}

static uint64_t no_time(const void *context)
{
	(void)context;
	return 0;
}

static void open_bench(struct bench *bench)
{
	*bench = (struct bench){ .meta = make_meta((struct reel_attr){ 0 }) };
	bench->ring_meta = make_meta((struct reel_attr){ .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
							 .sample_regs_user = UINT64_MAX,
							 .sample_stack_user = COPY });
	if (!reel_architecture_of(bench->meta))
		skip();
	assert_ok(reel_keeper_new(&(struct reel_keeper_options){ .no_cache = true }, NULL, &bench->keeper));
	assert_ok(reel_work_queue_open(&bench->queue));
	reel_status_init(&bench->status, NULL);
	bench->options = (struct reel_unwind_options){
		.ring_meta = bench->ring_meta,
		.meta = bench->meta,
		.unwinder = reel_unwinder_new(bench->meta, bench->keeper),
		.pool = reel_chunk_pool_new(REEL_MIB(1), 1),
		.recorder = &bench->queue,
		.status = &bench->status,
		.now = no_time,
	};
	assert_ok(reel_unwind_stage_new(&bench->options, &bench->stage));
	REEL_LOCAL(reel_buffer) state = { 0 };
	const struct reel_mmap_record map = { REEL_RECORD_MMAP2,      PERF_RECORD_MISC_USER, PID, PID, CODE, CODE,
					      .path = "/no/such/file" };
	assert_true(reel_mmap_encode(&map, bench->meta->events.items[0], &(struct reel_origin){ 0 }, &state));
	assert_ok(reel_unwind_stage_describe(bench->stage, reel_buffer_bytes(&state)));
}

static void close_bench(struct bench *bench)
{
	reel_unwind_stage_free(bench->stage);
	reel_unwinder_free(bench->options.unwinder);
	reel_chunk_pool_free(bench->options.pool);
	reel_keeper_free(bench->keeper);
	reel_work_queue_close(&bench->queue);
	reel_status_release(&bench->status);
	reel_meta_free(bench->meta);
	reel_meta_free(bench->ring_meta);
}

static void add_sample(struct bench *bench, uint64_t time)
{
	static const uint8_t stack[COPY];
	static const uint64_t chain[] = { PERF_CONTEXT_USER, CODE, CODE + 1 };
	uint64_t registers[64];
	for (size_t i = 0; i < REEL_COUNT(registers); i++)
		registers[i] = CODE;
	const struct reel_sample sample = {
		.origin = { PID, PID, .time = time },
		.misc = PERF_RECORD_MISC_USER,
		.callchain = { (const uint8_t *)chain, REEL_COUNT(chain), false },
		.user_regs = { PERF_SAMPLE_REGS_ABI_64, { (const uint8_t *)registers, REEL_COUNT(registers), false } },
		.user_stack = { stack, sizeof stack },
	};
	REEL_LOCAL(reel_buffer) bytes = { 0 };
	assert_true(reel_sample_encode(bench->ring_meta->events.items[0], &sample, &bytes));
	REEL_AUTO(reel_chunk) chunk = reel_chunk_new(
		&(struct reel_chunk){ .summary = { time, time, time, .size = bytes.size, .records = 1, .samples = 1 },
				      .data = bytes.data,
				      .stored_size = bytes.size });
	assert_ok(reel_unwind_stage_add(bench->stage, chunk));
}

/** Gives how far the stream may go. Each sample that comes out has its innermost frame and the mark. */
static uint64_t advance(struct bench *bench, uint64_t time, bool waits)
{
	REEL_LOCAL(reel_chunks) chunks = { 0 };
	assert_ok(reel_unwind_stage_advance(bench->stage, &time, waits, &chunks));
	REEL_EACH(chunk, &chunks) {
		struct reel_bytes bytes = { (*chunk)->data, (*chunk)->summary.size };
		for (struct reel_record record; reel_records_next(bench->meta, &bytes, &record); bench->delivered++) {
			const uint64_t expected[] = { PERF_CONTEXT_USER, CODE, REEL_TRUNCATED_FRAME };
			struct reel_words chain = reel_sample_callchain(&record);
			assert_int_equal(chain.count, REEL_COUNT(expected));
			assert_memory_equal(chain.data, expected, sizeof expected);
			assert_ptr_equal(chain.data + sizeof expected, record.data + record.size);
		}
	}
	return time;
}

static void a_worker_that_is_behind_or_stuck_loses_no_sample_and_is_counted(void **state)
{
	(void)state;
	enum { SAMPLES = 1000, FIRST = 10 };
	struct bench bench;
	open_bench(&bench);
	pthread_mutex_lock(&bench.keeper->lock);
	for (uint64_t time = FIRST; time < FIRST + SAMPLES; time++) {
		add_sample(&bench, time);
		// Until the worker is given up, the stream does not pass its first sample.
		assert_true(advance(&bench, time + 1, false) <= FIRST || bench.delivered == time + 1 - FIRST);
	}
	assert_in_range(bench.delivered, SAMPLES - REEL_MIB(48) / COPY - 1, SAMPLES);
	assert_int_equal(advance(&bench, FIRST + SAMPLES, true), FIRST + SAMPLES);
	assert_int_equal(bench.delivered, SAMPLES);
	assert_int_equal(bench.status.values.stacks_skipped, SAMPLES);

	// Once the worker is back, it has the samples again.
	pthread_mutex_unlock(&bench.keeper->lock);
	assert_true(reel_work_queue_wait(&bench.queue, REEL_SECONDS(60)));
	add_sample(&bench, FIRST + SAMPLES);
	advance(&bench, FIRST + SAMPLES + 1, true);
	assert_int_equal(bench.delivered, SAMPLES + 1);
	assert_int_equal(bench.status.values.stacks_skipped, SAMPLES);
	assert_int_equal(bench.status.values.stacks_truncated, SAMPLES + 1);
	close_bench(&bench);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_worker_that_is_behind_or_stuck_loses_no_sample_and_is_counted),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
