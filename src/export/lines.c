/* CSV and JSON lines: one self-contained row for each sample, span, mark and trigger, formatted on all threads. */
#include "base/escape.h"
#include "base/units.h"
#include "export/export.h"

/** A thread forgets the stacks that it has formatted when they take more than this. */
#define MOST_REMEMBERED REEL_MIB(32)

enum column {
	HOST,
	WALL,
	WALL_NS,
	TIME_NS,
	EVENT,
	PID,
	TID,
	CPU,
	COMM,
	PERIOD,
	DSO,
	FUNCTION,
	STACK,
	START_NS,
	DURATION_NS,
	COMPLETE,
	WAKER_TID,
	DETAIL,
	COLUMNS
};

static const char *const column_names[COLUMNS] = { "host",     "wall",	    "wall_ns", "time_ns",  "event",
						   "pid",      "tid",	    "cpu",     "comm",	   "period",
						   "dso",      "function",  "stack",   "start_ns", "duration_ns",
						   "complete", "waker_tid", "detail" };

/** Where the columns DSO, FUNCTION and STACK of one stack lie in `remembered`. */
struct piece {
	size_t start, size;
};

/** What each thread keeps. */
struct formatter {
	bool is_json;
	struct reel_buffer remembered, scratch;
	REEL_VEC(struct piece) pieces; // By stack.
	struct reel_numbers path;
	uint64_t second; // Whose date is in `date`; 0 for none.
	struct reel_label date;
};

struct input {
	const char *host;
	bool has_wall;
	int64_t wall_offset;
};

struct table {
	const struct reel_export *job;
	REEL_VEC(struct formatter) formatters;
	REEL_VEC(struct input) inputs;
};

static void table_release(struct table *table)
{
	REEL_EACH(formatter, &table->formatters) {
		reel_buffer_release(&formatter->remembered);
		reel_buffer_release(&formatter->scratch);
		reel_vec_release(&formatter->pieces);
		reel_vec_release(&formatter->path);
	}
	reel_vec_release(&table->formatters);
	reel_vec_release(&table->inputs);
}

static void begin_cell(const struct formatter *formatter, struct reel_buffer *out, enum column column)
{
	if (!formatter->is_json) {
		reel_buffer_add(out, ",", column != HOST);
		return;
	}
	reel_buffer_add(out, column == HOST ? "{\"" : ",\"", 2);
	reel_buffer_text(out, column_names[column]);
	reel_buffer_add(out, "\":", 2);
}

static void put_number(const struct formatter *formatter, struct reel_buffer *out, enum column column, uint64_t number)
{
	begin_cell(formatter, out, column);
	reel_buffer_decimal(out, number, 0, ' ');
}

static void put_id(const struct formatter *formatter, struct reel_buffer *out, enum column column, uint32_t id)
{
	begin_cell(formatter, out, column);
	if (id > INT32_MAX)
		reel_buffer_text(out, "-1");
	else
		reel_buffer_decimal(out, id, 0, ' ');
}

/** A spreadsheet runs a cell that starts like a formula, and in many countries it also splits cells at semicolons. */
static void quote_for_csv(struct reel_buffer *out, struct reel_bytes text)
{
	uint8_t *start = reel_buffer_room(out, 3 * text.size + 2), *at = start;
	if (!start)
		return;
	*at++ = '"';
	bool may_start_cell = true;
	for (size_t i = 0; i < text.size; i++) {
		uint8_t byte = text.data[i];
		if (may_start_cell && (byte == '=' || byte == '+' || byte == '-' || byte == '@'))
			*at++ = '\'';
		if (byte == '"')
			*at++ = '"';
		*at++ = byte;
		may_start_cell = byte == ';' || (may_start_cell && (byte == ' ' || byte == '"'));
	}
	*at++ = '"';
	out->size += at - start;
}

/** Quotes the escaped text that was built in `scratch`, and empties that. */
static void quote_built(struct formatter *formatter, struct reel_buffer *out)
{
	if (formatter->scratch.failed)
		out->failed = true;
	else if (formatter->is_json)
		reel_escape_json(out, reel_buffer_string(&formatter->scratch), formatter->scratch.size);
	else
		quote_for_csv(out, reel_buffer_bytes(&formatter->scratch));
	formatter->scratch.size = 0;
}

static void put_built(struct formatter *formatter, struct reel_buffer *out, enum column column)
{
	begin_cell(formatter, out, column);
	quote_built(formatter, out);
}

static void put_text(struct formatter *formatter, struct reel_buffer *out, enum column column, const char *text)
{
	reel_escape_name(&formatter->scratch, text);
	put_built(formatter, out, column);
}

static void put_wall(struct formatter *formatter, struct reel_buffer *out, uint64_t wall)
{
	enum { FRACTION_DIGITS = 9 };
	begin_cell(formatter, out, WALL);
	reel_buffer_char(out, '"');
	if (wall) {
		if (!formatter->second || wall / REEL_SECONDS(1) != formatter->second) {
			formatter->second = wall / REEL_SECONDS(1);
			formatter->date = reel_format_wall(wall);
		}
		reel_buffer_add(out, formatter->date.text, strcspn(formatter->date.text, ".") + 1);
		reel_buffer_decimal(out, wall % REEL_SECONDS(1), FRACTION_DIGITS, '0');
		reel_buffer_char(out, 'Z');
	}
	reel_buffer_char(out, '"');
	put_number(formatter, out, WALL_NS, wall);
}

static void format_stack(struct formatter *formatter, const struct reel_stacks *stacks, uint32_t stack)
{
	struct reel_buffer *out = &formatter->remembered;
	const struct reel_function *function =
		stack == REEL_STACK_ROOT ? NULL : reel_location_function(stacks, stacks->nodes.items[stack].place);
	put_text(formatter, out, DSO, function ? function->dso->name : "");
	put_text(formatter, out, FUNCTION, function ? function->name : "");
	reel_export_stack(&formatter->scratch, stacks, stack, &formatter->path);
	if (!formatter->is_json) {
		put_built(formatter, out, STACK);
		return;
	}
	begin_cell(formatter, out, STACK);
	reel_buffer_char(out, '[');
	for (const char *frame = reel_buffer_string(&formatter->scratch); *frame;) {
		size_t length = strcspn(frame, ";");
		reel_escape_json(out, frame, length);
		frame += length;
		if (*frame) {
			reel_buffer_char(out, ',');
			frame++;
		}
	}
	reel_buffer_char(out, ']');
	formatter->scratch.size = 0;
}

static bool put_stack(struct formatter *formatter, struct reel_row_batch *batch, uint32_t stack)
{
	if (formatter->remembered.size > MOST_REMEMBERED)
		formatter->remembered.size = formatter->pieces.count = 0;
	if (stack >= formatter->pieces.count && !reel_vec_resize(&formatter->pieces, (size_t)stack + 1))
		return false;
	struct piece *piece = &formatter->pieces.items[stack];
	if (!piece->size) {
		piece->start = formatter->remembered.size;
		format_stack(formatter, batch->stacks, stack);
		piece->size = formatter->remembered.size - piece->start;
	}
	if (!formatter->remembered.failed)
		reel_buffer_add(&batch->text, formatter->remembered.data + piece->start, piece->size);
	return !formatter->remembered.failed;
}

static void put_details(struct formatter *formatter, struct reel_buffer *out, const struct reel_row *row)
{
	const struct reel_span *span = row->span;
	put_number(formatter, out, START_NS, span ? span->start : 0);
	put_number(formatter, out, DURATION_NS, span ? reel_sub_saturating(span->end, span->start) : 0);
	put_number(formatter, out, COMPLETE, span && reel_span_is_complete(span));
	put_id(formatter, out, WAKER_TID, span && row->role == REEL_ROW_SAMPLE ? span->peer_tid : REEL_NO_ID);
	reel_export_detail(&formatter->scratch, row);
	put_built(formatter, out, DETAIL);
	if (formatter->is_json) {
		reel_export_fields(&(struct reel_json){ .out = out, .needs_comma = true }, "fields", row);
		reel_buffer_char(out, '}');
	}
	reel_buffer_char(out, '\n');
}

static struct reel_error *format_rows(void *context, struct reel_row_batch *batch)
{
	struct table *table = context;
	// A copy, as the threads' formatters share cache lines.
	struct formatter formatter = table->formatters.items[batch->thread];
	struct reel_buffer *out = &batch->text;
	REEL_EACH(row, &batch->rows) {
		const struct input *input = &table->inputs.items[row->event->input];
		uint64_t time = reel_time_is_real(row->record->key.time) ? row->record->key.time : 0;
		put_text(&formatter, out, HOST, input->host);
		put_wall(&formatter, out, time && input->has_wall ? time + input->wall_offset : 0);
		put_number(&formatter, out, TIME_NS, time);
		put_text(&formatter, out, EVENT, row->event->name);
		put_id(&formatter, out, PID, row->pid);
		put_id(&formatter, out, TID, row->tid);
		put_id(&formatter, out, CPU, row->cpu);
		put_text(&formatter, out, COMM, row->comm);
		put_number(&formatter, out, PERIOD, row->period);
		out->failed |= !put_stack(&formatter, batch, row->stack);
		put_details(&formatter, out, row);
	}
	table->formatters.items[batch->thread] = formatter;
	return reel_buffer_check(&formatter.scratch);
}

static struct reel_error *write_rows(void *context, struct reel_row_batch *batch)
{
	const struct table *table = context;
	return reel_export_flush(table->job, &batch->text);
}

static struct reel_error *export_rows(const struct reel_export *job, bool is_json)
{
	const struct reel_recording *recording = job->query->recording;
	REEL_LOCAL(table) table = { .job = job };
	for (unsigned thread = 0; thread < recording->threads; thread++)
		REEL_TRY_ALLOC(reel_vec_push(&table.formatters, (struct formatter){ .is_json = is_json }));
	REEL_EACH(part, &recording->parts) {
		struct input input = { .host = reel_export_host(job, part) };
		input.has_wall = reel_part_wall_offset(part, &input.wall_offset);
		REEL_TRY_ALLOC(reel_vec_push(&table.inputs, input));
		if (!input.has_wall)
			reel_note(
				recording->observer,
				"%s has no wall-clock reference, so those columns are empty; perf record writes one with -k mono",
				part->input->path);
	}
	return reel_rows_read(&(struct reel_row_reader){ .query = job->query,
							 .symbols = job->symbols,
							 .roles = REEL_ROW_SAMPLE | REEL_ROW_WAKER | REEL_ROW_FACT,
							 .phase = "exporting",
							 .prepare = format_rows,
							 .take = write_rows,
							 .context = &table });
}

struct reel_error *reel_export_csv(const struct reel_export *job)
{
	REEL_LOCAL(reel_buffer) heading = { 0 };
	for (int column = 0; column < COLUMNS; column++)
		reel_buffer_printf(&heading, "%s%c", column_names[column], column + 1 < COLUMNS ? ',' : '\n');
	REEL_TRY(reel_export_flush(job, &heading));
	return export_rows(job, false);
}

struct reel_error *reel_export_jsonl(const struct reel_export *job)
{
	return export_rows(job, true);
}
