#include "text/timehist_text.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"
#include "base/name_list.h"

enum {
	NAME_WIDTH = 30,
	TIMES_WIDTH = 33,
	THOUSAND = 1000,
};

static void print_name(const struct reel_timehist_name *name, struct reel_buffer *out)
{
	if (!name->tid) {
		reel_buffer_text(out, "<idle>");
		return;
	}
	if (name->comm.size)
		reel_escape_text(out, (const char *)name->comm.data, name->comm.size);
	else
		reel_buffer_printf(out, ":%d", (int32_t)name->tid);
	if (name->tid == REEL_NO_ID)
		return;
	reel_buffer_char(out, '[');
	reel_buffer_decimal(out, name->tid, 0, ' ');
	if (name->pid != name->tid && name->pid != REEL_NO_ID) {
		reel_buffer_char(out, '/');
		reel_buffer_decimal(out, name->pid, 0, ' ');
	}
	reel_buffer_char(out, ']');
}

static void print_padded_name(const struct reel_timehist_name *name, struct reel_buffer *out)
{
	size_t before = out->size;
	print_name(name, out);
	reel_buffer_fill(out, ' ', reel_sub_saturating(NAME_WIDTH, out->size - before));
}

/** With three decimals, and a blank behind it. */
static void print_milliseconds(uint64_t ns, unsigned width, struct reel_buffer *out)
{
	reel_buffer_decimal(out, ns / REEL_MS(1), width, ' ');
	reel_buffer_char(out, '.');
	reel_buffer_decimal(out, ns / THOUSAND % THOUSAND, 3, '0');
	reel_buffer_char(out, ' ');
}

void reel_timehist_print_heading(const struct reel_timehist_style *style, struct reel_buffer *out)
{
	static const char format[] = "%15s %6s  %-30s  %9s  %9s  %9s%s\n";
	reel_buffer_printf(out, format, "time", "cpu", "task name", "wait time", "sch delay", "run time",
			   style->state ? "  state" : "");
	reel_buffer_printf(out, format, "", "", "[tid/pid]", "(msec)", "(msec)", "(msec)", "");
	reel_buffer_printf(out, format, "---------------", "------", "------------------------------", "---------",
			   "---------", "---------", style->state ? "  -----" : "");
}

/** Every stack ends in these, so they say nothing. */
static bool is_scheduler(const struct reel_function *function)
{
	static const char *const names[] = { "perf_trace_sched_switch", "__traceiter_sched_switch", "__schedule",
					     "schedule", "preempt_schedule" };
	return function->is_kernel && reel_is_one_of(function->name, names);
}

static void print_stack(const struct reel_timehist_style *style, const struct reel_record *record,
			struct reel_buffer *out)
{
	if (record->type != REEL_RECORD_SAMPLE || !(record->event->attr.sample_type & PERF_SAMPLE_CALLCHAIN))
		return;
	struct reel_stack stack =
		reel_resolver_stack(style->resolver, reel_recording_tasks(style->recording, record), record);
	for (size_t i = 0, shown = 0; i < stack.count && shown < style->max_stack; i++) {
		const struct reel_function *function = stack.frames[i].function;
		if (is_scheduler(function))
			continue;
		reel_buffer_text(out, shown++ ? " <- " : "   ");
		reel_escape_name(out, function->name);
	}
}

static void print_switch(const struct reel_timehist_style *style, const struct reel_timehist_line *line,
			 struct reel_buffer *out)
{
	print_milliseconds(line->wait, 6, out);
	print_milliseconds(line->delay, 6, out);
	print_milliseconds(line->run, 6, out);
	if (style->state)
		reel_buffer_printf(out, " %5c ", line->task.tid ? line->state : 'I');
	if (line->other.tid != REEL_NO_ID || line->other.comm.size) {
		reel_buffer_text(out, " next: ");
		print_name(&line->other, out);
	}
	if (style->resolver && line->task.tid)
		print_stack(style, line->record, out);
}

void reel_timehist_print_line(const struct reel_timehist_style *style, const struct reel_timehist_line *line,
			      struct reel_buffer *out)
{
	uint64_t time = line->record->key.time;
	reel_buffer_decimal(out, time / REEL_SECONDS(1), 8, ' ');
	reel_buffer_char(out, '.');
	reel_buffer_decimal(out, time % REEL_SECONDS(1) / THOUSAND, 6, '0');
	reel_buffer_text(out, " [");
	if (line->cpu == REEL_NO_ID)
		reel_buffer_text(out, "----");
	else
		reel_buffer_decimal(out, line->cpu, 4, '0');
	reel_buffer_text(out, "]  ");
	print_padded_name(&line->task, out);
	reel_buffer_char(out, ' ');
	if (line->kind == REEL_TIMEHIST_SWITCH) {
		print_switch(style, line, out);
	} else {
		reel_buffer_fill(out, ' ', TIMES_WIDTH);
		reel_buffer_text(out, line->kind == REEL_TIMEHIST_WAKEUP ? " awakened: " : " migrated: ");
		print_name(&line->other, out);
	}
	if (line->kind == REEL_TIMEHIST_MIGRATION)
		reel_buffer_printf(out, " cpu %d => %d", (int32_t)line->from_cpu, (int32_t)line->to_cpu);
	reel_buffer_char(out, '\n');
}

/** The standard error of the mean run time, as a percentage of that mean. */
static double spread_of(const struct reel_timehist_task *task)
{
	if (task->runs < 2 || !task->run_total)
		return 0;
	double runs = (double)task->runs, mean = (double)task->run_total / runs;
	double variance = (task->run_squares - runs * mean * mean) / (runs - 1);
	return variance > 0 ? 100 * sqrt(variance / runs) / mean : 0;
}

static void print_task(const struct reel_timehist_task *task, struct reel_buffer *out)
{
	const struct reel_timehist_name name = { task->pid,
						 task->tid,
						 { (const uint8_t *)task->comm, strlen(task->comm) } };
	REEL_LOCAL(reel_buffer) text = { 0 };
	print_name(&name, &text);
	reel_buffer_printf(out, "%*s %7d %10" PRIu64 " ", NAME_WIDTH, reel_buffer_string(&text),
			   (int32_t)task->parent_pid, task->switches);
	out->failed |= text.failed;
	print_milliseconds(task->run_total, 8, out);
	print_milliseconds(task->run_min, 6, out);
	print_milliseconds(task->runs ? task->run_total / task->runs : 0, 7, out);
	print_milliseconds(task->run_max, 7, out);
	reel_buffer_printf(out, "%7.2f %10" PRIu64 " ", spread_of(task), task->migrations);
	print_milliseconds(task->wait_total, 8, out);
	print_milliseconds(task->delay_total, 8, out);
	print_milliseconds(task->delay_max, 7, out);
	reel_buffer_char(out, '\n');
}

static void print_tasks(const struct reel_timehist_summary *summary, bool exited, struct reel_buffer *out)
{
	bool is_first = true;
	REEL_EACH(task, &summary->tasks) {
		if (task->has_exited != exited)
			continue;
		reel_buffer_text(out, exited && is_first ? "\nTerminated tasks:\n" : "");
		is_first = false;
		print_task(task, out);
	}
}

void reel_timehist_print_summary(const struct reel_timehist_summary *summary, struct reel_buffer *out)
{
	static const char format[] = "%30s %7s %10s %12s %10s %11s %11s %7s %10s %12s %12s %11s\n";
	reel_buffer_text(out, "\nRuntime summary\n");
	reel_buffer_printf(out, format, "comm", "parent", "sched-in", "run-time", "min-run", "avg-run", "max-run",
			   "stddev", "migrations", "wait-time", "sch-delay", "max-delay");
	reel_buffer_printf(out, format, "", "", "(count)", "(msec)", "(msec)", "(msec)", "(msec)", "%", "", "(msec)",
			   "(msec)", "(msec)");
	print_tasks(summary, false, out);
	print_tasks(summary, true, out);

	uint64_t length = summary->last_time - summary->first_time, switches = 0, run_total = 0;
	reel_buffer_text(out, summary->cpus.count ? "\nIdle stats:\n" : "");
	REEL_EACH(cpu, &summary->cpus) {
		reel_buffer_printf(out, "    CPU %2d idle for ", (int32_t)cpu->cpu);
		print_milliseconds(cpu->idle, 6, out);
		reel_buffer_printf(out, " msec  (%6.2f%%)\n", length ? 100.0 * (double)cpu->idle / (double)length : 0);
	}
	REEL_EACH(task, &summary->tasks) {
		switches += task->switches;
		run_total += task->run_total;
	}
	reel_buffer_printf(out, "\n    Total number of unique tasks: %zu\nTotal number of context switches: %" PRIu64,
			   summary->tasks.count, switches);
	reel_buffer_text(out, "\n           Total run time (msec): ");
	print_milliseconds(run_total, 0, out);
	reel_buffer_text(out, "\n    Total scheduling time (msec): ");
	print_milliseconds(length, 0, out);
	reel_buffer_char(out, '\n');
}
