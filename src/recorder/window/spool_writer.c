#include "recorder/window/spool_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/folder.h"
#include "os/io.h"
#include "os/outfile.h"
#include "recorder/window/spool.h"

#define STAGING_SIZE REEL_KIB(256) // Small chunks share a write.

enum { SEGMENTS_PER_BUDGET = 16 };

struct segment {
	struct reel_chunk_home home;
	struct reel_label name;
	uint64_t size;
	uint64_t end_number; // Past its last chunk.
};

struct reel_spool_writer {
	char *directory; // Owned.
	int fd;		 // Owned; the directory, locked.
	int meta, state; // Owned, or -1. They stay open so that they can be put back.
	uint64_t segment_size, window, segments_made, edges_made;
	struct reel_recorder_id recorder;
	bool has_begun, needs_segment;
	REEL_VEC(struct segment *) segments; // Counted; oldest first.
	struct reel_buffer staged;
};

struct reel_error *reel_spool_writer_new(const char *directory, uint64_t budget, struct reel_spool_writer **out)
{
	struct reel_spool_writer *writer = *out = calloc(1, sizeof *writer);
	REEL_TRY_ALLOC(writer);
	writer->fd = writer->meta = writer->state = -1;
	writer->segment_size = budget / SEGMENTS_PER_BUDGET;
	REEL_TRY_ALLOC(writer->directory = strdup(directory));
	if (mkdir(directory, S_IRWXU) < 0 && errno != EEXIST)
		return reel_error_system(errno, "cannot create the spool %s", directory);
	writer->fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (writer->fd < 0 || fstat(writer->fd, &status) < 0)
		return reel_error_system(errno, "cannot use %s as a spool, which must be a directory and no link",
					 directory);
	if (status.st_uid != geteuid() || status.st_mode & S_IWOTH)
		return reel_error_new(REEL_ERR_USAGE,
				      "other users can write to %s; give the spool a directory of its own", directory);
	if (flock(writer->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return reel_error_new(REEL_ERR_SYSTEM, "another recorder is using the spool %s", directory);
	return NULL;
}

/** Deletes spool.state first: without that file readers see no spool, so they never see half of one. */
static void remove_files(const struct reel_spool_writer *writer)
{
	unlinkat(writer->fd, REEL_SPOOL_STATE, 0);
	unlinkat(writer->fd, REEL_SPOOL_META, 0);
	unlinkat(writer->fd, REEL_SPOOL_EDGE(0), 0);
	unlinkat(writer->fd, REEL_SPOOL_EDGE(1), 0);
	REEL_LOCAL(reel_folder) folder = reel_folder_open(writer->fd, ".", 0);
	uint64_t number;
	for (const char *name; (name = reel_folder_next(&folder, NULL));)
		if (reel_spool_segment_number(name, &number))
			unlinkat(writer->fd, name, 0);
}

static struct reel_error *create(const struct reel_spool_writer *writer, const char *name, int *fd)
{
	unlinkat(writer->fd, name, 0);
	*fd = openat(writer->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	return *fd < 0 ? reel_error_system(errno, "cannot write to the spool %s", writer->directory) : NULL;
}

struct reel_error *reel_spool_writer_begin(struct reel_spool_writer *writer, const struct reel_meta *meta,
					   struct reel_recorder_id recorder, uint64_t window)
{
	remove_files(writer);
	writer->has_begun = writer->needs_segment = true;
	writer->recorder = recorder;
	writer->window = window;
	REEL_TRY(create(writer, REEL_SPOOL_META, &writer->meta));
	REEL_AUTO(reel_writer) empty = NULL;
	REEL_TRY(reel_writer_open(writer->meta, writer->directory, meta, &(struct reel_writer_options){ 0 }, &empty));
	return reel_writer_finish(empty);
}

static struct reel_error *write_state(struct reel_spool_writer *writer, const struct reel_spool_load *load)
{
	struct reel_spool_frame frame = {
		.kind = REEL_SPOOL_TASK_STATE,
		.number = load->state_number,
		.range = { load->state_tail, load->state_tail },
		.sequence = writer->window,
		.plain_size = load->state.size,
		.recorder = writer->recorder,
	};
	REEL_AUTO(reel_outfile) file = NULL;
	REEL_TRY(reel_outfile_create_in(writer->fd, REEL_SPOOL_STATE, &file));
	writer->staged.size = 0;
	reel_spool_frame_encode(&frame, reel_buffer_bytes(&load->state), &writer->staged);
	REEL_TRY(reel_io_flush(file->fd, writer->directory, &writer->staged));
	REEL_TRY(reel_io_write(file->fd, writer->directory, load->state.data, load->state.size));
	file->skips_sync = true;
	REEL_TRY(reel_outfile_commit(file));
	reel_auto_close(&writer->state);
	writer->state = reel_take_fd(&file->fd);
	return NULL;
}

/** Two files take turns, so that one is always whole. A rename over one file would make ext4 flush it each time. */
static struct reel_error *write_edge(struct reel_spool_writer *writer, const struct reel_spool_load *load)
{
	const struct reel_spool_frame frame = {
		.kind = REEL_SPOOL_EDGE_RECORDS,
		.flags = load->is_shortened ? REEL_SPOOL_SHORTENED : 0,
		.range = load->coverage,
		.plain_size = load->edge.size,
		.recorder = writer->recorder,
	};
	REEL_AUTO_CLOSE int fd = -1;
	REEL_TRY(create(writer, REEL_SPOOL_EDGE(writer->edges_made), &fd));
	writer->staged.size = 0;
	reel_spool_frame_encode(&frame, reel_buffer_bytes(&load->edge), &writer->staged);
	REEL_TRY(reel_io_flush(fd, writer->directory, &writer->staged));
	REEL_TRY(reel_io_write(fd, writer->directory, load->edge.data, load->edge.size));
	writer->edges_made++;
	return NULL;
}

static void retire_segments(struct reel_spool_writer *writer, uint64_t first_number)
{
	size_t kept = 0;
	REEL_EACH(entry, &writer->segments) {
		struct segment *segment = *entry;
		if (segment->end_number > first_number) {
			writer->segments.items[kept++] = segment;
			continue;
		}
		unlinkat(writer->fd, segment->name.text, 0);
		reel_chunk_home_drop(&segment->home);
	}
	writer->segments.count = kept;
	writer->needs_segment = true;
}

static struct reel_error *renew_state(struct reel_spool_writer *writer, const struct reel_spool_load *load)
{
	struct reel_error *error = write_state(writer, load);
	if (error) {
		// On a full disk the room for a new state has to come from the segments that only the old one needs.
		if (!writer->segments.count || writer->segments.items[0]->end_number > load->state_number)
			return error;
		reel_error_free(error);
		unlinkat(writer->fd, REEL_SPOOL_STATE, 0);
		reel_auto_close(&writer->state);
		writer->state = -1;
	}
	retire_segments(writer, load->state_number);
	return error ? write_state(writer, load) : NULL;
}

static void segment_free(struct reel_chunk_home *home)
{
	reel_auto_close(&home->fd);
	free(REEL_CONTAINER(home, struct segment, home));
}

static struct reel_error *start_segment(struct reel_spool_writer *writer)
{
	REEL_AUTO_FREE struct segment *segment = calloc(1, sizeof *segment);
	REEL_TRY_ALLOC(segment && reel_vec_reserve(&writer->segments, writer->segments.count + 1));
	snprintf(segment->name.text, sizeof segment->name.text, REEL_SPOOL_SEGMENT "%" PRIu64, writer->segments_made++);
	REEL_TRY(create(writer, segment->name.text, &segment->home.fd));
	segment->home.destroy = segment_free;
	atomic_init(&segment->home.references, 1);
	writer->segments.items[writer->segments.count++] = REEL_TAKE(segment);
	writer->needs_segment = false;
	return NULL;
}

static struct reel_error *write_staged(struct reel_spool_writer *writer, int fd, uint64_t *end)
{
	REEL_TRY(reel_buffer_check(&writer->staged));
	REEL_TRY(reel_io_write_at(fd, writer->directory, *end, writer->staged.data, writer->staged.size));
	*end += writer->staged.size;
	writer->staged.size = 0;
	return NULL;
}

static struct reel_error *append(struct reel_spool_writer *writer, struct segment *segment,
				 const struct reel_spool_load *load)
{
	uint64_t end = segment->size, number = load->first_number;
	writer->staged.size = 0;
	REEL_EACH(entry, &load->chunks) {
		const struct reel_chunk *chunk = *entry;
		struct reel_spool_frame frame = {
			.kind = REEL_SPOOL_CHUNK,
			.flags = (chunk->is_compressed ? REEL_SPOOL_COMPRESSED : 0) |
				 (chunk->summary.is_tasks ? REEL_SPOOL_TASKS : 0),
			.number = number++,
			.range = { chunk->summary.first_time, chunk->summary.last_time },
			.sequence = chunk->summary.sequence,
			.plain_size = chunk->summary.size,
			.recorder = writer->recorder,
		};
		reel_spool_frame_encode(&frame, (struct reel_bytes){ chunk->data, chunk->stored_size },
					&writer->staged);
		reel_buffer_add(&writer->staged, chunk->data, chunk->stored_size);
		if (writer->staged.size >= STAGING_SIZE)
			REEL_TRY(write_staged(writer, segment->home.fd, &end));
	}
	struct reel_spool_frame mark = {
		.kind = REEL_SPOOL_MARK,
		.flags = load->is_shortened ? REEL_SPOOL_SHORTENED : 0,
		.number = number,
		.range = load->coverage,
		.recorder = writer->recorder,
	};
	reel_spool_frame_encode(&mark, (struct reel_bytes){ 0 }, &writer->staged);
	return write_staged(writer, segment->home.fd, &end);
}

/** Replaces the chunks in memory by their copies in the segment. If memory runs out, a chunk stays as it is. */
static void point_chunks_at_segment(struct segment *segment, struct reel_spool_load *load)
{
	REEL_EACH(slot, &load->chunks) {
		struct reel_chunk model = {
			.summary = (*slot)->summary,
			.offset = segment->size + REEL_SPOOL_FRAME_SIZE,
			.stored_size = (*slot)->stored_size,
			.is_compressed = (*slot)->is_compressed,
			.home = &segment->home,
			.account = (*slot)->account,
		};
		segment->size = model.offset + model.stored_size;
		struct reel_chunk *chunk = model.summary.is_tasks ? NULL : reel_chunk_new(&model);
		if (chunk) {
			reel_chunk_free(*slot);
			*slot = chunk;
		}
	}
	segment->size += REEL_SPOOL_FRAME_SIZE;
	segment->end_number = load->first_number + load->chunks.count;
}

/** If the directory was removed or emptied, it gets its files again. spool.meta comes last, as it is the one checked.
 */
static struct reel_error *put_back_if_removed(struct reel_spool_writer *writer)
{
	if (reel_outfile_is_named(writer->meta, writer->fd, REEL_SPOOL_META))
		return NULL;
	REEL_TRY(reel_outfile_put_back(writer->fd, AT_FDCWD, writer->directory));
	REEL_EACH(segment, &writer->segments)
		REEL_TRY(reel_outfile_put_back((*segment)->home.fd, writer->fd, (*segment)->name.text));
	if (writer->state >= 0)
		REEL_TRY(reel_outfile_put_back(writer->state, writer->fd, REEL_SPOOL_STATE));
	return reel_outfile_put_back(writer->meta, writer->fd, REEL_SPOOL_META);
}

struct reel_error *reel_spool_writer_add(struct reel_spool_writer *writer, struct reel_spool_load *load)
{
	REEL_TRY(put_back_if_removed(writer));
	if (load->has_state)
		REEL_TRY(renew_state(writer, load));
	if (load->has_edge)
		REEL_TRY(write_edge(writer, load));
	if (writer->needs_segment)
		REEL_TRY(start_segment(writer));
	struct segment *segment = *reel_vec_last(&writer->segments);
	struct reel_error *error = append(writer, segment, load);
	if (error) {
		if (ftruncate(segment->home.fd, (off_t)segment->size) < 0)
			writer->needs_segment = true;
		return error;
	}
	point_chunks_at_segment(segment, load);
	writer->needs_segment = segment->size >= writer->segment_size;
	return NULL;
}

void reel_spool_writer_free(struct reel_spool_writer *writer, bool keep)
{
	if (!writer)
		return;
	if (writer->has_begun && !keep)
		remove_files(writer);
	REEL_EACH(segment, &writer->segments)
		reel_chunk_home_drop(&(*segment)->home);
	reel_vec_release(&writer->segments);
	reel_buffer_release(&writer->staged);
	reel_auto_close(&writer->meta);
	reel_auto_close(&writer->state);
	reel_auto_close(&writer->fd);
	free(writer->directory);
	free(writer);
}

struct reel_error *reel_spool_discard(const char *directory)
{
	struct reel_spool_writer *writer = NULL;
	struct reel_error *error = reel_spool_writer_new(directory, 0, &writer);
	if (!error)
		remove_files(writer);
	reel_spool_writer_free(writer, true);
	return error;
}
