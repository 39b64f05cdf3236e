#include "store/ending.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "format/completion.h"
#include "format/coverage.h"
#include "format/features.h"
#include "os/io.h"
#include "store/source.h"

static void mark_unfinished(struct reel_input *input, uint64_t offset)
{
	input->is_unfinished = true;
	reel_input_add_damage(input, (struct reel_damage){ input->source->files.items[0].path, offset, 0,
							   "its writer never finished it" });
}

/* perf makes a file for each ring, numbered without gaps. Ours have a coverage, and a file only for a CPU in use. */
static struct reel_error *list_perfs_members(const struct reel_input *input, const struct reel_table *present,
					     struct reel_completion *completion)
{
	struct reel_bytes format = input->meta->features[REEL_FEATURE_DIR_FORMAT];
	// Version 0 of the form, from perf record --kcore, keeps all its records in `data`.
	if (format.size < sizeof(uint64_t) || !reel_load64(format.data, input->meta->swap))
		return NULL;
	uint64_t count = 1;
	if (!input->meta->features[REEL_FEATURE_COVERAGE].data) {
		count = REEL_MAX(input->ring_count, 1);
		REEL_EACH_ENTRY(slot, present)
			count = slot->key < REEL_MAX_CPUS ? REEL_MAX(count, slot->key + 1) : count;
	}
	for (uint32_t number = 0; number < count; number++)
		REEL_TRY_ALLOC(reel_vec_push(&completion->members, (struct reel_member_file){ .number = number }));
	return NULL;
}

static struct reel_error *add_missing(struct reel_input *input, uint32_t number)
{
	char text[64];
	int length = snprintf(text, sizeof text, "the directory's file data.%u is missing", number);
	const char *reason = reel_arena_copy(&input->texts, text, (size_t)length + 1);
	REEL_TRY_ALLOC(reason);
	reel_input_add_damage(input, (struct reel_damage){ input->source->files.items[0].path, 0, 0, reason });
	return NULL;
}

struct reel_error *reel_ending_check_directory(struct reel_input *input)
{
	REEL_LOCAL(reel_table) present = { 0 };
	for (size_t i = 1; i < input->source->files.count; i++) {
		struct reel_stored_file *file = &input->source->files.items[i];
		union reel_value *slot = reel_table_put(&present, strtoull(strrchr(file->path, '.') + 1, NULL, 10));
		REEL_TRY_ALLOC(slot);
		slot->pointer = file;
	}
	REEL_LOCAL(reel_completion) completion = { 0 };
	if (!reel_completion_decode(input->meta, &completion))
		REEL_TRY(list_perfs_members(input, &present, &completion));
	else if (!completion.is_finished)
		mark_unfinished(input, 0);
	REEL_EACH(member, &completion.members) {
		const struct reel_stored_file *file = reel_table_get(&present, member->number);
		if (!file)
			REEL_TRY(add_missing(input, member->number));
		else if ((uint64_t)file->status.st_size < member->size)
			reel_input_add_damage(input,
					      (struct reel_damage){ file->path, file->status.st_size,
								    member->size - file->status.st_size,
								    "the file ends before the end of its records" });
	}
	return NULL;
}

struct reel_error *reel_ending_check_pipe(struct reel_input *input, uint64_t newest_time, uint64_t *lost)
{
	REEL_LOCAL(reel_completion) completion = { 0 };
	*lost = 0;
	if (input->form != REEL_FORM_PIPE || !reel_completion_decode(input->meta, &completion) ||
	    completion.is_finished)
		return NULL;
	*lost = completion.lost;
	mark_unfinished(input, input->stored_size);
	REEL_LOCAL(reel_coverage) coverage = { 0 };
	REEL_LOCAL(reel_buffer) body = { .swap = input->meta->swap };
	if (!reel_coverage_decode(input->meta, &coverage))
		return NULL;
	coverage.range.end = REEL_MAX(coverage.range.start, newest_time + 1);
	reel_coverage_encode(&coverage, &body);
	return reel_meta_set_built(input->meta, REEL_FEATURE_COVERAGE, &body);
}

struct reel_error *reel_ending_store_loss(const struct reel_input *input, uint64_t lost)
{
	const char *path = input->path;
	if (!input->completion_offset)
		return NULL;
	const struct stat *opened = &input->source->files.items[0].status;
	struct stat status;
	REEL_AUTO_CLOSE int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status))
		return reel_error_system(errno, "cannot open %s", path);
	if (status.st_dev != opened->st_dev || status.st_ino != opened->st_ino)
		return reel_error_system(ESTALE, "cannot open %s", path);
	uint8_t bytes[sizeof lost];
	reel_store64(bytes, lost, input->meta->swap);
	return reel_io_write_at(fd, path, input->completion_offset + REEL_COMPLETION_LOST_AT, bytes, sizeof bytes);
}
