#include "base/json.h"
#include "os/io.h"
#include "text/label_text.h"
#include "text/report.h"

/* The members that each label contributes to a row, written once however many rows have them. */
struct fragments {
	struct reel_buffer text;
	REEL_VEC(size_t) starts; // By label, and one more.
};

static void fragments_release(struct fragments *fragments)
{
	reel_buffer_release(&fragments->text);
	reel_vec_release(&fragments->starts);
}

static struct reel_error *prepare_fragments(struct fragments *fragments, const struct reel_labels *labels, bool of_code)
{
	const struct reel_label_set *set = of_code ? &labels->code : &labels->tasks;
	REEL_TRY_ALLOC(reel_vec_resize(&fragments->starts, set->labels.count + 1) &&
		       reel_buffer_room(&fragments->text, 1));
	for (size_t i = 0; i < set->labels.count; i++) {
		struct reel_json json = { .out = &fragments->text };
		for (size_t k = 0; k < labels->sort.count; k++)
			if ((labels->sort.keys[k] >= REEL_SORT_DSO) == of_code)
				reel_label_json(&json, &set->labels.items[i], labels->sort.keys[k]);
		reel_buffer_text(json.out, json.needs_comma ? "," : "");
		fragments->starts.items[i + 1] = fragments->text.size;
	}
	return reel_buffer_check(&fragments->text);
}

static void put_fragment(struct reel_buffer *out, const struct fragments *fragments, uint32_t label)
{
	const size_t *start = &fragments->starts.items[label];
	reel_buffer_add(out, fragments->text.data + start[0], start[1] - start[0]);
}

static void put_cost(struct reel_json *json, struct reel_cost cost)
{
	reel_json_u64(json, "samples", cost.samples);
	reel_json_u64(json, "period", cost.period);
}

static void put_tree(struct reel_json *json, const struct reel_call_tree *tree)
{
	const char *key = tree->direction == REEL_TREE_CALLERS ? "callers" : "callees";
	reel_json_open(json, key, '[');
	REEL_EACH(node, &tree->nodes) {
		reel_json_open(json, NULL, '{');
		reel_label_json(json, node->label, REEL_SORT_DSO);
		reel_label_json(json, node->label, REEL_SORT_SYM);
		if (*node->label->srcline)
			reel_label_json(json, node->label, REEL_SORT_SRCLINE);
		if (node->label->is_inlined)
			reel_json_bool(json, "inlined", true);
		put_cost(json, node->cost);
		reel_json_open(json, key, '[');
		uint32_t next_depth = node == reel_vec_last(&tree->nodes) ? 0 : node[1].depth;
		for (uint32_t depth = node->depth + 1; depth > next_depth; depth--) {
			reel_json_close(json, ']');
			reel_json_close(json, '}');
		}
	}
	reel_json_close(json, ']');
}

struct reel_error *reel_report_json(const struct reel_profile *profile, const struct reel_report_options *options)
{
	REEL_LOCAL(fragments) tasks = { 0 };
	REEL_LOCAL(fragments) code = { 0 };
	REEL_LOCAL(reel_buffer) out = { 0 };
	REEL_LOCAL(reel_call_tree) tree = { .profile = profile,
					    .direction = options->direction,
					    .least_percent = options->least_branch_percent };
	REEL_TRY(prepare_fragments(&tasks, &profile->labels, false));
	REEL_TRY(prepare_fragments(&code, &profile->labels, true));
	struct reel_json json = { .out = &out };
	reel_json_open(&json, NULL, '{');
	reel_json_open(&json, "events", '[');
	REEL_EACH(event, &profile->events) {
		reel_json_open(&json, NULL, '{');
		reel_json_string(&json, "name", event->event->name);
		put_cost(&json, event->total);
		reel_json_open(&json, "rows", '[');
		for (size_t i = 0, count = reel_report_row_count(profile, event, options); i < count; i++) {
			const struct reel_profile_row *row = &event->rows.items[i];
			reel_json_open(&json, NULL, '{');
			put_fragment(&out, &tasks, row->task);
			put_fragment(&out, &code, row->code);
			put_cost(&json, row->own);
			if (profile->options.children) {
				reel_json_u64(&json, "children_samples", row->inclusive.samples);
				reel_json_u64(&json, "children_period", row->inclusive.period);
			}
			if (profile->options.trees) {
				REEL_TRY(reel_call_tree_build(&tree, event, row));
				put_tree(&json, &tree);
			}
			reel_json_close(&json, '}');
			if (out.size >= REEL_REPORT_FLUSH_SIZE)
				REEL_TRY(reel_io_flush(options->fd, options->name, &out));
		}
		reel_json_close(&json, ']');
		reel_json_close(&json, '}');
	}
	reel_buffer_text(&out, "]}\n");
	return reel_io_flush(options->fd, options->name, &out);
}
