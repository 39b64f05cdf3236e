#include "text/perf_cells.h"

#include <inttypes.h>

#include "text/label_text.h"
#include "text/text.h"

enum { ID_WIDTH = 7, ADDRESS_DIGITS = 16, UNNAMED_WIDTH = 22 };

/* perf shows a thread under the last name that it had. */
static void put_thread(const struct reel_recording *recording, uint32_t pid, uint32_t tid, struct reel_buffer *out)
{
	struct reel_task task = { 0 };
	for (size_t i = 0; i < recording->parts.count && !task.comm; i++)
		reel_tasks_find(recording->parts.items[i].tasks, pid, tid, (struct reel_key){ UINT64_MAX - 1, 0 },
				&task);
	reel_text_signed(out, (int32_t)tid, ID_WIDTH);
	reel_buffer_char(out, ':');
	if (task.comm)
		reel_text_name(out, task.comm, 0);
	else
		reel_buffer_printf(out, ":%" PRId32, (int32_t)tid);
}

static void put_symbol(const struct reel_row_label *label, bool is_verbose, struct reel_buffer *out)
{
	if (is_verbose) // The letter tells where the name came from: the kernel's list, a file, or nowhere.
		reel_buffer_printf(out, "%-#18" PRIx64 " %c ", label->address,
				   label->is_unnamed ? '!' :
				   label->is_kernel  ? 'k' :
						       'd');
	reel_buffer_text(out, label->is_kernel ? "[k] " : "[.] ");
	if (label->is_unnamed) {
		reel_buffer_text(out, label->address ? "0x" : "");
		reel_buffer_hex(out, label->address, ADDRESS_DIGITS, '0');
	} else {
		reel_text_name(out, label->sym, 0);
	}
	reel_buffer_text(out, label->is_inlined ? " (inlined)" : "");
}

void reel_perf_cell_print(const struct reel_perf_cell_style *style, const struct reel_row_label *label,
			  enum reel_sort_key key, struct reel_buffer *out)
{
	size_t start = out->size;
	if (key == REEL_SORT_PID || key == REEL_SORT_TID)
		put_thread(style->recording, label->pid, (uint32_t)reel_label_number(label, key), out);
	else if (key == REEL_SORT_CPU)
		reel_buffer_printf(out, "%.3" PRId32, (int32_t)label->cpu);
	else if (key == REEL_SORT_SYM)
		put_symbol(label, style->is_verbose, out);
	else
		reel_label_print(out, label, key);
	if (style->separator)
		reel_text_hide_separator(out, start, style->separator);
}

size_t reel_perf_cell_width(const struct reel_row_label *label, enum reel_sort_key key, size_t size)
{
	if (key == REEL_SORT_SYM && label->is_unnamed)
		return REEL_MAX(size, UNNAMED_WIDTH);
	if (key == REEL_SORT_SYM && label->is_inlined)
		return size - strlen(" (inlined)");
	if (key == REEL_SORT_DSO && strcmp(label->dso, "[unknown]") == 0)
		return ADDRESS_DIGITS;
	return key == REEL_SORT_CPU ? 0 : size;
}

int reel_perf_cell_compare(const struct reel_row_label *a, const struct reel_row_label *b, enum reel_sort_key key)
{
	const char *ours = reel_label_text(a, key), *theirs = reel_label_text(b, key);
	if (!ours)
		return REEL_COMPARE(reel_label_number(a, key), reel_label_number(b, key));
	int order = ours == theirs ? 0 : strcmp(ours, theirs);
	if (key != REEL_SORT_SYM)
		return order;
	if (a->is_unnamed != b->is_unnamed)
		return REEL_COMPARE(a->is_unnamed, b->is_unnamed);
	order = order ? order : strcmp(a->dso, b->dso);
	return order			? order :
	       a->address != b->address ? REEL_COMPARE(a->address, b->address) :
					  REEL_COMPARE(a->is_inlined, b->is_inlined);
}
