#include "format/feature_shapes.h"

#include "format/features.h"

/**
 * How each feature starts: 4 and 8 are integers of that size, and s is a string. Brackets hold what repeats, as many
 * times as a 4-byte count says; they do not nest.
 */
static const char *const SHAPES[REEL_FEATURE_PERF_END] = {
	[REEL_FEATURE_HOSTNAME] = "s",		[REEL_FEATURE_OSRELEASE] = "s",
	[REEL_FEATURE_VERSION] = "s",		[REEL_FEATURE_ARCH] = "s",
	[REEL_FEATURE_CPUDESC] = "s",		[REEL_FEATURE_CPUID] = "s",
	[REEL_FEATURE_TOTAL_MEM] = "8",		[REEL_FEATURE_CMDLINE] = "[s]",
	[REEL_FEATURE_CPU_TOPOLOGY] = "[s][s]", [REEL_FEATURE_NUMA_TOPOLOGY] = "[488s]",
	[REEL_FEATURE_PMU_MAPPINGS] = "[4s]",	[REEL_FEATURE_GROUP_DESC] = "[s44]",
	[REEL_FEATURE_CACHE] = "4[4444sss]",	[REEL_FEATURE_MEM_TOPOLOGY] = "888",
	[REEL_FEATURE_CLOCKID] = "8",		[REEL_FEATURE_BPF_PROG_INFO] = "4",
	[REEL_FEATURE_BPF_BTF] = "4",		[REEL_FEATURE_HYBRID_TOPOLOGY] = "[ss]",
	[REEL_FEATURE_BOOT_ID] = "s",
};

static void read_fields(struct reel_cursor *cursor, const char *shape, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (shape[i] != 's') {
			reel_cursor_bytes(cursor, (uint64_t)(shape[i] - '0'));
			continue;
		}
		struct reel_bytes text = reel_cursor_bytes(cursor, reel_cursor_u32(cursor));
		cursor->failed |= !text.size || !memchr(text.data, 0, text.size);
	}
}

static bool has_shape(struct reel_cursor cursor, const char *shape)
{
	for (; *shape; shape++) {
		if (*shape != '[') {
			read_fields(&cursor, shape, 1);
			continue;
		}
		size_t length = strcspn(++shape, "]");
		for (uint32_t left = reel_cursor_u32(&cursor); left && !cursor.failed; left--)
			read_fields(&cursor, shape, length);
		shape += length;
	}
	return !cursor.failed;
}

static bool has_whole_build_ids(const struct reel_meta *meta)
{
	struct reel_build_id_entry entry;
	size_t position = 0;
	while (reel_meta_next_build_id(meta, &position, &entry))
		continue;
	return position == meta->features[REEL_FEATURE_BUILD_ID].size;
}

bool reel_feature_is_sound(const struct reel_meta *meta, unsigned feature)
{
	struct reel_bytes body = meta->features[feature];
	struct reel_clock_reference clock;
	uint32_t available, online;
	if (!body.data || feature >= REEL_FEATURE_PERF_END)
		return true;
	if (feature == REEL_FEATURE_BUILD_ID)
		return has_whole_build_ids(meta);
	if (feature == REEL_FEATURE_CLOCK_DATA)
		return reel_meta_clock(meta, &clock);
	bool needs_cpus = feature == REEL_FEATURE_NRCPUS || feature == REEL_FEATURE_CPU_TOPOLOGY;
	if (needs_cpus && !(reel_meta_cpus(meta, &available, &online) && available))
		return false;
	return !SHAPES[feature] || has_shape(reel_cursor_make(body.data, body.size, meta->swap), SHAPES[feature]);
}
