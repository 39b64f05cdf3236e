#include "rewrite/rewrite_files.h"

#include <unistd.h>

#include "store/input_coverage.h"

static bool is_split(const struct reel_rewrite_options *options)
{
	return options->every_time || options->every_size;
}

static struct reel_error *put_next_name(const struct reel_rewrite_files *files, struct reel_buffer *name)
{
	reel_buffer_text(name, files->options->output);
	while (is_split(files->options) && name->size > 1 && name->data[name->size - 1] == '/')
		name->size--;
	if (is_split(files->options))
		reel_buffer_printf(name, ".%04u", files->count);
	return reel_buffer_check(name);
}

static struct reel_error *create_next(struct reel_rewrite_files *files)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_TRY(put_next_name(files, &text));
	const char *name = reel_buffer_string(&text);
	REEL_EACH(part, &files->recording->parts)
		if (reel_input_includes(part->input, name))
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "%s is an input, and cannot be the output too; choose another name",
					      name);
	return reel_output_create(name, files->options->form, &files->output);
}

struct reel_error *reel_rewrite_files_start(struct reel_rewrite_files *files)
{
	bool is_standard = !strcmp(files->options->output, "-");
	if (is_standard && is_split(files->options))
		return reel_error_new(REEL_ERR_USAGE, "several files cannot go to standard output; name them with -o");
	if (is_standard && isatty(STDOUT_FILENO))
		return reel_error_new(REEL_ERR_USAGE,
				      "standard output is a terminal; pipe it on, or name a file with -o");
	return create_next(files);
}

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	struct reel_rewrite_files *files = context;
	struct reel_error *error = files->output ? NULL : create_next(files);
	if (!files->output)
		return error;
	*fd = files->output->fd;
	*name = files->output->name;
	return NULL;
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	struct reel_rewrite_files *files = context;
	REEL_AUTO(reel_output) output = REEL_TAKE(files->output);
	if (!slice)
		return NULL;
	REEL_TRY(reel_output_commit_as(output, output->name, true));
	files->count++;
	if (files->options->written)
		files->options->written(files->options->context, output->name, slice);
	return NULL;
}

struct reel_slice_files reel_rewrite_files_for_slicer(struct reel_rewrite_files *files)
{
	return (struct reel_slice_files){ .open = open_file, .close = close_file, .context = files };
}

struct reel_error *reel_rewrite_files_finish(const struct reel_rewrite_files *files)
{
	REEL_LOCAL(reel_buffer) next = { 0 };
	REEL_TRY(put_next_name(files, &next));
	if (!files->count)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "nothing was selected, so no file was written");
	if (is_split(files->options) && !access(reel_buffer_string(&next), F_OK))
		reel_note(files->recording->observer, "%s and any later files are not from this run",
			  reel_buffer_string(&next));
	return NULL;
}

void reel_rewrite_files_release(struct reel_rewrite_files *files)
{
	reel_output_free(files->output);
}

static int compare_starts(const void *left, const void *right)
{
	const struct reel_coverage *a = left, *b = right;
	return REEL_COMPARE(a->range.start, b->range.start);
}

static struct reel_coverage coverage_of(const struct reel_part *part)
{
	struct reel_coverage coverage;
	if (reel_input_coverage(part->input, &coverage)) {
		coverage.range.start += coverage.range.start ? (uint64_t)part->shift : 0;
		coverage.range.end += (uint64_t)part->shift;
	} else if (part->input->has_index) {
		coverage.range = (struct reel_range){ part->input->index.first_sample_time + (uint64_t)part->shift,
						      part->input->index.last_sample_time + (uint64_t)part->shift + 1 };
	} else {
		coverage.range = (struct reel_range){ part->totals.all.first_time, part->totals.all.last_time + 1 };
	}
	return coverage;
}

/** Several recorders together get an id of their own, which follows from theirs. */
static void join_coverage(struct reel_coverage *all, const struct reel_coverage *next)
{
	all->flags |= next->flags | (next->range.start > all->range.end ? REEL_COVERAGE_GAPS : 0);
	all->range.end = REEL_MAX(all->range.end, next->range.end);
	if (!memcmp(&all->recorder, &next->recorder, sizeof all->recorder))
		return;
	for (size_t at = 0; at < sizeof all->recorder.bytes; at += sizeof(uint64_t)) {
		uint64_t word = reel_hash_word(reel_load64(all->recorder.bytes + at, false));
		reel_store64(all->recorder.bytes + at, word + reel_load64(next->recorder.bytes + at, false), false);
	}
}

struct reel_error *reel_rewrite_coverage(struct reel_query *query, struct reel_coverage *coverage)
{
	REEL_LOCAL_VEC(struct reel_coverage) parts = { 0 };
	REEL_EACH(part, &query->recording->parts)
		REEL_TRY_ALLOC(reel_vec_push(&parts, coverage_of(part)));
	reel_vec_sort(&parts, compare_starts);
	*coverage = (struct reel_coverage){ 0 };
	REEL_EACH(part, &parts) {
		if (part == parts.items)
			*coverage = *part;
		else
			join_coverage(coverage, part);
	}

	struct reel_range *range = &coverage->range;
	if (parts.count > 1 || query->range.start > range->start || query->range.end < range->end) {
		coverage->window = 0;
		coverage->flags &= ~REEL_COVERAGE_SHORTENED;
	}
	range->start = REEL_MAX(range->start, query->range.start);
	range->end = REEL_MAX(range->start, REEL_MIN(range->end, query->range.end));
	coverage->flags |= reel_selector_is_empty(query->selector) ? 0 : REEL_COVERAGE_FILTERED;
	return NULL;
}
