#include "store/writer.h"

#include <sys/mman.h>
#include <sys/utsname.h>

#include "api/api_common.h"
#include "format/sample.h"
#include "format/task_records.h"
#include "store/output.h"

struct perfreel_writer {
	struct reel_meta *meta; // These three are owned.
	struct reel_output *output;
	struct reel_writer *writer; // NULL once it has finished or failed.
	struct reel_buffer record;
	REEL_VEC(uint64_t) chain;
	uint64_t time;
};

void perfreel_writer_close(struct perfreel_writer *writer)
{
	if (!writer)
		return;
	reel_writer_free(writer->writer);
	reel_output_free(writer->output);
	reel_meta_free(writer->meta);
	reel_buffer_release(&writer->record);
	reel_vec_release(&writer->chain);
	free(writer);
}

static struct reel_error *describe(struct reel_meta *meta, const char *const *events)
{
	struct reel_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config =
			PERF_COUNT_SW_CPU_CLOCK, // Of the types that other tools take for a profile, the most neutral.
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
	};
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);
	for (; *events; events++) {
		struct reel_event *event;
		REEL_TRY(reel_meta_add_event(meta, &attr, *events, &event));
		REEL_TRY(reel_meta_add_id(meta, event, meta->events.count));
	}
	struct utsname host = { 0 };
	uname(&host);
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_HOSTNAME, host.nodename));
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_OSRELEASE, host.release));
	return reel_meta_set_string(meta, REEL_FEATURE_ARCH, host.machine);
}

static struct reel_error *open_writer(struct perfreel_writer *writer, const char *path,
				      const struct perfreel_writer_options *given)
{
	static const char *const one_event[] = { "samples", NULL };
	struct perfreel_writer_options options;
	REEL_TRY(reel_api_copy_sized(&options, sizeof options, given));
	if (options.zstd_level > REEL_MAX_ZSTD_LEVEL)
		return reel_error_new(REEL_ERR_USAGE, "zstd_level is at most %d", REEL_MAX_ZSTD_LEVEL);
	REEL_TRY_ALLOC(writer->meta = reel_meta_new(false));
	REEL_TRY(describe(writer->meta, options.events && *options.events ? options.events : one_event));
	REEL_TRY(reel_output_create(path, REEL_FORM_FILE, &writer->output));
	const struct reel_writer_options writing = { .form = writer->output->form, .zstd_level = options.zstd_level };
	return reel_writer_open(writer->output->fd, writer->output->name, writer->meta, &writing, &writer->writer);
}

struct perfreel_error *perfreel_writer_open(const char *path, const struct perfreel_writer_options *options,
					    struct perfreel_writer **writer)
{
	*writer = calloc(1, sizeof **writer);
	struct reel_error *error = *writer ? open_writer(*writer, path, options) : reel_error_nomem();
	if (error)
		perfreel_writer_close(REEL_TAKE(*writer));
	return reel_api_error(error);
}

static struct reel_error *check_open(const struct perfreel_writer *writer)
{
	return writer->writer ? NULL : reel_error_new(REEL_ERR_USAGE, "the writer has finished or failed; close it");
}

/* Writes the record that was just encoded, if that succeeded. */
static struct reel_error *add(struct perfreel_writer *writer, bool is_encoded)
{
	struct reel_record record;
	size_t size = writer->record.size;
	writer->record.size = 0;
	REEL_TRY(check_open(writer));
	REEL_TRY(reel_buffer_check(&writer->record));
	if (!is_encoded || reel_record_frame(writer->meta, writer->record.data, size, &record) != REEL_FRAME_OK)
		return reel_error_new(REEL_ERR_LIMIT, "a record holds at most 64 KiB; shorten the name or the stack");
	if (record.key.time < writer->time)
		return reel_error_new(REEL_ERR_USAGE, "the time %s is earlier than the one before it; sort the records",
				      reel_format_seconds(record.key.time).text);
	writer->time = record.key.time;
	struct reel_error *error = reel_writer_add(writer->writer, &record);
	if (error)
		reel_writer_free(REEL_TAKE(writer->writer));
	return error;
}

struct perfreel_error *perfreel_writer_name(struct perfreel_writer *writer, uint64_t time, uint32_t pid, uint32_t tid,
					    const char *comm)
{
	const struct reel_origin origin = { .pid = pid, .tid = tid, .time = time };
	const struct reel_comm_record name = { .pid = pid, .tid = tid, .name = comm };
	return reel_api_error(
		add(writer, reel_comm_encode(&name, writer->meta->events.items[0], &origin, &writer->record)));
}

struct perfreel_error *perfreel_writer_map(struct perfreel_writer *writer, uint64_t time, uint32_t pid, uint64_t start,
					   uint64_t length, uint64_t offset, const char *path)
{
	const struct reel_origin origin = { .pid = pid, .tid = pid, .time = time };
	const struct reel_mmap_record map = {
		.type = REEL_RECORD_MMAP2,
		.misc = PERF_RECORD_MISC_USER,
		.pid = pid,
		.tid = pid,
		.start = start,
		.length = length,
		.offset = offset,
		.prot = PROT_READ | PROT_EXEC,
		.flags = MAP_PRIVATE,
		.path = path,
	};
	return reel_api_error(
		add(writer, reel_mmap_encode(&map, writer->meta->events.items[0], &origin, &writer->record)));
}

static struct reel_error *add_sample(struct perfreel_writer *writer, const struct perfreel_new_sample *given)
{
	struct perfreel_new_sample new;
	REEL_TRY(reel_api_copy_sized(&new, sizeof new, given));
	if (new.event >= writer->meta->events.count || new.cpu >= REEL_MAX_CPUS)
		return reel_error_new(REEL_ERR_USAGE, "a sample's event must be below %zu, and its CPU below %d",
				      writer->meta->events.count, REEL_MAX_CPUS);
	size_t depth = REEL_MIN(new.depth, REEL_MAX_RECORD_SIZE); // Deeper is refused all the same.
	REEL_TRY_ALLOC(reel_vec_reserve(&writer->chain, depth + 1));
	writer->chain.items[0] = PERF_CONTEXT_USER;
	for (size_t i = 0; i < depth; i++)
		writer->chain.items[i + 1] = new.stack[i];
	const struct reel_sample sample = {
		.origin = { .pid = new.pid, .tid = new.tid, .cpu = new.cpu, .time = new.time },
		.misc = PERF_RECORD_MISC_USER,
		.ip = depth ? new.stack[0] : 0,
		.period = new.period ? new.period : 1,
		.callchain = { (const uint8_t *)writer->chain.items, depth ? depth + 1 : 0, false },
	};
	return add(writer, reel_sample_encode(writer->meta->events.items[new.event], &sample, &writer->record));
}

struct perfreel_error *perfreel_writer_sample(struct perfreel_writer *writer, const struct perfreel_new_sample *sample)
{
	return reel_api_error(add_sample(writer, sample));
}

static struct reel_error *finish(struct perfreel_writer *writer)
{
	REEL_TRY(check_open(writer));
	REEL_AUTO(reel_writer) finishing = REEL_TAKE(writer->writer);
	REEL_TRY(reel_writer_finish(finishing));
	return reel_output_commit_as(writer->output, writer->output->name, true);
}

struct perfreel_error *perfreel_writer_finish(struct perfreel_writer *writer)
{
	return reel_api_error(finish(writer));
}
