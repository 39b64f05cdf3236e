#include "analysis/critical_path/explanation.h"

const char *reel_cause_kind_name(enum reel_cause_kind kind)
{
	static const char *const names[] = {
		[REEL_CAUSE_RUNNING] = "running",
		[REEL_CAUSE_CPU_WAIT] = "cpu-wait",
		[REEL_CAUSE_THROTTLED] = "throttled",
		[REEL_CAUSE_TIMER] = "timer",
		[REEL_CAUSE_DISK] = "disk",
		[REEL_CAUSE_NETWORK] = "network",
		[REEL_CAUSE_PAGE_FAULT] = "page-fault",
		[REEL_CAUSE_STOPPED] = "stopped",
		[REEL_CAUSE_DEADLOCK] = "deadlock",
		[REEL_CAUSE_UNKNOWN] = "unknown",
		[REEL_STEP_BLOCKED] = "blocked",
	};
	return names[kind];
}

const char *reel_explanation_text(struct reel_explanation *explanation, const char *text)
{
	text = text ? text : "";
	uint32_t number = reel_intern_add(&explanation->texts, text, strlen(text));
	explanation->failed |= number == REEL_INTERN_NONE;
	return number == REEL_INTERN_NONE ? "" : reel_intern_text(&explanation->texts, number);
}

void *reel_explanation_array(struct reel_explanation *explanation, size_t count, size_t size)
{
	void *items = reel_arena_alloc(&explanation->arena, count * size + 1);
	explanation->failed |= !items;
	return items ? memset(items, 0, count * size) : NULL;
}

const struct reel_cause *reel_case_headline(const struct reel_explained_case *item)
{
	REEL_EACH(cause, &item->causes)
		if (cause->kind == REEL_CAUSE_DEADLOCK)
			return cause;
	return item->causes.items;
}

void reel_explained_case_release(struct reel_explained_case *item)
{
	reel_vec_release(&item->causes);
	reel_vec_release(&item->steps);
}

void reel_explanation_release(struct reel_explanation *explanation)
{
	REEL_EACH(item, &explanation->cases)
		reel_explained_case_release(item);
	REEL_EACH(group, &explanation->groups)
		reel_vec_release(&group->files);
	reel_vec_release(&explanation->cases);
	reel_vec_release(&explanation->groups);
	reel_intern_release(&explanation->texts);
	reel_arena_release(&explanation->arena);
}
