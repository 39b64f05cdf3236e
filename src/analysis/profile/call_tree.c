#include "analysis/profile/call_tree.h"

/* A stack on its way down the tree. */
struct reel_tree_path {
	const struct reel_profile_stack *stack;
	int32_t at, end;  // Levels; `end` is the first that is not part of the path.
	uint32_t rank;	  // Of the frame at `at`.
	uint64_t address; // Likewise.
};

/* The paths that share a node. */
struct reel_tree_branch {
	size_t first, count;
	uint32_t rank;
	struct reel_tree_node node;
};

/* One stack of a row. */
struct reel_tree_link {
	uint32_t stack, next; // `next` is 0 at the end of the row's list.
};

#define ENDED UINT32_MAX

void reel_call_tree_release(struct reel_call_tree *tree)
{
	free(tree->frame_ranks);
	reel_table_release(&tree->by_row);
	reel_vec_release(&tree->links);
	reel_vec_release(&tree->nodes);
	reel_vec_release(&tree->paths);
	reel_vec_release(&tree->branches);
}

/* perf's trees start with the row's own frame, and hold the whole chain of a sample that hit the row itself. */
static bool start_perf_path(const struct reel_call_tree *tree, const struct reel_profile_row *row,
			    struct reel_tree_path *path)
{
	const struct reel_level *levels = path->stack->levels;
	int32_t depth = path->stack->depth;
	bool outwards = tree->direction == REEL_TREE_CALLERS;
	path->at = outwards ? 1 : depth - 1;
	path->end = outwards ? depth : 0;
	while (levels[0].code != row->code && path->at != path->end && levels[path->at].code != row->code)
		path->at += outwards ? 1 : -1;
	return path->at != path->end;
}

/* False if the stack adds nothing to the row. A row that no code key names has no level of its own to leave out. */
static bool start_path(const struct reel_call_tree *tree, const struct reel_profile_row *row,
		       struct reel_tree_path *path)
{
	const struct reel_profile_options *options = &tree->profile->options;
	if (options->style)
		return start_perf_path(tree, row, path);
	const struct reel_level *levels = path->stack->levels;
	int32_t depth = path->stack->depth, own = reel_sort_has(&options->sort, REEL_SORT_SYM);
	bool outwards = tree->direction == REEL_TREE_CALLERS;
	int32_t level = options->children && !outwards ? depth - 1 : 0;
	while (options->children && level >= 0 && level < depth && levels[level].code != row->code)
		level += outwards ? 1 : -1;
	if (level < 0 || level == depth || levels[level].code != row->code)
		return false;
	path->at = outwards ? level + own : options->children ? level - own : depth - 1;
	path->end = outwards ? depth : -1;
	return true;
}

static uint64_t row_key(uint32_t task, uint32_t code)
{
	return (uint64_t)task << 32 | code;
}

static bool gets_tree(const struct reel_call_tree *tree, const struct reel_profile_event *event,
		      const struct reel_profile_row *row)
{
	return tree->is_relative ||
	       reel_cost_percent(reel_row_cost(tree->profile, row), event->total) >= tree->least_percent;
}

static struct reel_error *link_stack(struct reel_call_tree *tree, uint32_t number)
{
	const struct reel_profile_stack *stack = &tree->profile->stacks.items[number];
	uint32_t depth = tree->profile->options.children ? stack->depth : REEL_MIN(stack->depth, 1);
	for (uint32_t level = 0; level < depth; level++) {
		union reel_value *head =
			reel_table_find(&tree->by_row, row_key(stack->task, stack->levels[level].code));
		if (!head || (head->number && tree->links.items[head->number].stack == number))
			continue;
		REEL_TRY_ALLOC(tree->links.count < UINT32_MAX &&
			       reel_vec_push(&tree->links, (struct reel_tree_link){ number, (uint32_t)head->number }));
		head->number = tree->links.count - 1;
	}
	return NULL;
}

/* Lists the stacks of all the event's rows in one pass, so that no row has to search them. */
static struct reel_error *link_stacks(struct reel_call_tree *tree, const struct reel_profile_event *event)
{
	reel_table_release(&tree->by_row);
	REEL_TRY_ALLOC(reel_vec_resize(&tree->links, 1));
	REEL_EACH(row, &event->rows)
		REEL_TRY_ALLOC(!gets_tree(tree, event, row) ||
			       reel_table_put(&tree->by_row, row_key(row->task, row->code)));
	const struct reel_profile_stack *stacks = tree->profile->stacks.items;
	uint32_t kind = event->rows.items[0].kind;
	size_t low = 0, count = tree->profile->stacks.count;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (stacks[middle].kind < kind)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < count && stacks[low].kind == kind; low++)
		REEL_TRY(link_stack(tree, (uint32_t)low));
	tree->linked = event;
	return NULL;
}

static struct reel_error *start_paths(struct reel_call_tree *tree, const struct reel_profile_event *event,
				      const struct reel_profile_row *row)
{
	tree->paths.count = 0;
	if (!gets_tree(tree, event, row))
		return NULL;
	if (tree->linked != event)
		REEL_TRY(link_stacks(tree, event));
	const union reel_value *head = reel_table_find(&tree->by_row, row_key(row->task, row->code));
	for (uint64_t at = head->number; at; at = tree->links.items[at].next) {
		struct reel_tree_path path = { .stack = &tree->profile->stacks.items[tree->links.items[at].stack] };
		REEL_TRY_ALLOC(!start_path(tree, row, &path) || reel_vec_push(&tree->paths, path));
	}
	return NULL;
}

static int compare_paths(const void *left, const void *right)
{
	const struct reel_tree_path *a = left, *b = right;
	return a->rank != b->rank ? REEL_COMPARE(a->rank, b->rank) : REEL_COMPARE(a->address, b->address);
}

/* The costliest last, as branches are taken from the back. */
static int compare_branches(const void *left, const void *right)
{
	const struct reel_tree_branch *a = left, *b = right;
	if (a->node.cost.period != b->node.cost.period)
		return REEL_COMPARE(a->node.cost.period, b->node.cost.period);
	return a->rank != b->rank ? REEL_COMPARE(b->rank, a->rank) : REEL_COMPARE(b->node.address, a->node.address);
}

/* Groups paths by their next frame, moves them past it, and queues the groups that cost enough. */
static struct reel_error *split(struct reel_call_tree *tree, struct reel_cost total, size_t first, size_t count,
				uint32_t depth)
{
	struct reel_tree_path *paths = tree->paths.items;
	size_t queued = tree->branches.count, end = first + count;
	struct reel_cost onward = { 0 };
	for (struct reel_tree_path *path = paths + first; path < paths + end; path++) {
		path->rank = path->at == path->end ? ENDED : tree->frame_ranks[path->stack->levels[path->at].frame];
		if (tree->profile->options.style && path->rank != ENDED)
			path->address = reel_load64(path->stack->levels + path->stack->depth + path->at, false);
		reel_cost_add(path->rank == ENDED && depth ? &reel_vec_last(&tree->nodes)->own : &onward,
			      path->stack->cost);
	}
	qsort(paths + first, count, sizeof *paths, compare_paths);
	while (first < end && paths[first].rank != ENDED) {
		uint32_t frame = paths[first].stack->levels[paths[first].at].frame;
		struct reel_tree_branch branch = { first,
						   0,
						   paths[first].rank,
						   { .label = &tree->profile->labels.frames.labels.items[frame],
						     .address = paths[first].address,
						     .depth = depth,
						     .parent = (uint32_t)tree->nodes.count - 1 } };
		for (; first < end && !compare_paths(&paths[first], &paths[branch.first]); first++, branch.count++) {
			reel_cost_add(&branch.node.cost, paths[first].stack->cost);
			paths[first].at += tree->direction == REEL_TREE_CALLERS ? 1 : -1;
		}
		if (reel_cost_percent(branch.node.cost, tree->is_relative ? onward : total) >= tree->least_percent)
			REEL_TRY_ALLOC(reel_vec_push(&tree->branches, branch));
	}
	if (tree->branches.count > queued) {
		qsort(tree->branches.items + queued, tree->branches.count - queued, sizeof *tree->branches.items,
		      compare_branches);
		tree->branches.items[queued].node.is_last = true;
	}
	return NULL;
}

struct reel_error *reel_call_tree_build(struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row)
{
	tree->nodes.count = tree->branches.count = 0;
	REEL_TRY_ALLOC(tree->frame_ranks || (tree->frame_ranks = reel_label_ranks(&tree->profile->labels.frames)));
	REEL_TRY(start_paths(tree, event, row));
	if (tree->paths.count)
		REEL_TRY(split(tree, event->total, 0, tree->paths.count, 0));
	while (tree->branches.count) {
		struct reel_tree_branch branch = tree->branches.items[--tree->branches.count];
		REEL_TRY_ALLOC(reel_vec_push(&tree->nodes, branch.node));
		REEL_TRY(split(tree, event->total, branch.first, branch.count, branch.node.depth + 1));
	}
	return NULL;
}

struct reel_error *reel_call_tree_depth(struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row, uint32_t *depth)
{
	REEL_TRY(start_paths(tree, event, row));
	*depth = 0;
	REEL_EACH(path, &tree->paths)
		*depth = REEL_MAX(*depth, (uint32_t)abs(path->end - path->at));
	return NULL;
}
