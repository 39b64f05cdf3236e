/* Rules about pressure stall information. We read the totals: asking the kernel to watch them would need privilege. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/io.h"
#include "triggers/trigger_meter.h"
#include "triggers/trigger_sensor.h"

#define TOTAL "total="

enum { MAX_FILE_SIZE = 4096 };

struct watch {
	struct reel_sensor *sensor; // Borrowed.
	char *path;		    // Owned.
	struct reel_meter meter;
	uint64_t stalled;
	uint64_t quiet_until;
	bool is_unreadable;
};

static void free_watch(void *state)
{
	struct watch *watch = state;
	free(watch->path);
	free(watch);
}

/** `cgroup` is a name in the unified hierarchy, a folder, or NULL for the whole system. */
static struct reel_error *find_file(const char *resource, const char *cgroup, char **path)
{
	static const char *const roots[] = { "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/", "" };
	REEL_LOCAL(reel_buffer) name = { 0 };
	for (size_t i = 0; i < REEL_COUNT(roots); i++) {
		name.size = 0;
		if (cgroup)
			reel_buffer_printf(&name, "%s%s/%s.pressure", roots[i], cgroup, resource);
		else
			reel_buffer_printf(&name, "/proc/pressure/%s", resource);
		if (!access(reel_buffer_string(&name), F_OK)) {
			REEL_TRY_ALLOC(*path = strdup(reel_buffer_string(&name)));
			return NULL;
		}
	}
	if (cgroup)
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"there is no %s.pressure for the cgroup '%s'; name one under /sys/fs/cgroup (version 2)",
			resource, cgroup);
	return reel_error_new(REEL_ERR_UNSUPPORTED,
			      "this kernel reports no pressure; it needs CONFIG_PSI, and may need psi=1 when it boots");
}

/** Opens the file anew each time, as a service's cgroup goes and returns when it restarts. */
static struct reel_error *read_stalled(const char *path, bool is_full, uint64_t *stalled_ns)
{
	REEL_LOCAL(reel_buffer) content = { 0 };
	REEL_TRY(reel_io_slurp(AT_FDCWD, path, MAX_FILE_SIZE, &content));
	const char *kind = is_full ? "full" : "some";
	const char *line = strstr(reel_buffer_string(&content), kind);
	const char *total = line ? strstr(line, TOTAL) : NULL;
	if (!total)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "%s has no line '%s'", path, kind);
	*stalled_ns = REEL_US(strtoull(total + strlen(TOTAL), NULL, 10));
	return NULL;
}

static void judge(struct watch *watch, uint64_t now, struct reel_meter_reading growth)
{
	const struct reel_trigger_rule *rule = watch->sensor->rule;
	// Early on, the stall so far must be too much for the whole stretch.
	double stretch = (double)REEL_MAX(growth.time, rule->over);
	uint64_t share = (uint64_t)((double)growth.total * (double)REEL_PPM / stretch);
	if (share <= rule->threshold || now < watch->quiet_until)
		return;
	watch->quiet_until = now + rule->over;
	if (!reel_sensor_fire(watch->sensor, now))
		return;
	struct reel_firing firing = reel_sensor_firing(watch->sensor, now);
	firing.cause.unit = REEL_UNIT_PPM;
	firing.cause.value = REEL_MIN(share, REEL_PPM);
	firing.cause.detail = watch->path;
	reel_sensor_save(watch->sensor, &firing);
}

static struct reel_error *on_tick(void *context, uint64_t watermark)
{
	(void)watermark;
	struct watch *watch = context;
	const struct reel_trigger_rule *rule = watch->sensor->rule;
	struct reel_recorder *recorder = watch->sensor->scope->recorder;
	uint64_t now = reel_recorder_now(recorder), before = watch->stalled;
	if (now < watch->meter.due)
		return NULL;
	REEL_AUTO(reel_error) error = read_stalled(watch->path, rule->is_full, &watch->stalled);
	bool was_unreadable = watch->is_unreadable;
	watch->is_unreadable = error;
	if (error || was_unreadable || watch->stalled < before)
		reel_meter_start(&watch->meter, rule->over, now, watch->stalled);
	else
		judge(watch, now, reel_meter_read(&watch->meter, now, watch->stalled));
	if (error && !was_unreadable)
		reel_recorder_report(recorder, reel_error_context(REEL_TAKE(error), "trigger '%s'", rule->text));
	return NULL;
}

struct reel_error *reel_sensor_watch_pressure(struct reel_sensor *sensor)
{
	const struct reel_trigger_rule *rule = sensor->rule;
	struct watch *watch = calloc(1, sizeof *watch);
	REEL_TRY_ALLOC(watch);
	watch->sensor = sensor;
	sensor->state = watch;
	sensor->free_state = free_watch;

	const char *cgroup = rule->cgroup ? rule->cgroup : sensor->scope->cgroups;
	REEL_TRY(reel_trigger_rule_check_cgroups(rule, sensor->scope->cgroups));
	REEL_TRY(find_file(rule->subject, cgroup, &watch->path));
	REEL_TRY(read_stalled(watch->path, rule->is_full, &watch->stalled));
	reel_meter_start(&watch->meter, rule->over, reel_recorder_now(sensor->scope->recorder), watch->stalled);
	return reel_recorder_add_hook(sensor->scope->recorder,
				      &(struct reel_recorder_hook){ .context = watch, .tick = on_tick });
}
