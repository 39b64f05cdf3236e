/*
 * Follows the cgroups of -G by their names. The kernel ties an event to one cgroup, and leaves it open and silent when
 * that is removed. A service's restart removes its cgroup, and makes another of the same name.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture/state.h"

static bool is_same_cgroup(int fd, const struct stat *cgroup)
{
	struct stat status;
	return fd >= 0 && !fstat(fd, &status) && status.st_dev == cgroup->st_dev && status.st_ino == cgroup->st_ino;
}

static struct reel_error *move_events(struct reel_capture *capture, const struct stat *old, int successor)
{
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		if (!is_same_cgroup(spec->cgroup, old))
			continue;
		if (dup3(successor, spec->cgroup, O_CLOEXEC) < 0)
			return reel_error_system(errno, "cannot hold it open");
		spec->is_cgroup_gone = false;
		reel_streams_retire_cgroup(capture, spec);
	}
	REEL_EACH(ring, &capture->rings.list)
		if (reel_ranges_has(&capture->machine->online, (*ring)->ring.cpu))
			REEL_TRY(reel_streams_reopen(capture, *ring));
	return NULL;
}

static struct reel_error *check_cgroup(struct reel_capture *capture, const struct reel_spec *spec)
{
	struct stat old;
	if (fstat(spec->cgroup, &old))
		return reel_error_system(errno, "cannot examine the cgroup %s", spec->cgroup_path);
	REEL_AUTO_CLOSE int present = open(spec->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (present < 0 && errno != ENOENT && errno != ENODEV)
		return reel_error_system(errno, "cannot open the cgroup %s", spec->cgroup_path);
	if (present < 0 ? spec->is_cgroup_gone : is_same_cgroup(present, &old))
		return NULL;
	if (present < 0) {
		REEL_EACH(each, &capture->plan.specs.list)
			(*each)->is_cgroup_gone |= is_same_cgroup((*each)->cgroup, &old);
		reel_note(capture->observer, "the cgroup %s is gone; it is recorded again if it returns",
			  spec->cgroup_path);
		return NULL;
	}
	struct reel_error *error = move_events(capture, &old, present);
	if (error)
		return reel_error_context(error, "the cgroup %s was made again", spec->cgroup_path);
	reel_note(capture->observer, "the cgroup %s was made again, and is recorded from now on", spec->cgroup_path);
	return NULL;
}

struct reel_error *reel_cgroups_poll(struct reel_capture *capture)
{
	REEL_EACH(spec, &capture->plan.specs.list)
		if ((*spec)->cgroup_path)
			REEL_TRY(check_cgroup(capture, *spec));
	return NULL;
}
