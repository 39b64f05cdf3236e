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
	char *unfinished;	       // Owned, or NULL; the failed file's stamped name, until another is begun.
	struct reel_coverage drops;    // Its losses are the dropped samples that no file tells of yet.
	struct reel_error *last_error; // Owned; why it is failing.
	uint64_t start, watermark;     // Of the current file.
	uint64_t unsettled;	       // Samples given to the slicer, and not yet in a closed file.
	uint64_t last_flush, last_try; // On CLOCK_MONOTONIC.
	uint64_t damaged;
};

static struct reel_error *stamp_leftover(struct reel_rotating_writer *writer)
{
	if (!writer->leftover.samples)
		return NULL;
	struct reel_delivery *delivery = reel_delivery_new(writer->sink_context->after_save, REEL_SAVED_ROTATED);
	REEL_TRY_ALLOC(delivery);
	delivery->saved = writer->leftover;
	delivery->saved.kind = REEL_SAVED_ROTATED;
	reel_destination_stamp(writer->sink_context, delivery);
	if (!delivery->error || delivery->error->errnum == ENOENT)
		writer->leftover.samples = 0;
	if (!delivery->error && writer->state == WRITER_FAILING) {
		free(writer->unfinished);
		writer->unfinished = strdup(delivery->path);
	}
	reel_delivery_send(delivery);
	return NULL;
}

/** Frees the name OUTPUT. With rotation, a killed recorder's file gets a timestamp, as it may hold the incident. */
static struct reel_error *move_earlier_output(struct reel_rotating_writer *writer)
{
	const struct reel_recorder_settings *settings = writer->sink_context->settings;
	bool is_unfinished = false;
	REEL_TRY(reel_destination_check(settings->output));
	if (!writer->leftover.samples && settings->timestamp_names &&
	    reel_retention_is_ours(settings->output, &is_unfinished) && (is_unfinished || settings->directory))
		reel_error_free(reel_destination_examine(settings->output, &writer->leftover));
	return writer->leftover.samples ? stamp_leftover(writer) : reel_destination_set_aside(settings->output);
}

static struct reel_error *open_file(void *context, int *fd, const char **name)
{
	struct reel_rotating_writer *writer = context;
	const struct reel_recorder_settings *settings = writer->sink_context->settings;
	if (!writer->is_stream)
		REEL_TRY(move_earlier_output(writer));
	writer->is_stranded = false;
	REEL_TRY(writer->is_stream ? reel_destination_open_stream(settings->output, &writer->fd) :
				     reel_destination_create(settings->output, settings->directory, &writer->fd));
	*fd = writer->fd;
	writer->last_flush = 0;
	*name = strcmp(settings->output, "-") ? settings->output : "standard output";
	return NULL;
}

static void keep_unfinished(struct reel_rotating_writer *writer)
{
	const char *path = writer->sink_context->settings->output;
	REEL_AUTO(reel_error) error = reel_destination_examine(path, &writer->leftover);
	writer->unsettled = reel_sub_saturating(writer->unsettled, writer->leftover.samples);
	if (error && error->code != REEL_ERR_CORRUPT)
		writer->leftover.samples = 1; // It cannot be read now, but may be good.
	if (!writer->leftover.samples)
		reel_status_report(writer->sink_context->status, reel_retention_remove(path));
}

/** A reel_naming_fn for the open file. */
static struct reel_error *put_back(void *context, const char *path)
{
	const struct reel_rotating_writer *writer = context;
	return reel_outfile_put_back(writer->fd, AT_FDCWD, path);
}

static void put_back_if_removed(struct reel_rotating_writer *writer)
{
	if (writer->fd < 0 || writer->is_stream || writer->is_stranded)
		return;
	struct reel_error *error = put_back(writer, writer->sink_context->settings->output);
	writer->is_stranded = error;
	reel_status_report(writer->sink_context->status, error);
}

/** Leaves the file at OUTPUT, or gives it a timestamp if another file has taken that name. Then *elsewhere is set. */
static struct reel_error *close_at_output(struct reel_rotating_writer *writer, bool is_complete, char **elsewhere)
{
	const struct reel_recorder_settings *settings = writer->sink_context->settings;
	struct reel_error *error = writer->is_stream ? NULL : put_back(writer, settings->output);
	if (error && error->errnum == EEXIST && !settings->directory) {
		reel_error_free(error);
		error = reel_retention_put(writer->sink_context->retention, put_back, writer, elsewhere);
	}
	bool is_at_output = !error && !writer->is_stream && !*elsewhere;
	// NFS tells of a full disk only here.
	if (close(reel_take_fd(&writer->fd)) < 0 && !error)
		error = reel_error_system(errno, "cannot write %s", settings->output);
	if (is_at_output && (error || !is_complete))
		keep_unfinished(writer);
	return error;
}

static struct reel_error *close_file(void *context, const struct reel_slice *slice)
{
	struct reel_rotating_writer *writer = context;
	const struct reel_recorder_settings *settings = writer->sink_context->settings;
	REEL_AUTO_FREE char *elsewhere = NULL;
	REEL_AUTO(reel_error) error = close_at_output(writer, slice, &elsewhere);
	if (!slice || error)
		return slice ? REEL_TAKE(error) : NULL;
	writer->unsettled = reel_sub_saturating(writer->unsettled, slice->totals.samples);
	writer->start = slice->coverage->range.end;

	struct reel_delivery *delivery = REEL_TAKE(writer->cut);
	REEL_TRY_ALLOC(delivery ||
		       (delivery = reel_delivery_new(writer->sink_context->after_save, REEL_SAVED_ROTATED)));
	delivery->saved.range = slice->coverage->range;
	delivery->saved.bytes = slice->size;
	delivery->saved.samples = slice->totals.samples;
	delivery->saved.is_stream = writer->is_stream;
	delivery->usage = reel_usage_take(slice->usage);
	bool keeps_name =
		delivery->saved.kind == REEL_SAVED_FINAL && !settings->timestamp_names && !delivery->waiters.count;
	delivery->needs_sync = !writer->is_stream;
	if (elsewhere) {
		delivery->hold = reel_retention_hold(elsewhere);
		delivery->path = REEL_TAKE(elsewhere);
		delivery->is_retained = true;
	} else if (!writer->is_stream && !keeps_name) {
		reel_destination_stamp(writer->sink_context, delivery);
	} else if (!(delivery->path = strdup(settings->output))) {
		delivery->error = reel_error_nomem();
	}
	if (delivery->error && delivery->error->errnum != ENOENT) {
		writer->leftover = delivery->saved;
		writer->leftover.samples += !writer->leftover.samples;
	}
	reel_delivery_send(delivery);
	return reel_sink_context_renew_clock(writer->meta);
}

static void count_drop(struct reel_rotating_writer *writer, uint32_t cpu, uint64_t count)
{
	if (!count || writer->has_lost_reader)
		return;
	reel_coverage_add_loss(&writer->drops, cpu, count);
	reel_status_add(writer->sink_context->status, dropped, count);
}

/** Consumes an error of the slicer's, which has closed its file. */
static void fail(struct reel_rotating_writer *writer, struct reel_error *error)
{
	if (!error)
		return;
	const struct reel_sink_context *sink_context = writer->sink_context;
	writer->has_lost_reader |= error->errnum == EPIPE;
	count_drop(writer, REEL_NO_ID, writer->unsettled);
	writer->unsettled = 0;
	reel_error_free(writer->last_error);
	writer->last_error = reel_error_new(error->code, "%s", error->message);
	writer->last_try = reel_clock_now(CLOCK_MONOTONIC);
	writer->state = writer->is_stream ? WRITER_BROKEN : WRITER_FAILING;
	if (writer->is_stream) {
		reel_status_fail(sink_context->status, error);
		return;
	}
	reel_status_report(sink_context->status,
			   reel_error_remedy(error, "samples are dropped until writing works again"));
	if (sink_context->settings->timestamp_names)
		reel_status_report(sink_context->status, stamp_leftover(writer));
	reel_after_save_prune(sink_context->after_save);
}

/** Gives the slicer whole records, to be written or only to be followed. */
static struct reel_error *feed(struct reel_rotating_writer *writer, struct reel_bytes records, bool write)
{
	for (struct reel_record record; reel_records_next(writer->sink_context->meta, &records, &record);)
		REEL_TRY(write ? reel_slicer_add(writer->slicer, &record, 1) :
				 reel_slicer_skip(writer->slicer, &record, 1));
	return NULL;
}

static struct reel_error *write_drops(struct reel_rotating_writer *writer)
{
	REEL_LOCAL(reel_buffer) records = { 0 };
	REEL_EACH(loss, &writer->drops.losses) {
		struct reel_origin origin = { .cpu = loss->cpu == REEL_NO_ID ? 0 : loss->cpu,
					      .time = writer->watermark };
		reel_lost_encode(loss->count, writer->meta->events.items[0], &origin, &records);
	}
	reel_slicer_coverage(writer->slicer)->flags |= REEL_COVERAGE_GAPS;
	REEL_TRY(reel_buffer_check(&records));
	REEL_TRY(feed(writer, reel_buffer_bytes(&records), true));
	REEL_TRY(reel_slicer_flush(writer->slicer, writer->watermark));
	writer->drops.losses.count = 0;
	free(REEL_TAKE(writer->unfinished));
	return NULL;
}

static void try_to_resume(struct reel_rotating_writer *writer, bool at_once)
{
	const struct reel_recorder_settings *settings = writer->sink_context->settings;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (writer->state != WRITER_FAILING || (!at_once && now - writer->last_try < RETRY_INTERVAL))
		return;
	writer->last_try = now;
	uint64_t wanted = settings->switch_size ? REEL_MIN(settings->switch_size, ROOM_TO_RESUME) : ROOM_TO_RESUME;
	if (!reel_destination_has_room(settings->output, wanted))
		return;
	writer->state = WRITER_WRITING;
	reel_slicer_coverage(writer->slicer)->range.start = writer->start = writer->watermark;
	fail(writer, write_drops(writer));
	if (writer->state == WRITER_WRITING)
		reel_note(settings->observer, "writing %s again", settings->output);
}

static struct reel_error *drop_batch(struct reel_rotating_writer *writer, const struct reel_records *records)
{
	uint64_t count = 0;
	REEL_EACH(record, records) {
		if (record->type == REEL_RECORD_LOST)
			reel_coverage_add_loss(&writer->drops, reel_record_origin(record).cpu, reel_lost_count(record));
		if (record->type != REEL_RECORD_SAMPLE)
			continue;
		reel_coverage_add_loss(&writer->drops, reel_sample_cpu(record), 1);
		count++;
	}
	reel_status_add(writer->sink_context->status, dropped, writer->has_lost_reader ? 0 : count);
	return reel_slicer_skip(writer->slicer, records->items, records->count);
}

static struct reel_error *pass_until(struct reel_rotating_writer *writer, uint64_t time, bool write)
{
	for (;;) {
		struct reel_batch *batch;
		REEL_TRY(reel_live_next(writer->live, time, &batch));
		if (!batch)
			return NULL;
		if (!write || writer->state != WRITER_WRITING) {
			REEL_TRY(drop_batch(writer, &batch->records));
			continue;
		}
		uint64_t samples = 0;
		REEL_EACH(record, &batch->records)
			samples += record->type == REEL_RECORD_SAMPLE;
		writer->unsettled += samples;
		fail(writer, reel_slicer_add(writer->slicer, batch->records.items, batch->records.count));
	}
}

static void publish(struct reel_rotating_writer *writer)
{
	struct reel_recorder_status *status = reel_status_lock(writer->sink_context->status);
	status->coverage.start = writer->state == WRITER_WRITING ? writer->start : writer->watermark;
	status->coverage.end = writer->watermark;
	status->late = REEL_MAX(status->late, reel_live_late(writer->live));
	status->dropped += reel_live_damaged(writer->live) - writer->damaged;
	reel_status_unlock(writer->sink_context->status);
	writer->damaged = reel_live_damaged(writer->live);
}

struct reel_error *reel_rotating_writer_write(struct reel_rotating_writer *writer, struct reel_chunks *chunks,
					      uint64_t watermark)
{
	REEL_EACH(chunk, chunks)
		REEL_TRY(reel_live_add(writer->live, *chunk));
	reel_chunks_clear(chunks);
	try_to_resume(writer, false);
	put_back_if_removed(writer);
	REEL_TRY(pass_until(writer, watermark, true));
	writer->watermark = REEL_MAX(writer->watermark, watermark);
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	if (writer->state == WRITER_WRITING &&
	    (writer->is_stream || writer->fd < 0 || now - writer->last_flush >= FLUSH_INTERVAL)) {
		writer->last_flush = now;
		fail(writer, reel_slicer_flush(writer->slicer, writer->watermark));
	}
	publish(writer);
	return NULL;
}

/** Any task may have exited while records were dropped, so end them all. The caller then restates the living ones. */
static void end_all_tasks(const struct reel_rotating_writer *writer, struct reel_buffer *out)
{
	struct reel_task task;
	for (size_t position = 0; reel_tasks_next(writer->tasks, &position, &task);) {
		struct reel_fork_record exit = { REEL_RECORD_EXIT, REEL_MISC_RESTATED, task.pid,	 task.pid,
						 task.tid,	   task.pid,	       writer->watermark };
		struct reel_origin origin = { .pid = task.pid, .tid = task.tid, .time = writer->watermark };
		if (!task.exited && task.tid)
			reel_fork_encode(&exit, writer->meta->events.items[0], &origin, out);
	}
}

struct reel_error *reel_rotating_writer_bridge(struct reel_rotating_writer *writer, uint64_t time,
					       struct reel_bytes state, const struct reel_coverage *drops,
					       struct reel_chunks *kept)
{
	// Drop the samples that came with the last chunks before the gap, as the task records of their time did not.
	REEL_TRY(pass_until(writer, time, false));
	writer->watermark = time;
	REEL_LOCAL(reel_buffer) records = { 0 };
	end_all_tasks(writer, &records);
	reel_buffer_add(&records, state.data, state.size);
	REEL_TRY(reel_buffer_check(&records));
	REEL_TRY(feed(writer, reel_buffer_bytes(&records), false));
	REEL_EACH(chunk, kept) {
		if (writer->state != WRITER_WRITING)
			break;
		writer->unsettled += (*chunk)->summary.samples;
		fail(writer, feed(writer, (struct reel_bytes){ (*chunk)->data, (*chunk)->summary.size }, true));
	}
	reel_chunks_clear(kept);
	REEL_EACH(loss, &drops->losses)
		REEL_TRY_ALLOC(reel_coverage_add_loss(&writer->drops, loss->cpu, loss->count));
	if (writer->state == WRITER_WRITING)
		fail(writer, write_drops(writer));
	return NULL;
}

/** No later file will tell of the samples that were dropped, so the unfinished one has to. */
static struct reel_error *store_last_drops(const struct reel_rotating_writer *writer)
{
	uint64_t lost = 0;
	REEL_EACH(loss, &writer->drops.losses)
		lost += loss->count;
	const char *path = writer->leftover.samples ? writer->sink_context->settings->output : writer->unfinished;
	if (!path)
		return NULL;
	REEL_AUTO(reel_input) input = NULL;
	REEL_TRY(reel_input_open(path, &(struct reel_input_options){ 0 }, &input));
	return reel_ending_store_loss(input, lost);
}

void reel_rotating_writer_cut(struct reel_rotating_writer *writer, struct reel_delivery *delivery)
{
	bool is_final = delivery->saved.kind == REEL_SAVED_FINAL;
	try_to_resume(writer, is_final);
	writer->cut = delivery;
	if (writer->state == WRITER_WRITING)
		fail(writer, reel_slicer_cut(writer->slicer, writer->watermark));
	if (writer->cut) {
		if (is_final)
			reel_error_free(store_last_drops(writer)); // The summary has the count too.
		const struct reel_error *cause = writer->last_error;
		delivery->error = reel_error_new(cause ? cause->code : REEL_ERR_SYSTEM, "%s is incomplete: %s",
						 writer->sink_context->settings->output,
						 cause ? cause->message : "it is not open");
		reel_delivery_send(REEL_TAKE(writer->cut));
	} else if (!is_final && writer->state == WRITER_WRITING) {
		fail(writer, reel_slicer_flush(writer->slicer, writer->watermark));
	}
}

struct reel_error *reel_rotating_writer_new(const struct reel_sink_context *sink_context, struct reel_bytes state,
					    uint64_t start, struct reel_rotating_writer **out)
{
	struct reel_rotating_writer *writer = *out = malloc(sizeof *writer);
	REEL_TRY_ALLOC(writer);
	*writer = (struct reel_rotating_writer){
		.sink_context = sink_context,
		.tasks = reel_tasks_new(REEL_TASKS_PRESENT),
		.live = reel_live_new(sink_context->meta),
		.fd = -1,
		.is_stream = sink_context->is_stream,
		.start = start,
		.watermark = start,
	};
	REEL_TRY_ALLOC(writer->tasks && writer->live);
	REEL_TRY(reel_meta_clone(sink_context->meta, &writer->meta));
	REEL_TRY(reel_restate_apply(writer->tasks, sink_context->meta, state));

	struct reel_slicer_options options = {
		.meta = writer->meta,
		.writer = reel_sink_context_writer_options(sink_context),
		.files = { .open = open_file, .close = close_file, .context = writer },
		.present = writer->tasks,
		.coverage = { .recorder = sink_context->recorder, .range.start = start },
		.max_size = sink_context->settings->switch_size,
		.keeps_empty = true,
		.finds_usage = !writer->is_stream && !sink_context->settings->no_buildid_cache,
	};
	options.writer.always_readable = true;
	if (writer->is_stream)
		options.writer.form = REEL_FORM_PIPE;
	REEL_TRY(reel_destination_check_size_limit(writer->meta, &options));
	REEL_TRY(reel_destination_try(sink_context->settings->output));
	REEL_TRY(reel_slicer_new(&options, &writer->slicer));
	return writer->is_stream ? reel_slicer_flush(writer->slicer, start) : NULL;
}

void reel_rotating_writer_free(struct reel_rotating_writer *writer)
{
	if (!writer)
		return;
	reel_slicer_free(writer->slicer);
	reel_auto_close(&writer->fd);
	reel_live_free(writer->live);
	reel_tasks_free(writer->tasks);
	reel_meta_free(writer->meta);
	reel_coverage_release(&writer->drops);
	reel_error_free(writer->last_error);
	free(writer->unfinished);
	free(writer);
}
