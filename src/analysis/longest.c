#include "analysis/longest.h"

#include <inttypes.h>

#include "base/escape.h"

/** The kernel's own dev_t, which tracepoints hold. */
enum { MINOR_BITS = 20 };

void reel_row_describe_span(const struct reel_row *row, struct reel_buffer *out)
{
	const struct reel_span *span = row->span;
	enum reel_span_flavor flavor = reel_span_flavor(row->event);
	size_t start = out->size;
	if (span->label.size && (flavor == REEL_SPAN_OFFCPU || flavor == REEL_SPAN_WAKEUP))
		reel_buffer_text(out, flavor == REEL_SPAN_OFFCPU ? "state " : "from state ");
	if (span->label.size)
		reel_escape_text(out, (const char *)span->label.data, span->label.size);
	if (flavor == REEL_SPAN_SYSCALL && !span->open_end)
		reel_buffer_printf(out, " = %" PRId64, span->value);
	else if (flavor == REEL_SPAN_BLOCK)
		reel_buffer_printf(out, " %" PRId64 " bytes on %" PRIu64 ":%" PRIu64, span->value,
				   span->key[0] >> MINOR_BITS, span->key[0] & ((1U << MINOR_BITS) - 1));
	else if (flavor == REEL_SPAN_GENERAL && !span->label.size && span->key[0] != row->tid)
		reel_buffer_printf(out, span->key[1] ? "key %" PRIu64 ", %" PRIu64 : "key %" PRIu64, span->key[0],
				   span->key[1]);
	bool is_first = out->size == start;
	reel_span_print_fields(row->event, span, out);
	if (is_first && out->size > start) // The first field has a blank before it.
		memmove(out->data + start, out->data + start + 1, --out->size - start);
}

static int longest_first(const void *left, const void *right)
{
	const struct reel_case *a = left, *b = right;
	return a->duration != b->duration ? REEL_COMPARE(b->duration, a->duration) : REEL_COMPARE(a->serial, b->serial);
}

static void group_offer(struct reel_longest_group *group, uint64_t duration)
{
	for (size_t place = 0; place < REEL_LONGEST_PER_GROUP && duration >= group->bars[place]; place++) {
		if (place)
			group->bars[place - 1] = group->bars[place];
		group->bars[place] = reel_add_saturating(duration, 1);
	}
}

static bool group_has(const struct reel_longest_group *group, uint64_t duration)
{
	return reel_add_saturating(duration, 1) >= group->bars[0];
}

void reel_longest_trim(struct reel_longest *longest)
{
	reel_vec_sort(&longest->cases, longest_first);
	if (longest->cases.count > longest->limit)
		longest->bar =
			REEL_MAX(longest->bar, reel_add_saturating(longest->cases.items[longest->limit].duration, 1));
	uint8_t taken[REEL_LONGEST_SLICES] = { 0 };
	size_t kept = 0;
	REEL_EACH(one, &longest->cases) {
		bool for_slice = taken[one->slice] < REEL_LONGEST_PER_GROUP;
		taken[one->slice] += for_slice;
		// There can be very many tasks, so together they keep no more spans than the overall limit.
		bool for_task = kept < 2 * longest->limit && group_has(&longest->tasks.items[one->task], one->duration);
		if (kept < longest->limit || for_slice || for_task || one->is_example)
			longest->cases.items[kept++] = *one;
	}
	longest->cases.count = kept;
	longest->trim_at = 2 * REEL_MAX(kept, longest->limit);
}

static uint32_t flags_of(const struct reel_span *span)
{
	return (span->open_start ? REEL_CASE_OPEN_START : 0) | (span->open_end ? REEL_CASE_OPEN_END : 0) |
	       (span->approximate ? REEL_CASE_APPROXIMATE : 0) | (span->interrupt ? REEL_CASE_BY_INTERRUPT : 0);
}

struct reel_error *reel_longest_add(struct reel_longest *longest, struct reel_row_batch *batch,
				    const struct reel_row *row, uint32_t task, uint32_t slice, bool is_example)
{
	struct reel_row waker;
	REEL_TRY(reel_row_batch_waker(batch, row, &waker));
	batch->text.size = 0;
	reel_row_describe_span(row, &batch->text);
	const char *text = reel_buffer_string(&batch->text);
	REEL_TRY(reel_buffer_check(&batch->text));
	struct reel_case one = { .start = row->span->start,
				 .duration = reel_sub_saturating(row->span->end, row->span->start),
				 .cpu_wait = reel_span_flavor(row->event) == REEL_SPAN_OFFCPU ?
						     reel_offcpu_queued_time(row->span) :
						     0,
				 .serial = longest->serial++,
				 .comm = row->comm,
				 .waker_comm = waker.comm,
				 .task = task,
				 .slice = slice,
				 .pid = row->pid,
				 .tid = row->tid,
				 .stack = row->stack,
				 .waker_tid = waker.tid,
				 .waker_stack = waker.stack,
				 .detail = reel_intern_add(&longest->details, text, strlen(text)),
				 .flags = flags_of(row->span),
				 .is_example = is_example };
	REEL_TRY_ALLOC(one.detail != REEL_INTERN_NONE && reel_vec_push(&longest->cases, one));
	REEL_TRY_ALLOC(task < longest->tasks.count || reel_vec_resize(&longest->tasks, task + 1));
	group_offer(&longest->slices[slice], one.duration);
	group_offer(&longest->tasks.items[task], one.duration);
	if (longest->cases.count > longest->trim_at)
		reel_longest_trim(longest);
	return NULL;
}

void reel_longest_release(struct reel_longest *longest)
{
	reel_vec_release(&longest->cases);
	reel_vec_release(&longest->tasks);
	reel_intern_release(&longest->details);
}
