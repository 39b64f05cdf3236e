#include "recorder/files/rotor.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "format/sample.h"
#include "order/live.h"
#include "order/recording.h"
#include "recorder/files/destination.h"
#include "slice/slice.h"
#include "tasks/restate.h"

#define FLUSH_INTERVAL REEL_MS(100)
#define RETRY_INTERVAL REEL_MS(500)
/** Resuming with less would give a run of scraps, which push good files out under a limit on their number. */
#define ROOM_TO_RESUME REEL_MIB(4)
/** For the kernel's modules, one large process and its first sample. */
#define ROOM_FOR_STATE REEL_KIB(32)

enum rotor_state {
	ROTOR_WRITING,
	ROTOR_FAILING, // Samples are counted and dropped, and the task state is kept up, until there is room.
	ROTOR_BROKEN,  // The same for good: a stream cannot start again.
};

struct reel_rotor {
	const struct reel_depot *depot; // Borrowed.
	enum rotor_state state;
	struct reel_meta *meta;	    // Owned; a copy, whose clock reference is renewed between files.
	struct reel_tasks *tasks;   // Owned.
	struct reel_live *live;	    // Owned.
	struct reel_slicer *slicer; // Owned.
	int fd;			    // Owned; or -1.
	bool is_stream;
	struct reel_delivery *cut;     // For the file that a cut is closing.
	struct reel_saved leftover;    // What lies at OUTPUT and has yet to get its timestamp, if it has samples.
	struct reel_coverage drops;    // Its losses are the dropped samples that no file tells of yet.
	struct reel_error *last_error; // Owned; why it is failing.
	uint64_t start, watermark;     // Of the current file.
	uint64_t unsettled;	       // Samples given to the slicer, and not yet in a closed file.
	uint64_t last_flush, last_try; // On CLOCK_MONOTONIC.
	uint64_t damaged;
};

static struct reel_error *shelve_leftover(struct reel_rotor *rotor)
{
	if (!rotor->leftover.samples)
		return NULL;
	struct reel_delivery *delivery = reel_delivery_new(rotor->depot->outbox, REEL_SAVED_ROTATED);
	REEL_TRY_ALLOC(delivery);
	delivery->saved = rotor->leftover;
	delivery->saved.kind = REEL_SAVED_ROTATED;
	reel_destination_shelve(rotor->depot, delivery);
	if (!delivery->error || delivery->error->errnum == ENOENT)
		rotor->leftover.samples = 0;
	reel_delivery_send(delivery);
	return NULL;
}

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	struct reel_rotor *rotor = context;
	const struct reel_recorder_settings *settings = rotor->depot->settings;
	REEL_TRY(shelve_leftover(rotor));
	REEL_TRY(rotor->is_stream ? reel_destination_open_stream(settings->output, &rotor->fd) :
				    reel_destination_create(settings->output, settings->directory, &rotor->fd));
	*fd = rotor->fd;
	rotor->last_flush = 0;
	*name = strcmp(settings->output, "-") ? settings->output : "standard output";
	return NULL;
}

/** What an unfinished file holds can be known only by reading it. */
static struct reel_error *examine(const char *path, struct reel_saved *saved)
{
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_TRY(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	REEL_TRY(reel_recording_scan(recording, REEL_ALL_TIME));
	const struct reel_part *part = recording->parts.items;
	saved->samples = part->totals.all.samples;
	saved->bytes = part->input->stored_size;
	saved->range = (struct reel_range){ part->totals.all.first_time, part->totals.all.last_time + 1 };
	return NULL;
}

static void keep_unfinished(struct reel_rotor *rotor)
{
	const char *path = rotor->depot->settings->output;
	REEL_AUTO(reel_error) error = examine(path, &rotor->leftover);
	rotor->unsettled = reel_sub_saturating(rotor->unsettled, rotor->leftover.samples);
	if (error && error->code != REEL_ERR_CORRUPT)
		rotor->leftover.samples = 1; // It cannot be read now, but may be good.
	if (!rotor->leftover.samples)
		reel_ledger_report(rotor->depot->ledger, reel_shelf_remove(path));
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	struct reel_rotor *rotor = context;
	const struct reel_recorder_settings *settings = rotor->depot->settings;
	// NFS tells of a full disk only here.
	int failure = close(reel_take_fd(&rotor->fd)) < 0 ? errno : 0;
	if (!slice || failure) {
		if (!rotor->is_stream)
			keep_unfinished(rotor);
		return failure && slice ? reel_error_system(failure, "cannot write %s", settings->output) : NULL;
	}
	rotor->unsettled = reel_sub_saturating(rotor->unsettled, slice->totals.samples);
	rotor->start = slice->coverage->range.end;

	struct reel_delivery *delivery = REEL_TAKE(rotor->cut);
	REEL_TRY_ALLOC(delivery || (delivery = reel_delivery_new(rotor->depot->outbox, REEL_SAVED_ROTATED)));
	delivery->saved.range = slice->coverage->range;
	delivery->saved.bytes = slice->size;
	delivery->saved.samples = slice->totals.samples;
	delivery->saved.is_stream = rotor->is_stream;
	bool keeps_name =
		delivery->saved.kind == REEL_SAVED_FINAL && !settings->timestamp_names && !delivery->waiters.count;
	if (!rotor->is_stream && !keeps_name)
		reel_destination_shelve(rotor->depot, delivery);
	else if (!(delivery->path = strdup(settings->output)))
		delivery->error = reel_error_nomem();
	if (delivery->error && delivery->error->errnum != ENOENT) {
		rotor->leftover = delivery->saved;
		rotor->leftover.samples += !rotor->leftover.samples;
	}
	reel_delivery_send(delivery);
	return reel_depot_renew_clock(rotor->meta);
}

static void count_drop(struct reel_rotor *rotor, uint32_t cpu, uint64_t count)
{
	if (!count)
		return;
	reel_coverage_add_loss(&rotor->drops, cpu, count);
	reel_ledger_add(rotor->depot->ledger, dropped, count);
}

/** Consumes an error of the slicer's, which has closed its file. */
static void fail(struct reel_rotor *rotor, struct reel_error *error)
{
	if (!error)
		return;
	const struct reel_depot *depot = rotor->depot;
	count_drop(rotor, REEL_NO_ID, rotor->unsettled);
	rotor->unsettled = 0;
	reel_error_free(rotor->last_error);
	rotor->last_error = reel_error_new(error->code, "%s", error->message);
	rotor->last_try = reel_clock_now(CLOCK_MONOTONIC);
	rotor->state = rotor->is_stream ? ROTOR_BROKEN : ROTOR_FAILING;
	if (rotor->is_stream) {
		reel_ledger_fail(depot->ledger, error);
		return;
	}
	reel_ledger_report(depot->ledger, reel_error_remedy(error, "samples are dropped until writing works again"));
	if (depot->settings->timestamp_names)
		reel_ledger_report(depot->ledger, shelve_leftover(rotor));
	reel_outbox_prune(depot->outbox);
}

/** Gives the slicer whole records, to be written or only to be followed. */
static struct reel_error *feed(struct reel_rotor *rotor, const struct reel_buffer *built, bool write)
{
	REEL_TRY(reel_buffer_check(built));
	struct reel_bytes records = reel_buffer_bytes(built);
	for (struct reel_record record; reel_records_next(rotor->depot->meta, &records, &record);)
		REEL_TRY(write ? reel_slicer_add(rotor->slicer, &record, 1) :
				 reel_slicer_skip(rotor->slicer, &record, 1));
	return NULL;
}

static struct reel_error *write_drops(struct reel_rotor *rotor)
{
	REEL_LOCAL(reel_buffer) records = { 0 };
	REEL_EACH(loss, &rotor->drops.losses) {
		struct reel_origin origin = { .cpu = loss->cpu == REEL_NO_ID ? 0 : loss->cpu,
					      .time = rotor->watermark };
		reel_lost_encode(loss->count, rotor->meta->events.items[0], &origin, &records);
	}
	reel_slicer_coverage(rotor->slicer)->flags |= REEL_COVERAGE_GAPS;
	REEL_TRY(feed(rotor, &records, true));
	REEL_TRY(reel_slicer_flush(rotor->slicer, rotor->watermark));
	rotor->drops.losses.count = 0;
	return NULL;
}

static void try_to_resume(struct reel_rotor *rotor, bool at_once)
{
	const struct reel_recorder_settings *settings = rotor->depot->settings;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (rotor->state != ROTOR_FAILING || (!at_once && now - rotor->last_try < RETRY_INTERVAL))
		return;
	rotor->last_try = now;
	uint64_t wanted = settings->switch_size ? REEL_MIN(settings->switch_size, ROOM_TO_RESUME) : ROOM_TO_RESUME;
	if (!reel_destination_has_room(settings->output, wanted))
		return;
	rotor->state = ROTOR_WRITING;
	reel_slicer_coverage(rotor->slicer)->range.start = rotor->start = rotor->watermark;
	fail(rotor, write_drops(rotor));
	if (rotor->state == ROTOR_WRITING)
		reel_note(settings->observer, "writing %s again", settings->output);
}

static struct reel_error *drop_batch(struct reel_rotor *rotor, const struct reel_records *records)
{
	uint64_t count = 0;
	REEL_EACH(record, records) {
		if (record->type == REEL_RECORD_LOST)
			reel_coverage_add_loss(&rotor->drops, reel_record_origin(record).cpu, reel_lost_count(record));
		if (record->type != REEL_RECORD_SAMPLE)
			continue;
		reel_coverage_add_loss(&rotor->drops, reel_sample_cpu(record), 1);
		count++;
	}
	reel_ledger_add(rotor->depot->ledger, dropped, count);
	return reel_slicer_skip(rotor->slicer, records->items, records->count);
}

static struct reel_error *pass_until(struct reel_rotor *rotor, uint64_t time, bool write)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(rotor->live, time, &batch));
		if (!batch)
			return NULL;
		if (!write || rotor->state != ROTOR_WRITING) {
			REEL_TRY(drop_batch(rotor, &batch->records));
			continue;
		}
		uint64_t samples = 0;
		REEL_EACH(record, &batch->records)
			samples += record->type == REEL_RECORD_SAMPLE;
		rotor->unsettled += samples;
		fail(rotor, reel_slicer_add(rotor->slicer, batch->records.items, batch->records.count));
	}
}

static void publish(struct reel_rotor *rotor)
{
	struct reel_recorder_status *status = reel_ledger_lock(rotor->depot->ledger);
	status->coverage.start = rotor->state == ROTOR_WRITING ? rotor->start : rotor->watermark;
	status->coverage.end = rotor->watermark;
	status->late = REEL_MAX(status->late, reel_live_late(rotor->live));
	status->dropped += reel_live_damaged(rotor->live) - rotor->damaged;
	reel_ledger_unlock(rotor->depot->ledger);
	rotor->damaged = reel_live_damaged(rotor->live);
}

struct reel_error *reel_rotor_write(struct reel_rotor *rotor, struct reel_chunks *chunks, uint64_t watermark)
{
	REEL_EACH(chunk, chunks)
		REEL_TRY(reel_live_add(rotor->live, *chunk));
	reel_chunks_clear(chunks);
	try_to_resume(rotor, false);
	REEL_TRY(pass_until(rotor, watermark, true));
	rotor->watermark = REEL_MAX(rotor->watermark, watermark);
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (rotor->state == ROTOR_WRITING &&
	    (rotor->is_stream || rotor->fd < 0 || now - rotor->last_flush >= FLUSH_INTERVAL)) {
		rotor->last_flush = now;
		fail(rotor, reel_slicer_flush(rotor->slicer, rotor->watermark));
	}
	publish(rotor);
	return NULL;
}

/** Any of them may have exited in the gap. Those that have not are restated next. */
static void end_all_tasks(const struct reel_rotor *rotor, struct reel_buffer *out)
{
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(rotor->tasks, &position, &task);) {
		struct reel_fork_record exit = { REEL_RECORD_EXIT, REEL_MISC_RESTATED, task.pid,	task.pid,
						 task.tid,	   task.pid,	       rotor->watermark };
		struct reel_origin origin = { .pid = task.pid, .tid = task.tid, .time = rotor->watermark };
		if (!task.exited && task.tid)
			reel_fork_encode(&exit, rotor->meta->events.items[0], &origin, out);
	}
}

struct reel_error *reel_rotor_bridge(struct reel_rotor *rotor, uint64_t time, struct reel_bytes state,
				     const struct reel_coverage *drops)
{
	// These came with the last chunks before the gap, but the task records of their time did not.
	REEL_TRY(pass_until(rotor, time, false));
	rotor->watermark = time;
	REEL_LOCAL(reel_buffer) records = { 0 };
	end_all_tasks(rotor, &records);
	reel_buffer_add(&records, state.data, state.size);
	REEL_TRY(feed(rotor, &records, false));
	REEL_EACH(loss, &drops->losses)
		REEL_TRY_ALLOC(reel_coverage_add_loss(&rotor->drops, loss->cpu, loss->count));
	if (rotor->state == ROTOR_WRITING)
		fail(rotor, write_drops(rotor));
	return NULL;
}

void reel_rotor_cut(struct reel_rotor *rotor, struct reel_delivery *delivery)
{
	bool is_final = delivery->saved.kind == REEL_SAVED_FINAL;
	try_to_resume(rotor, is_final);
	rotor->cut = delivery;
	if (rotor->state == ROTOR_WRITING)
		fail(rotor, reel_slicer_cut(rotor->slicer, rotor->watermark));
	if (rotor->cut) {
		const struct reel_error *cause = rotor->last_error;
		delivery->error =
			reel_error_new(cause ? cause->code : REEL_ERR_SYSTEM, "%s is incomplete: %s",
				       rotor->depot->settings->output, cause ? cause->message : "it is not open");
		reel_delivery_send(REEL_TAKE(rotor->cut));
	} else if (!is_final && rotor->state == ROTOR_WRITING) {
		fail(rotor, reel_slicer_flush(rotor->slicer, rotor->watermark));
	}
}

/** Tries the limit on an empty file that is written to memory. */
static struct reel_error *check_size_limit(const struct reel_meta *meta, const struct reel_slicer_options *options)
{
	struct reel_writer_options plain = options->writer;
	plain.form = REEL_FORM_FILE;
	plain.observer = NULL;
	REEL_AUTO_CLOSE int fd = options->max_size ? memfd_create("perfreel", MFD_CLOEXEC) : -1;
	if (fd < 0)
		return NULL;
	uint64_t room = ROOM_FOR_STATE;
	REEL_EACH(event, &meta->events)
		room = REEL_MAX(room, ROOM_FOR_STATE + (*event)->attr.sample_stack_user);
	REEL_AUTO(reel_writer) writer = NULL;
	REEL_TRY(reel_writer_open(fd, "memory", meta, &plain, &writer));
	uint64_t least = reel_writer_size_bound(writer, room);
	if (least <= options->max_size)
		return NULL;
	return reel_error_new(REEL_ERR_USAGE,
			      "--switch-output=%s is too small for a file that stands alone; use %" PRIu64 "K or more",
			      reel_format_size(options->max_size).text, least / REEL_KIB(1) + 1);
}

/** A file that a killed recorder left may be the one that matters, so it joins the finished ones. */
static struct reel_error *make_way(struct reel_rotor *rotor)
{
	const struct reel_recorder_settings *settings = rotor->depot->settings;
	bool is_unfinished = false;
	REEL_TRY(reel_destination_check(settings->output));
	if (settings->timestamp_names && reel_shelf_is_ours(settings->output, &is_unfinished) &&
	    (is_unfinished || settings->directory))
		reel_error_free(examine(settings->output, &rotor->leftover));
	return rotor->leftover.samples ? NULL : reel_destination_set_aside(settings->output);
}

struct reel_error *reel_rotor_new(const struct reel_depot *depot, struct reel_bytes state, uint64_t start,
				  struct reel_rotor **out)
{
	struct reel_rotor *rotor = *out = malloc(sizeof *rotor);
	REEL_TRY_ALLOC(rotor);
	*rotor = (struct reel_rotor){
		.depot = depot,
		.tasks = reel_tasks_new(REEL_TASKS_PRESENT),
		.live = reel_live_new(depot->meta),
		.fd = -1,
		.is_stream = depot->is_stream,
		.start = start,
		.watermark = start,
	};
	REEL_TRY_ALLOC(rotor->tasks && rotor->live);
	REEL_TRY(reel_meta_clone(depot->meta, &rotor->meta));
	REEL_TRY(reel_restate_apply(rotor->tasks, depot->meta, state));

	struct reel_slicer_options options = {
		.meta = rotor->meta,
		.writer = reel_depot_writer_options(depot),
		.files = { .open = open_file, .close = close_file, .context = rotor },
		.present = rotor->tasks,
		.coverage = { .recorder = depot->recorder, .range.start = start },
		.max_size = depot->settings->switch_size,
		.keeps_empty = true,
	};
	options.writer.always_readable = true;
	if (rotor->is_stream)
		options.writer.form = REEL_FORM_PIPE;
	REEL_TRY(check_size_limit(rotor->meta, &options));
	if (!rotor->is_stream)
		REEL_TRY(make_way(rotor));
	REEL_TRY(reel_slicer_new(&options, &rotor->slicer));
	return reel_slicer_flush(rotor->slicer, start);
}

void reel_rotor_free(struct reel_rotor *rotor)
{
	if (!rotor)
		return;
	reel_slicer_free(rotor->slicer);
	reel_auto_close(&rotor->fd);
	reel_live_free(rotor->live);
	reel_tasks_free(rotor->tasks);
	reel_meta_free(rotor->meta);
	reel_coverage_release(&rotor->drops);
	reel_error_free(rotor->last_error);
	free(rotor);
}
