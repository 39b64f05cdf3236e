/*
 * The page's tree of stacks. Under its root are thread names, and under those the stacks of one or two overviews.
 * To bound its size, a rare stack can lose its rare callers. It keeps its innermost function, so own costs stay exact.
 */
#pragma once

#include "analysis/overview/overview.h"

/** As FRAME in web/src/data.js. */
enum reel_frame_kind { REEL_KIND_USER, REEL_KIND_KERNEL, REEL_KIND_UNKNOWN, REEL_KIND_THREAD, REEL_KIND_OMITTED };

struct reel_page_frame {
	uint32_t name, file; // Among the texts.
	uint32_t kind;
	uint32_t ownership; // As reel_function_ownership gives it.
};

/** A zeroed tree is empty. */
struct reel_page_tree {
	struct reel_intern texts;
	struct reel_intern frames; // Each a struct reel_page_frame.
	struct reel_stacks stacks; // Its places are frames.
	bool has_omissions;
	bool joins_copies; // A compiler's copies and parts of a function are one frame, so that two builds match.
	struct reel_intern files;		      // Those of the recording, where there is a baseline.
	struct reel_intern moved_names;		      // Of its functions in files that the baseline lacks.
	REEL_VEC(const struct reel_function *) moved; // Borrowed; by those names.
};

/** Leads from an overview's stacks to the tree's. */
struct reel_page_graft {
	struct reel_page_tree *tree;	      // Borrowed.
	const struct reel_overview *overview; // Borrowed.
	double threshold;
	double *shares;		     // Owned. By stack, with its callees: the sum of its shares of all events.
	struct reel_numbers frames;  // By function, plus one.
	struct reel_table known;     // By thread name and stack.
	struct reel_numbers missing; // Scratch.
};

/** As in `diff`, functions in files that only one side has are to be matched by their own names alone. */
struct reel_error *reel_page_tree_match_files(struct reel_page_tree *tree, const struct reel_stacks *recording,
					      const struct reel_stacks *baseline);

/** Callers with a share below `threshold` are left out. */
struct reel_error *reel_page_graft_init(struct reel_page_graft *graft, struct reel_page_tree *tree,
					const struct reel_overview *overview, double threshold);
/** Raises the threshold until at most `budget` of the overview's stacks are above it. */
void reel_page_graft_limit(struct reel_page_graft *graft, size_t budget);
/** The tree's stack for one of the overview's, in a task. REEL_STACK_NONE when memory runs out. */
uint32_t reel_page_graft_stack(struct reel_page_graft *graft, uint32_t task, uint32_t stack);
/** Makes a later reel_page_graft_stack faster. */
void reel_page_graft_prefetch(const struct reel_page_graft *graft, uint32_t task, uint32_t stack);
void reel_page_graft_release(struct reel_page_graft *graft);

/** The next threshold to try when one left too much. */
double reel_page_next_threshold(double threshold);
/** REEL_INTERN_NONE when memory runs out. */
uint32_t reel_page_text(struct reel_page_tree *tree, const char *text);
void reel_page_tree_release(struct reel_page_tree *tree);
