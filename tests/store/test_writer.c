/* The writer: its forms, its index, and its bound on the size. Threaded test. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "store/writer.h"
#include "support/fixture.h"
#include "support/written.h"

enum { PID = 100, MAX_DEPTH = 4000 };

static int new_file(void)
{
	int fd = memfd_create("output", 0);
	require(fd >= 0);
	return fd;
}

/** Random call chains do not compress, which is the worst case for the bound. */
static void add_random_records(struct reel_fixture *fixture, uint64_t *seed, size_t bytes)
{
	static uint64_t frames[MAX_DEPTH];
	bool is_noisy = reel_random(seed, 2);
	for (uint64_t time = 1; fixture->bytes.size < bytes; time += reel_random(seed, 3)) {
		if (!reel_random(seed, 2000))
			reel_fixture_comm(fixture, time, PID, PID, "renamed");
		size_t depth = reel_random(seed, reel_random(seed, 100) ? 20 : MAX_DEPTH);
		for (size_t i = 0; i < depth; i++)
			frames[i] = is_noisy ? reel_random(seed, 0) : i;
		struct reel_sample sample = { .origin = { .pid = PID, .tid = PID, .time = time },
					      .callchain = { (const uint8_t *)frames, depth, false } };
		require(reel_sample_encode(fixture->meta->events.items[0], &sample, &fixture->bytes));
	}
}

static struct reel_writer_options random_options(uint64_t *seed)
{
	return (struct reel_writer_options){
		.form = reel_random(seed, 3) ? REEL_FORM_FILE : REEL_FORM_PIPE,
		.zstd_level = (unsigned)reel_random(seed, 2),
		.threads = (unsigned)reel_random(seed, 3),
		.always_readable = reel_random(seed, 2),
	};
}

static void assert_holds(int fd, const struct reel_meta *meta, const struct reel_record *records, size_t count)
{
	REEL_LOCAL(reel_written) written = reel_written_load(fd, meta);
	require(written.records.count == count);
	for (size_t i = 0; i < count; i++)
		require(written.records.items[i].size == records[i].size &&
			!memcmp(written.records.items[i].data, records[i].data, records[i].size));
}

static void every_form_holds_the_records_within_every_bound_given(void **state)
{
	(void)state;
	for (uint64_t round = 1; round <= 40; round++) {
		uint64_t seed = round;
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(round % 4 == 0);
		add_random_records(&fixture, &seed, reel_random(&seed, round % 3 ? REEL_KIB(100) : REEL_MIB(3)));
		const struct reel_records *records = &reel_fixture_batch(&fixture)->records;
		struct reel_writer_options options = random_options(&seed);
		REEL_AUTO_CLOSE int fd = new_file();
		REEL_AUTO(reel_writer) writer = NULL;
		assert_ok(reel_writer_open(fd, "output", fixture.meta, &options, &writer));

		uint64_t left = fixture.bytes.size, bound = reel_writer_size_bound(writer, left);
		REEL_EACH(record, records) {
			assert_ok(reel_writer_add(writer, record));
			left -= record->size;
			if (!reel_random(&seed, 3000)) {
				assert_ok(reel_writer_flush(writer));
				bound = UINT64_MAX;
			}
			bound = REEL_MIN(bound, reel_writer_size_bound(writer, left));
		}
		assert_ok(reel_writer_finish(writer));
		uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
		assert_int_equal(reel_writer_size_bound(writer, 0), size);
		assert_in_range(bound, size, options.zstd_level ? UINT64_MAX : size + 256);
		assert_holds(fd, fixture.meta, records->items, records->count);
	}
}

static void index_places_every_record(void **state)
{
	(void)state;
	for (unsigned level = 0; level < 2; level++) {
		uint64_t seed = 7;
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
		add_random_records(&fixture, &seed, REEL_MIB(4));
		const struct reel_records *records = &reel_fixture_batch(&fixture)->records;
		REEL_AUTO_CLOSE int fd = new_file();
		REEL_AUTO(reel_writer) writer = NULL;
		assert_ok(reel_writer_open(fd, "output", fixture.meta,
					   &(struct reel_writer_options){ .zstd_level = level }, &writer));
		for (size_t i = 0; i < records->count; i++) {
			assert_ok(reel_writer_add(writer, &records->items[i]));
			if (i % 100 == 0)
				assert_ok(reel_writer_flush(writer));
		}
		assert_ok(reel_writer_finish(writer));

		REEL_LOCAL(reel_written) written = reel_written_load(fd, fixture.meta);
		REEL_LOCAL(reel_time_index) index = { 0 };
		require(reel_written_feature(&written, REEL_FEATURE_TIME_INDEX, fixture.meta));
		require(reel_time_index_decode(fixture.meta, written.data_size, &index));
		assert_in_range(index.blocks.count, 4, 32); // Flushes add no entries.
		assert_int_equal(index.last_sample_time, reel_vec_last(records)->key.time);
		const struct reel_index_block *block = index.blocks.items;
		uint64_t block_start = 0;
		REEL_EACH(record, &written.records) {
			while (record->key.position > block_start + block->plain_size)
				block_start += block++->plain_size;
			require(block < index.blocks.items + index.blocks.count);
			assert_in_range(record->key.time, block->first_time, block->last_time);
			assert_true(record->type == REEL_RECORD_SAMPLE || block->flags & REEL_INDEX_HAS_STATE);
		}
	}
}

static void flushed_file_is_a_pipe_until_it_is_finished(void **state)
{
	(void)state;
	for (unsigned level = 0; level < 2; level++) {
		uint64_t seed = 3;
		REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
		add_random_records(&fixture, &seed, REEL_KIB(20));
		const struct reel_records *records = &reel_fixture_batch(&fixture)->records;
		REEL_AUTO_CLOSE int fd = new_file();
		REEL_AUTO(reel_writer) writer = NULL;
		struct reel_writer_options options = { .always_readable = true, .zstd_level = level };
		assert_ok(reel_writer_open(fd, "output", fixture.meta, &options, &writer));
		for (size_t i = 0; i < records->count; i++) {
			assert_holds(fd, fixture.meta, records->items, i);
			assert_ok(reel_writer_add(writer, &records->items[i]));
			assert_ok(reel_writer_flush(writer));
		}
		assert_ok(reel_writer_finish(writer));
		REEL_LOCAL(reel_written) written = reel_written_load(fd, fixture.meta);
		assert_true(written.data_offset >= REEL_FILE_HEADER_SIZE);
		assert_int_equal(written.records.count, records->count);
	}
}

static void failed_write_leaves_whole_records(void **state)
{
	(void)state;
	uint64_t seed = 5;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	add_random_records(&fixture, &seed, REEL_MIB(1));
	const struct reel_records *records = &reel_fixture_batch(&fixture)->records;
	REEL_AUTO_CLOSE int fd = new_file();
	REEL_AUTO(reel_writer) writer = NULL;
	assert_ok(reel_writer_open(fd, "output", fixture.meta, &(struct reel_writer_options){ .always_readable = true },
				   &writer));
	struct rlimit old;
	require(!getrlimit(RLIMIT_FSIZE, &old) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
	require(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 400001, old.rlim_max }));
	struct reel_error *error = reel_writer_add_all(writer, records->items, records->count);
	require(!setrlimit(RLIMIT_FSIZE, &old));
	assert_fails(error, "output");
	REEL_LOCAL(reel_written) written = reel_written_load(fd, fixture.meta);
	assert_true(written.records.count > 0);
}

static void stable_ids_replace_those_of_the_kernel(void **state)
{
	(void)state;
	REEL_LOCAL(reel_fixture) fixture = reel_fixture_make(false);
	struct reel_event *second = reel_fixture_event(&fixture, "second", 0);
	REEL_AUTO(reel_meta) at_start = NULL;
	assert_ok(reel_meta_clone(fixture.meta, &at_start));
	assert_ok(reel_meta_add_id(fixture.meta, second, 777));
	struct reel_sample sample = { .origin = { .time = 1, .id = 777 } };
	require(reel_sample_encode(second, &sample, &fixture.bytes));
	require(reel_lost_encode(9, second, &sample.origin, &fixture.bytes));
	const struct reel_records *records = &reel_fixture_batch(&fixture)->records;

	REEL_AUTO_CLOSE int fd = new_file();
	REEL_AUTO(reel_writer) writer = NULL;
	assert_ok(
		reel_writer_open(fd, "output", at_start, &(struct reel_writer_options){ .stable_ids = true }, &writer));
	assert_ok(reel_writer_add_all(writer, records->items, records->count));
	assert_ok(reel_writer_finish(writer));
	REEL_LOCAL(reel_written) written = reel_written_load(fd, at_start);
	require(written.records.count == 2);
	REEL_EACH(record, &written.records)
		assert_int_equal(reel_record_origin(record).id, second->ids.items[0]);
	struct reel_cursor lost = reel_record_body(&written.records.items[1]);
	assert_int_equal(reel_cursor_u64(&lost), second->ids.items[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_holds_the_records_within_every_bound_given),
		cmocka_unit_test(index_places_every_record),
		cmocka_unit_test(flushed_file_is_a_pipe_until_it_is_finished),
		cmocka_unit_test(failed_write_leaves_whole_records),
		cmocka_unit_test(stable_ids_replace_those_of_the_kernel),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
