#include "page/page_tree.h"

#include <math.h>

#include "analysis/diff/diff.h"
#include "analysis/own_code.h"

/** The very worst spans of an event keep their whole stacks. */
enum { WHOLE_CASES = 200 };

double reel_page_next_threshold(double threshold)
{
	const double first = 1e-7, factor = 3;
	return threshold > 0 ? threshold * factor : first;
}

uint32_t reel_page_text(struct reel_page_tree *tree, const char *text)
{
	return reel_intern_add(&tree->texts, text, strlen(text));
}

static uint32_t add_frame(struct reel_page_tree *tree, const char *name, const char *file, enum reel_frame_kind kind,
			  uint32_t ownership)
{
	size_t length = tree->joins_copies && kind != REEL_KIND_THREAD ? reel_source_name_length(name) : strlen(name);
	struct reel_page_frame frame = { reel_intern_add(&tree->texts, name, length), .kind = kind,
					 .ownership = ownership };
	frame.file = reel_page_text(tree, file);
	if (frame.name == REEL_INTERN_NONE || frame.file == REEL_INTERN_NONE)
		return REEL_STACK_NONE;
	return reel_intern_add(&tree->frames, &frame, sizeof frame);
}

static struct reel_error *list_files(const struct reel_stacks *stacks, struct reel_intern *files)
{
	REEL_EACH(function, &stacks->functions) {
		const char *file = (*function)->dso->name;
		REEL_TRY_ALLOC(reel_intern_add(files, file, strlen(file)) != REEL_INTERN_NONE);
	}
	return NULL;
}

static bool is_named_outside(const struct reel_function *function, const struct reel_intern *files)
{
	const char *file = function->dso->name;
	return function->is_known && reel_intern_find(files, file, strlen(file)) == REEL_INTERN_NONE;
}

struct reel_error *reel_page_tree_match_files(struct reel_page_tree *tree, const struct reel_stacks *recording,
					      const struct reel_stacks *baseline)
{
	REEL_LOCAL(reel_intern) baseline_files = { 0 };
	REEL_TRY(list_files(recording, &tree->files));
	REEL_TRY(list_files(baseline, &baseline_files));
	REEL_EACH(function, &recording->functions) {
		if (!is_named_outside(*function, &baseline_files))
			continue;
		const char *name = (*function)->name;
		uint32_t number = reel_intern_add(&tree->moved_names, name, reel_source_name_length(name));
		REEL_TRY_ALLOC(number != REEL_INTERN_NONE &&
			       (number < tree->moved.count || reel_vec_push(&tree->moved, *function)));
	}
	return NULL;
}

/** For a function in a file that only the baseline has, the recording's function of that name. Otherwise itself. */
static const struct reel_function *counterpart(const struct reel_page_tree *tree, const struct reel_function *function)
{
	if (!tree->moved.count || !is_named_outside(function, &tree->files))
		return function;
	uint32_t number = reel_intern_find(&tree->moved_names, function->name, reel_source_name_length(function->name));
	return number == REEL_INTERN_NONE ? function : tree->moved.items[number];
}

static void find_shares(struct reel_page_graft *graft)
{
	const struct reel_overview *overview = graft->overview;
	const struct reel_time_sums *cells = &overview->cells;
	for (size_t bucket = 0; bucket < cells->bucket_count; bucket++) {
		REEL_EACH_SLOT(struct reel_time_sum, cell, &cells->buckets[bucket]) {
			const struct reel_overview_event *event =
				reel_series_event(overview, reel_time_sum_series(cell->key));
			if (event && event->period)
				graft->shares[reel_time_sum_item(cell->key)] +=
					reel_time_sum_total(cells, bucket, cell) / (double)event->period;
		}
	}
	// Rounding can leave a span's stack a little below nothing, and a caller must never have less than its callee.
	for (size_t stack = 0; stack < overview->stacks.nodes.count; stack++)
		graft->shares[stack] = fmax(graft->shares[stack], 0);
	REEL_EACH(event, &overview->events) {
		for (size_t i = 0; i < (*event)->longest.cases.count && i < WHOLE_CASES; i++) {
			const struct reel_case *one = &(*event)->longest.cases.items[i];
			graft->shares[one->stack] = graft->shares[one->waker_stack] = INFINITY;
		}
	}
	for (size_t stack = overview->stacks.nodes.count; stack-- > 1;)
		graft->shares[overview->stacks.nodes.items[stack].parent] += graft->shares[stack];
	graft->shares[REEL_STACK_ROOT] = INFINITY;
}

struct reel_error *reel_page_graft_init(struct reel_page_graft *graft, struct reel_page_tree *tree,
					const struct reel_overview *overview, double threshold)
{
	*graft = (struct reel_page_graft){ .tree = tree, .overview = overview, .threshold = threshold };
	graft->shares = calloc(overview->stacks.nodes.count + 1, sizeof *graft->shares);
	REEL_TRY_ALLOC(graft->shares && reel_vec_resize(&graft->frames, overview->stacks.functions.count));
	find_shares(graft);
	return NULL;
}

void reel_page_graft_limit(struct reel_page_graft *graft, size_t budget)
{
	for (; graft->threshold < 1; graft->threshold = reel_page_next_threshold(graft->threshold)) {
		size_t kept = 0;
		for (size_t stack = 0; stack < graft->overview->stacks.nodes.count; stack++)
			kept += graft->shares[stack] >= graft->threshold && !isinf(graft->shares[stack]);
		if (kept <= budget)
			return;
	}
}

/** The frame of a stack's innermost function. */
static uint32_t frame_of(struct reel_page_graft *graft, uint32_t stack)
{
	const struct reel_stacks *stacks = &graft->overview->stacks;
	uint32_t number = stacks->places.items[stacks->nodes.items[stack].place].function;
	if (!graft->frames.items[number]) {
		const struct reel_function *function = counterpart(graft->tree, stacks->functions.items[number]);
		enum reel_frame_kind kind = function->is_kernel ? REEL_KIND_KERNEL : REEL_KIND_USER;
		graft->frames.items[number] =
			add_frame(graft->tree, function->name, function->dso->name,
				  function->is_known ? kind : REEL_KIND_UNKNOWN, reel_function_ownership(function)) +
			1;
	}
	return graft->frames.items[number] - 1;
}

static uint32_t remember(struct reel_page_graft *graft, uint64_t key, uint32_t stack)
{
	union reel_value *slot = stack != REEL_STACK_NONE ? reel_table_put(&graft->known, key) : NULL;
	if (!slot)
		return REEL_STACK_NONE;
	slot->number = stack;
	return stack;
}

/** Adds a stack with all its callers. The upper half of `name` is the thread name's number in the overview. */
static uint32_t graft_whole(struct reel_page_graft *graft, uint64_t name, uint32_t stack)
{
	struct reel_stacks *into = &graft->tree->stacks;
	const union reel_value *known;
	graft->missing.count = 0;
	while (!(known = reel_table_find(&graft->known, name | stack)) && stack != REEL_STACK_ROOT) {
		if (!reel_vec_push(&graft->missing, stack))
			return REEL_STACK_NONE;
		stack = graft->overview->stacks.nodes.items[stack].parent;
	}
	uint32_t grafted = known ? known->number : REEL_STACK_ROOT;
	if (!known) {
		const char *text = reel_intern_text(&graft->overview->groups.names, name >> 32);
		grafted = remember(
			graft, name,
			reel_stacks_child(into, grafted, add_frame(graft->tree, text, "", REEL_KIND_THREAD, 0)));
	}
	while (graft->missing.count) {
		stack = graft->missing.items[--graft->missing.count];
		grafted = remember(graft, name | stack, reel_stacks_child(into, grafted, frame_of(graft, stack)));
	}
	return grafted;
}

static uint64_t name_of(const struct reel_page_graft *graft, uint32_t task)
{
	return (uint64_t)graft->overview->groups.tasks.items[task].name << 32;
}

void reel_page_graft_prefetch(const struct reel_page_graft *graft, uint32_t task, uint32_t stack)
{
	if (graft->known.count)
		__builtin_prefetch(&graft->known.slots[reel_table_home(&graft->known, name_of(graft, task) | stack)]);
}

uint32_t reel_page_graft_stack(struct reel_page_graft *graft, uint32_t task, uint32_t stack)
{
	uint64_t name = name_of(graft, task);
	const union reel_value *known = reel_table_find(&graft->known, name | stack);
	if (known)
		return known->number;
	const struct reel_stack_node *nodes = graft->overview->stacks.nodes.items;
	if (stack == REEL_STACK_ROOT || graft->shares[nodes[stack].parent] >= graft->threshold)
		return graft_whole(graft, name, stack);
	uint32_t kept = nodes[stack].parent;
	while (graft->shares[kept] < graft->threshold)
		kept = nodes[kept].parent;
	struct reel_stacks *into = &graft->tree->stacks;
	graft->tree->has_omissions = true;
	uint32_t grafted = graft_whole(graft, name, kept);
	grafted = reel_stacks_child(into, grafted, add_frame(graft->tree, "[rare callers]", "", REEL_KIND_OMITTED, 0));
	return remember(graft, name | stack, reel_stacks_child(into, grafted, frame_of(graft, stack)));
}

void reel_page_graft_release(struct reel_page_graft *graft)
{
	free(graft->shares);
	reel_vec_release(&graft->frames);
	reel_table_release(&graft->known);
	reel_vec_release(&graft->missing);
}

void reel_page_tree_release(struct reel_page_tree *tree)
{
	reel_intern_release(&tree->texts);
	reel_intern_release(&tree->frames);
	reel_stacks_release(&tree->stacks);
	reel_intern_release(&tree->files);
	reel_intern_release(&tree->moved_names);
	reel_vec_release(&tree->moved);
}
