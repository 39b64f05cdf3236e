#include "analysis/profile/labels.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/suggest.h"

#define UNKNOWN "[unknown]"
#define BIT(key) (1U << REEL_SORT_##key)

static const char *const key_names[] = {
	"comm", "pid", "tid", "cpu", "trace", "span", "dso", "sym", "addr", "srcline"
};

const char *reel_sort_key_name(enum reel_sort_key key)
{
	return key_names[key];
}

void reel_sort_add(struct reel_sort *sort, enum reel_sort_key key)
{
	if (!reel_sort_has(sort, key))
		sort->keys[sort->count++] = key;
	sort->mask |= 1U << key;
}

static struct reel_error *add_key(struct reel_sort *sort, const char *name)
{
	struct reel_suggestion suggestion = { .word = name };
	name = strcmp(name, "symbol") == 0 ? "sym" : name; // perf takes both.
	for (enum reel_sort_key key = 0; key < REEL_SORT_KEY_COUNT; key++) {
		if (strcmp(name, key_names[key]) == 0) {
			reel_sort_add(sort, key);
			return NULL;
		}
		reel_suggestion_offer(&suggestion, key_names[key]);
	}
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "unknown key '%s'; did you mean '%s'?", name, suggestion.best);
	return reel_error_new(
		REEL_ERR_USAGE,
		"unknown key '%s'; the keys are comm, pid, tid, cpu, dso, sym, addr, srcline, trace and span", name);
}

struct reel_error *reel_sort_parse(struct reel_sort *sort, const char *list)
{
	REEL_AUTO_FREE char *copy = strdup(list);
	REEL_TRY_ALLOC(copy);
	char *rest;
	for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
		REEL_TRY(add_key(sort, name));
	return sort->count ? NULL : reel_error_new(REEL_ERR_USAGE, "name at least one key, such as sym");
}

static bool intern_text(struct reel_labels *labels, const char **text)
{
	const char *given = *text ? *text : "";
	uint32_t number = reel_intern_add(&labels->texts, given, strlen(given));
	*text = number == REEL_INTERN_NONE ? NULL : reel_intern_text(&labels->texts, number);
	return *text;
}

static uint32_t number_locked(struct reel_labels *labels, struct reel_label_set *set, struct reel_row_label label)
{
	if (!intern_text(labels, &label.comm) || !intern_text(labels, &label.detail) ||
	    !intern_text(labels, &label.dso) || !intern_text(labels, &label.sym) ||
	    !intern_text(labels, &label.srcline) || !reel_vec_reserve(&set->labels, set->labels.count + 1))
		return REEL_LABEL_LIMIT;
	const uint64_t key[] = { (uintptr_t)label.comm,
				 (uintptr_t)label.detail,
				 (uintptr_t)label.dso,
				 (uintptr_t)label.sym,
				 (uintptr_t)label.srcline,
				 (uint64_t)label.pid << 32 | label.tid,
				 (uint64_t)label.cpu << 4 | label.is_left_out << 3 | label.is_unnamed << 2 |
					 label.is_kernel << 1 | label.is_inlined,
				 label.address };
	uint32_t number = reel_intern_add(&set->keys, key, sizeof key);
	if (number == set->labels.count)
		set->labels.items[set->labels.count++] = label;
	return REEL_MIN(number, REEL_LABEL_LIMIT);
}

static uint32_t number_label(struct reel_labels *labels, struct reel_label_set *set, struct reel_row_label label)
{
	pthread_mutex_lock(&labels->lock);
	uint32_t number = number_locked(labels, set, label);
	pthread_mutex_unlock(&labels->lock);
	return number;
}

/* For a label that its thread's name does not decide alone. */
static uint32_t number_task(struct reel_labeller *labeller, struct reel_row_label label,
			    const struct reel_record *record, bool is_named_by_tid)
{
	unsigned keys = labeller->shared->sort.mask;
	uint32_t tid = reel_sample_tid(record);
	uint32_t detail = label.detail ? reel_intern_add(&labeller->details, label.detail, strlen(label.detail)) : 0;
	if (detail == REEL_INTERN_NONE)
		return REEL_LABEL_LIMIT;
	label.pid = keys & BIT(PID) ? reel_sample_pid(record) : 0;
	label.tid = keys & BIT(TID) ? tid : 0;
	label.cpu = keys & BIT(CPU) ? reel_sample_cpu(record) : 0;
	const uint64_t key[] = { (uintptr_t)label.comm, (uint64_t)label.pid << 32 | (is_named_by_tid ? tid : label.tid),
				 (uint64_t)detail << 32 | label.cpu };
	uint32_t own = reel_intern_add(&labeller->task_keys, key, sizeof key);
	if (own == labeller->task_numbers.count) {
		char name[sizeof ":-2147483648"];
		snprintf(name, sizeof name, ":%" PRId32, (int32_t)tid);
		label.comm = is_named_by_tid ? name : label.comm;
		(void)reel_vec_push(&labeller->task_numbers,
				    number_label(labeller->shared, &labeller->shared->tasks, label));
	}
	return own < labeller->task_numbers.count ? labeller->task_numbers.items[own] : REEL_LABEL_LIMIT;
}

uint32_t reel_label_task(struct reel_labeller *labeller, const char *comm, const char *detail,
			 const struct reel_record *record)
{
	struct reel_labels *labels = labeller->shared;
	unsigned keys = labels->sort.mask;
	const char *name = !(keys & BIT(COMM)) ? "" : comm ? comm : UNKNOWN;
	bool is_named_by_tid = !comm && keys & BIT(COMM) && labels->style;
	if (keys & (BIT(PID) | BIT(TID) | BIT(CPU)) || detail || is_named_by_tid)
		return number_task(labeller, (struct reel_row_label){ .comm = name, .detail = detail }, record,
				   is_named_by_tid);
	union reel_value *known = reel_table_find(&labeller->by_comm, (uintptr_t)name);
	if (REEL_UNLIKELY(!known) && (known = reel_table_put(&labeller->by_comm, (uintptr_t)name)))
		known->number = number_label(labels, &labels->tasks, (struct reel_row_label){ .comm = name });
	return known ? known->number : REEL_LABEL_LIMIT;
}

/* Where the source is not known, perf gives the function and the offset, or the file and the address. */
static void print_source_line(const struct reel_labels *labels, const struct reel_frame *frame,
			      struct reel_buffer *line)
{
	const struct reel_function *function = frame->function;
	if (frame->file) {
		const char *slash = strrchr(frame->file, '/');
		reel_buffer_printf(line, "%s:%u", slash ? slash + 1 : frame->file, frame->line);
	} else if (!labels->style) {
		reel_buffer_text(line, UNKNOWN);
	} else if (function->is_known) {
		reel_buffer_printf(line, "%s+%" PRIu64, function->name, frame->offset);
	} else {
		reel_buffer_printf(line, "%s[%" PRIx64 "]", function->dso->name, frame->address);
	}
}

static bool is_in_module(const struct reel_frame *frame)
{
	return frame->function->is_kernel && frame->mapping &&
	       strcmp(frame->function->dso->name, "[kernel.kallsyms]") != 0;
}

/* The address that tells a frame's label from others of its function; 0 if there is none. */
static uint64_t label_address(const struct reel_labels *labels, const struct reel_frame *frame, unsigned keys,
			      bool as_frame)
{
	if (labels->style && keys & BIT(SYM) && !frame->function->is_known)
		return as_frame ? 0 : is_in_module(frame) ? frame->ip - frame->mapping->start : frame->address;
	if (keys & BIT(ADDR))
		return frame->address;
	return labels->style == REEL_LABELS_PERF_VERBOSE && keys & BIT(SYM) && !as_frame ?
		       frame->address - frame->offset :
		       0;
}

static uint32_t number_code(struct reel_labels *labels, const struct reel_frame *frame, unsigned keys, bool as_frame)
{
	REEL_LOCAL(reel_buffer) line = { 0 };
	if (keys & BIT(SRCLINE))
		print_source_line(labels, frame, &line);
	const struct reel_function *function = frame->function;
	bool is_perf_symbol = labels->style && keys & BIT(SYM); // It belongs to one file, shown or not.
	const char *dso = labels->style == REEL_LABELS_PERF_VERBOSE ? function->dso->path : function->dso->name;
	struct reel_row_label label = {
		.dso = keys & BIT(DSO) || is_perf_symbol ? dso : "",
		.sym = keys & BIT(SYM) ? function->name : "",
		.srcline = reel_buffer_string(&line),
		.address = label_address(labels, frame, keys, as_frame),
		.is_inlined = (as_frame || is_perf_symbol) && frame->is_inlined,
		.is_kernel = is_perf_symbol && function->is_kernel,
		.is_unnamed = is_perf_symbol && !function->is_known,
	};
	return line.failed ? REEL_LABEL_LIMIT : number_label(labels, as_frame ? &labels->frames : &labels->code, label);
}

uint32_t reel_label_code(struct reel_labeller *labeller, const struct reel_frame *frame, bool as_frame)
{
	struct reel_labels *labels = labeller->shared;
	unsigned keys = labels->sort.mask | (as_frame ? BIT(DSO) | BIT(SYM) : 0);
	if (as_frame && labels->style)
		keys &= ~BIT(SRCLINE);
	uint32_t function = frame->function->number;
	uint64_t address = label_address(labels, frame, keys, as_frame);
	if (!address && !(keys & BIT(SRCLINE))) {
		__typeof__(*labeller->by_function) *known = &labeller->by_function[2 * frame->is_inlined + as_frame];
		if (function >= known->count && !reel_vec_resize(known, function + 1))
			return REEL_LABEL_LIMIT;
		if (!known->items[function])
			known->items[function] = number_code(labels, frame, keys, as_frame) + 1;
		return known->items[function] - 1;
	}
	bool shows_address = labels->style && keys & BIT(SRCLINE) && !frame->file;
	const uint64_t key[] = { (uint64_t)function << 2 | frame->is_inlined << 1 | as_frame,
				 shows_address ? frame->address : address, (uintptr_t)frame->file, frame->line };
	uint32_t own = reel_intern_add(&labeller->code_keys, key, sizeof key);
	if (own == labeller->code_numbers.count)
		(void)reel_vec_push(&labeller->code_numbers, number_code(labels, frame, keys, as_frame));
	return own < labeller->code_numbers.count ? labeller->code_numbers.items[own] : REEL_LABEL_LIMIT;
}

uint32_t reel_label_left_out(struct reel_labeller *labeller)
{
	struct reel_labels *labels = labeller->shared;
	if (!labeller->left_out)
		labeller->left_out =
			number_label(labels, &labels->code, (struct reel_row_label){ .is_left_out = true }) + 1;
	return labeller->left_out - 1;
}

int reel_label_compare(const struct reel_row_label *a, const struct reel_row_label *b)
{
	const char *const texts[][2] = { { a->comm, b->comm },
					 { a->detail, b->detail },
					 { a->dso, b->dso },
					 { a->sym, b->sym },
					 { a->srcline, b->srcline } };
	const uint64_t numbers[][2] = { { a->pid, b->pid },
					{ a->tid, b->tid },
					{ a->cpu, b->cpu },
					{ a->address, b->address },
					{ a->is_inlined, b->is_inlined },
					{ a->is_kernel, b->is_kernel } };
	for (size_t i = 0; i < REEL_COUNT(texts); i++)
		if (texts[i][0] != texts[i][1]) // They are interned.
			return strcmp(texts[i][0], texts[i][1]);
	for (size_t i = 0; i < REEL_COUNT(numbers); i++)
		if (numbers[i][0] != numbers[i][1])
			return REEL_COMPARE(numbers[i][0], numbers[i][1]);
	return 0;
}

static int compare_labels(const void *left, const void *right, void *labels)
{
	const struct reel_row_label *all = labels;
	return reel_label_compare(&all[*(const uint32_t *)left], &all[*(const uint32_t *)right]);
}

uint32_t *reel_label_ranks(const struct reel_label_set *set)
{
	size_t count = set->labels.count;
	REEL_AUTO_FREE uint32_t *order = calloc(count + 1, sizeof *order);
	uint32_t *ranks = order ? calloc(count + 1, sizeof *ranks) : NULL;
	if (!ranks)
		return NULL;
	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof *order, compare_labels, set->labels.items);
	for (uint32_t i = 0; i < count; i++)
		ranks[order[i]] = i;
	return ranks;
}

void reel_labeller_release(struct reel_labeller *labeller)
{
	reel_table_release(&labeller->by_comm);
	reel_intern_release(&labeller->task_keys);
	reel_intern_release(&labeller->code_keys);
	reel_intern_release(&labeller->details);
	reel_vec_release(&labeller->task_numbers);
	reel_vec_release(&labeller->code_numbers);
	for (size_t i = 0; i < REEL_COUNT(labeller->by_function); i++)
		reel_vec_release(&labeller->by_function[i]);
}

void reel_labels_release(struct reel_labels *labels)
{
	struct reel_label_set *sets[] = { &labels->tasks, &labels->code, &labels->frames };
	for (size_t i = 0; i < REEL_COUNT(sets); i++) {
		reel_intern_release(&sets[i]->keys);
		reel_vec_release(&sets[i]->labels);
	}
	reel_intern_release(&labels->texts);
}
