/* The beginning and the end of each form of output. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "format/completion.h"
#include "os/io.h"
#include "os/outfile.h"
#include "store/writer_state.h"

enum {
	COMPRESSION_ZSTD = 1,
	DIRECTORY_VERSION = 1,
	/* For one compressed record. perf wants whole pages, and without room to spare leaves a frame's end unread. */
	DECODING_ROOM = 128 << 10,
	/* Fewer, larger writes to a pipe cost its reader fewer wake-ups. This is the most that any user may ask for. */
	PIPE_CAPACITY = 1 << 20,
};

_Static_assert(DECODING_ROOM > REEL_COMPRESSED_PIECE, "a piece must fit its reader's buffer");

static struct reel_error *set_built(struct reel_writer *writer, unsigned feature, struct reel_buffer *body)
{
	REEL_TRY(reel_buffer_check(body));
	REEL_TRY(reel_description_set(&writer->description, feature, reel_buffer_bytes(body)));
	body->size = 0;
	return NULL;
}

static void put_compression(const struct reel_writer *writer, struct reel_buffer *body)
{
	uint64_t stored = writer->blocks.written - writer->data_offset;
	reel_buffer_u32(body, 0);
	reel_buffer_u32(body, COMPRESSION_ZSTD);
	reel_buffer_u32(body, writer->options.zstd_level);
	reel_buffer_u32(body, stored ? (uint32_t)((writer->blocks.plain_total + stored / 2) / stored) : 0);
	reel_buffer_u32(body, DECODING_ROOM);
}

static void put_aux_index(const struct reel_writer *writer, struct reel_buffer *body)
{
	reel_buffer_u64(body, writer->aux_records.count);
	REEL_EACH(record, &writer->aux_records) {
		reel_buffer_u64(body, record->offset);
		reel_buffer_u64(body, record->size);
	}
}

/** A finished file needs no such feature: its header says as much. */
static struct reel_error *describe_completion(struct reel_writer *writer, bool is_finished)
{
	enum reel_form form = writer->options.form;
	if (form == REEL_FORM_FILE && (is_finished || !writer->options.always_readable))
		return reel_description_set(&writer->description, REEL_FEATURE_COMPLETION, (struct reel_bytes){ 0 });
	REEL_LOCAL(reel_completion) completion = { .is_finished = is_finished };
	REEL_EACH(file, &writer->files) {
		struct reel_member_file member = { (uint32_t)(file - writer->files.items), file->offset };
		if (form == REEL_FORM_DIRECTORY && file->fd >= 0)
			REEL_TRY_ALLOC(reel_vec_push(&completion.members, member));
	}
	REEL_LOCAL(reel_buffer) body = { .swap = writer->blocks.swap };
	reel_completion_encode(&completion, &body);
	return set_built(writer, REEL_FEATURE_COMPLETION, &body);
}

/** The features that follow from the records. Called at the start too, so that size bounds count them. */
static struct reel_error *describe_storage(struct reel_writer *writer)
{
	REEL_LOCAL(reel_buffer) body = { .swap = writer->blocks.swap };
	if (writer->options.zstd_level) {
		put_compression(writer, &body);
		REEL_TRY(set_built(writer, REEL_FEATURE_COMPRESSED, &body));
	}
	if (writer->options.form == REEL_FORM_PIPE)
		return NULL;
	if (writer->options.form == REEL_FORM_DIRECTORY) {
		reel_buffer_u64(&body, DIRECTORY_VERSION);
		REEL_TRY(set_built(writer, REEL_FEATURE_DIR_FORMAT, &body));
	}
	if (writer->aux_records.count) {
		put_aux_index(writer, &body);
		REEL_TRY(set_built(writer, REEL_FEATURE_AUXTRACE, &body));
	}
	reel_buffer_u64(&body, writer->totals.first_sample_time);
	reel_buffer_u64(&body, writer->totals.last_sample_time);
	REEL_TRY(set_built(writer, REEL_FEATURE_SAMPLE_TIME, &body));
	if (!writer->blocks.is_indexed)
		return reel_description_set(&writer->description, REEL_FEATURE_TIME_INDEX, (struct reel_bytes){ 0 });
	writer->blocks.index.first_sample_time = writer->totals.first_sample_time;
	writer->blocks.index.last_sample_time = writer->totals.last_sample_time;
	reel_time_index_encode(&writer->blocks.index, &body);
	return set_built(writer, REEL_FEATURE_TIME_INDEX, &body);
}

/** Finds what the attrs and one entry of the index take, by encoding them. */
static struct reel_error *measure(struct reel_writer *writer)
{
	REEL_LOCAL(reel_buffer) bytes = { 0 };
	struct reel_index_block block = { 0 };
	reel_time_index_encode(&(struct reel_time_index){ .blocks = { &block, 1, 1 } }, &bytes);
	size_t with_entry = bytes.size;
	bytes.size = 0;
	reel_time_index_encode(&(struct reel_time_index){ 0 }, &bytes);
	writer->index_entry_size = with_entry - bytes.size;
	bytes.size = 0;
	reel_description_put_attrs(&writer->description, 0, &bytes);
	writer->attrs.size = bytes.size;
	return reel_buffer_check(&bytes);
}

/** A directory's `data` holds the description and, since perf takes an empty one for unfinished, one round marker. */
static struct reel_error *write_directory_head(struct reel_writer *writer, uint64_t *size)
{
	REEL_LOCAL(reel_buffer) bytes = { .swap = writer->blocks.swap };
	reel_buffer_fill(&bytes, 0, REEL_FILE_HEADER_SIZE);
	struct reel_extent attrs = reel_description_put_attrs(&writer->description, 0, &bytes);
	struct reel_extent data = { bytes.size, REEL_RECORD_HEADER_SIZE };
	reel_record_end(&bytes, reel_record_begin(&bytes, REEL_RECORD_FINISHED_ROUND, 0), NULL, NULL);
	reel_description_put_features(&writer->description, 0, &bytes);
	*size = bytes.size;
	bytes.size = 0;
	reel_description_put_header(&writer->description, attrs, data, &bytes);
	REEL_TRY(reel_buffer_check(&bytes));

	REEL_AUTO(reel_outfile) head = NULL;
	struct reel_error *error = reel_outfile_create_in(writer->fd, "data", &head);
	if (!error)
		head->skips_sync = true; // Whoever commits the directory syncs all its files.
	error = error ?: reel_io_write(head->fd, head->name, bytes.data, *size);
	error = error ?: reel_outfile_commit(head);
	return error ? reel_error_context(error, "in %s", writer->name) : NULL;
}

struct reel_error *reel_writer_open_file(struct reel_writer *writer, struct reel_block_file *file)
{
	char member[32];
	snprintf(member, sizeof member, "data.%zu", (size_t)(file - writer->files.items));
	if (asprintf(&file->name, "%s/%s", writer->name, member) < 0) {
		file->name = NULL;
		return reel_error_nomem();
	}
	file->fd = openat(writer->fd, member, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return file->fd < 0 ? reel_error_system(errno, "cannot create %s", file->name) : NULL;
}

struct reel_error *reel_writer_put_back(struct reel_writer *writer)
{
	if (writer->options.form != REEL_FORM_DIRECTORY || !writer->options.always_readable)
		return NULL;
	REEL_EACH(file, &writer->files) {
		REEL_AUTO(reel_error) error =
			file->fd < 0 ? NULL : reel_outfile_put_back(file->fd, writer->fd, strrchr(file->name, '/') + 1);
		if (error) // ENOENT: the directory itself has gone, and the caller has yet to make it again.
			return error->errnum == ENOENT ? NULL : REEL_TAKE(error);
	}
	uint64_t size;
	return faccessat(writer->fd, "data", F_OK, 0) ? write_directory_head(writer, &size) : NULL;
}

static struct reel_error *start_directory(struct reel_writer *writer)
{
	uint64_t size;
	REEL_TRY(reel_writer_open_file(writer, writer->files.items)); // perf refuses a directory without one.
	return writer->options.always_readable ? write_directory_head(writer, &size) : NULL;
}

/** ext4 otherwise books space page by page, and allocates all of it in a rename that replaces a file. */
static bool gains_by_reserving(int fd)
{
	struct statfs status;
	return !fstatfs(fd, &status) && status.f_type == EXT4_SUPER_MAGIC;
}

struct reel_error *reel_writer_start_form(struct reel_writer *writer)
{
	REEL_TRY(measure(writer));
	REEL_TRY(describe_completion(writer, false));
	REEL_TRY(describe_storage(writer));
	if (writer->options.form == REEL_FORM_DIRECTORY)
		return start_directory(writer);

	struct reel_block_file *file = writer->files.items;
	REEL_TRY_ALLOC(file->name = strdup(writer->name));
	file->fd = writer->fd;
	file->is_stream = writer->options.form == REEL_FORM_PIPE;
	file->reserves = !file->is_stream && !writer->options.always_readable && gains_by_reserving(file->fd);
	REEL_LOCAL(reel_buffer) bytes = { .swap = writer->blocks.swap };
	if (file->is_stream) {
		fcntl(file->fd, F_SETPIPE_SZ, PIPE_CAPACITY);
		reel_description_put_pipe(&writer->description, false, writer->options.observer, &bytes);
	} else if (writer->options.always_readable) {
		// An attr and the features that are always there take more than the header that will replace them.
		reel_description_put_pipe(&writer->description, true, NULL, &bytes);
	} else {
		reel_buffer_fill(&bytes, 0, REEL_FILE_HEADER_SIZE);
		writer->attrs = reel_description_put_attrs(&writer->description, 0, &bytes);
	}
	REEL_TRY(reel_buffer_check(&bytes));
	writer->data_offset = bytes.size;
	return reel_blocks_write(&writer->blocks, file, reel_buffer_bytes(&bytes));
}

uint64_t reel_writer_end_bound(const struct reel_writer *writer, uint64_t blocks)
{
	const struct reel_bytes *features = writer->description.features;
	if (writer->options.form == REEL_FORM_PIPE)
		return reel_carried_feature_bound(features[REEL_FEATURE_COVERAGE].size) +
		       reel_carried_feature_bound(features[REEL_FEATURE_COMPLETION].size);
	uint64_t size = writer->description.features_size + (writer->attrs.offset ? 0 : writer->attrs.size);
	if (writer->options.form == REEL_FORM_DIRECTORY)
		return size + REEL_FILE_HEADER_SIZE + REEL_RECORD_HEADER_SIZE +
		       writer->files.count * sizeof(struct reel_member_file);
	if (writer->aux_records.count) // The feature's place in the table, its count, and its entries.
		size += (2 + writer->aux_records.count) * sizeof(struct reel_extent);
	return size + (writer->blocks.index.blocks.count + blocks) * writer->index_entry_size;
}

/** Writes the header last, so that a file that began in pipe form stays readable until that one write. */
static struct reel_error *end_file(struct reel_writer *writer)
{
	struct reel_block_file *file = writer->files.items;
	struct reel_extent data = { writer->data_offset, file->offset - writer->data_offset };
	REEL_LOCAL(reel_buffer) bytes = { .swap = writer->blocks.swap };
	reel_description_put_features(&writer->description, file->offset, &bytes);
	if (!writer->attrs.offset)
		writer->attrs = reel_description_put_attrs(&writer->description, file->offset, &bytes);
	REEL_TRY(reel_buffer_check(&bytes));
	REEL_TRY(reel_blocks_write(&writer->blocks, file, reel_buffer_bytes(&bytes)));

	bytes.size = 0;
	reel_description_put_header(&writer->description, writer->attrs, data, &bytes);
	REEL_TRY(reel_buffer_check(&bytes));
	return reel_io_write_at(file->fd, file->name, 0, bytes.data, bytes.size);
}

static struct reel_error *end_pipe(struct reel_writer *writer)
{
	const struct reel_bytes *features = writer->description.features;
	REEL_LOCAL(reel_buffer) bytes = { .swap = writer->blocks.swap };
	reel_carried_feature_encode(REEL_FEATURE_COVERAGE, features[REEL_FEATURE_COVERAGE], &bytes);
	reel_carried_feature_encode(REEL_FEATURE_COMPLETION, features[REEL_FEATURE_COMPLETION], &bytes);
	REEL_TRY(reel_buffer_check(&bytes));
	return reel_blocks_write(&writer->blocks, writer->files.items, reel_buffer_bytes(&bytes));
}

struct reel_error *reel_writer_end_form(struct reel_writer *writer)
{
	REEL_TRY(describe_completion(writer, true));
	if (writer->options.form == REEL_FORM_PIPE)
		return end_pipe(writer);
	REEL_TRY(describe_storage(writer));
	if (writer->options.form == REEL_FORM_FILE)
		return end_file(writer);
	uint64_t size;
	REEL_TRY(write_directory_head(writer, &size));
	writer->blocks.written += size;
	return NULL;
}
