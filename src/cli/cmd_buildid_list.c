#include <fcntl.h>
#include <stdio.h>

#include "analysis/profile/profile.h"
#include "cli/reading.h"
#include "elf/elf_id.h"
#include "format/features.h"
#include "os/io.h"
#include "symbols/files/identity.h"
#include "text/text.h"

struct listing {
	bool with_hits, kernel_only;
	struct reel_intern hit_paths, lines;
};

static void listing_release(struct listing *listing)
{
	reel_intern_release(&listing->hit_paths);
	reel_intern_release(&listing->lines);
}

static const struct reel_option options[] = {
	{ 'H', "with-hits", NULL, reel_option_flag, offsetof(struct listing, with_hits),
	  "only files that samples hit" },
	{ 'k', "kernel", NULL, reel_option_flag, offsetof(struct listing, kernel_only),
	  "the running kernel's id, without a recording" },
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 'm', "kernel-maps", NULL, reel_option_refuse, 0, "-k gives the kernel's id; for its modules', use perf" },
	{ 0 },
};

static struct reel_error *add_line(struct listing *listing, struct reel_build_id id, const char *path)
{
	path = path && reel_path_is_kernel(path) ? "[kernel.kallsyms]" : path;
	if (!id.size || (path && listing->with_hits &&
			 reel_intern_find(&listing->hit_paths, path, strlen(path)) == REEL_INTERN_NONE))
		return NULL;
	REEL_LOCAL(reel_buffer) line = { 0 };
	reel_buffer_printf(&line, "%s%s", reel_build_id_hex(&id).text, path ? " " : "");
	reel_text_name(&line, path ? path : "", 0);
	reel_buffer_char(&line, '\n');
	REEL_TRY_ALLOC(!line.failed && reel_intern_add(&listing->lines, line.data, line.size) != REEL_INTERN_NONE);
	return NULL;
}

static struct reel_error *find_hits(struct listing *listing, const struct reel_reading *reading)
{
	struct reel_profile_options by_path = { .style = REEL_LABELS_PERF_VERBOSE };
	reel_sort_add(&by_path.sort, REEL_SORT_DSO);
	REEL_AUTO(reel_profile) profile = NULL;
	REEL_TRY(reel_profile_build(reading->query, reading->symbols, &by_path, &profile));
	REEL_EACH(label, &profile->labels.code.labels)
		REEL_TRY_ALLOC(reel_intern_add(&listing->hit_paths, label->dso, strlen(label->dso)) !=
			       REEL_INTERN_NONE);
	return NULL;
}

static int compare_images(const void *left, const void *right)
{
	const struct reel_image *a = *(const struct reel_image *const *)left,
				*b = *(const struct reel_image *const *)right;
	int order = strcmp(a->path, b->path);
	return order ? order : memcmp(&a->identity.build_id, &b->identity.build_id, sizeof a->identity.build_id);
}

/* Ids stand in the recording's table, or in the records of its maps. */
static struct reel_error *list_part(struct listing *listing, const struct reel_part *part)
{
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(part->input->meta, &position, &entry);)
		REEL_TRY(add_line(listing, entry.id, entry.path));
	REEL_LOCAL_VEC(const struct reel_image *) images = { 0 };
	const struct reel_image *next;
	for (size_t position = 0; (next = reel_tasks_next_image(part->tasks, &position));)
		REEL_TRY_ALLOC(reel_vec_push(&images, next));
	reel_vec_sort(&images, compare_images);
	REEL_EACH(image, &images)
		REEL_TRY(add_line(listing, (*image)->identity.build_id, (*image)->path));
	return NULL;
}

static struct reel_error *list(struct listing *listing, struct reel_reading *reading)
{
	if (listing->kernel_only) {
		struct reel_build_id kernel = reel_running_kernel_id();
		return kernel.size ? add_line(listing, kernel, NULL) :
				     reel_error_new(REEL_ERR_UNSUPPORTED, "/sys/kernel/notes has no build id");
	}
	struct reel_build_id id;
	REEL_AUTO_CLOSE int fd =
		reading->inputs.count == 1 ? reel_io_open_regular(AT_FDCWD, reading->inputs.items[0]) : -1;
	if (fd >= 0 && reel_build_id_from_file(fd, &id))
		return add_line(listing, id, NULL);
	REEL_TRY(reel_reading_open(reading));
	if (listing->with_hits)
		REEL_TRY(find_hits(listing, reading));
	REEL_EACH(part, &reading->recording->parts)
		REEL_TRY(list_part(listing, part));
	return NULL;
}

extern const struct reel_command reel_command_buildid_list;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(listing) listing = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SUMS };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_buildid_list, options, &listing, argc, argv));
	REEL_TRY(list(&listing, &reading));
	REEL_EACH(line, &listing.lines.strings)
		fputs(line->data, stdout);
	return reading.recording ? reel_reading_finish(&reading) : NULL;
}

const struct reel_command reel_command_buildid_list = {
	.name = "buildid-list",
	.summary = "list the build ids in a recording, or that of a program",
	.usage = "[OPTIONS] [FILE...]",
	.examples = "perfreel buildid-list --with-hits -i perf.data\nperfreel buildid-list -i ./server",
	.is_for_perf_scripts = true,
	.run = run,
};
