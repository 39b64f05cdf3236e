#include "text/trace_text.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/units.h"
#include "expr/glob.h"
#include "format/features.h"
#include "format/task_records.h"
#include "text/syscall_text.h"

enum { THOUSAND = 1000, MAX_NAMES = 4096 };

struct reel_span_options reel_trace_span_options(void)
{
	return (struct reel_span_options){ .keep_sources = true, .show_abandoned = true, .recompute = true };
}

static bool is_listed(const char *list, struct reel_bytes name)
{
	if (!list)
		return true;
	bool is_reversed = *list == '!';
	for (const char *at = list + is_reversed; *at; at += *at == ',') {
		size_t length = strcspn(at, ",");
		if (reel_glob_matches((struct reel_bytes){ (const uint8_t *)at, length }, name))
			return !is_reversed;
		at += length;
	}
	return is_reversed;
}

bool reel_trace_wants_path(const struct reel_trace *trace, const char *call)
{
	struct reel_bytes name = { (const uint8_t *)call, strlen(call) };
	const char *signature = reel_syscall_signature(name);
	return trace->options.lines && signature && (strstr(signature, " *path") || strstr(signature, " *old ")) &&
	       is_listed(trace->options.calls, name);
}

/** NULL when memory runs out. */
static struct reel_trace_call *find_call(struct reel_trace *trace, struct reel_bytes name)
{
	static const char others[] = "(others)"; // A program can make up any number of calls that do not exist.
	if (trace->calls.count >= MAX_NAMES &&
	    reel_intern_find(&trace->names, name.data, name.size) == REEL_INTERN_NONE)
		name = (struct reel_bytes){ (const uint8_t *)others, sizeof others - 1 };
	uint32_t number = reel_intern_add(&trace->names, name.data, name.size);
	if (number == REEL_INTERN_NONE)
		return NULL;
	if (number == trace->calls.count &&
	    !reel_vec_push(&trace->calls, (struct reel_trace_call){
						  .name = reel_intern_text(&trace->names, number),
						  .signature = reel_syscall_signature(name),
						  .is_wanted = is_listed(trace->options.calls, name),
					  }))
		return NULL;
	return &trace->calls.items[number];
}

static void print_time(uint64_t time, struct reel_buffer *out)
{
	reel_buffer_decimal(out, time / REEL_SECONDS(1), 6, ' ');
	reel_buffer_char(out, '.');
	reel_buffer_decimal(out, time % REEL_SECONDS(1) / THOUSAND, 6, '0');
}

static void print_duration(const struct reel_span *span, struct reel_buffer *out)
{
	uint64_t duration = span->end - span->start;
	if (!reel_span_is_complete(span)) {
		reel_buffer_text(out, " (            ) ");
		return;
	}
	reel_buffer_text(out, " (");
	reel_buffer_decimal(out, duration / REEL_MS(1), 5, ' ');
	reel_buffer_char(out, '.');
	reel_buffer_decimal(out, duration / THOUSAND % THOUSAND, 3, '0');
	reel_buffer_text(out, " ms) ");
}

static void print_thread(const struct reel_tasks *tasks, const struct reel_record *record, struct reel_buffer *out)
{
	struct reel_task task;
	uint32_t tid = reel_sample_tid(record);
	reel_tasks_find(tasks, reel_sample_pid(record), tid, record->key, &task);
	const char *comm = task.comm ? task.comm : "[unknown]";
	reel_escape_name(out, comm);
	reel_buffer_char(out, '/');
	reel_buffer_decimal(out, tid, 0, ' ');
	reel_buffer_char(out, ' ');
}

static bool read_arguments(struct reel_trace *trace, const struct reel_record *entry, uint64_t *arguments)
{
	if (entry->event != trace->entry) {
		trace->entry = entry->event;
		trace->arguments =
			entry->event->tracepoint ? reel_tracepoint_field(entry->event->tracepoint, "args") : NULL;
		trace->arch = reel_meta_string(entry->event->meta, REEL_FEATURE_ARCH);
	}
	struct reel_bytes bytes;
	if (!trace->arguments || !reel_field_bytes(trace->arguments, reel_sample_raw(entry), &bytes))
		return false;
	bool is_wide = bytes.size >= REEL_SYSCALL_ARGUMENTS * sizeof(uint64_t);
	struct reel_cursor cursor = reel_cursor_make(bytes.data, bytes.size, trace->arguments->swap);
	for (size_t i = 0; i < REEL_SYSCALL_ARGUMENTS; i++)
		arguments[i] = is_wide ? reel_cursor_u64(&cursor) : reel_cursor_u32(&cursor);
	return !cursor.failed;
}

static void print_call(struct reel_trace *trace, const struct reel_trace_call *call, const struct reel_span *span,
		       const struct reel_span_sources *sources, struct reel_bytes paths, struct reel_buffer *out)
{
	uint64_t arguments[REEL_SYSCALL_ARGUMENTS];
	reel_escape_text(out, (const char *)span->label.data, span->label.size);
	reel_buffer_char(out, '(');
	if (sources && sources->start.data && read_arguments(trace, &sources->start, arguments))
		reel_syscall_print_arguments(call->signature, arguments, paths, trace->arch, out);
	else
		reel_buffer_text(out, "...");
	reel_buffer_text(out, ") = ");
	if (span->open_end)
		reel_buffer_char(out, '?');
	else
		reel_syscall_print_result(call->signature, span->value, out);
	if (span->open_end && strncmp(call->name, "exit", 4) != 0)
		reel_buffer_printf(out, " (entered at %s, and not seen to return)",
				   reel_format_seconds(span->start).text);
	reel_buffer_char(out, '\n');
}

/** A call that makes a task returns twice. */
static bool is_childs_return(const struct reel_span *span)
{
	return span->open_start && !span->value && is_listed("clone,clone3,fork,vfork", span->label);
}

struct reel_error *reel_trace_add(struct reel_trace *trace, const struct reel_spans *spans,
				  const struct reel_tasks *tasks, const struct reel_record *record,
				  struct reel_buffer *out)
{
	const struct reel_trace_options *options = &trace->options;
	if (record->type == REEL_RECORD_LOST && reel_lost_count(record) && options->lines) {
		print_time(record->key.time, out);
		reel_buffer_printf(out, " LOST %" PRIu64 " events\n", reel_lost_count(record));
	}
	struct reel_span span;
	if (reel_span_role(record->event) != REEL_ROLE_SPAN || reel_span_flavor(record->event) != REEL_SPAN_SYSCALL ||
	    !reel_span_decode(record, &span))
		return options->lines ? reel_call_paths_see(&trace->paths, record) : NULL;
	REEL_LOCAL(reel_buffer) paths = { 0 };
	reel_call_paths_take(&trace->paths, reel_sample_tid(record), &paths);
	struct reel_trace_call *call = find_call(trace, span.label);
	REEL_TRY_ALLOC(call);
	bool has_failed = !span.open_end && reel_syscall_error(span.value);
	if (!call->is_wanted || (options->failures_only && !has_failed) ||
	    span.end - span.start < options->min_duration)
		return NULL;

	call->errors += has_failed;
	call->unfinished += !reel_span_is_complete(&span) && !is_childs_return(&span);
	if (options->summary && reel_span_is_complete(&span))
		REEL_TRY_ALLOC(reel_histogram_add(&call->durations, span.end - span.start));
	if (!options->lines)
		return NULL;
	print_time(record->key.time, out);
	print_duration(&span, out);
	print_thread(tasks, record, out);
	print_call(trace, call, &span, reel_spans_sources(spans, record), reel_buffer_bytes(&paths), out);
	return NULL;
}

static int compare_calls(const void *left, const void *right)
{
	const struct reel_trace_call *a = left, *b = right;
	int order = REEL_COMPARE(b->durations.total, a->durations.total);
	return order ? order : strcmp(a->name, b->name);
}

static void print_summary_row(struct reel_trace_call *call, struct reel_buffer *out)
{
	enum { NAME_WIDTH = 24, P99 = 990 };
	struct reel_histogram *durations = &call->durations;
	const uint64_t times[] = { durations->total, durations->min, durations->total / REEL_MAX(durations->count, 1),
				   reel_histogram_percentile(durations, P99), durations->max };
	size_t before = out->size;
	reel_escape_name(out, call->name);
	reel_buffer_fill(out, ' ', reel_sub_saturating(NAME_WIDTH, out->size - before));
	reel_buffer_printf(out, " %10" PRIu64 " %8" PRIu64, durations->count + call->unfinished, call->errors);
	for (size_t i = 0; i < REEL_COUNT(times); i++)
		if (durations->count)
			reel_buffer_printf(out, " %12.3f", (double)times[i] / (double)REEL_MS(1));
		else
			reel_buffer_printf(out, " %12s", "-");
	reel_buffer_char(out, '\n');
}

void reel_trace_print_summary(struct reel_trace *trace, struct reel_buffer *out)
{
	reel_buffer_printf(out, "%s%-24s %10s %8s %12s %12s %12s %12s %12s\n", trace->options.lines ? "\n" : "",
			   "syscall", "calls", "errors", "total (ms)", "min (ms)", "mean (ms)", "p99 (ms)", "max (ms)");
	reel_vec_sort(&trace->calls, compare_calls);
	REEL_EACH(call, &trace->calls)
		if (call->durations.count || call->unfinished)
			print_summary_row(call, out);
}

void reel_trace_release(struct reel_trace *trace)
{
	REEL_EACH(call, &trace->calls)
		reel_histogram_release(&call->durations);
	reel_vec_release(&trace->calls);
	reel_intern_release(&trace->names);
	reel_call_paths_release(&trace->paths);
}
