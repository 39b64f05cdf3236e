#include "support/audit.h"

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "format/coverage.h"
#include "format/sample.h"
#include "order/recording.h"

struct reel_audit reel_audit_make(const struct reel_simulation *simulation)
{
	struct reel_audit audit = { .simulation = simulation };
	snprintf(audit.folder, sizeof audit.folder, "%s/perfreel-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	require(mkdtemp(audit.folder) && chdir(audit.folder) == 0);
	return audit;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

void reel_audit_release(struct reel_audit *audit)
{
	reel_vec_release(&audit->files);
	require(chdir("/") == 0 && nftw(audit->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

void reel_audit_note(void *context, const struct reel_saved *saved)
{
	struct reel_audit *audit = context;
	audit->failures += !saved->path;
	if (!saved->path)
		return;
	struct reel_audited_file file = { .saved = *saved };
	file.saved.path = NULL;
	snprintf(file.path, sizeof file.path, "%s", saved->path);
	require(reel_vec_push(&audit->files, file));
}

struct reading {
	const struct reel_audit *audit;
	struct reel_audited_file *file;
	const struct reel_recording *recording;
	uint64_t *next; // By CPU, the number of the sample that is due.
	uint64_t last_time;
};

static void check_names(struct reading *reading, const struct reel_record *record, const struct reel_sample *sample)
{
	struct reel_task task;
	reel_tasks_find(reel_recording_tasks(reading->recording, record), sample->origin.pid, sample->origin.tid,
			record->key, &task);
	const struct reel_mapping *mapping = reel_maps_find(task.maps, sample->ip);
	struct reel_label name = reel_simulation_name(reading->audit->simulation, sample->origin.cpu, record->key.time);
	if (task.comm)
		assert_string_equal(task.comm, name.text);
	if (mapping)
		assert_string_equal(mapping->image->path + strlen("/sim/"), name.text);
	if (task.comm && mapping)
		return;
	if (!reading->file->unnamed++)
		reading->file->unnamed_range.start = record->key.time;
	reading->file->unnamed_range.end = record->key.time;
}

static void check_sample(struct reading *reading, const struct reel_record *record)
{
	const struct reel_simulation *simulation = reading->audit->simulation;
	struct reel_sample sample;
	require(reel_sample_decode(record, &sample));
	if (record->event->index >= REEL_SIMULATION_EVENTS) {
		reading->file->added++;
		return;
	}
	uint32_t cpu = sample.origin.cpu;
	require(cpu < simulation->cpus);
	assert_int_equal(sample.addr, reading->next[cpu]);
	reading->next[cpu] = sample.addr + 1;
	assert_int_equal(record->key.time, reel_simulation_time(simulation, cpu, sample.addr));
	assert_int_equal(record->event->index, (sample.addr + cpu) % REEL_SIMULATION_EVENTS);
	reading->file->samples++;
	check_names(reading, record, &sample);
}

static struct reel_error *check_batch(void *context, struct reel_batch *batch)
{
	struct reading *reading = context;
	REEL_EACH(record, &batch->records) {
		if (record->type == REEL_RECORD_SAMPLE) {
			assert_in_range(record->key.time, reading->last_time, reading->file->saved.range.end);
			reading->last_time = record->key.time;
			check_sample(reading, record);
		}
		reading->file->exits +=
			record->type == REEL_RECORD_EXIT && !(reel_record_misc(record) & REEL_MISC_RESTATED);
	}
	return NULL;
}

static void check_file(struct reading *reading)
{
	struct reel_audited_file *file = reading->file;
	const char *path = file->path;
	REEL_AUTO(reel_recording) recording = NULL;
	assert_ok(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	const struct reel_input *input = recording->parts.items[0].input;
	reading->recording = recording;
	reading->last_time = file->saved.range.start;
	struct reel_pass pass = { .order = input->form == REEL_FORM_DIRECTORY ? REEL_ORDER_TIME : REEL_ORDER_FILE };
	reel_pass_add(&pass, (struct reel_stage){ check_batch, reading, true });
	assert_ok(reel_recording_run(recording, &pass));
	assert_int_equal(input->damage_count, 0);
	assert_int_equal(file->samples + file->added, file->saved.samples);
	assert_int_equal(input->stored_size, file->saved.bytes);
	file->lost = reel_totals_lost(&recording->parts.items[0].totals);

	REEL_LOCAL(reel_coverage) coverage = { 0 };
	if (input->form == REEL_FORM_PIPE)
		return;
	require(reel_coverage_decode(input->meta, &coverage));
	assert_memory_equal(&coverage.range, &file->saved.range, sizeof coverage.range);
	file->flags = coverage.flags;
}

static void expect_counts(const struct reel_audit *audit, const uint64_t *next, uint64_t time)
{
	for (uint32_t cpu = 0; cpu < audit->simulation->cpus; cpu++)
		assert_int_equal(next[cpu], reel_simulation_count(audit->simulation, cpu, time));
}

void reel_audit_check(struct reel_audit *audit)
{
	REEL_AUTO_FREE uint64_t *next = calloc(audit->simulation->cpus, sizeof *next);
	require(next);
	REEL_EACH(file, &audit->files) {
		for (uint32_t cpu = 0; cpu < audit->simulation->cpus; cpu++)
			next[cpu] = reel_simulation_count(audit->simulation, cpu, file->saved.range.start);
		check_file(&(struct reading){ .audit = audit, .file = file, .next = next });
		expect_counts(audit, next, file->saved.range.end);
	}
}

void reel_audit_check_rotation(struct reel_audit *audit)
{
	REEL_AUTO_FREE uint64_t *next = calloc(audit->simulation->cpus, sizeof *next);
	require(next);
	const struct reel_audited_file *previous = NULL;
	REEL_EACH(file, &audit->files) {
		check_file(&(struct reading){ .audit = audit, .file = file, .next = next });
		assert_int_equal(file->saved.range.start, previous ? previous->saved.range.end : REEL_SIMULATION_START);
		assert_true(!previous || strcmp(previous->path, file->path) < 0);
		previous = file;
	}
	expect_counts(audit, next, UINT64_MAX);
}
