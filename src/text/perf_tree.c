#include "text/perf_tree.h"

#include "text/text.h"

#define MARGIN "            "
#define STEM "|          "
#define NO_STEM "           "

/* A node whose branches are being printed. */
struct fork {
	uint32_t depth;		// Of those branches.
	size_t indent;		// The bytes of `stems` that lie left of them.
	struct reel_cost total; // What their percentages are of.
	struct reel_cost rest;	// In a fractal, the part of the total that is in no printed branch.
	unsigned printed;
};

struct printer {
	const struct reel_perf_tree_style *style;
	const struct reel_tree_node *nodes, *end;
	struct reel_cost total; // Of the event.
	struct reel_buffer *out;
	struct reel_buffer stems; // What starts the present line.
	REEL_VEC(struct fork) forks;
};

static void printer_release(struct printer *printer)
{
	reel_buffer_release(&printer->stems);
	reel_vec_release(&printer->forks);
}

static struct reel_cost difference(struct reel_cost a, struct reel_cost b)
{
	return (struct reel_cost){ a.samples - b.samples, a.period - b.period };
}

static void put_name(struct reel_buffer *out, const struct reel_tree_node *node)
{
	const struct reel_row_label *label = node->label;
	if (label->is_unnamed)
		reel_text_hex(out, node->address);
	else
		reel_text_name(out, label->sym, 0);
	if (label->is_inlined)
		reel_buffer_text(out, " (inlined)");
}

static void put_value(const struct printer *printer, struct reel_cost cost, struct reel_cost total)
{
	if (printer->style->value == REEL_TREE_PERCENT)
		reel_buffer_printf(printer->out, "%.2f%%", reel_cost_percent(cost, total));
	else
		reel_buffer_decimal(printer->out, printer->style->value == REEL_TREE_COUNT ? cost.samples : cost.period,
				    0, ' ');
}

static void put_stems(const struct printer *printer)
{
	reel_buffer_add(printer->out, printer->stems.data, printer->stems.size);
}

/* Graphs */

/* Whether all of a node's samples go on to the next node, so that the two stand below each other without a fork. */
static bool goes_straight_on(const struct printer *printer, const struct reel_tree_node *node)
{
	return node + 1 < printer->end && node[1].depth > node->depth && node[1].cost.samples == node->cost.samples;
}

static bool open_fork(struct printer *printer, uint32_t depth, struct reel_cost onward)
{
	struct fork fork = { .depth = depth, .indent = printer->stems.size, .total = printer->total };
	if (printer->style->form == REEL_TREE_FRACTAL)
		fork.total = fork.rest = onward;
	return reel_vec_push(&printer->forks, fork);
}

/* Prints the names from `node` up to the next fork, which it opens. Gives the last of them; NULL without memory. */
static const struct reel_tree_node *put_run(struct printer *printer, const struct reel_tree_node *node)
{
	for (;; node++) {
		put_name(printer->out, node);
		reel_buffer_char(printer->out, '\n');
		if (!goes_straight_on(printer, node))
			return open_fork(printer, node->depth + 1, difference(node->cost, node->own)) ? node : NULL;
		put_stems(printer);
	}
}

/* Ends the forks that lie deeper than `depth`, each with a line for what it left out. */
static void close_forks(struct printer *printer, int64_t depth)
{
	for (; printer->forks.count && reel_vec_last(&printer->forks)->depth > depth; printer->forks.count--) {
		const struct fork *fork = reel_vec_last(&printer->forks);
		if (!fork->printed || !fork->rest.samples)
			continue;
		printer->stems.size = fork->indent;
		put_stems(printer);
		reel_buffer_text(printer->out, " --");
		put_value(printer, fork->rest, fork->total);
		reel_buffer_text(printer->out, "--[...]\n");
	}
}

static const struct reel_tree_node *put_branch(struct printer *printer, const struct reel_tree_node *node)
{
	struct fork *fork = reel_vec_last(&printer->forks);
	if (printer->style->most_lines && fork->printed == printer->style->most_lines) {
		while (node + 1 < printer->end && node[1].depth > fork->depth)
			node++;
		return node;
	}
	fork->printed++;
	if (fork->rest.samples)
		fork->rest = difference(fork->rest, node->cost);
	bool is_last = node->is_last && !fork->rest.samples;
	printer->stems.size = fork->indent;
	put_stems(printer);
	reel_buffer_text(printer->out, STEM "\n");
	put_stems(printer);
	reel_buffer_text(printer->out, is_last ? " --" : "|--");
	put_value(printer, node->cost, fork->total);
	reel_buffer_text(printer->out, "--");
	reel_buffer_text(&printer->stems, is_last ? NO_STEM : STEM);
	return put_run(printer, node);
}

/* A first node that has all the row's samples is the graph's trunk, and gets no percentage. */
static struct reel_error *put_graph(struct printer *printer, const struct reel_row_label *own, struct reel_cost row)
{
	const struct reel_tree_node *node = printer->nodes;
	bool skips_first = printer->style->skips_own_frame && node->label->sym == own->sym;
	size_t start = printer->out->size;
	reel_buffer_text(&printer->stems, MARGIN);
	if (node->cost.samples != row.samples) {
		REEL_TRY_ALLOC(open_fork(printer, 0, row));
	} else if (skips_first && !goes_straight_on(printer, node)) {
		REEL_TRY_ALLOC(open_fork(printer, 1, row));
		node++;
	} else {
		reel_buffer_text(printer->out, MARGIN "|\n" MARGIN "---");
		reel_buffer_text(&printer->stems, "   ");
		REEL_TRY_ALLOC(node = put_run(printer, node + skips_first));
		if (printer->style->form == REEL_TREE_FRACTAL)
			reel_vec_last(&printer->forks)->total = reel_vec_last(&printer->forks)->rest = row;
		node++;
	}
	for (; node < printer->end; node++) {
		close_forks(printer, node->depth);
		REEL_TRY_ALLOC(node = put_branch(printer, node));
	}
	close_forks(printer, -1);
	reel_buffer_text(printer->out, printer->out->size > start ? "\n" : "");
	return reel_buffer_check(&printer->stems);
}

/* Whole chains */

static int compare_chains(const void *left, const void *right)
{
	const struct reel_tree_node *a = *(const struct reel_tree_node *const *)left,
				    *b = *(const struct reel_tree_node *const *)right;
	return a->own.period != b->own.period ? REEL_COMPARE(b->own.period, a->own.period) : REEL_COMPARE(a, b);
}

static struct reel_error *put_chains(struct printer *printer, double least_percent)
{
	bool is_folded = printer->style->form == REEL_TREE_FOLDED;
	REEL_LOCAL_VEC(const struct reel_tree_node *) chains = { 0 }; // The last node of each.
	REEL_LOCAL_VEC(const struct reel_tree_node *) frames = { 0 };
	for (const struct reel_tree_node *node = printer->nodes; node < printer->end; node++)
		if (node->own.samples && reel_cost_percent(node->own, printer->total) >= least_percent)
			REEL_TRY_ALLOC(reel_vec_push(&chains, node));
	reel_vec_sort(&chains, compare_chains);
	if (printer->style->most_lines)
		chains.count = REEL_MIN(chains.count, printer->style->most_lines);
	REEL_EACH(chain, &chains) {
		REEL_TRY_ALLOC(reel_vec_resize(&frames, (*chain)->depth + 1));
		const struct reel_tree_node *node = *chain;
		for (size_t depth = frames.count; depth--; node = printer->nodes + node->parent)
			frames.items[depth] = node;
		reel_buffer_text(printer->out, is_folded ? "" : NO_STEM);
		put_value(printer, (*chain)->own, printer->total);
		REEL_EACH(frame, &frames) {
			reel_buffer_text(printer->out, !is_folded	     ? "\n" MARGIN "    " :
						       frame == frames.items ? " " :
									       printer->style->separator);
			put_name(printer->out, *frame);
		}
		reel_buffer_text(printer->out, is_folded ? "\n" : "\n\n");
	}
	return NULL;
}

struct reel_error *reel_perf_tree_print(const struct reel_call_tree *tree, const struct reel_profile_event *event,
					const struct reel_profile_row *row, const struct reel_perf_tree_style *style,
					struct reel_buffer *out)
{
	if (!tree->nodes.count)
		return NULL;
	REEL_LOCAL(printer) printer = { .style = style,
					.nodes = tree->nodes.items,
					.end = tree->nodes.items + tree->nodes.count,
					.total = event->total,
					.out = out };
	if (style->form == REEL_TREE_FLAT || style->form == REEL_TREE_FOLDED)
		return put_chains(&printer, tree->least_percent);
	return put_graph(&printer, &tree->profile->labels.code.labels.items[row->code],
			 reel_row_cost(tree->profile, row));
}
