#include "analysis/profile/labels.h"

#include "base/suggest.h"

#define UNKNOWN "[unknown]"
#define BIT(key) (1U << REEL_SORT_##key)

static const char *const key_names[] = { "comm", "pid", "tid", "cpu", "dso", "sym", "addr", "srcline" };

const char *reel_sort_key_name(enum reel_sort_key key)
{
	return key_names[key];
}

static struct reel_error *add_key(struct reel_sort *sort, const char *name)
{
	struct reel_suggestion suggestion = { .word = name };
	name = strcmp(name, "symbol") == 0 ? "sym" : name; // perf takes both.
	for (enum reel_sort_key key = 0; key < REEL_SORT_KEY_COUNT; key++) {
		if (strcmp(name, key_names[key]) == 0) {
			if (!reel_sort_has(sort, key))
				sort->keys[sort->count++] = key;
			sort->mask |= 1U << key;
			return NULL;
		}
		reel_suggestion_offer(&suggestion, key_names[key]);
	}
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "unknown key '%s'; did you mean '%s'?", name, suggestion.best);
	return reel_error_new(REEL_ERR_USAGE,
			      "unknown key '%s'; the keys are comm, pid, tid, cpu, dso, sym, addr and srcline", name);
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
	if (!intern_text(labels, &label.comm) || !intern_text(labels, &label.dso) || !intern_text(labels, &label.sym) ||
	    !intern_text(labels, &label.srcline) || !reel_vec_reserve(&set->labels, set->labels.count + 1))
		return REEL_LABEL_LIMIT;
	const uint64_t key[] = { (uintptr_t)label.comm,
				 (uintptr_t)label.dso,
				 (uintptr_t)label.sym,
				 (uintptr_t)label.srcline,
				 (uint64_t)label.pid << 32 | label.tid,
				 (uint64_t)label.cpu << 1 | label.is_inlined,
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

uint32_t reel_label_task(struct reel_labeller *labeller, const char *comm, const struct reel_record *record)
{
	struct reel_labels *labels = labeller->shared;
	unsigned keys = labels->sort.mask;
	struct reel_row_label label = { .comm = !(keys & BIT(COMM)) ? "" : comm ? comm : UNKNOWN };
	if (!(keys & (BIT(PID) | BIT(TID) | BIT(CPU)))) {
		union reel_value *known = reel_table_find(&labeller->by_comm, (uintptr_t)label.comm);
		if (REEL_UNLIKELY(!known) && (known = reel_table_put(&labeller->by_comm, (uintptr_t)label.comm)))
			known->number = number_label(labels, &labels->tasks, label);
		return known ? known->number : REEL_LABEL_LIMIT;
	}
	label.pid = keys & BIT(PID) ? reel_sample_pid(record) : 0;
	label.tid = keys & BIT(TID) ? reel_sample_tid(record) : 0;
	label.cpu = keys & BIT(CPU) ? reel_sample_cpu(record) : 0;
	const uint64_t key[] = { (uintptr_t)label.comm, (uint64_t)label.pid << 32 | label.tid, label.cpu };
	uint32_t own = reel_intern_add(&labeller->task_keys, key, sizeof key);
	if (own == labeller->task_numbers.count)
		(void)reel_vec_push(&labeller->task_numbers, number_label(labels, &labels->tasks, label));
	return own < labeller->task_numbers.count ? labeller->task_numbers.items[own] : REEL_LABEL_LIMIT;
}

static uint32_t number_code(struct reel_labels *labels, const struct reel_frame *frame, unsigned keys, bool as_frame)
{
	REEL_LOCAL(reel_buffer) line = { 0 };
	if (keys & BIT(SRCLINE) && frame->file) {
		const char *slash = strrchr(frame->file, '/');
		reel_buffer_printf(&line, "%s:%u", slash ? slash + 1 : frame->file, frame->line);
	} else if (keys & BIT(SRCLINE)) {
		reel_buffer_text(&line, UNKNOWN);
	}
	struct reel_row_label label = {
		.dso = keys & BIT(DSO) ? frame->function->dso->name : "",
		.sym = keys & BIT(SYM) ? frame->function->name : "",
		.srcline = reel_buffer_string(&line),
		.address = keys & BIT(ADDR) ? frame->address : 0,
		.is_inlined = as_frame && frame->is_inlined,
	};
	return line.failed ? REEL_LABEL_LIMIT : number_label(labels, as_frame ? &labels->frames : &labels->code, label);
}

uint32_t reel_label_code(struct reel_labeller *labeller, const struct reel_frame *frame, bool as_frame)
{
	struct reel_labels *labels = labeller->shared;
	unsigned keys = labels->sort.mask | (as_frame ? BIT(DSO) | BIT(SYM) : 0);
	uint32_t function = frame->function->number;
	if (!(keys & (BIT(ADDR) | BIT(SRCLINE)))) {
		__typeof__(*labeller->by_function) *known =
			&labeller->by_function[as_frame ? 1 + frame->is_inlined : 0];
		if (function >= known->count && !reel_vec_resize(known, function + 1))
			return REEL_LABEL_LIMIT;
		if (!known->items[function])
			known->items[function] = number_code(labels, frame, keys, as_frame) + 1;
		return known->items[function] - 1;
	}
	const uint64_t key[] = { (uint64_t)function << 2 | frame->is_inlined << 1 | as_frame,
				 keys & BIT(ADDR) ? frame->address : 0, (uintptr_t)frame->file, frame->line };
	uint32_t own = reel_intern_add(&labeller->code_keys, key, sizeof key);
	if (own == labeller->code_numbers.count)
		(void)reel_vec_push(&labeller->code_numbers, number_code(labels, frame, keys, as_frame));
	return own < labeller->code_numbers.count ? labeller->code_numbers.items[own] : REEL_LABEL_LIMIT;
}

static int compare_labels(const void *left, const void *right, void *labels)
{
	const struct reel_row_label *a = (const struct reel_row_label *)labels + *(const uint32_t *)left;
	const struct reel_row_label *b = (const struct reel_row_label *)labels + *(const uint32_t *)right;
	const char *const texts[][2] = {
		{ a->comm, b->comm }, { a->dso, b->dso }, { a->sym, b->sym }, { a->srcline, b->srcline }
	};
	const uint64_t numbers[][2] = { { a->pid, b->pid },
					{ a->tid, b->tid },
					{ a->cpu, b->cpu },
					{ a->address, b->address },
					{ a->is_inlined, b->is_inlined } };
	for (size_t i = 0; i < REEL_COUNT(texts); i++)
		if (texts[i][0] != texts[i][1]) // They are interned.
			return strcmp(texts[i][0], texts[i][1]);
	for (size_t i = 0; i < REEL_COUNT(numbers); i++)
		if (numbers[i][0] != numbers[i][1])
			return REEL_COMPARE(numbers[i][0], numbers[i][1]);
	return 0;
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
