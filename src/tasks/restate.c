#include "tasks/restate.h"

static const char KERNEL_IMAGE[] = "[kernel.kallsyms]";

static struct reel_origin origin_of(const struct reel_restatement *to, uint32_t pid, uint32_t tid)
{
	return (struct reel_origin){ .pid = pid, .tid = tid, .cpu = to->cpu, .time = to->time };
}

static void restate_life(const struct reel_restatement *to, const struct reel_task *task, uint32_t type, uint16_t misc)
{
	struct reel_fork_record fork = {
		.type = type,
		.misc = misc | REEL_MISC_RESTATED,
		.pid = task->pid,
		.tid = task->tid,
		.parent_pid = task->parent_pid,
		.parent_tid = task->comm ? task->parent_tid : REEL_NO_ID, // Or it would take that one's name.
		.time = to->time,
	};
	if (fork.parent_tid == REEL_NO_ID)
		fork.parent_pid = REEL_NO_ID;
	struct reel_origin origin = origin_of(to, task->pid, task->tid);
	reel_fork_encode(&fork, to->event, &origin, to->out);
}

void reel_restate_fork(const struct reel_restatement *to, const struct reel_task *task)
{
	restate_life(to, task, REEL_RECORD_FORK, REEL_MISC_FORK_NO_MAPS);
}

void reel_restate_comm(const struct reel_restatement *to, const struct reel_task *task)
{
	if (!task->comm)
		return;
	struct reel_comm_record comm = { REEL_MISC_RESTATED, task->pid, task->tid, task->comm };
	struct reel_origin origin = origin_of(to, task->pid, task->tid);
	reel_comm_encode(&comm, to->event, &origin, to->out);
}

void reel_restate_ksymbol(const struct reel_restatement *to, const struct reel_mapping *mapping, bool removed)
{
	struct reel_ksymbol_record symbol = {
		.misc = mapping->misc | REEL_MISC_RESTATED,
		.address = mapping->start,
		.length = (uint32_t)(mapping->end - mapping->start),
		.kind = (uint16_t)mapping->flags,
		.removed = removed,
		.name = mapping->image->path,
	};
	struct reel_origin origin = origin_of(to, 0, 0);
	reel_ksymbol_encode(&symbol, to->event, &origin, to->out);
}

void reel_restate_mapping(const struct reel_restatement *to, uint32_t pid, uint32_t tid,
			  const struct reel_mapping *mapping)
{
	if (mapping->image->kind == REEL_IMAGE_KSYMBOL) {
		reel_restate_ksymbol(to, mapping, false);
		return;
	}
	struct reel_mmap_record map = {
		.type = mapping->type,
		.misc = mapping->misc | REEL_MISC_RESTATED,
		.pid = pid,
		.tid = tid,
		.start = mapping->start,
		.length = mapping->end - mapping->start,
		.offset = mapping->offset,
		.identity = mapping->image->identity,
		.prot = mapping->prot,
		.flags = mapping->flags,
		.path = mapping->image->path,
	};
	struct reel_origin origin = pid == REEL_NO_ID ? origin_of(to, 0, 0) : origin_of(to, pid, tid);
	reel_mmap_encode(&map, to->event, &origin, to->out);
}

bool reel_image_is_kernel_text(const struct reel_image *image)
{
	return image->kind == REEL_IMAGE_KERNEL && !strncmp(image->path, KERNEL_IMAGE, strlen(KERNEL_IMAGE));
}

bool reel_kernel_text(const struct reel_maps *kernel, struct reel_mapping *text)
{
	*text = (struct reel_mapping){ 0 };
	REEL_EACH_MAPPING(mapping, kernel) {
		if (!text->image && reel_image_is_kernel_text(mapping->image))
			*text = *mapping;
		else if (mapping->image == text->image)
			text->end = mapping->end;
	}
	return text->image;
}

void reel_restate_kernel(const struct reel_restatement *to, const struct reel_maps *kernel)
{
	struct reel_mapping text;
	if (reel_kernel_text(kernel, &text))
		reel_restate_mapping(to, REEL_NO_ID, 0, &text);
	REEL_EACH_MAPPING(mapping, kernel)
		if (mapping->image != text.image)
			reel_restate_mapping(to, REEL_NO_ID, 0, mapping);
}

void reel_restate_task(const struct reel_restatement *to, const struct reel_task *task)
{
	reel_restate_fork(to, task);
	reel_restate_comm(to, task);
	if (task->pid != task->tid)
		return;
	REEL_EACH_MAPPING(mapping, task->maps)
		reel_restate_mapping(to, task->pid, task->tid, mapping);
}

struct reel_record reel_restated_record(const struct reel_restatement *to, size_t offset)
{
	const uint8_t *data = to->out->data + offset;
	struct reel_record record = {
		.data = data,
		.event = to->event,
		.size = reel_load16(data + 6, to->out->swap),
		.type = reel_load32(data, to->out->swap),
	};
	record.key.time = record.type < REEL_RECORD_KERNEL_END ? to->time : 0;
	return record;
}

/** By process, and in each the leader first. */
static int compare_tasks(const void *left, const void *right)
{
	const struct reel_task *a = left, *b = right;
	if (a->pid != b->pid)
		return REEL_COMPARE(a->pid, b->pid);
	if ((a->tid == a->pid) != (b->tid == b->pid))
		return a->tid == a->pid ? -1 : 1;
	return REEL_COMPARE(a->tid, b->tid);
}

struct reel_error *reel_restate_all(const struct reel_restatement *to, const struct reel_tasks *tasks)
{
	REEL_LOCAL_VEC(struct reel_task) all = { 0 };
	struct reel_task next;
	for (size_t position = 0; reel_tasks_next(tasks, &position, &next);)
		REEL_TRY_ALLOC(reel_vec_push(&all, next));
	reel_vec_sort(&all, compare_tasks);

	reel_restate_kernel(to, reel_tasks_kernel(tasks, REEL_KEY_LAST, NULL, NULL));
	REEL_EACH(task, &all) {
		reel_restate_task(to, task);
		bool has_no_leader = task->tid != task->pid && (task == all.items || task[-1].pid != task->pid);
		if (has_no_leader && task->pid != REEL_NO_ID)
			REEL_EACH_MAPPING(mapping, task->maps)
				reel_restate_mapping(to, task->pid, task->tid, mapping);
	}
	REEL_EACH(task, &all)
		if (task->exited)
			restate_life(to, task, REEL_RECORD_EXIT, 0);
	return reel_buffer_check(to->out);
}

struct reel_error *reel_restate_apply(struct reel_tasks *tasks, const struct reel_meta *meta, struct reel_bytes records)
{
	struct reel_record record;
	for (size_t at = 0; at < records.size; at += record.size) {
		if (reel_record_frame(meta, records.data + at, records.size - at, &record) != REEL_FRAME_OK)
			return reel_error_new(REEL_ERR_CORRUPT, "saved task state is damaged at byte %zu", at);
		record.key.position = at + 1;
		REEL_TRY(reel_tasks_apply(tasks, &record));
	}
	return NULL;
}
