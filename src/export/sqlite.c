/* An SQLite database. Values only ever reach it as bound parameters. */
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#include "base/escape.h"
#include "export/causes.h"
#include "export/export.h"
#include "format/facts.h"
#include "format/features.h"
#include "os/io.h"

static const char schema[] =
	"PRAGMA journal_mode = OFF;\n"
	"PRAGMA synchronous = OFF;\n"
	"PRAGMA user_version = 1;\n"
	"BEGIN;\n"
	"CREATE TABLE inputs (id INTEGER PRIMARY KEY, path TEXT, host TEXT, kernel TEXT, wall_offset_ns INTEGER,\n"
	"  lost INTEGER);\n"
	"CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT, unit TEXT);\n"
	"CREATE TABLE tasks (id INTEGER PRIMARY KEY, input INTEGER REFERENCES inputs, pid INTEGER, tid INTEGER,\n"
	"  comm TEXT);\n"
	"CREATE TABLE functions (id INTEGER PRIMARY KEY, name TEXT, dso TEXT, path TEXT, kernel INTEGER);\n"
	"CREATE TABLE stacks (id INTEGER PRIMARY KEY, caller INTEGER REFERENCES stacks,\n"
	"  function INTEGER REFERENCES functions, file TEXT, line INTEGER, inlined INTEGER);\n"
	"CREATE TABLE samples (time_ns INTEGER, event INTEGER REFERENCES events, task INTEGER REFERENCES tasks,\n"
	"  cpu INTEGER, period INTEGER, stack INTEGER REFERENCES stacks, fields TEXT);\n"
	"CREATE TABLE spans (start_ns INTEGER, event INTEGER REFERENCES events, task INTEGER REFERENCES tasks,\n"
	"  cpu INTEGER, period INTEGER, stack INTEGER REFERENCES stacks, end_ns INTEGER, duration_ns INTEGER,\n"
	"  complete INTEGER, detail TEXT, waker INTEGER REFERENCES tasks, waker_stack INTEGER REFERENCES stacks);\n"
	"CREATE TABLE marks (time_ns INTEGER, input INTEGER REFERENCES inputs, kind TEXT, text TEXT, value TEXT,\n"
	"  detail TEXT, pid INTEGER, tid INTEGER);\n"
	"CREATE TABLE cases (id INTEGER PRIMARY KEY, path TEXT, span TEXT, pid INTEGER, tid INTEGER, comm TEXT,\n"
	"  start_ns INTEGER, duration_ns INTEGER, open INTEGER, summary TEXT);\n"
	"CREATE TABLE causes (case_id INTEGER REFERENCES cases, rank INTEGER, kind TEXT, pid INTEGER, tid INTEGER,\n"
	"  comm TEXT, function TEXT, stack TEXT, object TEXT, ns INTEGER);\n"
	"CREATE VIEW frames (stack, depth, function) AS\n"
	"  WITH RECURSIVE up (stack, depth, function, caller) AS (\n"
	"    SELECT id, 0, function, caller FROM stacks UNION ALL\n"
	"    SELECT up.stack, depth + 1, s.function, s.caller FROM up JOIN stacks s ON s.id = up.caller)\n"
	"  SELECT stack, depth, function FROM up;\n"
	"CREATE VIEW folded (stack, text) AS\n"
	"  WITH RECURSIVE up (stack, text, caller) AS (\n"
	"    SELECT s.id, name, caller FROM stacks s JOIN functions f ON f.id = s.function UNION ALL\n"
	"    SELECT up.stack, name || ';' || text, s.caller FROM up JOIN stacks s ON s.id = up.caller\n"
	"      JOIN functions f ON f.id = s.function)\n"
	"  SELECT stack, text FROM up WHERE caller IS NULL;\n";

enum table { INPUTS, EVENTS, TASKS, FUNCTIONS, STACKS, SAMPLES, SPANS, MARKS, CASES, CAUSES, TABLES };

static const char *const insertions[TABLES] = {
	[INPUTS] = "INSERT INTO inputs VALUES (?, ?, ?, ?, ?, ?)",
	[EVENTS] = "INSERT INTO events VALUES (?, ?, ?)",
	[TASKS] = "INSERT INTO tasks VALUES (?, ?, ?, ?, ?)",
	[FUNCTIONS] = "INSERT INTO functions VALUES (?, ?, ?, ?, ?)",
	[STACKS] = "INSERT INTO stacks VALUES (?, ?, ?, ?, ?, ?)",
	[SAMPLES] = "INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?, ?)",
	[SPANS] = "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[MARKS] = "INSERT INTO marks VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
	[CASES] = "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
	[CAUSES] = "INSERT INTO causes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
};

struct task_key {
	const char *comm;
	uint64_t input;
	uint32_t pid, tid;
};

struct database {
	const struct reel_export *job;
	int fd;		 // Owned; of the scratch file that SQLite writes.
	sqlite3 *handle; // Owned.
	sqlite3_stmt *statements[TABLES];
	sqlite3_stmt *current; // Borrowed; the row being filled,
	int column;	       // and its last bound column.
	struct reel_stacks stacks;
	struct reel_intern tasks;
	struct reel_buffer text;
};

static void database_release(struct database *database)
{
	for (int table = 0; table < TABLES; table++)
		sqlite3_finalize(database->statements[table]);
	sqlite3_close(database->handle);
	reel_auto_close(&database->fd);
	reel_stacks_release(&database->stacks);
	reel_intern_release(&database->tasks);
	reel_buffer_release(&database->text);
}

static struct reel_error *sqlite_error(const struct database *database)
{
	return reel_error_new(REEL_ERR_SYSTEM,
			      "cannot build the database: %s; it is built in $TMPDIR, or else /var/tmp",
			      sqlite3_errmsg(database->handle));
}

static void begin_row(struct database *database, enum table table)
{
	database->current = database->statements[table];
	database->column = 0;
}

/** SQLite's integers are signed, so the few numbers above their range become floating point. */
static void put_number(struct database *database, uint64_t number)
{
	if (number > INT64_MAX)
		sqlite3_bind_double(database->current, ++database->column, (double)number);
	else
		sqlite3_bind_int64(database->current, ++database->column, (int64_t)number);
}

static void put_null(struct database *database)
{
	sqlite3_bind_null(database->current, ++database->column);
}

static void put_unless(struct database *database, uint64_t number, uint64_t absent)
{
	if (number == absent)
		put_null(database);
	else
		put_number(database, number);
}

/** Puts what was built in database->text, and empties that. */
static void put_built(struct database *database)
{
	const char *text = reel_buffer_string(&database->text);
	database->text.failed |= sqlite3_bind_text(database->current, ++database->column, text, -1, SQLITE_TRANSIENT) !=
				 SQLITE_OK; // NOLINT(performance-no-int-to-ptr)
	database->text.size = 0;
}

/** Escaped, since the sqlite3 shell prints what it finds. */
static void put_text(struct database *database, const char *text)
{
	if (!text) {
		put_null(database);
		return;
	}
	reel_escape_name(&database->text, text);
	put_built(database);
}

static struct reel_error *end_row(struct database *database)
{
	if (sqlite3_step(database->current) != SQLITE_DONE)
		return sqlite_error(database);
	sqlite3_reset(database->current);
	return reel_buffer_check(&database->text);
}

static struct reel_error *find_task(struct database *database, uint32_t input, const struct reel_row *row, uint32_t *id)
{
	struct task_key key;
	memset(&key, 0, sizeof key);
	key.comm = row->comm;
	key.input = input;
	key.pid = row->pid;
	key.tid = row->tid;
	size_t known = database->tasks.strings.count;
	*id = reel_intern_add(&database->tasks, &key, sizeof key) + 1;
	REEL_TRY_ALLOC(*id);
	if (*id <= known)
		return NULL;
	begin_row(database, TASKS);
	put_number(database, *id);
	put_number(database, input + 1);
	put_unless(database, row->pid, REEL_NO_ID);
	put_unless(database, row->tid, REEL_NO_ID);
	put_text(database, row->comm);
	return end_row(database);
}

/** The columns that samples and spans share. */
static struct reel_error *begin_sample(struct database *database, enum table table, const struct reel_row *row,
				       uint64_t time)
{
	uint32_t task;
	REEL_TRY(find_task(database, row->event->input, row, &task));
	begin_row(database, table);
	put_unless(database, reel_time_is_real(time) ? time : 0, 0);
	put_number(database, row->event->kind + 1);
	put_number(database, task);
	put_unless(database, row->cpu, REEL_NO_ID);
	put_number(database, row->period);
	put_unless(database, row->stack, REEL_STACK_ROOT);
	return NULL;
}

static struct reel_error *add_sample(struct database *database, const struct reel_row *row)
{
	REEL_TRY(begin_sample(database, SAMPLES, row, row->record->key.time));
	if (reel_export_fields(&(struct reel_json){ .out = &database->text }, NULL, row))
		put_built(database);
	else
		put_null(database);
	return end_row(database);
}

static struct reel_error *add_span(struct database *database, struct reel_row_batch *batch, const struct reel_row *row)
{
	struct reel_row waker;
	uint32_t waker_task = 0;
	REEL_TRY(reel_row_batch_waker(batch, row, &waker));
	if (waker.tid != REEL_NO_ID)
		REEL_TRY(find_task(database, row->event->input, &waker, &waker_task));
	REEL_TRY(begin_sample(database, SPANS, row, row->span->start));
	put_number(database, row->span->end);
	put_number(database, reel_sub_saturating(row->span->end, row->span->start));
	put_number(database, reel_span_is_complete(row->span));
	reel_export_detail(&database->text, row);
	put_built(database);
	put_unless(database, waker_task, 0);
	put_unless(database, waker.stack, REEL_STACK_ROOT);
	return end_row(database);
}

static struct reel_error *add_mark(struct database *database, const struct reel_row *row)
{
	struct reel_fact fact;
	if (!reel_fact_decode(row->record, &fact))
		return NULL;
	begin_row(database, MARKS);
	put_number(database, fact.time);
	put_number(database, row->event->input + 1);
	put_text(database, reel_fact_kind_name(fact.kind));
	put_text(database, fact.text);
	put_text(database, reel_fact_value(&fact).text);
	put_text(database, fact.detail);
	put_unless(database, fact.pid, REEL_NO_ID);
	put_unless(database, fact.tid, REEL_NO_ID);
	return end_row(database);
}

static struct reel_error *add_rows(void *context, struct reel_row_batch *batch)
{
	struct database *database = context;
	REEL_EACH(row, &batch->rows) {
		if (row->role == REEL_ROW_FACT)
			REEL_TRY(add_mark(database, row));
		else
			REEL_TRY(row->span ? add_span(database, batch, row) : add_sample(database, row));
	}
	return NULL;
}

static struct reel_error *add_stacks(struct database *database)
{
	const struct reel_stacks *stacks = &database->stacks;
	for (size_t i = 0; i < stacks->functions.count; i++) {
		const struct reel_function *function = stacks->functions.items[i];
		begin_row(database, FUNCTIONS);
		put_number(database, i + 1);
		put_text(database, function->name);
		put_text(database, function->dso->name);
		put_text(database, function->dso->path);
		put_number(database, function->is_kernel);
		REEL_TRY(end_row(database));
	}
	for (size_t stack = 1; stack < stacks->nodes.count; stack++) {
		const struct reel_code_location *place = &stacks->places.items[stacks->nodes.items[stack].place];
		begin_row(database, STACKS);
		put_number(database, stack);
		put_unless(database, stacks->nodes.items[stack].parent, REEL_STACK_ROOT);
		put_number(database, place->function + 1);
		put_text(database, place->file);
		put_unless(database, place->line, 0);
		put_number(database, place->is_inlined);
		REEL_TRY(end_row(database));
	}
	return NULL;
}

static struct reel_error *add_description(struct database *database)
{
	const struct reel_recording *recording = database->job->query->recording;
	REEL_EACH(part, &recording->parts) {
		int64_t offset;
		begin_row(database, INPUTS);
		put_number(database, part - recording->parts.items + 1);
		put_text(database, part->input->path);
		put_text(database, reel_export_host(database->job, part));
		put_text(database, reel_meta_string(part->input->meta, REEL_FEATURE_OSRELEASE));
		if (reel_part_wall_offset(part, &offset))
			sqlite3_bind_int64(database->current, ++database->column, offset);
		else
			put_null(database);
		put_number(database, reel_totals_lost(&part->totals));
		REEL_TRY(end_row(database));
	}
	REEL_EACH(kind, &recording->kinds) {
		begin_row(database, EVENTS);
		put_number(database, (*kind)->kind + 1);
		put_text(database, (*kind)->name);
		put_text(database, reel_event_is_timed(*kind) ? "ns" : "count");
		REEL_TRY(end_row(database));
	}
	return NULL;
}

static void put_party(struct database *database, const struct reel_party *party)
{
	put_unless(database, party->pid, REEL_NO_ID);
	put_unless(database, party->tid, REEL_NO_ID);
	put_text(database, party->comm);
}

static struct reel_error *add_case(struct database *database, const struct reel_explained_case *item, size_t id)
{
	begin_row(database, CASES);
	put_number(database, id);
	put_text(database, item->file);
	put_text(database, item->span);
	put_party(database, &item->party);
	put_number(database, item->start);
	put_number(database, item->duration);
	put_number(database, item->open_end);
	put_text(database, item->summary);
	REEL_TRY(end_row(database));
	REEL_EACH(cause, &item->causes) {
		begin_row(database, CAUSES);
		put_number(database, id);
		put_number(database, cause - item->causes.items + 1);
		put_text(database, reel_cause_kind_name(cause->kind));
		put_party(database, &cause->party);
		put_text(database, reel_cause_function(cause));
		for (size_t i = cause->party.stack.count; i--;) {
			const char *name = cause->party.stack.frames[i].name;
			reel_escape_name(&database->text, name);
			reel_buffer_text(&database->text, i ? ";" : "");
		}
		put_built(database);
		put_text(database, *cause->object ? cause->object : NULL);
		put_number(database, cause->ns);
		REEL_TRY(end_row(database));
	}
	return NULL;
}

/** SQLite wants a file with a name, and the output may have none. The name goes at once, so nothing is left behind. */
static struct reel_error *open_database(struct database *database)
{
	REEL_AUTO_FREE char *name = NULL;
	REEL_TRY(reel_io_temporary_named(&database->fd, &name));
	bool ok = sqlite3_open_v2(name, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) ==
			  SQLITE_OK &&
		  sqlite3_exec(database->handle, schema, NULL, NULL, NULL) == SQLITE_OK;
	unlink(name);
	for (int table = 0; ok && table < TABLES; table++)
		ok = sqlite3_prepare_v2(database->handle, insertions[table], -1, &database->statements[table], NULL) ==
		     SQLITE_OK;
	return ok ? NULL : sqlite_error(database);
}

static struct reel_error *copy_out(struct database *database)
{
	off_t size = lseek(database->fd, 0, SEEK_END);
	if (size < 0)
		return reel_error_system(errno, "cannot read the scratch database");
	for (uint64_t at = 0; at < (uint64_t)size;) {
		size_t step = REEL_MIN(REEL_MIB(1), size - at);
		uint8_t *room = reel_buffer_room(&database->text, step);
		REEL_TRY_ALLOC(room);
		REEL_TRY(reel_io_read_at(database->fd, "the scratch database", at, room, step));
		REEL_TRY(reel_io_write(database->job->out->fd, database->job->out->name, room, step));
		at += step;
	}
	return NULL;
}

struct reel_error *reel_export_sqlite(const struct reel_export *job)
{
	REEL_LOCAL(database) database = { .job = job, .fd = -1 };
	REEL_TRY(open_database(&database));
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = job->query,
							   .symbols = job->symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_FACT,
							   .phase = "exporting",
							   .stacks = &database.stacks,
							   .take = add_rows,
							   .context = &database }));
	REEL_TRY(add_stacks(&database));
	REEL_TRY(add_description(&database));
	for (size_t i = 0; job->explanation && i < job->explanation->cases.count; i++)
		REEL_TRY(add_case(&database, &job->explanation->cases.items[i], i + 1));
	if (sqlite3_exec(database.handle, "COMMIT", NULL, NULL, NULL) != SQLITE_OK)
		return sqlite_error(&database);
	return copy_out(&database);
}
