#include "recorder/window/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/folder.h"
#include "os/io.h"
#include "recorder/shared/sink_context.h"
#include "recorder/window/snapshot.h"
#include "recorder/window/spool_frame.h"

#define MAX_CHUNK_SIZE REEL_MIB(16)

struct segment {
	uint64_t number, size;
	struct reel_chunk_home *home; // Counted.
};

struct edge {
	struct reel_spool_frame frame; // Zeroed if its file is missing or not whole.
	struct reel_buffer records;
};

struct reading {
	const char *directory; // Borrowed.
	struct reel_folder folder;
	REEL_VEC(struct segment) segments;
	struct reel_snapshot snapshot;
	struct reel_buffer payload;
	struct edge edges[2];
	struct reel_chunk_pool *pool; // Owned, or NULL; for the edge's chunks.
	uint64_t next_number, tail;
	bool has_mark;
};

static void reading_release(struct reading *reading)
{
	reel_folder_release(&reading->folder);
	REEL_EACH(segment, &reading->segments)
		reel_chunk_home_drop(segment->home);
	reel_vec_release(&reading->segments);
	reel_snapshot_release(&reading->snapshot);
	reel_buffer_release(&reading->payload);
	for (size_t slot = 0; slot < REEL_COUNT(reading->edges); slot++)
		reel_buffer_release(&reading->edges[slot].records);
	reel_chunk_pool_free(reading->pool);
}

bool reel_spool_exists(const char *directory)
{
	REEL_AUTO_CLOSE int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd >= 0 && faccessat(fd, REEL_SPOOL_STATE, F_OK, AT_EACCESS) == 0;
}

static struct reel_error *open_part(const struct reading *reading, const char *name, int *fd, uint64_t *size)
{
	struct stat status;
	*fd = reel_io_open_regular(reading->folder.fd, name);
	if (*fd < 0 || fstat(*fd, &status) < 0)
		return reel_error_system(errno, "cannot open %s/%s", reading->directory, name);
	*size = (uint64_t)status.st_size;
	return NULL;
}

static void home_free(struct reel_chunk_home *home)
{
	close(home->fd);
	free(home);
}

static struct reel_error *open_segment(struct reading *reading, const char *name, struct segment segment)
{
	REEL_AUTO_CLOSE int fd = -1;
	REEL_TRY(open_part(reading, name, &fd, &segment.size));
	REEL_TRY_ALLOC(reel_vec_reserve(&reading->segments, reading->segments.count + 1));
	REEL_TRY_ALLOC(segment.home = malloc(sizeof *segment.home));
	*segment.home = (struct reel_chunk_home){ .references = 1, .fd = reel_take_fd(&fd), .destroy = home_free };
	reading->segments.items[reading->segments.count++] = segment;
	return NULL;
}

static int compare_segments(const void *left, const void *right)
{
	const struct segment *a = left, *b = right;
	return REEL_COMPARE(a->number, b->number);
}

static struct reel_error *open_segments(struct reading *reading)
{
	for (const char *name; (name = reel_folder_next(&reading->folder, NULL));) {
		struct segment segment = { 0 };
		if (!reel_spool_segment_number(name, &segment.number))
			continue;
		REEL_AUTO(reel_error) error = open_segment(reading, name, segment);
		if (error && error->errnum != ENOENT)
			return REEL_TAKE(error);
	}
	reel_vec_sort(&reading->segments, compare_segments);
	return NULL;
}

static struct reel_error *read_state(struct reading *reading)
{
	REEL_AUTO_CLOSE int fd = -1;
	uint64_t size = 0;
	struct reel_spool_frame frame = { 0 };
	REEL_TRY(open_part(reading, REEL_SPOOL_STATE, &fd, &size));
	REEL_TRY(reel_spool_frame_read(fd, "the spool's task state", 0, size, &frame, &reading->snapshot.state));
	if (frame.kind != REEL_SPOOL_TASK_STATE)
		return reel_error_new(REEL_ERR_CORRUPT, "the spool's task state is damaged");
	reading->next_number = frame.number;
	reading->tail = frame.range.start;
	reading->snapshot.coverage.recorder = frame.recorder;
	reading->snapshot.coverage.window = frame.sequence;
	return NULL;
}

static struct reel_error *take_chunk(struct reading *reading, const struct segment *segment, uint64_t offset,
				     const struct reel_spool_frame *frame)
{
	if (frame->plain_size > MAX_CHUNK_SIZE || frame->stored_size > MAX_CHUNK_SIZE)
		return reel_error_new(REEL_ERR_CORRUPT, "a segment is damaged");
	REEL_AUTO(reel_chunk) chunk = reel_chunk_new(&(struct reel_chunk){
		.summary = {
			.sequence = frame->sequence,
			.first_time = frame->range.start,
			.last_time = frame->range.end,
			.size = (uint32_t)frame->plain_size,
			.is_tasks = frame->flags & REEL_SPOOL_TASKS,
		},
		.offset = offset + REEL_SPOOL_FRAME_SIZE,
		.stored_size = (uint32_t)frame->stored_size,
		.is_compressed = frame->flags & REEL_SPOOL_COMPRESSED,
		.home = segment->home,
	});
	REEL_TRY_ALLOC(chunk);
	reading->next_number++;
	return reel_chunks_add(&reading->snapshot.chunks, chunk);
}

static struct reel_error *read_segment(struct reading *reading, const struct segment *segment)
{
	struct reel_coverage *coverage = &reading->snapshot.coverage;
	struct reel_spool_frame frame = { 0 };
	for (uint64_t offset = 0; offset < segment->size; offset += REEL_SPOOL_FRAME_SIZE + frame.stored_size) {
		REEL_TRY(reel_spool_frame_read(segment->home->fd, "a segment", offset, segment->size, &frame,
					       &reading->payload));
		if (frame.number < reading->next_number ||
		    memcmp(&frame.recorder, &coverage->recorder, sizeof frame.recorder) != 0)
			continue;
		if (frame.number > reading->next_number)
			return reel_error_new(REEL_ERR_CORRUPT, "a segment is missing");
		if (frame.kind == REEL_SPOOL_CHUNK)
			REEL_TRY(take_chunk(reading, segment, offset, &frame));
		if (frame.kind == REEL_SPOOL_MARK && frame.range.end > reading->tail) {
			uint64_t start = REEL_MAX(frame.range.start, reading->tail);
			coverage->range = (struct reel_range){ REEL_MIN(start, frame.range.end), frame.range.end };
			coverage->flags = frame.flags & REEL_SPOOL_SHORTENED ? REEL_COVERAGE_SHORTENED : 0;
			reading->has_mark = true;
		}
	}
	return NULL;
}

/** Stops at the first flaw: without the task records that it cost, later samples could be misnamed. */
static struct reel_error *read_segments(struct reading *reading, const struct reel_observer *observer)
{
	REEL_EACH(segment, &reading->segments) {
		REEL_AUTO(reel_error) error = read_segment(reading, segment);
		if (!error)
			continue;
		if (error->code != REEL_ERR_CORRUPT && error->code != REEL_ERR_UNSUPPORTED)
			return REEL_TAKE(error);
		reel_note(observer, "%s: %s; the window ends there", reading->directory, error->message);
		break;
	}
	return reading->has_mark ? NULL : reel_error_new(REEL_ERR_CORRUPT, "%s holds no window", reading->directory);
}

static void read_edges(struct reading *reading)
{
	for (size_t slot = 0; slot < REEL_COUNT(reading->edges); slot++) {
		struct edge *edge = &reading->edges[slot];
		REEL_AUTO_CLOSE int fd = -1;
		uint64_t size = 0;
		REEL_AUTO(reel_error) error = open_part(reading, REEL_SPOOL_EDGE(slot), &fd, &size);
		error = error ?: reel_spool_frame_read(fd, "an edge", 0, size, &edge->frame, &edge->records);
		if (error || edge->frame.kind != REEL_SPOOL_EDGE_RECORDS)
			edge->frame = (struct reel_spool_frame){ 0 };
	}
}

/** Ends the window at the latest edge that lies in it. Any later, a span that was open there could count twice. */
static struct reel_error *add_edge(struct reading *reading)
{
	struct reel_coverage *coverage = &reading->snapshot.coverage;
	const struct edge *latest = NULL;
	for (const struct edge *edge = reading->edges; edge < reading->edges + REEL_COUNT(reading->edges); edge++) {
		uint64_t end = edge->frame.range.end;
		if (end > coverage->range.start && end <= coverage->range.end &&
		    !memcmp(&edge->frame.recorder, &coverage->recorder, sizeof coverage->recorder) &&
		    (!latest || end > latest->frame.range.end))
			latest = edge;
	}
	if (!latest)
		return NULL;
	struct reel_range range = latest->frame.range;
	coverage->range = (struct reel_range){ REEL_MIN(REEL_MAX(range.start, reading->tail), range.end), range.end };
	coverage->flags = latest->frame.flags & REEL_SPOOL_SHORTENED ? REEL_COVERAGE_SHORTENED : 0;
	REEL_TRY_ALLOC(reading->pool = reel_chunk_pool_new(REEL_DEFAULT_BUDGET, 1));
	const struct reel_sink_context packing = { .meta = reading->snapshot.meta, .pool = reading->pool };
	return reel_sink_context_pack(&packing, reel_buffer_bytes(&latest->records), coverage->range,
				      &reading->snapshot.chunks);
}

static struct reel_error *write_window(struct reading *reading, struct reel_spool_recovery *recovery)
{
	REEL_LOCAL(reel_snapshot_result) result = { 0 };
	REEL_TRY(reel_snapshot_write(&reading->snapshot, recovery->output, &result));
	recovery->range = reading->snapshot.coverage.range;
	recovery->bytes = result.bytes;
	recovery->samples = result.samples;
	if (recovery->retention) {
		REEL_TRY(
			reel_retention_put(recovery->retention, reel_retention_commit, result.output, &recovery->path));
		recovery->hold = reel_retention_hold(recovery->path);
		return NULL;
	}
	REEL_TRY(reel_output_commit_as(result.output, recovery->output, true));
	REEL_TRY_ALLOC(recovery->path = strdup(recovery->output));
	return NULL;
}

struct reel_error *reel_spool_recover(const char *directory, struct reel_spool_recovery *recovery)
{
	REEL_LOCAL(reading) reading = { .directory = directory, .folder = reel_folder_open(AT_FDCWD, directory, 0) };
	if (!reading.folder.entries)
		return reel_error_system(errno, "cannot open the spool %s", directory);
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s/" REEL_SPOOL_META, directory);
	REEL_AUTO(reel_input) description = NULL;
	REEL_TRY(reel_input_open(reel_buffer_string(&path), &(struct reel_input_options){ 0 }, &description));
	reading.snapshot.meta = description->meta;
	reading.snapshot.writer = recovery->writer;

	read_edges(&reading); // First, so that a running recorder's segments reach as far.
	// Segments before the state: a running recorder deletes a segment only after a state that does without it.
	REEL_TRY(open_segments(&reading));
	REEL_TRY(read_state(&reading));
	REEL_TRY(read_segments(&reading, recovery->writer.observer));
	REEL_TRY(add_edge(&reading));
	return write_window(&reading, recovery);
}
