#include "analysis/diff/diff.h"

#include <math.h>

#include "format/span_payload.h"

#define UNKNOWN "[unknown]"
#define SQUARED_THOUSAND 1e6

struct matching {
	struct reel_diff *diff;
	const struct reel_diff_input *inputs;
	struct reel_profile *costs[REEL_DIFF_SIDES], *squares[REEL_DIFF_SIDES]; // Owned; the squares only for spans.
	struct reel_intern files[REEL_DIFF_SIDES];
	struct reel_buffer key, text;
};

static void matching_release(struct matching *matching)
{
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++) {
		reel_profile_free(matching->costs[side]);
		reel_profile_free(matching->squares[side]);
		reel_intern_release(&matching->files[side]);
	}
	reel_buffer_release(&matching->key);
	reel_buffer_release(&matching->text);
}

void reel_diff_release(struct reel_diff *diff)
{
	REEL_EACH(event, &diff->events) {
		reel_vec_release(&event->rows);
		reel_intern_release(&event->keys);
	}
	reel_vec_release(&diff->events);
	reel_intern_release(&diff->texts);
}

/* Names */

size_t reel_source_name_length(const char *name)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".part.",  ".cold",
						".llvm.", ".lto_priv.",	 " [clone " };
	size_t length = strlen(name);
	for (size_t i = 0; i < REEL_COUNT(suffixes); i++) {
		const char *found = strstr(name, suffixes[i]);
		char next = found ? found[strlen(suffixes[i])] : 'x';
		if (found > name && (!next || next == '.' || (next >= '0' && next <= '9')))
			length = REEL_MIN(length, (size_t)(found - name));
	}
	return length;
}

static bool is_in_both(const struct matching *matching, const char *file)
{
	return reel_intern_find(&matching->files[REEL_BEFORE], file, strlen(file)) != REEL_INTERN_NONE &&
	       reel_intern_find(&matching->files[REEL_AFTER], file, strlen(file)) != REEL_INTERN_NONE;
}

static const char *keep_text(struct reel_diff *diff, const void *text, size_t length)
{
	uint32_t number = reel_intern_add(&diff->texts, text, length);
	return number == REEL_INTERN_NONE ? NULL : reel_intern_text(&diff->texts, number);
}

static const char *keep_stack(struct matching *matching, const struct reel_profile *profile,
			      const struct reel_profile_stack *stack)
{
	struct reel_buffer *text = &matching->text;
	text->size = 0;
	for (size_t level = stack->depth; level--;) {
		const struct reel_row_label *frame = &profile->labels.frames.labels.items[stack->levels[level].frame];
		size_t start = text->size;
		if (strcmp(frame->sym, UNKNOWN) != 0)
			reel_buffer_add(text, frame->sym, reel_source_name_length(frame->sym));
		else
			reel_buffer_printf(text, frame->dso[0] == '[' ? "%s" : "[%s]", frame->dso);
		for (size_t i = start; i < text->size; i++)
			text->data[i] = text->data[i] == ';' ? ':' : text->data[i];
		reel_buffer_text(text, level ? ";" : "");
	}
	const char *folded = reel_buffer_string(text);
	return text->failed ? NULL : keep_text(matching->diff, folded, text->size);
}

/* Matching */

static struct reel_diff_row empty_row(const struct matching *matching)
{
	return (struct reel_diff_row){ .sides = { { .divisor = matching->inputs[REEL_BEFORE].divisor },
						  { .divisor = matching->inputs[REEL_AFTER].divisor } } };
}

/* Finds or adds the row, and gives it these names. NULL when memory runs out. */
static struct reel_diff_row *find_row(struct matching *matching, struct reel_diff_event *event,
				      const struct reel_row_label *task, const struct reel_row_label *code,
				      const char *stack)
{
	struct reel_diff *diff = matching->diff;
	struct reel_row_label label = {
		.comm = keep_text(diff, task->comm, strlen(task->comm)),
		.detail = keep_text(diff, task->detail, strlen(task->detail)),
		.dso = keep_text(diff, code->dso, strlen(code->dso)),
		.sym = keep_text(diff, code->sym, reel_source_name_length(code->sym)),
		.srcline = keep_text(diff, code->srcline, strlen(code->srcline)),
		.pid = task->pid,
		.tid = task->tid,
		.cpu = task->cpu,
		.address = code->address,
	};
	if (!label.comm || !label.detail || !label.dso || !label.sym || !label.srcline)
		return NULL;
	bool needs_file = !*label.sym || strcmp(label.sym, UNKNOWN) == 0 || is_in_both(matching, label.dso);
	const uint64_t key[] = { (uintptr_t)label.comm,
				 (uintptr_t)label.detail,
				 needs_file ? (uintptr_t)label.dso : 0,
				 (uintptr_t)label.sym,
				 (uintptr_t)label.srcline,
				 (uintptr_t)stack,
				 label.pid,
				 label.tid,
				 label.cpu,
				 label.address };
	uint32_t number = reel_intern_add(&event->keys, key, sizeof key);
	if (number == REEL_INTERN_NONE ||
	    (number == event->rows.count && !reel_vec_push(&event->rows, empty_row(matching))))
		return NULL;
	event->rows.items[number].label = label;
	event->rows.items[number].stack = stack;
	return &event->rows.items[number];
}

static void add_cost(struct reel_diff_row *row, enum reel_diff_side side, const struct reel_profile *profile,
		     struct reel_cost cost)
{
	if (profile->options.sums_squares) {
		row->sides[side].squares += SQUARED_THOUSAND * (double)cost.period;
		return;
	}
	row->periods[side] += cost.period;
	row->sides[side].count += (double)cost.samples;
	row->sides[side].sum += (double)cost.period;
}

static struct reel_error *add_rows(struct matching *matching, struct reel_diff_event *event, enum reel_diff_side side,
				   const struct reel_profile *profile, const struct reel_profile_event *from)
{
	static const struct reel_row_label no_code = { .dso = "", .sym = "", .srcline = "" };
	const struct reel_row_label *tasks = profile->labels.tasks.labels.items;
	struct reel_diff_row *found;
	add_cost(&event->total, side, profile, from->total);
	if (from->event->attr.sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER))
		event->sides_with_stacks |= 1U << side;
	if (!matching->diff->options.by_stack) {
		REEL_EACH(row, &from->rows) {
			REEL_TRY_ALLOC(found = find_row(matching, event, &tasks[row->task],
							&profile->labels.code.labels.items[row->code], NULL));
			add_cost(found, side, profile, reel_row_cost(profile, row));
		}
	}
	REEL_EACH(stack, &profile->stacks) {
		if (stack->kind != from->event->kind)
			continue;
		const char *folded = keep_stack(matching, profile, stack);
		REEL_TRY_ALLOC(folded && (found = find_row(matching, event, &tasks[stack->task], &no_code, folded)));
		add_cost(found, side, profile, stack->cost);
	}
	return NULL;
}

/* Where a name's modifiers begin, as in cycles:upp; its end if it has none. */
static const char *find_modifiers(const char *name)
{
	const char *colon = strrchr(name, ':');
	return colon && !colon[1 + strspn(colon + 1, "ukhpPGH")] ? colon : name + strlen(name);
}

/* One default event is cycles here, cycles:ppp in perf 6.1 and cycles:P later. Precision does not change a cost. */
static bool differ_only_in_precision(const char *a, const char *b)
{
	const char *ours = find_modifiers(a), *theirs = find_modifiers(b);
	if (ours - a != theirs - b || memcmp(a, b, (size_t)(ours - a)) != 0)
		return false;
	for (const char *letter = "ukhGH"; *letter; letter++)
		if (!strchr(ours, *letter) != !strchr(theirs, *letter))
			return false;
	return true;
}

static const struct reel_profile_event *find_event(const struct reel_profile *profile, const char *name)
{
	REEL_EACH(event, &profile->events)
		if (strcmp(event->event->name, name) == 0)
			return event;
	REEL_EACH(event, &profile->events)
		if (differ_only_in_precision(event->event->name, name))
			return event;
	return NULL;
}

/* Judging */

static int compare_rows(const void *left, const void *right)
{
	const struct reel_diff_row *a = left, *b = right;
	double sizes[] = { fabs(reel_diff_delta(a)), fabs(reel_diff_delta(b)) };
	int order = REEL_COMPARE(sizes[1], sizes[0]);
	order = order ? order : REEL_COMPARE(b->periods[REEL_AFTER], a->periods[REEL_AFTER]);
	order = order || !a->stack ? order : strcmp(a->stack, b->stack);
	return order ? order : reel_label_compare(&a->label, &b->label);
}

static void judge_row(const struct reel_diff_event *event, struct reel_diff_row *row, size_t judged)
{
	bool are_spans = reel_span_role(event->event);
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++)
		row->sides[side].weight = event->total.sides[side].sum / fmax(event->total.sides[side].count, 1);
	row->is_significant = reel_noise_can_judge(row->sides[REEL_BEFORE], row->sides[REEL_AFTER]) &&
			      reel_noise_chance(row->sides[REEL_BEFORE], row->sides[REEL_AFTER], are_spans) <
				      reel_noise_threshold(judged);
}

static void judge(struct reel_diff_event *event)
{
	size_t judged = 0;
	REEL_EACH(row, &event->rows)
		judged += reel_noise_can_judge(row->sides[REEL_BEFORE], row->sides[REEL_AFTER]);
	REEL_EACH(row, &event->rows)
		judge_row(event, row, judged);
	judge_row(event, &event->total, judged);
	reel_vec_sort(&event->rows, compare_rows);
}

static struct reel_error *compare_event(struct matching *matching, struct reel_diff_event *event)
{
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++) {
		const struct reel_profile *profiles[] = { matching->costs[side], reel_span_role(event->event) ?
											 matching->squares[side] :
											 NULL };
		for (size_t i = 0; i < REEL_COUNT(profiles) && profiles[i]; i++)
			REEL_TRY(add_rows(matching, event, side, profiles[i],
					  find_event(profiles[i], event->event->name)));
	}
	judge(event);
	return NULL;
}

static struct reel_error *sum_side(struct matching *matching, enum reel_diff_side side)
{
	const struct reel_diff_options *wanted = &matching->diff->options;
	const struct reel_diff_input *input = &matching->inputs[side];
	struct reel_profile_options options = { .sort = wanted->sort,
						.children = wanted->children,
						.trees = wanted->by_stack,
						.inlines = wanted->inlines,
						.kinds = input->kinds,
						.code_filter = wanted->code_filter };
	REEL_TRY(reel_profile_build(input->query, input->symbols, &options, &matching->costs[side]));
	REEL_EACH(label, &matching->costs[side]->labels.code.labels)
		REEL_TRY_ALLOC(reel_intern_add(&matching->files[side], label->dso, strlen(label->dso)) !=
			       REEL_INTERN_NONE);
	REEL_EACH(event, &matching->costs[side]->events)
		options.sums_squares |= reel_span_role(event->event) != REEL_NOT_A_SPAN;
	return options.sums_squares ?
		       reel_profile_build(input->query, input->symbols, &options, &matching->squares[side]) :
		       NULL;
}

struct reel_error *reel_diff_compute(struct reel_diff *diff, const struct reel_diff_input inputs[REEL_DIFF_SIDES])
{
	REEL_LOCAL(matching) matching = { .diff = diff, .inputs = inputs };
	REEL_TRY(sum_side(&matching, REEL_BEFORE));
	REEL_TRY(sum_side(&matching, REEL_AFTER));
	for (enum reel_diff_side side = 0; side < REEL_DIFF_SIDES; side++) {
		REEL_EACH(own, &matching.costs[side]->events) {
			const struct reel_profile_event *other = find_event(matching.costs[!side], own->event->name);
			if (other ? side == REEL_AFTER || !(own->total.samples + other->total.samples) :
				    !own->total.samples)
				continue;
			struct reel_diff_event event = { own->event,
							 other ? 1 << REEL_BEFORE | 1 << REEL_AFTER : 1U << side,
							 other ? other->event->name : NULL,
							 .total = empty_row(&matching) };
			REEL_TRY_ALLOC(reel_vec_push(&diff->events, event));
			if (other)
				REEL_TRY(compare_event(&matching, reel_vec_last(&diff->events)));
		}
	}
	return NULL;
}
