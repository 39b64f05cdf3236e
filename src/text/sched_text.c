#include "text/sched_text.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/hash.h"
#include "base/intern.h"
#include "text/text.h"

#define USUAL_ORDER "avg,max,switch,runtime"
#define IDLE_CODE UINT64_MAX

enum { NAME_WIDTH = 22, WIDE_RULE = 139, TOTAL_RULE = 113, LAST_RULE = 51, LETTERS = 26 };
enum key { RUNTIME, SWITCH, AVERAGE, MAXIMUM, PID, KEYS };

/* sched latency */

struct row {
	struct reel_timehist_task sum;
	size_t threads;
};

/* Steps through a list of keys. KEYS for a word that is none. */
static bool next_key(const char **list, enum key *key)
{
	static const char *const names[] = { "runtime", "switch", "avg", "max", "pid" };
	size_t length = strcspn(*list += strspn(*list, ", "), ", ");
	for (*key = 0; *key < KEYS && (strlen(names[*key]) != length || memcmp(names[*key], *list, length) != 0);)
		++*key;
	*list += length;
	return length;
}

struct reel_error *reel_sched_latency_check(const struct reel_sched_latency_style *style)
{
	enum key key;
	for (const char *list = style->sort ? style->sort : ""; next_key(&list, &key);)
		if (key == KEYS)
			return reel_error_new(REEL_ERR_USAGE, "--sort: the keys are runtime, switch, avg, max and pid");
	return NULL;
}

static uint64_t value_of(const struct reel_timehist_task *task, enum key key)
{
	const uint64_t values[] = { task->run_total, task->runs, task->runs ? task->delay_total / task->runs : 0,
				    task->delay_max, task->tid };
	return values[key];
}

static int compare_rows(const void *left, const void *right, void *keys)
{
	const struct reel_timehist_task *a = left, *b = right;
	enum key key;
	for (const char *list = keys; next_key(&list, &key);)
		if (value_of(a, key) != value_of(b, key))
			return REEL_COMPARE(value_of(b, key), value_of(a, key));
	return REEL_COMPARE(b->tid, a->tid);
}

static void add_thread(struct row *row, const struct reel_timehist_task *task)
{
	struct reel_timehist_task *sum = &row->sum;
	if (!row->threads++) {
		*sum = *task;
		return;
	}
	sum->run_total += task->run_total;
	sum->runs += task->runs;
	sum->delay_total += task->delay_total;
	if (task->delay_max > sum->delay_max) {
		sum->delay_max = task->delay_max;
		sum->delay_max_end = task->delay_max_end;
	}
}

static void put_rule(struct reel_buffer *out, size_t length)
{
	reel_buffer_char(out, ' ');
	reel_buffer_fill(out, '-', length);
	reel_buffer_char(out, '\n');
}

static double in_ms(uint64_t ns)
{
	return (double)ns / REEL_MS(1);
}

static void put_moment(struct reel_buffer *out, const char *title, uint64_t time)
{
	reel_buffer_printf(out, " | max %s: %5" PRIu64 ".%06" PRIu64 " s", title, time / REEL_SECONDS(1),
			   time % REEL_SECONDS(1) / REEL_US(1));
}

static void put_row(const struct row *row, struct reel_buffer *out)
{
	const struct reel_timehist_task *task = &row->sum;
	reel_buffer_text(out, "  ");
	size_t start = out->size;
	reel_text_name(out, task->comm, 0);
	reel_buffer_printf(out, row->threads > 1 ? ":(%zu) " : ":%zu ", row->threads > 1 ? row->threads : task->tid);
	reel_buffer_fill(out, ' ', reel_sub_saturating(NAME_WIDTH, out->size - start));
	reel_buffer_printf(out, "|%11.3f ms |%9" PRIu64 " | avg:%8.3f ms | max:%8.3f ms", in_ms(task->run_total),
			   task->runs, in_ms(value_of(task, AVERAGE)), in_ms(task->delay_max));
	put_moment(out, "start", task->delay_max_end - task->delay_max);
	put_moment(out, "end", task->delay_max_end);
	reel_buffer_char(out, '\n');
}

struct reel_error *reel_sched_latency_print(const struct reel_timehist_summary *summary,
					    const struct reel_sched_latency_style *style, struct reel_buffer *out)
{
	REEL_LOCAL_VEC(struct row) rows = { 0 };
	REEL_LOCAL(reel_intern) names = { 0 };
	struct row total = { 0 };
	REEL_EACH(task, &summary->tasks) {
		if (!task->runs)
			continue;
		size_t number = style->by_thread ? rows.count : reel_intern_add(&names, task->comm, strlen(task->comm));
		REEL_TRY_ALLOC(number != REEL_INTERN_NONE &&
			       (number < rows.count || reel_vec_resize(&rows, number + 1)));
		add_thread(&rows.items[number], task);
		add_thread(&total, task);
	}
	if (rows.count)
		qsort_r(rows.items, rows.count, sizeof *rows.items, compare_rows,
			(void *)(style->sort ? style->sort : USUAL_ORDER));
	reel_buffer_char(out, '\n');
	put_rule(out, WIDE_RULE);
	reel_buffer_text(out, "  Task                  |   Runtime ms  | Switches | Avg delay ms    | Max delay ms    "
			      "| Max delay start           | Max delay end          |\n");
	put_rule(out, WIDE_RULE);
	REEL_EACH(row, &rows)
		put_row(row, out);
	put_rule(out, TOTAL_RULE);
	reel_buffer_printf(out, "  TOTAL:                |%11.3f ms |%9" PRIu64 " |\n", in_ms(total.sum.run_total),
			   total.sum.runs);
	put_rule(out, LAST_RULE);
	reel_buffer_char(out, '\n');
	return NULL;
}

/* sched map */

void reel_sched_map_release(struct reel_sched_map *map)
{
	reel_table_release(&map->codes);
	reel_table_release(&map->names);
	reel_vec_release(&map->columns);
}

/* "A0" to "Z0", then "A1" and so on. Past "Z9" the number grows, so that no two threads share a name. */
static void put_code(struct reel_buffer *out, uint64_t code)
{
	if (!code || code == IDLE_CODE)
		reel_buffer_text(out, code ? ". " : "  ");
	else
		reel_buffer_printf(out, "%c%" PRIu64, (char)('A' + (code - 1) % LETTERS), (code - 1) / LETTERS);
}

static struct reel_map_column *find_column(struct reel_sched_map *map, uint32_t cpu)
{
	size_t at = map->is_compact ? 0 : cpu;
	while (map->is_compact && at < map->columns.count && map->columns.items[at].cpu != cpu)
		at++;
	if (at >= map->columns.count && !reel_vec_resize(&map->columns, at + 1))
		return NULL;
	map->columns.items[at].cpu = cpu;
	return &map->columns.items[at];
}

struct reel_error *reel_sched_map_print(struct reel_sched_map *map, const struct reel_timehist_line *line,
					struct reel_buffer *out)
{
	const struct reel_timehist_name *next = &line->other;
	if (line->kind != REEL_TIMEHIST_SWITCH || next->tid == REEL_NO_ID || line->cpu >= REEL_MAX_CPUS)
		return NULL;
	struct reel_map_column *switched = find_column(map, line->cpu);
	union reel_value *code = reel_table_put(&map->codes, next->tid);
	union reel_value *name = reel_table_put(&map->names, next->tid);
	REEL_TRY_ALLOC(switched && code && name);
	uint64_t hash = next->tid ? reel_hash_bytes(next->comm.data, next->comm.size) : 0;
	bool is_new = !code->number || name->number != hash;
	name->number = hash;
	if (!code->number)
		code->number = next->tid ? ++map->named : IDLE_CODE;
	switched->code = code->number;
	reel_buffer_text(out, "  ");
	REEL_EACH(column, &map->columns) {
		reel_buffer_char(out, column == switched ? '*' : ' ');
		put_code(out, column->code);
		reel_buffer_char(out, ' ');
	}
	reel_buffer_text(out, "  ");
	reel_text_time(out, line->record->key.time, false);
	reel_buffer_text(out, " secs ");
	if (is_new) {
		put_code(out, code->number);
		reel_buffer_text(out, " => ");
		if (next->tid)
			reel_escape_text(out, (const char *)next->comm.data, next->comm.size);
		reel_buffer_printf(out, "%s:%" PRIu32, next->tid ? "" : "swapper", next->tid);
	}
	reel_buffer_char(out, '\n');
	return NULL;
}
