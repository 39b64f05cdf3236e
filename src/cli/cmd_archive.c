#include <stddef.h>
#include <sys/stat.h>

#include "cli/console.h"
#include "cli/used_files.h"
#include "rewrite/rewrite.h"
#include "symbols/archive.h"

#define SUFFIX ".archive"

struct settings {
	const char *output;
	bool unpack;
	unsigned zstd_level;
};

static const struct reel_option options[] = {
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct settings, output),
	  "Where the archive goes (default: the input's name and " SUFFIX ")" },
	{ 0, "compression-level", "N", reel_option_unsigned, offsetof(struct settings, zstd_level),
	  "Compress the records too, with zstd at this level" },
	{ 0, "unpack", NULL, reel_option_flag, offsetof(struct settings, unpack),
	  "Copy an archive's files into the build-id cache, where perf finds them" },
	{ 0 },
};

static struct reel_error *bundle_files(struct reel_reading *reading, struct reel_archive_totals *totals)
{
	REEL_TRY(reel_reading_find_used_files(reading));
	REEL_LOCAL(reel_buffer) body = { 0 };
	REEL_TRY(reel_archive_pack(reading->symbols, &body, totals));
	struct reel_meta *meta = reading->recording->parts.items->input->meta;
	reel_meta_drop_feature(meta, REEL_FEATURE_BUNDLE);
	return body.size ? reel_meta_set_feature(meta, REEL_FEATURE_BUNDLE, reel_buffer_bytes(&body)) : NULL;
}

static struct reel_error *choose_output(const struct settings *settings, const char *input, struct reel_buffer *output)
{
	if (settings->output) {
		reel_buffer_text(output, settings->output);
	} else if (strcmp(input, "-") != 0) {
		reel_buffer_text(output, input);
		while (output->size > 1 && output->data[output->size - 1] == '/')
			output->size--;
		reel_buffer_text(output, SUFFIX);
	}
	const char *name = reel_buffer_string(output);
	REEL_TRY(reel_buffer_check(output));
	struct stat status;
	if (!*name || !strcmp(name, "-") || (!stat(name, &status) && !S_ISREG(status.st_mode)))
		return reel_error_new(REEL_ERR_USAGE, "only a regular file can hold an archive; name one with -o FILE");
	return NULL;
}

static struct reel_error *pack(struct reel_reading *reading, const struct settings *settings)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	REEL_TRY(choose_output(settings, reading->recording->parts.items->input->path, &name));
	struct reel_rewrite_options rewrite = { .output = reel_buffer_string(&name),
						.zstd_level = settings->zstd_level };
	REEL_TRY(reel_reading_check_output(reading, rewrite.output));
	struct reel_archive_totals totals = { 0 };
	REEL_TRY(bundle_files(reading, &totals));
	REEL_TRY(reel_rewrite(reading->query, &rewrite));
	reel_note(reel_console(), "wrote %s, with %zu files (%s)", rewrite.output, totals.files,
		  reel_format_size(totals.size).text);
	return reel_reading_finish(reading);
}

static struct reel_error *unpack(const struct reel_reading *reading)
{
	const struct reel_input *input = reading->recording->parts.items->input;
	if (!input->meta->features[REEL_FEATURE_BUNDLE].data)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s holds no files; `perfreel archive` adds them",
				      input->path);
	struct reel_archive_totals totals = { 0 };
	REEL_TRY(reel_archive_unpack(input->meta, reading->symbol_options.buildid_dir, &totals));
	reel_note(reel_console(), "added %zu files (%s) to the build-id cache", totals.files,
		  reel_format_size(totals.size).text);
	return NULL;
}

extern const struct reel_command reel_command_archive;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct settings settings = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_archive, options, &settings, argc, argv));
	if (reading.inputs.count > 1)
		return reel_error_new(REEL_ERR_USAGE,
				      "an archive holds one recording; join these with `perfreel merge` first");
	if (settings.unpack && settings.output)
		return reel_error_new(REEL_ERR_USAGE,
				      "--unpack writes to the build-id cache; choose one with --buildid-dir");
	if (settings.zstd_level > REEL_MAX_ZSTD_LEVEL)
		return reel_error_new(REEL_ERR_USAGE, "the highest compression level is %d", REEL_MAX_ZSTD_LEVEL);
	REEL_TRY(reel_reading_open(&reading));
	return settings.unpack ? unpack(&reading) : pack(&reading, &settings);
}

const struct reel_command reel_command_archive = {
	.name = "archive",
	.summary = "bundle a recording with the files that give it names",
	.usage = "[OPTIONS] [FILE]",
	.details = "An archive is a recording that also holds its binaries, debug files, vdso, kernel symbols and JIT\n"
		   "files. Every perfreel command reads it as it is, on any machine. perf opens it too, and finds\n"
		   "the names after --unpack. It reveals your programs and the kernel's addresses: share it with care.",
	.examples = "perfreel archive perf.data -o incident.data\n"
		    "perfreel report -i incident.data\n"
		    "perfreel archive --unpack incident.data && perf report -i incident.data",
	.run = run,
};
