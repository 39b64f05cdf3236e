/* Looks up the version of a thread or of an address space that holds at a given moment. */
#include "tasks/versions.h"

#define IDLE_NAME "swapper"

/* The version in force at `key`, or NULL. Narrows [*from, *until) to where that stays so. */
static const void *find_version(const struct reel_tasks *tasks, const void *versions, size_t count, size_t size,
				struct reel_key key, struct reel_key *from, struct reel_key *until)
{
#define KEY_OF(index) ((const struct reel_key *)((const char *)versions + (index)*size))
	if (!tasks->keeps_history)
		return count ? versions : NULL;
	if (tasks->ignores_times) {
		// No range of keys is a range of positions, so the answer holds for this key alone.
		*from = key;
		*until = (struct reel_key){ key.time, reel_add_saturating(key.position, 1) };
		key.time = 0;
	}
	size_t low = 0, high = count; // Becomes the first version that starts after the key.
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (reel_key_before(key, *KEY_OF(middle)))
			high = middle;
		else
			low = middle + 1;
	}
	if (low < count && !tasks->ignores_times && reel_key_before(*KEY_OF(low), *until))
		*until = *KEY_OF(low);
	if (!low)
		return NULL;
	*from = not_before(*from, KEY_OF(low - 1));
	return KEY_OF(low - 1);
}

static struct space_version find_space(const struct reel_tasks *tasks, const struct space *space, struct reel_key key,
				       struct reel_key *from, struct reel_key *until)
{
	const struct space_version *version = space ? find_version(tasks, space->versions.items, space->versions.count,
								   sizeof *version, key, from, until) :
						      NULL;
	return version ? *version : (struct space_version){ 0 };
}

void reel_tasks_find(const struct reel_tasks *tasks, uint32_t pid, uint32_t tid, struct reel_key key,
		     struct reel_task *task)
{
	*task = (struct reel_task){
		.pid = pid, .tid = tid, .parent_pid = REEL_NO_ID, .parent_tid = REEL_NO_ID, .until = REEL_KEY_LAST
	};
	const struct thread *thread = tid == REEL_NO_ID ? NULL : reel_table_get(&tasks->threads, tid);
	const struct thread_version *version =
		thread ? find_version(tasks, thread->versions.items, thread->versions.count, sizeof *version, key,
				      &task->from, &task->until) :
			 NULL;
	if (version && (pid == REEL_NO_ID || pid == version->pid)) {
		task->pid = version->pid;
		task->parent_pid = version->parent_pid;
		task->parent_tid = version->parent_tid;
		task->comm = version->comm;
		task->born = version->born;
		task->exited = version->exited;
	}
	if (!tid && !task->comm)
		task->comm = IDLE_NAME;
	if (task->pid == REEL_NO_ID)
		return;
	struct space_version space =
		find_space(tasks, reel_table_get(&tasks->spaces, task->pid), key, &task->from, &task->until);
	task->maps = space.maps;
	task->program = space.program;
}

const struct reel_maps *reel_tasks_kernel(const struct reel_tasks *tasks, struct reel_key key, struct reel_key *from,
					  struct reel_key *until)
{
	struct reel_key since = { 0 }, till = REEL_KEY_LAST;
	const struct reel_maps *maps = find_space(tasks, &tasks->kernel, key, &since, &till).maps;
	if (from)
		*from = since;
	if (until)
		*until = till;
	return maps;
}

bool reel_tasks_next(const struct reel_tasks *tasks, size_t *position, struct reel_task *task)
{
	const struct reel_table_slot *slot = reel_table_next(&tasks->threads, position);
	if (slot)
		reel_tasks_find(tasks, REEL_NO_ID, slot->key, REEL_KEY_LAST, task);
	return slot;
}

const struct reel_image *reel_tasks_next_image(const struct reel_tasks *tasks, size_t *position)
{
	const struct reel_table_slot *slot = reel_table_next(&tasks->images, position);
	return slot ? slot->value.pointer : NULL;
}

size_t reel_tasks_thread_count(const struct reel_tasks *tasks)
{
	return tasks->threads.count;
}

const uint64_t *reel_tasks_version(const struct reel_tasks *tasks)
{
	return &tasks->version;
}
