#include "os/cgroups.h"

#include <stdio.h>

#define NS_PER_US 1000

static bool lists(const char *list, const char *word)
{
	for (size_t length; *list; list += length + (list[length] == ',')) {
		length = strcspn(list, ",");
		if (length == strlen(word) && !strncmp(list, word, length))
			return true;
	}
	return false;
}

struct reel_cgroup_mount reel_cgroup_mount_find(const char *controller)
{
	struct reel_cgroup_mount mount = { .controller = controller };
	REEL_LOCAL(reel_buffer) text = { 0 };
	char *rest = reel_pseudo_text(&text, AT_FDCWD, "/proc/self/mountinfo");
	for (char *line; !mount.is_version_1 && (line = strsep(&rest, "\n"));) {
		char root[sizeof mount.root], folder[sizeof mount.folder], type[16], options[256];
		const char *second_part = strstr(line, " - ");
		if (!second_part || sscanf(line, "%*s %*s %*s %255s %255s", root, folder) != 2 ||
		    sscanf(second_part, " - %15s %*s %255s", type, options) != 2)
			continue;
		mount.is_version_1 = !strcmp(type, "cgroup") && lists(options, controller);
		if (!mount.is_version_1 && (*mount.folder || strcmp(type, "cgroup2") != 0))
			continue;
		snprintf(mount.folder, sizeof mount.folder, "%s", folder);
		snprintf(mount.root, sizeof mount.root, "%s", strcmp(root, "/") ? root : "");
	}
	return mount;
}

const char *reel_cgroup_of(const struct reel_cgroup_mount *mount, uint32_t pid, struct reel_buffer *text)
{
	char *rest = *mount->folder ? reel_pseudo_text(text, AT_FDCWD, "/proc/%u/cgroup", pid) : NULL;
	for (char *line; (line = strsep(&rest, "\n"));) {
		strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (line && (mount->is_version_1 ? lists(controllers, mount->controller) : !*controllers))
			return strcmp(line, "/") ? line : "";
	}
	return NULL;
}

bool reel_cgroup_is_within(const struct reel_cgroup_mount *mount, const char *cgroup, const char *list)
{
	for (const char *next = list; *next; next += *next == ',') {
		const char *name = next;
		next += strcspn(next, ",");
		if (name == next)
			continue;
		// A name counts from the mount, and `cgroup` from the topmost.
		size_t skipped = strncmp(cgroup, mount->root, strlen(mount->root)) ? 0 : strlen(mount->root);
		const char *own = cgroup + skipped;
		if (!strncmp(name, mount->folder, strlen(mount->folder)))
			name += strlen(mount->folder);
		name += strspn(name, "/");
		size_t length = (size_t)(next - name);
		while (length && name[length - 1] == '/')
			length--;
		if (!length || (*own && !strncmp(own + 1, name, length) && strchr("/", own[1 + length])))
			return true;
	}
	return false;
}

/** NULL for a cgroup that lies outside the mount, too. */
static char *read_file(const struct reel_cgroup_mount *mount, const char *cgroup, const char *name,
		       struct reel_buffer *text)
{
	size_t skipped = strlen(mount->root);
	if (strncmp(cgroup, mount->root, skipped) != 0 || !strncmp(cgroup, "/..", strlen("/..")))
		return NULL;
	return reel_pseudo_text(text, AT_FDCWD, "%s%s/%s", mount->folder, cgroup + skipped, name);
}

bool reel_cgroup_quota(const struct reel_cgroup_mount *mount, const char *cgroup, struct reel_cpu_quota *quota)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	char *text = read_file(mount, cgroup, mount->is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", &buffer);
	int64_t limit = text ? strtoll(text, &text, 10) : 0; // No limit is -1, or "max".
	if (limit > 0 && mount->is_version_1)
		text = read_file(mount, cgroup, "cpu.cfs_period_us", &buffer);
	if (limit <= 0 || !text)
		return false;
	*quota = (struct reel_cpu_quota){ (uint64_t)limit * NS_PER_US, strtoull(text, NULL, 10) * NS_PER_US };
	return true;
}

/** `key` has the newline before it and the blank behind it. */
static uint64_t number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);
	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

bool reel_cgroup_throttling(const struct reel_cgroup_mount *mount, const char *cgroup, struct reel_throttling *totals)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *text = read_file(mount, cgroup, "cpu.stat", &buffer);
	if (!text)
		return false;
	totals->periods = number_after(text, "\nnr_throttled ");
	totals->time = mount->is_version_1 ? number_after(text, "\nthrottled_time ") :
					     number_after(text, "\nthrottled_usec ") * NS_PER_US;
	return true;
}

bool reel_cgroup_is_frozen(const struct reel_cgroup_mount *mount, const char *cgroup)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	const char *name = mount->is_version_1 ? "freezer.state" : "cgroup.events";
	const char *text = *cgroup ? read_file(mount, cgroup, name, &buffer) : NULL;
	return text && strstr(text, mount->is_version_1 ? "FROZEN" : "frozen 1");
}
