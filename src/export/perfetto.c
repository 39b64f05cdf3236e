/*
 * A Perfetto trace, streamed. Each event is a packet sequence of its own, with its own interned stacks. Samples are
 * PerfSample packets, spans are slices on tracks under their threads, and marks are instants on one track.
 */
#include "analysis/thread_groups.h"
#include "export/export.h"
#include "export/perfetto_sched.h"
#include "export/proto.h"
#include "format/features.h"

enum {
	PACKET_CLOCKS = 6,
	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_SYSTEM = 45,
	PACKET_DEFAULTS = 59,
	PACKET_TRACK = 60,
	PACKET_SAMPLE = 66,
};
enum { FLAG_STATE_CLEARED = 1, FLAG_NEEDS_STATE = 2 };
enum { CLOCKS_CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME = 2, CLOCK_ID_WALL = 1, CLOCK_ID_TRACE = 6 };
enum { SYSTEM_UTSNAME = 1, UTSNAME_SYSTEM = 1, UTSNAME_RELEASE = 3, UTSNAME_MACHINE = 4 };
enum { DEFAULTS_SAMPLES = 12, SAMPLES_TIMEBASE = 1, TIMEBASE_NAME = 10 };
enum { SAMPLE_CPU = 1, SAMPLE_PID, SAMPLE_TID, SAMPLE_STACK, SAMPLE_MODE, SAMPLE_TOTAL };
enum { MODE_KERNEL = 1, MODE_USER = 2 };
enum { INTERNED_NAME = 5, INTERNED_FRAME = 6, INTERNED_STACK = 7, INTERNED_PATH = 17, INTERNED_MAPPING = 19 };
enum { INTERNED_ID = 1, STRING_TEXT = 2, FRAME_NAME = 2, FRAME_MAPPING = 3, FRAME_OFFSET = 4 };
enum { MAPPING_PATH = 7, STACK_FRAME = 2 };
enum { TRACK_ID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT };
enum { PROCESS_PID = 1, PROCESS_NAME = 6, THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { EVENT_NOTE = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_NAME = 23 };
enum { TYPE_BEGIN = 1, TYPE_END, TYPE_INSTANT };
enum { NOTE_TEXT = 6, NOTE_NAME = 10 };

/** Sequence 1 is reserved for Perfetto's own service. */
enum { TRACK_SEQUENCE = 2, FIRST_EVENT_SEQUENCE = 3 };
/** The upper bits of a track's id say what it is of. */
#define MARK_TRACK UINT64_C(1)
#define PROCESS_TRACKS (UINT64_C(1) << 40)
#define THREAD_TRACKS (UINT64_C(2) << 40)
#define SPAN_TRACKS (UINT64_C(3) << 40)
/** The most tracks that are looked through for one that is free. */
enum { TRACKS_TRIED = 256 };

struct sequence {
	bool has_begun;
	struct reel_table stacks, functions; // Those that it has interned.
	struct reel_intern paths;
	struct reel_table totals; // Of the periods, by CPU.
};

/** Slices on one track must nest, and spans need not, so a thread can have several tracks for one event. */
struct span_track {
	uint64_t free_from;
	size_t next; // Of the same thread and event, plus one.
};

struct trace {
	const struct reel_export *job;
	struct reel_buffer out, text;
	struct reel_stacks stacks;
	struct reel_numbers path;
	struct reel_thread_groups groups;
	REEL_VEC(const char *) announced; // By thread, the name that the trace has for it.
	REEL_VEC(struct sequence) sequences;
	REEL_VEC(struct span_track) span_tracks;
	struct reel_table first_span_tracks; // By thread and event; plus one.
	struct reel_perfetto_sched *sched;   // Owned.
	uint64_t now;			     // The latest real time, which a sample without one gets too.
	bool has_mark_track;
};

static void trace_release(struct trace *trace)
{
	REEL_EACH(sequence, &trace->sequences) {
		reel_table_release(&sequence->stacks);
		reel_table_release(&sequence->functions);
		reel_intern_release(&sequence->paths);
		reel_table_release(&sequence->totals);
	}
	reel_vec_release(&trace->sequences);
	reel_buffer_release(&trace->out);
	reel_buffer_release(&trace->text);
	reel_stacks_release(&trace->stacks);
	reel_vec_release(&trace->path);
	reel_thread_groups_release(&trace->groups);
	reel_vec_release(&trace->announced);
	reel_vec_release(&trace->span_tracks);
	reel_table_release(&trace->first_span_tracks);
	reel_perfetto_sched_free(trace->sched);
}

/** A packet, and the one message in it. */
struct packet {
	size_t outer, inner;
};

static struct packet open_packet(struct reel_buffer *out, uint32_t sequence, uint64_t time, uint32_t message)
{
	struct packet packet = { .outer = reel_proto_open(out, REEL_PERFETTO_PACKET) };
	reel_proto_number(out, PACKET_SEQUENCE, sequence);
	if (time)
		reel_proto_number(out, PACKET_TIME, time);
	if (sequence != TRACK_SEQUENCE)
		reel_proto_number(out, PACKET_FLAGS,
				  message == PACKET_DEFAULTS ? FLAG_STATE_CLEARED : FLAG_NEEDS_STATE);
	packet.inner = reel_proto_open(out, message);
	return packet;
}

static void close_packet(struct reel_buffer *out, struct packet packet)
{
	reel_proto_close(out, packet.inner);
	reel_proto_close(out, packet.outer);
}

static void put_system(struct trace *trace)
{
	const struct reel_meta *meta = trace->job->query->recording->parts.items[0].input->meta;
	const char *release = reel_meta_string(meta, REEL_FEATURE_OSRELEASE),
		   *machine = reel_meta_string(meta, REEL_FEATURE_ARCH);
	struct packet packet = open_packet(&trace->out, TRACK_SEQUENCE, 0, PACKET_SYSTEM);
	size_t start = reel_proto_open(&trace->out, SYSTEM_UTSNAME);
	reel_proto_string(&trace->out, UTSNAME_SYSTEM, "Linux");
	if (release) // It decides how task states are read.
		reel_proto_string(&trace->out, UTSNAME_RELEASE, release);
	if (machine)
		reel_proto_string(&trace->out, UTSNAME_MACHINE, machine);
	reel_proto_close(&trace->out, start);
	close_packet(&trace->out, packet);
}

static void put_clocks(struct trace *trace, uint64_t time)
{
	int64_t offset;
	if (!reel_part_wall_offset(trace->job->query->recording->parts.items, &offset))
		return;
	const uint64_t clocks[][2] = { { CLOCK_ID_TRACE, time }, { CLOCK_ID_WALL, time + offset } };
	struct packet packet = open_packet(&trace->out, TRACK_SEQUENCE, 0, PACKET_CLOCKS);
	for (size_t i = 0; i < REEL_COUNT(clocks); i++) {
		size_t start = reel_proto_open(&trace->out, CLOCKS_CLOCK);
		reel_proto_number(&trace->out, CLOCK_ID, clocks[i][0]);
		reel_proto_number(&trace->out, CLOCK_TIME, clocks[i][1]);
		reel_proto_close(&trace->out, start);
	}
	close_packet(&trace->out, packet);
}

static void put_named_track(struct reel_buffer *out, uint64_t id, uint64_t parent, const char *name)
{
	struct packet packet = open_packet(out, TRACK_SEQUENCE, 0, PACKET_TRACK);
	reel_proto_number(out, TRACK_ID, id);
	reel_proto_string(out, TRACK_NAME, name);
	if (parent)
		reel_proto_number(out, TRACK_PARENT, parent);
	close_packet(out, packet);
}

static bool is_task(const struct reel_grouped_thread *thread)
{
	return thread->tid && thread->tid <= INT32_MAX && thread->pid <= INT32_MAX;
}

static void put_thread(struct trace *trace, const struct reel_grouped_thread *thread, size_t number)
{
	struct reel_buffer *out = &trace->out;
	if (!is_task(thread)) {
		put_named_track(out, THREAD_TRACKS + number, 0, thread->comm);
		return;
	}
	struct packet packet = open_packet(out, TRACK_SEQUENCE, 0, PACKET_TRACK);
	reel_proto_number(out, TRACK_ID, PROCESS_TRACKS + thread->pid);
	size_t start = reel_proto_open(out, TRACK_PROCESS);
	reel_proto_number(out, PROCESS_PID, thread->pid);
	reel_proto_string(out, PROCESS_NAME, reel_thread_groups_process_name(&trace->groups, thread->task));
	reel_proto_close(out, start);
	close_packet(out, packet);

	packet = open_packet(out, TRACK_SEQUENCE, 0, PACKET_TRACK);
	reel_proto_number(out, TRACK_ID, THREAD_TRACKS + number);
	start = reel_proto_open(out, TRACK_THREAD);
	reel_proto_number(out, THREAD_PID, thread->pid);
	reel_proto_number(out, THREAD_TID, thread->tid);
	reel_proto_string(out, THREAD_NAME, thread->comm);
	reel_proto_close(out, start);
	close_packet(out, packet);
}

/** False the second time that it is asked about a key, and when memory runs out. */
static bool is_new(struct trace *trace, struct reel_table *seen, uint64_t key)
{
	if (reel_table_find(seen, key))
		return false;
	trace->out.failed |= !reel_table_put(seen, key);
	return true;
}

static void intern_string(struct reel_buffer *out, uint32_t field, uint64_t id, const char *text)
{
	size_t start = reel_proto_open(out, field);
	reel_proto_number(out, INTERNED_ID, id);
	reel_proto_string(out, STRING_TEXT, text);
	reel_proto_close(out, start);
}

static uint32_t intern_mapping(struct trace *trace, struct sequence *sequence, const char *path)
{
	size_t known = sequence->paths.strings.count;
	uint32_t id = reel_intern_add(&sequence->paths, path, strlen(path)) + 1;
	trace->out.failed |= !id;
	if (id > known) {
		intern_string(&trace->out, INTERNED_PATH, id, path + (path[0] == '/')); // The reader adds the slash.
		size_t start = reel_proto_open(&trace->out, INTERNED_MAPPING);
		reel_proto_number(&trace->out, INTERNED_ID, id);
		reel_proto_number(&trace->out, MAPPING_PATH, id);
		reel_proto_close(&trace->out, start);
	}
	return id;
}

static void intern_function(struct trace *trace, struct sequence *sequence, uint32_t number)
{
	const struct reel_function *function = trace->stacks.functions.items[number];
	uint32_t mapping = intern_mapping(trace, sequence, function->dso->path);
	trace->text.size = 0;
	reel_export_function(&trace->text, function);
	intern_string(&trace->out, INTERNED_NAME, number + 1, reel_buffer_string(&trace->text));
	size_t start = reel_proto_open(&trace->out, INTERNED_FRAME);
	reel_proto_number(&trace->out, INTERNED_ID, number + 1);
	reel_proto_number(&trace->out, FRAME_NAME, number + 1);
	reel_proto_number(&trace->out, FRAME_MAPPING, mapping);
	// The schema demands an offset with a mapping. A frame here is a whole function, and has none of its own.
	reel_proto_number(&trace->out, FRAME_OFFSET, 0);
	reel_proto_close(&trace->out, start);
}

static void intern_stack(struct trace *trace, struct sequence *sequence, uint32_t sequence_id, uint32_t stack)
{
	struct reel_buffer *out = &trace->out;
	const struct reel_code_location *places = trace->stacks.places.items;
	out->failed |= !reel_stacks_path(&trace->stacks, stack, &trace->path);
	struct packet packet = open_packet(out, sequence_id, 0, PACKET_INTERNED);
	REEL_EACH(place, &trace->path)
		if (is_new(trace, &sequence->functions, places[*place].function))
			intern_function(trace, sequence, places[*place].function);
	size_t start = reel_proto_open(out, INTERNED_STACK);
	reel_proto_number(out, INTERNED_ID, stack);
	for (size_t i = trace->path.count; i--;)
		reel_proto_number(out, STACK_FRAME, places[trace->path.items[i]].function + 1);
	reel_proto_close(out, start);
	close_packet(out, packet);
}

static void begin_sequence(struct reel_buffer *out, uint32_t id, const char *name)
{
	struct packet packet = open_packet(out, id, 0, PACKET_DEFAULTS);
	size_t samples = reel_proto_open(out, DEFAULTS_SAMPLES), timebase = reel_proto_open(out, SAMPLES_TIMEBASE);
	reel_proto_string(out, TIMEBASE_NAME, name);
	reel_proto_close(out, timebase);
	reel_proto_close(out, samples);
	close_packet(out, packet);
}

static struct reel_error *put_sample(struct trace *trace, const struct reel_row *row, uint64_t time)
{
	struct reel_buffer *out = &trace->out;
	struct sequence *sequence = &trace->sequences.items[row->event->kind];
	uint32_t id = FIRST_EVENT_SEQUENCE + row->event->kind, cpu = row->cpu < REEL_MAX_CPUS ? row->cpu : 0;
	if (!sequence->has_begun)
		begin_sequence(out, id, row->event->name);
	sequence->has_begun = true;
	if (row->stack != REEL_STACK_ROOT && is_new(trace, &sequence->stacks, row->stack))
		intern_stack(trace, sequence, id, row->stack);
	union reel_value *total = reel_table_put(&sequence->totals, cpu);
	REEL_TRY_ALLOC(total);
	total->number += row->period;
	bool in_kernel = (reel_record_misc(row->record) & REEL_MISC_CPUMODE) == PERF_RECORD_MISC_KERNEL;
	struct packet packet = open_packet(out, id, time, PACKET_SAMPLE);
	reel_proto_number(out, SAMPLE_CPU, cpu);
	reel_proto_number(out, SAMPLE_PID, row->pid == REEL_NO_ID ? 0 : row->pid);
	reel_proto_number(out, SAMPLE_TID, row->tid == REEL_NO_ID ? 0 : row->tid);
	if (row->stack != REEL_STACK_ROOT)
		reel_proto_number(out, SAMPLE_STACK, row->stack);
	reel_proto_number(out, SAMPLE_MODE, in_kernel ? MODE_KERNEL : MODE_USER);
	reel_proto_number(out, SAMPLE_TOTAL, total->number);
	close_packet(out, packet);
	return NULL;
}

/** Gives the id of a track that is free for the span, or 0 when memory runs out. */
static uint64_t take_span_track(struct trace *trace, const struct reel_row *row, size_t thread)
{
	union reel_value *first = reel_table_put(&trace->first_span_tracks, (uint64_t)thread << 32 | row->event->kind);
	if (!first)
		return 0;
	size_t number = first->number;
	for (int tried = 1; number && trace->span_tracks.items[number - 1].free_from > reel_row_from(row); tried++)
		number = tried < TRACKS_TRIED ? trace->span_tracks.items[number - 1].next : 0;
	if (!number) {
		if (!reel_vec_push(&trace->span_tracks, (struct span_track){ .next = first->number }))
			return 0;
		number = first->number = trace->span_tracks.count;
		put_named_track(&trace->out, SPAN_TRACKS + number, THREAD_TRACKS + thread, row->event->name);
	}
	trace->span_tracks.items[number - 1].free_from = row->span->until;
	return SPAN_TRACKS + number;
}

static struct packet open_event(struct reel_buffer *out, uint64_t time, uint64_t track, unsigned type)
{
	struct packet packet = open_packet(out, TRACK_SEQUENCE, REEL_MAX(time, 1U), PACKET_TRACK_EVENT);
	reel_proto_number(out, EVENT_TYPE, type);
	reel_proto_number(out, EVENT_TRACK, track);
	return packet;
}

/** Annotates the open event with what was built in trace->text, if anything, and empties that. */
static void put_note(struct trace *trace, const char *name)
{
	if (!trace->text.size)
		return;
	size_t start = reel_proto_open(&trace->out, EVENT_NOTE);
	reel_proto_string(&trace->out, NOTE_NAME, name);
	reel_proto_string(&trace->out, NOTE_TEXT, reel_buffer_string(&trace->text));
	reel_proto_close(&trace->out, start);
	trace->text.size = 0;
}

static struct reel_error *put_span(struct trace *trace, struct reel_row_batch *batch, const struct reel_row *row,
				   size_t thread)
{
	struct reel_row waker;
	REEL_TRY(reel_row_batch_waker(batch, row, &waker));
	uint64_t track = take_span_track(trace, row, thread);
	REEL_TRY_ALLOC(track);
	struct packet packet = open_event(&trace->out, reel_row_from(row), track, TYPE_BEGIN);
	if (row->span->label.size && reel_span_flavor(row->event) != REEL_SPAN_GENERAL)
		reel_proto_text(&trace->out, EVENT_NAME, (const char *)row->span->label.data, row->span->label.size);
	else
		reel_proto_string(&trace->out, EVENT_NAME, reel_span_name(row->event));
	trace->text.size = 0;
	reel_export_detail(&trace->text, row);
	put_note(trace, "detail");
	reel_buffer_text(&trace->text,
			 row->period < row->span->end - row->span->start || !reel_span_is_complete(row->span) ?
				 "only a part is shown" :
				 "");
	put_note(trace, "cut");
	reel_export_stack(&trace->text, &trace->stacks, row->stack, &trace->path);
	put_note(trace, "stack");
	if (waker.tid != REEL_NO_ID)
		reel_buffer_printf(&trace->text, "%s (%u)", waker.comm, waker.tid);
	else
		reel_buffer_text(&trace->text, reel_span_interrupt_name(row->span));
	put_note(trace, "waker");
	reel_export_stack(&trace->text, &trace->stacks, waker.stack, &trace->path);
	put_note(trace, "waker_stack");
	close_packet(&trace->out, packet);
	close_packet(&trace->out, open_event(&trace->out, row->span->until, track, TYPE_END));
	return NULL;
}

static void put_mark(struct trace *trace, const struct reel_row *row, uint64_t time)
{
	if (!trace->has_mark_track)
		put_named_track(&trace->out, MARK_TRACK, 0, "Marks and triggers");
	trace->has_mark_track = true;
	trace->text.size = 0;
	reel_export_detail(&trace->text, row);
	struct packet packet = open_event(&trace->out, time, MARK_TRACK, TYPE_INSTANT);
	reel_proto_string(&trace->out, EVENT_NAME, reel_buffer_string(&trace->text));
	close_packet(&trace->out, packet);
}

static struct reel_error *put_work(struct trace *trace, struct reel_row_batch *batch, const struct reel_row *row)
{
	const struct reel_grouped_thread *thread =
		reel_thread_groups_find(&trace->groups, trace->job->query->recording, row);
	REEL_TRY_ALLOC(thread && reel_vec_resize(&trace->announced, trace->groups.threads.count));
	size_t number = thread->number;
	if (trace->announced.items[number] != row->comm)
		put_thread(trace, thread, number);
	trace->announced.items[number] = row->comm;
	return row->span ? put_span(trace, batch, row, number) : put_sample(trace, row, REEL_MAX(trace->now, 1U));
}

static struct reel_error *put_rows(void *context, struct reel_row_batch *batch)
{
	struct trace *trace = context;
	REEL_EACH(row, &batch->rows) {
		if (reel_time_is_real(row->record->key.time)) {
			if (!trace->now)
				put_clocks(trace, row->record->key.time);
			trace->now = row->record->key.time;
		}
		REEL_TRY(reel_perfetto_sched_add(trace->sched, row));
		if (row->role == REEL_ROW_FACT)
			put_mark(trace, row, trace->now);
		else if (row->role == REEL_ROW_SAMPLE)
			REEL_TRY(put_work(trace, batch, row));
		REEL_TRY(reel_export_drain(trace->job, &trace->out));
	}
	return reel_buffer_check(&trace->text);
}

struct reel_error *reel_export_perfetto(const struct reel_export *job)
{
	REEL_LOCAL(trace) trace = { .job = job };
	REEL_TRY(reel_perfetto_sched_new(job, &trace.out, &trace.sched));
	REEL_TRY_ALLOC(reel_vec_resize(&trace.sequences, job->query->recording->kinds.count));
	put_system(&trace);
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = job->query,
							   .symbols = job->symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_FACT | REEL_ROW_RECORD,
							   .phase = "exporting",
							   .stacks = &trace.stacks,
							   .take = put_rows,
							   .context = &trace }));
	REEL_TRY(reel_perfetto_sched_finish(trace.sched));
	return reel_export_flush(job, &trace.out);
}
