/* perfreel repair: a valid recording from an unfinished or damaged one, or from a spool. */
#include "capture/tracepoints.h"
#include "cli/console.h"
#include "cli/writing.h"
#include "recorder/window/spool.h"
#include "rewrite/repair.h"

struct repair {
	struct reel_writing writing;
	const char *like, *formats;
	bool uses_kernel;
	struct reel_input *model, *format_source; // Owned.
};

static const struct reel_option OPTIONS[] = {
	REEL_WRITING_OPTIONS(struct repair),
	{ 0, "formats", "FILE", reel_option_string, offsetof(struct repair, formats),
	  "take missing tracepoint formats from this recording" },
	{ 0, "kernel-formats", NULL, reel_option_flag, offsetof(struct repair, uses_kernel),
	  "take them from the running kernel" },
	{ 0, "like", "FILE", reel_option_string, offsetof(struct repair, like),
	  "a recording made the same way: supplies a destroyed header too" },
	{ 0 },
};

extern const struct reel_command reel_command_repair;

static void repair_release(struct repair *repair)
{
	reel_writing_release(&repair->writing);
	reel_input_free(repair->model);
	reel_input_free(repair->format_source);
}

static struct reel_error *open_donor(const struct repair *repair, const char *path, struct reel_input **donor)
{
	if (!path)
		return NULL;
	REEL_TRY(reel_input_open(path, &(struct reel_input_options){ .observer = reel_console() }, donor));
	if (reel_input_includes(*donor, repair->writing.rewrite.output))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "%s is an input, and cannot be the output too; choose another name", path);
	return NULL;
}

/** A meta that holds this kernel's formats for the tracepoints that the recording lacks. */
static struct reel_error *read_kernel_formats(const struct reel_recording *recording, struct reel_meta **formats)
{
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_LOCAL(reel_names) all = { 0 };
	REEL_LOCAL(reel_specs) specs = { 0 };
	REEL_TRY(reel_machine_new(NULL, &machine));
	REEL_TRY(reel_tracepoints_match(machine, "*", "*", &all));
	REEL_EACH(full_name, &all.names) {
		size_t length = strcspn(*full_name, ":");
		REEL_AUTO_FREE char *system = strndup(*full_name, length);
		REEL_TRY_ALLOC(system);
		const char *name = *full_name + length + 1;
		int64_t id;
		if (reel_pseudo_number(&id, machine->tracefs, "events/%s/%s/id", system, name) &&
		    reel_repair_wants_format(recording, system, name, (uint64_t)id))
			REEL_TRY(reel_tracepoints_add(machine, system, name, &specs));
	}
	REEL_AUTO(reel_meta) made = reel_meta_new(false);
	REEL_TRY_ALLOC(made);
	REEL_TRY(reel_tracepoints_describe(machine, &specs, made));
	*formats = REEL_TAKE(made);
	return NULL;
}

static struct reel_error *describe(struct reel_reading *reading)
{
	const struct repair *repair = reading->context;
	struct reel_recording *recording = reading->recording;
	REEL_AUTO(reel_meta) kernel = NULL;
	struct reel_donors donors = { .machine = repair->model ? repair->model->meta : NULL };
	if (repair->uses_kernel)
		REEL_TRY(read_kernel_formats(recording, &kernel));
	donors.formats = kernel ? kernel : repair->format_source ? repair->format_source->meta : donors.machine;
	REEL_TRY(reel_repair_describe(recording, &donors));
	return reel_writing_align(reading);
}

static void report_damage(const struct reel_part *part)
{
	const struct reel_input *input = part->input;
	const struct reel_observer *console = reel_console();
	REEL_EACH(damage, &input->damage) {
		if (damage->size)
			reel_note(console, "%s: dropped %s bytes at offset %s: %s", damage->file,
				  reel_format_count(damage->size).text, reel_format_count(damage->offset).text,
				  damage->reason);
		else
			reel_note(console, "%s: %s", damage->file, damage->reason);
	}
	if (input->damage_count > input->damage.count)
		reel_note(console, "%s: and %s more damaged stretches", input->path,
			  reel_format_count(input->damage_count - input->damage.count).text);
	if (part->totals.orphan_records)
		reel_note(console, "%s: dropped %s records that belong to no event", input->path,
			  reel_format_count(part->totals.orphan_records).text);
	if (!input->damage_count && !input->is_unfinished && !part->totals.orphan_records)
		reel_note(console, "%s: found no damage", input->path);
}

static struct reel_error *report(void *context)
{
	const struct reel_reading *reading = context;
	REEL_EACH(part, &reading->recording->parts)
		report_damage(part);
	return NULL;
}

static struct reel_error *recover_spool(const struct repair *repair, const char *directory)
{
	const struct reel_rewrite_options *options = &repair->writing.rewrite;
	const struct reel_selection *selection = &repair->writing.reading.selection;
	if (repair->writing.reading.inputs.count > 1 ||
	    memcmp(selection, &(struct reel_selection){ 0 }, sizeof *selection) != 0)
		return reel_error_new(REEL_ERR_USAGE,
				      "a spool is recovered whole and alone; use cut or merge on the result");
	struct reel_spool_recovery recovery = {
		.output = options->output,
		.writer = { .form = options->form, .zstd_level = options->zstd_level, .observer = reel_console() },
	};
	REEL_TRY(reel_spool_recover(directory, &recovery));
	reel_writing_announce(recovery.path, recovery.samples, recovery.bytes);
	free(recovery.path);
	return NULL;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(repair) repair = { .writing.reading = { .uses = REEL_READING_CHECK, .prepare = describe },
				      .writing.rewrite.approve = report };
	struct reel_reading *reading = &repair.writing.reading;
	reading->context = &repair;
	REEL_TRY(reel_reading_parse(reading, &reel_command_repair, OPTIONS, &repair, argc, argv));
	REEL_TRY(reel_writing_check(&repair.writing));
	if (repair.formats && repair.uses_kernel)
		return reel_error_new(REEL_ERR_USAGE, "give either --formats or --kernel-formats");
	REEL_EACH(input, &reading->inputs)
		if (reel_spool_exists(*input))
			return recover_spool(&repair, *input);

	REEL_TRY(open_donor(&repair, repair.like, &repair.model));
	REEL_TRY(open_donor(&repair, repair.formats, &repair.format_source));
	reading->stand_in = repair.model ? repair.model->meta : NULL;
	REEL_TRY(reel_reading_open(reading));
	if (repair.like || repair.formats || repair.uses_kernel)
		REEL_TRY(reel_repair_check_formats(reading->recording));
	return reel_writing_run(&repair.writing);
}

const struct reel_command reel_command_repair = {
	.name = "repair",
	.summary = "rescue an unfinished or damaged recording, or a spool",
	.usage = "[OPTIONS] [INPUT] -o OUTPUT",
	.details =
		"Writes every whole record to a valid file, resumes after each damaged stretch, and lists what it dropped.\n"
		"The input stays as it is. A directory from record --spool yields the window that it held.",
	.examples = "perfreel repair killed.data -o whole.data\n"
		    "perfreel repair killed.data --kernel-formats -o whole.data\n"
		    "perfreel repair overwritten.data --like yesterday.data -o whole.data\n"
		    "perfreel repair /var/spool/perfreel -o window.data",
	.run = run,
};
