#include "recorder/files/rotating_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "format/sample.h"
#include "order/live.h"
#include "os/outfile.h"
#include "recorder/files/destination.h"
#include "slice/slice.h"
#include "store/ending.h"
#include "tasks/restate.h"

#define FLUSH_INTERVAL REEL_MS(100)
#define RETRY_INTERVAL REEL_MS(500)
/** The free space needed to write again. Less would give many tiny files, and --switch-max-files would keep only those.
 */
#define ROOM_TO_RESUME REEL_MIB(4)

enum writer_state {
	WRITER_WRITING,
	WRITER_FAILING, // Samples are counted and dropped, and the task state is kept up, until there is room.
	WRITER_BROKEN,	// The same for good: a stream cannot start again.
};

struct reel_rotating_writer {
	const struct reel_sink_context *sink_context; // Borrowed.
	enum writer_state state;
	struct reel_meta *meta;	    // Owned; a copy, whose clock reference is renewed between files.
	struct reel_tasks *tasks;   // Owned.
	struct reel_live *live;	    // Owned.
	struct reel_slicer *slicer; // Owned.
	int fd;			    // Owned; or -1.
	bool is_stream;
	bool has_lost_reader; // As with `| head`. What the reader did not want is not counted as dropped.
	bool is_stranded; // OUTPUT was removed, and putting it back has failed. It is tried again when the file ends.
	struct reel_delivery *cut;     // For the file that a cut is closing.
	struct reel_saved leftover;    // If it has samples: a closed file at OUTPUT that still needs its timestamp.
	struct reel_coverage drops;    // Its losses are the dropped samples that no file tells of yet.
	struct reel_error *last_error; // Owned; why it is failing.
	uint64_t start, watermark;     // Of the current file.
	uint64_t unsettled;	       // Samples given to the slicer, and not yet in a closed file.
	uint64_t last_flush, last_try; // On CLOCK_MONOTONIC.
	uint64_t damaged;
};

static struct reel_error *stamp_leftover(struct reel_rotating_writer *rotating)
{
	if (!rotating->leftover.samples)
		return NULL;
	struct reel_delivery *delivery = reel_delivery_new(rotating->sink_context->after_save, REEL_SAVED_ROTATED);
	REEL_TRY_ALLOC(delivery);
	delivery->saved = rotating->leftover;
	delivery->saved.kind = REEL_SAVED_ROTATED;
	reel_destination_stamp(rotating->sink_context, delivery);
	if (!delivery->error || delivery->error->errnum == ENOENT)
		rotating->leftover.samples = 0;
	reel_delivery_send(delivery);
	return NULL;
}

/** Frees the name OUTPUT. With rotation, a killed recorder's file gets a timestamp, as it may hold the incident. */
static struct reel_error *move_earlier_output(struct reel_rotating_writer *rotating)
{
	const struct reel_recorder_settings *settings = rotating->sink_context->settings;
	bool is_unfinished = false;
	REEL_TRY(reel_destination_check(settings->output));
	if (!rotating->leftover.samples && settings->timestamp_names &&
	    reel_retention_is_ours(settings->output, &is_unfinished) && (is_unfinished || settings->directory))
		reel_error_free(reel_destination_examine(settings->output, &rotating->leftover));
	return rotating->leftover.samples ? stamp_leftover(rotating) : reel_destination_set_aside(settings->output);
}

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	struct reel_rotating_writer *rotating = context;
	const struct reel_recorder_settings *settings = rotating->sink_context->settings;
	if (!rotating->is_stream)
		REEL_TRY(move_earlier_output(rotating));
	rotating->is_stranded = false;
	REEL_TRY(rotating->is_stream ? reel_destination_open_stream(settings->output, &rotating->fd) :
				       reel_destination_create(settings->output, settings->directory, &rotating->fd));
	*fd = rotating->fd;
	rotating->last_flush = 0;
	*name = strcmp(settings->output, "-") ? settings->output : "standard output";
	return NULL;
}

static void keep_unfinished(struct reel_rotating_writer *rotating)
{
	const char *path = rotating->sink_context->settings->output;
	REEL_AUTO(reel_error) error = reel_destination_examine(path, &rotating->leftover);
	rotating->unsettled = reel_sub_saturating(rotating->unsettled, rotating->leftover.samples);
	if (error && error->code != REEL_ERR_CORRUPT)
		rotating->leftover.samples = 1; // It cannot be read now, but may be good.
	if (!rotating->leftover.samples)
		reel_status_report(rotating->sink_context->shared_status, reel_retention_remove(path));
}

/** A reel_naming_fn for the open file. */
static struct reel_error *put_back(void *context, const char *path)
{
	const struct reel_rotating_writer *rotating = context;
	return reel_outfile_put_back(rotating->fd, AT_FDCWD, path);
}

static void put_back_if_removed(struct reel_rotating_writer *rotating)
{
	if (rotating->fd < 0 || rotating->is_stream || rotating->is_stranded)
		return;
	struct reel_error *error = put_back(rotating, rotating->sink_context->settings->output);
	rotating->is_stranded = error;
	reel_status_report(rotating->sink_context->shared_status, error);
}

/** Leaves the file at OUTPUT, or gives it a timestamp if another file has taken that name. Then *elsewhere is set. */
static struct reel_error *close_at_output(struct reel_rotating_writer *rotating, bool is_complete, char **elsewhere)
{
	const struct reel_recorder_settings *settings = rotating->sink_context->settings;
	struct reel_error *error = rotating->is_stream ? NULL : put_back(rotating, settings->output);
	if (error && error->errnum == EEXIST && !settings->directory) {
		reel_error_free(error);
		error = reel_retention_put(rotating->sink_context->retention, put_back, rotating, elsewhere);
	}
	bool is_at_output = !error && !rotating->is_stream && !*elsewhere;
	// NFS tells of a full disk only here.
	if (close(reel_take_fd(&rotating->fd)) < 0 && !error)
		error = reel_error_system(errno, "cannot write %s", settings->output);
	if (is_at_output && (error || !is_complete))
		keep_unfinished(rotating);
	return error;
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	struct reel_rotating_writer *rotating = context;
	const struct reel_recorder_settings *settings = rotating->sink_context->settings;
	REEL_AUTO_FREE char *elsewhere = NULL;
	REEL_AUTO(reel_error) error = close_at_output(rotating, slice, &elsewhere);
	if (!slice || error)
		return slice ? REEL_TAKE(error) : NULL;
	rotating->unsettled = reel_sub_saturating(rotating->unsettled, slice->totals.samples);
	rotating->start = slice->coverage->range.end;

	struct reel_delivery *delivery = REEL_TAKE(rotating->cut);
	REEL_TRY_ALLOC(delivery ||
		       (delivery = reel_delivery_new(rotating->sink_context->after_save, REEL_SAVED_ROTATED)));
	delivery->saved.range = slice->coverage->range;
	delivery->saved.bytes = slice->size;
	delivery->saved.samples = slice->totals.samples;
	delivery->saved.is_stream = rotating->is_stream;
	bool keeps_name =
		delivery->saved.kind == REEL_SAVED_FINAL && !settings->timestamp_names && !delivery->waiters.count;
	delivery->needs_sync = !rotating->is_stream;
	if (elsewhere) {
		delivery->hold = reel_retention_hold(elsewhere);
		delivery->path = REEL_TAKE(elsewhere);
		delivery->is_retained = true;
	} else if (!rotating->is_stream && !keeps_name) {
		reel_destination_stamp(rotating->sink_context, delivery);
	} else if (!(delivery->path = strdup(settings->output))) {
		delivery->error = reel_error_nomem();
	}
	if (delivery->error && delivery->error->errnum != ENOENT) {
		rotating->leftover = delivery->saved;
		rotating->leftover.samples += !rotating->leftover.samples;
	}
	reel_delivery_send(delivery);
	return reel_sink_context_renew_clock(rotating->meta);
}

static void count_drop(struct reel_rotating_writer *rotating, uint32_t cpu, uint64_t count)
{
	if (!count || rotating->has_lost_reader)
		return;
	reel_coverage_add_loss(&rotating->drops, cpu, count);
	reel_status_add(rotating->sink_context->shared_status, dropped, count);
}

/** Consumes an error of the slicer's, which has closed its file. */
static void fail(struct reel_rotating_writer *rotating, struct reel_error *error)
{
	if (!error)
		return;
	const struct reel_sink_context *sink_context = rotating->sink_context;
	rotating->has_lost_reader |= error->errnum == EPIPE;
	count_drop(rotating, REEL_NO_ID, rotating->unsettled);
	rotating->unsettled = 0;
	reel_error_free(rotating->last_error);
	rotating->last_error = reel_error_new(error->code, "%s", error->message);
	rotating->last_try = reel_clock_now(CLOCK_MONOTONIC);
	rotating->state = rotating->is_stream ? WRITER_BROKEN : WRITER_FAILING;
	if (rotating->is_stream) {
		reel_status_fail(sink_context->shared_status, error);
		return;
	}
	reel_status_report(sink_context->shared_status,
			   reel_error_remedy(error, "samples are dropped until writing works again"));
	if (sink_context->settings->timestamp_names)
		reel_status_report(sink_context->shared_status, stamp_leftover(rotating));
	reel_after_save_prune(sink_context->after_save);
}

/** Gives the slicer whole records, to be written or only to be followed. */
static struct reel_error *feed(struct reel_rotating_writer *rotating, struct reel_bytes records, bool write)
{
	for (struct reel_record record; reel_records_next(rotating->sink_context->meta, &records, &record);)
		REEL_TRY(write ? reel_slicer_add(rotating->slicer, &record, 1) :
				 reel_slicer_skip(rotating->slicer, &record, 1));
	return NULL;
}

static struct reel_error *write_drops(struct reel_rotating_writer *rotating)
{
	REEL_LOCAL(reel_buffer) records = { 0 };
	REEL_EACH(loss, &rotating->drops.losses) {
		struct reel_origin origin = { .cpu = loss->cpu == REEL_NO_ID ? 0 : loss->cpu,
					      .time = rotating->watermark };
		reel_lost_encode(loss->count, rotating->meta->events.items[0], &origin, &records);
	}
	reel_slicer_coverage(rotating->slicer)->flags |= REEL_COVERAGE_GAPS;
	REEL_TRY(reel_buffer_check(&records));
	REEL_TRY(feed(rotating, reel_buffer_bytes(&records), true));
	REEL_TRY(reel_slicer_flush(rotating->slicer, rotating->watermark));
	rotating->drops.losses.count = 0;
	return NULL;
}

static void try_to_resume(struct reel_rotating_writer *rotating, bool at_once)
{
	const struct reel_recorder_settings *settings = rotating->sink_context->settings;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (rotating->state != WRITER_FAILING || (!at_once && now - rotating->last_try < RETRY_INTERVAL))
		return;
	rotating->last_try = now;
	uint64_t wanted = settings->switch_size ? REEL_MIN(settings->switch_size, ROOM_TO_RESUME) : ROOM_TO_RESUME;
	if (!reel_destination_has_room(settings->output, wanted))
		return;
	rotating->state = WRITER_WRITING;
	reel_slicer_coverage(rotating->slicer)->range.start = rotating->start = rotating->watermark;
	fail(rotating, write_drops(rotating));
	if (rotating->state == WRITER_WRITING)
		reel_note(settings->observer, "writing %s again", settings->output);
}

static struct reel_error *drop_batch(struct reel_rotating_writer *rotating, const struct reel_records *records)
{
	uint64_t count = 0;
	REEL_EACH(record, records) {
		if (record->type == REEL_RECORD_LOST)
			reel_coverage_add_loss(&rotating->drops, reel_record_origin(record).cpu,
					       reel_lost_count(record));
		if (record->type != REEL_RECORD_SAMPLE)
			continue;
		reel_coverage_add_loss(&rotating->drops, reel_sample_cpu(record), 1);
		count++;
	}
	reel_status_add(rotating->sink_context->shared_status, dropped, rotating->has_lost_reader ? 0 : count);
	return reel_slicer_skip(rotating->slicer, records->items, records->count);
}

static struct reel_error *pass_until(struct reel_rotating_writer *rotating, uint64_t time, bool write)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(rotating->live, time, &batch));
		if (!batch)
			return NULL;
		if (!write || rotating->state != WRITER_WRITING) {
			REEL_TRY(drop_batch(rotating, &batch->records));
			continue;
		}
		uint64_t samples = 0;
		REEL_EACH(record, &batch->records)
			samples += record->type == REEL_RECORD_SAMPLE;
		rotating->unsettled += samples;
		fail(rotating, reel_slicer_add(rotating->slicer, batch->records.items, batch->records.count));
	}
}

static void publish(struct reel_rotating_writer *rotating)
{
	struct reel_recorder_status *status = reel_status_lock(rotating->sink_context->shared_status);
	status->coverage.start = rotating->state == WRITER_WRITING ? rotating->start : rotating->watermark;
	status->coverage.end = rotating->watermark;
	status->late = REEL_MAX(status->late, reel_live_late(rotating->live));
	status->dropped += reel_live_damaged(rotating->live) - rotating->damaged;
	reel_status_unlock(rotating->sink_context->shared_status);
	rotating->damaged = reel_live_damaged(rotating->live);
}

struct reel_error *reel_rotating_writer_write(struct reel_rotating_writer *rotating, struct reel_chunks *chunks,
					      uint64_t watermark)
{
	REEL_EACH(chunk, chunks)
		REEL_TRY(reel_live_add(rotating->live, *chunk));
	reel_chunks_clear(chunks);
	try_to_resume(rotating, false);
	put_back_if_removed(rotating);
	REEL_TRY(pass_until(rotating, watermark, true));
	rotating->watermark = REEL_MAX(rotating->watermark, watermark);
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (rotating->state == WRITER_WRITING &&
	    (rotating->is_stream || rotating->fd < 0 || now - rotating->last_flush >= FLUSH_INTERVAL)) {
		rotating->last_flush = now;
		fail(rotating, reel_slicer_flush(rotating->slicer, rotating->watermark));
	}
	publish(rotating);
	return NULL;
}

/** Any task may have exited while records were dropped, so end them all. The caller then restates the living ones. */
static void end_all_tasks(const struct reel_rotating_writer *rotating, struct reel_buffer *out)
{
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(rotating->tasks, &position, &task);) {
		struct reel_fork_record exit = { REEL_RECORD_EXIT, REEL_MISC_RESTATED, task.pid,	   task.pid,
						 task.tid,	   task.pid,	       rotating->watermark };
		struct reel_origin origin = { .pid = task.pid, .tid = task.tid, .time = rotating->watermark };
		if (!task.exited && task.tid)
			reel_fork_encode(&exit, rotating->meta->events.items[0], &origin, out);
	}
}

struct reel_error *reel_rotating_writer_bridge(struct reel_rotating_writer *rotating, uint64_t time,
					       struct reel_bytes state, const struct reel_coverage *drops,
					       struct reel_chunks *kept)
{
	// These came with the last chunks before the gap, but the task records of their time did not.
	REEL_TRY(pass_until(rotating, time, false));
	rotating->watermark = time;
	REEL_LOCAL(reel_buffer) records = { 0 };
	end_all_tasks(rotating, &records);
	reel_buffer_add(&records, state.data, state.size);
	REEL_TRY(reel_buffer_check(&records));
	REEL_TRY(feed(rotating, reel_buffer_bytes(&records), false));
	REEL_EACH(chunk, kept) {
		if (rotating->state != WRITER_WRITING)
			break;
		rotating->unsettled += (*chunk)->summary.samples;
		fail(rotating, feed(rotating, (struct reel_bytes){ (*chunk)->data, (*chunk)->summary.size }, true));
	}
	reel_chunks_clear(kept);
	REEL_EACH(loss, &drops->losses)
		REEL_TRY_ALLOC(reel_coverage_add_loss(&rotating->drops, loss->cpu, loss->count));
	if (rotating->state == WRITER_WRITING)
		fail(rotating, write_drops(rotating));
	return NULL;
}

/** No later file will tell of the samples that were dropped, so the unfinished one has to. */
static struct reel_error *store_last_drops(const struct reel_rotating_writer *rotating)
{
	uint64_t lost = 0;
	REEL_EACH(loss, &rotating->drops.losses)
		lost += loss->count;
	REEL_AUTO(reel_input) input = NULL;
	REEL_TRY(reel_input_open(rotating->sink_context->settings->output, &(struct reel_input_options){ 0 }, &input));
	return reel_ending_store_loss(input, lost);
}

void reel_rotating_writer_cut(struct reel_rotating_writer *rotating, struct reel_delivery *delivery)
{
	bool is_final = delivery->saved.kind == REEL_SAVED_FINAL;
	try_to_resume(rotating, is_final);
	rotating->cut = delivery;
	if (rotating->state == WRITER_WRITING)
		fail(rotating, reel_slicer_cut(rotating->slicer, rotating->watermark));
	if (rotating->cut) {
		if (is_final && rotating->leftover.samples)
			reel_error_free(store_last_drops(rotating)); // The summary has the count too.
		const struct reel_error *cause = rotating->last_error;
		delivery->error = reel_error_new(cause ? cause->code : REEL_ERR_SYSTEM, "%s is incomplete: %s",
						 rotating->sink_context->settings->output,
						 cause ? cause->message : "it is not open");
		reel_delivery_send(REEL_TAKE(rotating->cut));
	} else if (!is_final && rotating->state == WRITER_WRITING) {
		fail(rotating, reel_slicer_flush(rotating->slicer, rotating->watermark));
	}
}

struct reel_error *reel_rotating_writer_new(const struct reel_sink_context *sink_context, struct reel_bytes state,
					    uint64_t start, struct reel_rotating_writer **out)
{
	struct reel_rotating_writer *rotating = *out = malloc(sizeof *rotating);
	REEL_TRY_ALLOC(rotating);
	*rotating = (struct reel_rotating_writer){
		.sink_context = sink_context,
		.tasks = reel_tasks_new(REEL_TASKS_PRESENT),
		.live = reel_live_new(sink_context->meta),
		.fd = -1,
		.is_stream = sink_context->is_stream,
		.start = start,
		.watermark = start,
	};
	REEL_TRY_ALLOC(rotating->tasks && rotating->live);
	REEL_TRY(reel_meta_clone(sink_context->meta, &rotating->meta));
	REEL_TRY(reel_restate_apply(rotating->tasks, sink_context->meta, state));

	struct reel_slicer_options options = {
		.meta = rotating->meta,
		.writer = reel_sink_context_writer_options(sink_context),
		.files = { .open = open_file, .close = close_file, .context = rotating },
		.present = rotating->tasks,
		.coverage = { .recorder = sink_context->recorder, .range.start = start },
		.max_size = sink_context->settings->switch_size,
		.keeps_empty = true,
	};
	options.writer.always_readable = true;
	if (rotating->is_stream)
		options.writer.form = REEL_FORM_PIPE;
	REEL_TRY(reel_destination_check_size_limit(rotating->meta, &options));
	REEL_TRY(reel_destination_try(sink_context->settings->output));
	REEL_TRY(reel_slicer_new(&options, &rotating->slicer));
	return rotating->is_stream ? reel_slicer_flush(rotating->slicer, start) : NULL;
}

void reel_rotating_writer_free(struct reel_rotating_writer *rotating)
{
	if (!rotating)
		return;
	reel_slicer_free(rotating->slicer);
	reel_auto_close(&rotating->fd);
	reel_live_free(rotating->live);
	reel_tasks_free(rotating->tasks);
	reel_meta_free(rotating->meta);
	reel_coverage_release(&rotating->drops);
	reel_error_free(rotating->last_error);
	free(rotating);
}
