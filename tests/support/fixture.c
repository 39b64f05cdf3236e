#include "support/fixture.h"

#include "format/features.h"
#include "os/io.h"
#include "os/outfile.h"

struct reel_event *reel_fixture_event(struct reel_fixture *fixture, const char *name, uint64_t more)
{
	struct reel_attr attr = { .type = PERF_TYPE_SOFTWARE,
				  .sample_period = 1,
				  .sample_type = REEL_FIXTURE_SAMPLE_TYPE | more };
	struct reel_event *event;
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);
	assert_ok(reel_meta_add_event(fixture->meta, &attr, name, &event));
	assert_ok(reel_meta_add_id(fixture->meta, event, reel_meta_unused_id(fixture->meta)));
	return event;
}

struct reel_fixture reel_fixture_make(bool swap)
{
	struct reel_fixture fixture = { .meta = reel_meta_new(swap), .bytes.swap = swap };
	require(fixture.meta);
	reel_fixture_event(&fixture, "cpu-clock", PERF_SAMPLE_CALLCHAIN);
	assert_ok(reel_meta_set_string(fixture.meta, REEL_FEATURE_HOSTNAME, "fixture"));
	return fixture;
}

void reel_fixture_release(struct reel_fixture *fixture)
{
	reel_meta_free(fixture->meta);
	reel_buffer_release(&fixture->bytes);
	reel_batch_release(&fixture->batch);
}

#define FIRST_EVENT (fixture->meta->events.items[0])
#define ORIGIN(process, thread) (&(struct reel_origin){ .pid = (process), .tid = (thread), .time = time })

void reel_fixture_sample(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid, uint64_t ip)
{
	const uint64_t chain[] = { PERF_CONTEXT_USER, ip };
	struct reel_sample sample = {
		.origin = *ORIGIN(pid, tid),
		.misc = PERF_RECORD_MISC_USER,
		.ip = ip,
		.period = 1,
		.callchain = { (const uint8_t *)chain, REEL_COUNT(chain), false },
	};
	require(reel_sample_encode(FIRST_EVENT, &sample, &fixture->bytes));
}

void reel_fixture_comm(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid, const char *name)
{
	struct reel_comm_record comm = { 0, pid, tid, name };
	require(reel_comm_encode(&comm, FIRST_EVENT, ORIGIN(pid, tid), &fixture->bytes));
}

void reel_fixture_exec(struct reel_fixture *fixture, uint64_t time, uint32_t pid, const char *name)
{
	struct reel_comm_record comm = { REEL_MISC_COMM_EXEC, pid, pid, name };
	require(reel_comm_encode(&comm, FIRST_EVENT, ORIGIN(pid, pid), &fixture->bytes));
}

void reel_fixture_fork(struct reel_fixture *fixture, uint64_t time, uint32_t parent, uint32_t pid, uint32_t tid)
{
	struct reel_fork_record fork = { REEL_RECORD_FORK, 0, pid, parent, tid, parent, time };
	require(reel_fork_encode(&fork, FIRST_EVENT, ORIGIN(parent, parent), &fixture->bytes));
}

void reel_fixture_exit(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint32_t tid)
{
	struct reel_fork_record exit = { REEL_RECORD_EXIT, 0, pid, 1, tid, 1, time };
	require(reel_fork_encode(&exit, FIRST_EVENT, ORIGIN(pid, tid), &fixture->bytes));
}

void reel_fixture_mmap(struct reel_fixture *fixture, uint64_t time, uint32_t pid, uint64_t start, uint64_t length,
		       const char *path)
{
	enum { READ_AND_EXECUTE = 5, PRIVATE = 2 };
	struct reel_mmap_record map = {
		.type = REEL_RECORD_MMAP2,
		.misc = PERF_RECORD_MISC_USER,
		.pid = pid,
		.tid = pid,
		.start = start,
		.length = length,
		.prot = READ_AND_EXECUTE,
		.flags = PRIVATE,
		.path = path,
	};
	require(reel_mmap_encode(&map, FIRST_EVENT, ORIGIN(pid, pid), &fixture->bytes));
}

struct reel_batch *reel_fixture_batch(struct reel_fixture *fixture)
{
	struct reel_batch *batch = &fixture->batch;
	struct reel_record record;
	reel_batch_reset(batch);
	for (size_t at = 0; at < fixture->bytes.size; at += record.size) {
		require(reel_record_frame(fixture->meta, fixture->bytes.data + at, fixture->bytes.size - at, &record) ==
			REEL_FRAME_OK);
		record.key.position = at;
		require(reel_vec_push(&batch->records, record));
	}
	assert_ok(reel_batch_sort(batch));
	batch->watermark = UINT64_MAX;
	batch->is_last = true;
	return batch;
}

/* These writers stand apart from the product's, so that a reader is never tested against itself alone. */

enum { ATTR_SIZE = 128, SECTION_SIZE = 16 };

static void put_ids(const struct reel_event *event, struct reel_buffer *out)
{
	REEL_EACH(id, &event->ids)
		reel_buffer_u64(out, *id);
}

static void put_event_names(const struct reel_meta *meta, struct reel_buffer *out)
{
	reel_buffer_u32(out, meta->events.count);
	reel_buffer_u32(out, ATTR_SIZE);
	REEL_EACH(event, &meta->events) {
		reel_attr_encode(&(*event)->attr, ATTR_SIZE, out);
		reel_buffer_u32(out, (*event)->ids.count);
		reel_feature_put_string(out, (*event)->name);
		put_ids(*event, out);
	}
}

static void put_pipe(const struct reel_meta *meta, const struct reel_bytes *features, struct reel_bytes records,
		     struct reel_buffer *out)
{
	reel_buffer_u64(out, REEL_PIPE_HEADER_SIZE);
	REEL_EACH(event, &meta->events) {
		size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_ATTR, 0);
		reel_attr_encode(&(*event)->attr, ATTR_SIZE, out);
		put_ids(*event, out);
		require(reel_record_end(out, begin, NULL, NULL));
	}
	for (unsigned feature = REEL_FEATURE_HOSTNAME; feature <= REEL_FEATURE_PMU_CAPS; feature++) {
		if (!features[feature].data)
			continue;
		size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_FEATURE, 0);
		reel_buffer_u64(out, feature);
		reel_buffer_add(out, features[feature].data, features[feature].size);
		require(reel_record_end(out, begin, NULL, NULL));
	}
	struct reel_bytes tracing = features[REEL_FEATURE_TRACING_DATA];
	if (tracing.data) {
		size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_TRACING_DATA, 0);
		reel_buffer_u32(out, reel_align8(tracing.size));
		require(reel_record_end(out, begin, NULL, NULL));
		reel_buffer_add(out, tracing.data, tracing.size);
		reel_buffer_fill(out, 0, -tracing.size & 7);
	}
	reel_buffer_add(out, records.data, records.size);
}

static void put_file(const struct reel_meta *meta, const struct reel_bytes *features, struct reel_bytes records,
		     struct reel_buffer *out)
{
	uint64_t attrs_size = meta->events.count * (ATTR_SIZE + SECTION_SIZE), at = REEL_FILE_HEADER_SIZE + attrs_size;
	uint64_t data_offset = at, bitmap[4] = { 0 }, table_size = 0;
	REEL_EACH(event, &meta->events)
		data_offset += 8 * (*event)->ids.count;
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++) {
		bitmap[feature / 64] |= (uint64_t)(features[feature].data != NULL) << feature % 64;
		table_size += features[feature].data ? SECTION_SIZE : 0;
	}
	const uint64_t header[] = { REEL_FILE_HEADER_SIZE,
				    ATTR_SIZE + SECTION_SIZE,
				    REEL_FILE_HEADER_SIZE,
				    attrs_size,
				    data_offset,
				    records.size,
				    0,
				    0,
				    bitmap[0],
				    bitmap[1],
				    bitmap[2],
				    bitmap[3] };
	for (size_t i = 0; i < REEL_COUNT(header); i++)
		reel_buffer_u64(out, header[i]);
	REEL_EACH(event, &meta->events) {
		reel_attr_encode(&(*event)->attr, ATTR_SIZE, out);
		reel_buffer_u64(out, at);
		reel_buffer_u64(out, 8 * (*event)->ids.count);
		at += 8 * (*event)->ids.count;
	}
	REEL_EACH(event, &meta->events)
		put_ids(*event, out);
	reel_buffer_add(out, records.data, records.size);
	at = out->size + table_size;
	for (unsigned feature = 0; feature < REEL_FEATURE_END; at += features[feature++].size) {
		if (features[feature].data) {
			reel_buffer_u64(out, at);
			reel_buffer_u64(out, features[feature].size);
		}
	}
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		reel_buffer_add(out, features[feature].data, features[feature].size);
}

void reel_fixture_save(const struct reel_fixture *fixture, const char *path, bool as_pipe)
{
	const struct reel_meta *meta = fixture->meta;
	REEL_LOCAL(reel_buffer) names = { .swap = meta->swap };
	REEL_LOCAL(reel_buffer) out = { .swap = meta->swap };
	struct reel_bytes features[REEL_FEATURE_END];
	memcpy(features, meta->features, sizeof features);
	put_event_names(meta, &names);
	features[REEL_FEATURE_EVENT_DESC] = reel_buffer_bytes(&names);
	reel_buffer_u64(&out, REEL_MAGIC);
	(as_pipe ? put_pipe : put_file)(meta, features, reel_buffer_bytes(&fixture->bytes), &out);

	REEL_AUTO(reel_outfile) file = NULL;
	assert_ok(reel_outfile_create(path, &file));
	assert_ok(reel_io_flush(file->fd, path, &out));
	file->skips_sync = true;
	assert_ok(reel_outfile_commit(file));
}
