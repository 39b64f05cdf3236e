/* Opens a recording in any form: a file, a directory, or a pipe. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "os/io.h"
#include "store/describe.h"
#include "store/ending.h"
#include "store/feed.h"
#include "store/header.h"
#include "store/sniff.h"
#include "store/source.h"

void reel_input_free(struct reel_input *input)
{
	if (!input)
		return;
	if (input->source)
		reel_feed_free(input->source->feed);
	reel_source_free(input->source);
	reel_meta_free(input->meta);
	reel_time_index_release(&input->index);
	reel_vec_release(&input->damage);
	reel_arena_release(&input->texts);
	free(input->path);
	free(input);
}

static struct reel_tape tape_of_newest(const struct reel_input *input, struct reel_section part)
{
	const struct reel_stored_file *file = reel_vec_last(&input->source->files);
	return (struct reel_tape){
		.fd = file->fd, .name = file->path, .offset = part.offset, .end = part.offset + part.size
	};
}

static bool index_is_usable(const struct reel_input *input)
{
	REEL_EACH(block, &input->index.blocks)
		if (input->is_compressed ? block->plain_size > REEL_INDEX_MAX_COMPRESSED_BLOCK ||
						   block->stored_size > 2 * REEL_INDEX_MAX_COMPRESSED_BLOCK :
					   block->plain_size != block->stored_size)
			return false;
	return true;
}

/* Makes what is left on the tape a segment, or one for each block that we compressed. */
static struct reel_error *add_records(struct reel_input *input, struct reel_tape *tape,
				      const struct reel_observer *observer)
{
	struct reel_segment segment = { .file = input->source->files.count - 1, .offset = tape->offset };
	if (input->is_compressed && input->has_index) {
		segment.kind = REEL_SEGMENT_COMPRESSED;
		REEL_EACH(block, &input->index.blocks) {
			segment.size = block->plain_size;
			segment.stored_size = block->stored_size;
			REEL_TRY(reel_source_add_segment(input->source, segment));
			segment.offset += block->stored_size;
		}
	} else if (input->is_compressed || tape->is_stream) {
		REEL_TRY(reel_feed_start(input, tape, observer));
		if (input->is_stream)
			return NULL;
		REEL_TRY(reel_feed_advance(input, REEL_FEED_ALL, 0));
	} else {
		segment.size = reel_sub_saturating(tape->end, tape->offset);
		REEL_TRY(reel_source_add_segment(input->source, segment));
	}
	reel_source_spare_descriptor(input->source);
	return NULL;
}

/* A file that began in pipe form still has its attrs as records, between the header and the data. */
static struct reel_error *recover_attrs(struct reel_input *input, const struct reel_input_options *options,
					uint64_t data_offset)
{
	REEL_LOCAL(reel_tape) tape =
		tape_of_newest(input, (struct reel_section){ REEL_FILE_HEADER_SIZE,
							     reel_sub_saturating(data_offset, REEL_FILE_HEADER_SIZE) });
	input->lacks_attrs = true;
	reel_input_add_damage(
		input, (struct reel_damage){ tape.name, 0, 0, "the header or its table of events is destroyed" });
	REEL_TRY(reel_describe_start(input, &tape));
	if (input->meta->events.count || !options->stand_in)
		return NULL;
	reel_meta_free(REEL_TAKE(input->meta));
	REEL_TRY(reel_meta_clone(options->stand_in, &input->meta));
	input->meta->forgives_ids = input->meta->events.count == 1;
	input->source->swap = input->meta->swap;
	return NULL;
}

/* A file in file form that arrives through a pipe has its description at the end, and is kept whole first. */
static struct reel_error *make_seekable(struct reel_input *input, struct reel_tape *tape,
					const struct reel_observer *observer)
{
	struct reel_stored_file *file = &input->source->files.items[0];
	REEL_AUTO_CLOSE int copy = -1;
	REEL_TRY(reel_io_temporary(&copy));
	for (struct reel_bytes ahead; (ahead = reel_tape_ahead(tape)).size || !tape->has_ended;) {
		REEL_TRY(reel_io_write(copy, "a temporary file", ahead.data, ahead.size));
		reel_tape_skip(tape, ahead.size);
		REEL_TRY(reel_progress(observer, "receiving", tape->offset, 0));
		REEL_TRY(reel_tape_read(tape));
	}
	close(file->fd);
	file->fd = reel_take_fd(&copy);
	input->is_stream = false;
	input->stored_size = file->status.st_size = tape->offset;
	return NULL;
}

static struct reel_error *read_file_form(struct reel_input *input, enum reel_magic magic,
					 const struct reel_input_options *options, struct reel_tape *tape)
{
	if (tape->is_stream)
		REEL_TRY(make_seekable(input, tape, options->observer));
	struct reel_section data = { 0, input->stored_size };
	if (magic == REEL_MAGIC_FILE)
		REEL_TRY(reel_header_read(input, &data));
	input->has_index = input->meta->events.count && reel_time_index_decode(input->meta, data.size, &input->index);
	if (!input->meta->events.count)
		REEL_TRY(recover_attrs(input, options, data.offset));
	reel_tape_release(tape);
	*tape = tape_of_newest(input, data);
	return NULL;
}

static struct reel_error *read_first_file(struct reel_input *input, const struct reel_input_options *options)
{
	const struct stat *status = &input->source->files.items[0].status;
	input->is_stream = !S_ISREG(status->st_mode);
	input->stored_size = input->is_stream ? 0 : status->st_size;
	REEL_LOCAL(reel_tape) tape = tape_of_newest(input, (struct reel_section){ 0, input->stored_size });
	tape.is_stream = input->is_stream;
	if (tape.is_stream)
		fcntl(tape.fd, F_SETPIPE_SZ, (int)REEL_MIB(1)); // Fewer wake-ups, where it is allowed.

	REEL_TRY(reel_tape_want(&tape, REEL_PIPE_HEADER_SIZE));
	enum reel_magic magic = reel_header_identify(reel_tape_ahead(&tape), &input->source->swap);
	if (magic == REEL_MAGIC_NONE && !(options->stand_in && reel_tape_ahead(&tape).size))
		return reel_sniff_error(tape.name, reel_tape_ahead(&tape));
	REEL_TRY_ALLOC(input->meta = reel_meta_new(input->source->swap));
	if (!input->is_stream && status->st_mtim.tv_sec > 0)
		input->meta->written_ns = REEL_SECONDS((uint64_t)status->st_mtim.tv_sec) + status->st_mtim.tv_nsec;
	if (magic == REEL_MAGIC_PIPE) {
		input->form = REEL_FORM_PIPE;
		reel_tape_skip(&tape, REEL_PIPE_HEADER_SIZE);
	} else {
		REEL_TRY(read_file_form(input, magic, options, &tape));
	}
	REEL_TRY(reel_describe_start(input, &tape));
	if (!input->meta->events.count)
		return reel_error_new(REEL_ERR_CORRUPT,
				      "%s describes no events: its header is damaged or cut short; if records follow, "
				      "'perfreel repair --help' says how to rescue them",
				      tape.name);
	input->has_index = input->has_index && index_is_usable(input);
	REEL_TRY(reel_describe_finish(input));
	return add_records(input, &tape, options->observer);
}

static struct reel_error *add_member(struct reel_input *input, const char *folder, const char *name)
{
	REEL_LOCAL(reel_buffer) path = { 0 };
	reel_buffer_printf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
	REEL_TRY(reel_buffer_check(&path));
	int fd = reel_io_open_regular(AT_FDCWD, reel_buffer_string(&path));
	if (fd < 0)
		return reel_error_system(errno, "cannot open %s", reel_buffer_string(&path));
	return reel_source_add_file(input->source, reel_buffer_string(&path), fd);
}

static struct reel_error *add_ring_file(struct reel_input *input, const char *folder, const char *name,
					const struct reel_observer *observer)
{
	REEL_AUTO(reel_error) error = add_member(input, folder, name);
	if (error)
		return error->errnum == EISDIR || error->errnum == EINVAL ? NULL : REEL_TAKE(error);
	uint64_t size = reel_vec_last(&input->source->files)->status.st_size;
	REEL_LOCAL(reel_tape) tape = tape_of_newest(input, (struct reel_section){ 0, size });
	input->stored_size += size;
	input->has_index = false;
	if (input->damage_count && !input->is_compressed) { // The feature that tells may be missing.
		REEL_TRY(reel_tape_want(&tape, REEL_RECORD_HEADER_SIZE + 1));
		struct reel_bytes ahead = reel_tape_ahead(&tape);
		uint32_t type = ahead.size >= REEL_RECORD_HEADER_SIZE ? reel_load32(ahead.data, input->meta->swap) : 0;
		input->is_compressed = type == REEL_RECORD_COMPRESSED || type == REEL_RECORD_COMPRESSED2;
	}
	return add_records(input, &tape, observer);
}

/* data.0, data.1 and so on. Anything else, such as data.old or an editor's copy, is not a ring. */
static int names_ring_file(const struct dirent *entry)
{
	const char *number =
		strncmp(entry->d_name, "data.", strlen("data.")) == 0 ? entry->d_name + strlen("data.") : "";
	return *number && !number[strspn(number, "0123456789")];
}

static struct reel_error *read_directory(struct reel_input *input, const char *folder,
					 const struct reel_input_options *options)
{
	REEL_AUTO(reel_error) error = add_member(input, folder, "data");
	if (error && error->errnum != ENOENT && error->errnum != EISDIR)
		return REEL_TAKE(error);
	if (!input->source->files.count)
		return reel_error_new(
			REEL_ERR_CORRUPT,
			"%s is a folder, but not a recording: it has no file named 'data'; name the recordings in it instead",
			folder);
	REEL_TRY(read_first_file(input, options));
	input->form = REEL_FORM_DIRECTORY;
	struct dirent **entries;
	int count = scandir(folder, &entries, names_ring_file, versionsort);
	if (count < 0)
		return reel_error_system(errno, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		error = error ? error : add_ring_file(input, folder, entries[i]->d_name, options->observer);
		free(entries[i]);
	}
	free(entries);
	return error ? REEL_TAKE(error) : reel_ending_check_directory(input);
}

/* The `data` of a directory holds no samples, so naming it means the directory. */
static struct reel_error *reopen_as_directory(struct reel_input **input, const struct reel_input_options *options)
{
	const char *path = (*input)->path, *slash = strrchr(path, '/');
	if (strcmp(slash ? slash + 1 : path, "data") != 0) {
		reel_input_add_damage(
			*input,
			(struct reel_damage){ path, 0, 0, "it is the first file of a directory, without the others" });
		return NULL;
	}
	REEL_AUTO_FREE char *folder = slash ? strndup(path, slash + 1 - path) : strdup(".");
	REEL_TRY_ALLOC(folder);
	reel_input_free(REEL_TAKE(*input));
	return reel_input_open(folder, options, input);
}

static struct reel_error *read_lone_file(struct reel_input *input, const struct reel_input_options *options)
{
	bool is_stdin = strcmp(input->path, "-") == 0;
	const char *name = is_stdin ? "standard input" : input->path;
	int fd =
		is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(input->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0) {
		bool is_absent = errno == ENOENT;
		struct reel_error *error = reel_error_system(errno, "cannot open %s", name);
		return is_absent ? reel_error_remedy(error,
						     "name a recording with -i, or make one with 'perfreel record'") :
				   error;
	}
	REEL_TRY(reel_source_add_file(input->source, name, fd));
	if (isatty(fd))
		return reel_error_new(REEL_ERR_USAGE, "%s is a terminal; pipe a recording into it, or name one with -i",
				      name);
	return read_first_file(input, options);
}

struct reel_error *reel_input_open(const char *path, const struct reel_input_options *options, struct reel_input **out)
{
	REEL_AUTO(reel_input) input = calloc(1, sizeof *input);
	REEL_TRY_ALLOC(input && (input->path = strdup(path)) && (input->source = calloc(1, sizeof *input->source)));
	struct stat status;
	if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		REEL_TRY(read_directory(input, path, options));
	} else {
		REEL_TRY(read_lone_file(input, options));
		if (input->form == REEL_FORM_FILE && !input->lacks_attrs && input->meta &&
		    input->meta->features[REEL_FEATURE_DIR_FORMAT].data)
			REEL_TRY(reopen_as_directory(&input, options));
	}
	input->file_count = input->source->files.count;
	*out = REEL_TAKE(input);
	return NULL;
}
