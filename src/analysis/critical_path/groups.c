#include "analysis/critical_path/groups.h"

static int compare_cases(const void *left, const void *right)
{
	const struct reel_explained_case *a = left, *b = right;
	if (a->is_deadlock != b->is_deadlock)
		return a->is_deadlock ? -1 : 1;
	return a->duration != b->duration ? REEL_COMPARE(b->duration, a->duration) : REEL_COMPARE(a->rank, b->rank);
}

void reel_cases_keep_worst(struct reel_explanation *explanation, size_t first, size_t limit)
{
	size_t count = explanation->cases.count - first;
	if (count > 1)
		qsort(explanation->cases.items + first, count, sizeof *explanation->cases.items, compare_cases);
	for (; count > limit; count--)
		reel_explained_case_release(&explanation->cases.items[--explanation->cases.count]);
}

void reel_cases_prefer_triggered(struct reel_explanation *explanation)
{
	size_t triggered = 0, kept = 0;
	REEL_EACH(item, &explanation->cases)
		triggered += item->is_triggered;
	if (!triggered)
		return;
	REEL_EACH(item, &explanation->cases) {
		if (item->is_triggered)
			explanation->cases.items[kept++] = *item;
		else
			reel_explained_case_release(item);
	}
	explanation->cases.count = kept;
}

/** By what a case is, and then by time, so that two views of one case are neighbours. */
static int compare_identities(const void *left, const void *right)
{
	const struct reel_explained_case *a = left, *b = right;
	int order = strcmp(a->host, b->host);
	order = order ? order : strcmp(a->span, b->span);
	order = order ? order : REEL_COMPARE(a->party.tid, b->party.tid);
	order = order ? order : REEL_COMPARE(a->true_start, b->true_start);
	return order ? order : REEL_COMPARE(a->rank, b->rank);
}

/** A file that begins during a case may not know its start. */
static bool is_same_case(const struct reel_explained_case *earlier, const struct reel_explained_case *later)
{
	if (earlier->input == later->input)
		return false;
	if (earlier->host != later->host || strcmp(earlier->span, later->span) != 0 ||
	    earlier->party.tid != later->party.tid)
		return false;
	return earlier->true_start == later->true_start ||
	       (later->open_start && later->start < earlier->start + earlier->duration);
}

void reel_cases_drop_repeats(struct reel_explanation *explanation)
{
	reel_vec_sort(&explanation->cases, compare_identities);
	size_t kept = 0;
	REEL_EACH(item, &explanation->cases) {
		struct reel_explained_case *last = kept ? &explanation->cases.items[kept - 1] : NULL;
		if (!last || !is_same_case(last, item)) {
			explanation->cases.items[kept++] = *item;
		} else if (last->open_end != item->open_end ? last->open_end : item->duration > last->duration) {
			reel_explained_case_release(last);
			*last = *item;
		} else {
			reel_explained_case_release(item);
		}
	}
	explanation->cases.count = kept;
}

/** Whether `inner` is `outer`, or is called from it. */
static bool lies_within(struct reel_named_stack inner, struct reel_named_stack outer)
{
	if (inner.count < outer.count || (!outer.count && inner.count))
		return false;
	for (size_t i = 1; i <= outer.count; i++)
		if (inner.frames[inner.count - i].name != outer.frames[outer.count - i].name)
			return false;
	return true;
}

/** Sampling can make either of two nested functions the main one, so each case's need only be likely in the other. */
static bool have_one_cause(const struct reel_explained_case *a, const struct reel_explained_case *b)
{
	const struct reel_cause *first = a->causes.items, *second = b->causes.items;
	if (first->kind != second->kind || (first->kind == REEL_CAUSE_UNKNOWN && first->gap != second->gap))
		return false;
	if (first->kind == REEL_CAUSE_THROTTLED)
		return first->object == second->object;
	if (!a->main.likely.count && !b->main.likely.count)
		return first->party.comm == second->party.comm;
	return lies_within(a->main.likely, b->main.firm) && lies_within(b->main.likely, a->main.firm);
}

static int compare_groups(const void *left, const void *right)
{
	const struct reel_cause_group *a = left, *b = right;
	if (a->count != b->count)
		return REEL_COMPARE(b->count, a->count);
	return a->total != b->total ? REEL_COMPARE(b->total, a->total) : REEL_COMPARE(a->example, b->example);
}

static bool add_to_group(struct reel_cause_group *group, const struct reel_explained_case *item)
{
	group->count++;
	group->total = reel_add_saturating(group->total, item->duration);
	group->shortest = REEL_MIN(group->shortest, item->duration);
	if (item->wall_start && (!group->first_wall || item->wall_start < group->first_wall))
		group->first_wall = item->wall_start;
	group->last_wall = REEL_MAX(group->last_wall, item->wall_start);
	REEL_EACH(file, &group->files)
		if (*file == item->file)
			return true;
	return reel_vec_push(&group->files, item->file);
}

bool reel_cases_group(struct reel_explanation *explanation)
{
	REEL_EACH(item, &explanation->cases) {
		size_t at = 0;
		while (at < explanation->groups.count && !have_one_cause(explanation->groups.items[at].example, item))
			at++;
		if (at == explanation->groups.count &&
		    !reel_vec_push(&explanation->groups, (struct reel_cause_group){ item, .shortest = UINT64_MAX }))
			return false;
		item->example = explanation->groups.items[at].example;
		if (!add_to_group(&explanation->groups.items[at], item))
			return false;
	}
	reel_vec_sort(&explanation->groups, compare_groups);
	return true;
}
