#include "waits/throttle_watch.h"

#include <xxhash.h>

#include "base/vec.h"

/** Quotas and memberships are read again this often. New ones change soonest, so those are read at every poll. */
#define RECHECK REEL_SECONDS(1)
#define SWEEP_INTERVAL REEL_SECONDS(60)

struct age {
	uint64_t first_seen, checked;
};

struct group {
	struct group *parent; // Borrowed; or NULL.
	struct age age;
	bool has_quota, is_needed;
	struct reel_cpu_quota quota;
	struct reel_throttling totals, growth;
	uint64_t polled, polled_before; // 0 while there are no totals.
	char path[];
};

struct member {
	struct group *group; // Borrowed; or NULL.
	struct age age;
};

static bool is_due(struct age *age, uint64_t now)
{
	age->first_seen = age->first_seen ?: now;
	if (age->checked == now || (now - age->first_seen > RECHECK && now - age->checked < RECHECK))
		return false;
	age->checked = now;
	return true;
}

/** Finds or adds the cgroup that the first `length` bytes name, and its ancestors. */
static struct group *group_of(struct reel_throttle_watch *watch, const char *path, size_t length)
{
	uint64_t key = XXH64(path, length, 0);
	struct group *group = reel_table_get(&watch->groups, key);
	if (group)
		return group;
	const char *slash = memrchr(path, '/', length);
	struct group *parent = slash ? group_of(watch, path, (size_t)(slash - path)) : NULL;
	group = calloc(1, sizeof *group + length + 1);
	union reel_value *slot = group ? reel_table_put(&watch->groups, key) : NULL;
	if (!slot) {
		free(group);
		return NULL;
	}
	group->parent = parent;
	memcpy(group->path, path, length);
	return slot->pointer = group;
}

static void poll_group(const struct reel_throttle_watch *watch, struct group *group, uint64_t now)
{
	if (group->polled == now)
		return;
	struct reel_throttling before = group->totals;
	group->polled_before = group->polled;
	group->has_quota = group->has_quota && reel_cgroup_throttling(&watch->mount, group->path, &group->totals);
	group->polled = group->has_quota ? now : 0;
	group->growth = (struct reel_throttling){ 0 };
	if (group->polled && group->polled_before)
		group->growth = (struct reel_throttling){ reel_sub_saturating(group->totals.periods, before.periods),
							  reel_sub_saturating(group->totals.time, before.time) };
}

static bool poll_process(struct reel_throttle_watch *watch, uint32_t pid, uint64_t now, struct reel_buffer *notes)
{
	union reel_value *slot = reel_table_put(&watch->members, pid);
	if (!slot || (!slot->pointer && !(slot->pointer = calloc(1, sizeof(struct member)))))
		return false;
	struct member *member = slot->pointer;
	const char *path = is_due(&member->age, now) ? reel_cgroup_of(&watch->mount, pid, &watch->text) : NULL;
	if (path && !(member->group = group_of(watch, path, strlen(path))))
		return false;
	watch->is_urgent |= now - member->age.first_seen <= RECHECK;
	for (struct group *group = member->group; group; group = group->parent) {
		if (is_due(&group->age, now))
			group->has_quota = reel_cgroup_quota(&watch->mount, group->path, &group->quota);
		poll_group(watch, group, now);
		struct reel_throttle_note note = {
			.pid = pid,
			.since = group->polled_before,
			.time = now,
			.throttled = group->growth.time,
			.periods = group->growth.periods,
			.quota = group->quota.quota,
			.period = group->quota.period,
			.cgroup = *group->path ? group->path : "/",
		};
		if ((note.throttled || note.periods) && !reel_throttle_note_encode(watch->event, &note, notes))
			return false;
	}
	return true;
}

/** Forgets the processes that have gone, and the cgroups that hold none of the others. */
static void sweep(struct reel_throttle_watch *watch)
{
	REEL_LOCAL_VEC(uint64_t) pids = { 0 };
	REEL_LOCAL_VEC(uint64_t) keys = { 0 };
	REEL_EACH_ENTRY(slot, &watch->members) {
		const struct member *member = slot->value.pointer;
		if (!member || (!reel_cgroup_of(&watch->mount, (uint32_t)slot->key, &watch->text) &&
				reel_vec_push(&pids, slot->key)))
			continue;
		for (struct group *group = member->group; group; group = group->parent)
			group->is_needed = true;
	}
	REEL_EACH(pid, &pids) {
		free(reel_table_get(&watch->members, *pid));
		reel_table_remove(&watch->members, *pid);
	}
	REEL_EACH_ENTRY(slot, &watch->groups) {
		struct group *group = slot->value.pointer;
		if (!group->is_needed && !reel_vec_push(&keys, slot->key))
			return; // A cgroup must not go while one below it stays.
		group->is_needed = false;
	}
	REEL_EACH(key, &keys) {
		free(reel_table_get(&watch->groups, *key));
		reel_table_remove(&watch->groups, *key);
	}
}

bool reel_throttle_watch_poll(struct reel_throttle_watch *watch, uint64_t now, const uint32_t *pids, size_t count,
			      struct reel_buffer *notes)
{
	watch->is_urgent = false;
	for (size_t i = 0; i < count; i++)
		if (!poll_process(watch, pids[i], now, notes))
			return false;
	// The totals of an idle cgroup are kept fresh too, so that a later growth is not spread over the idle time.
	REEL_EACH_ENTRY(slot, &watch->groups) {
		struct group *group = slot->value.pointer;
		if (now - group->polled >= RECHECK)
			poll_group(watch, group, now);
		watch->is_urgent |= group->has_quota;
	}
	if (now >= watch->sweep_at && watch->sweep_at)
		sweep(watch);
	watch->sweep_at = now >= watch->sweep_at ? now + SWEEP_INTERVAL : watch->sweep_at;
	return true;
}

void reel_throttle_watch_release(struct reel_throttle_watch *watch)
{
	struct reel_table *tables[] = { &watch->groups, &watch->members };
	for (size_t i = 0; i < REEL_COUNT(tables); i++) {
		REEL_EACH_ENTRY(slot, tables[i])
			free(slot->value.pointer);
		reel_table_release(tables[i]);
	}
	reel_buffer_release(&watch->text);
}
