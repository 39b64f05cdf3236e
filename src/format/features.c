#include "format/features.h"

#include "base/escape.h"

enum { CLOCK_DATA_VERSION = 1, BUILD_ID_PATH_OFFSET = 36 };

const char *reel_feature_name(unsigned feature)
{
	static const char *const names[REEL_FEATURE_END] = {
#define NAME(feature) [REEL_FEATURE_##feature] = #feature
		NAME(TRACING_DATA),  NAME(BUILD_ID),	    NAME(HOSTNAME),
		NAME(OSRELEASE),     NAME(VERSION),	    NAME(ARCH),
		NAME(NRCPUS),	     NAME(CPUDESC),	    NAME(CPUID),
		NAME(TOTAL_MEM),     NAME(CMDLINE),	    NAME(EVENT_DESC),
		NAME(CPU_TOPOLOGY),  NAME(NUMA_TOPOLOGY),   NAME(BRANCH_STACK),
		NAME(PMU_MAPPINGS),  NAME(GROUP_DESC),	    NAME(AUXTRACE),
		NAME(STAT),	     NAME(CACHE),	    NAME(SAMPLE_TIME),
		NAME(MEM_TOPOLOGY),  NAME(CLOCKID),	    NAME(DIR_FORMAT),
		NAME(BPF_PROG_INFO), NAME(BPF_BTF),	    NAME(COMPRESSED),
		NAME(CPU_PMU_CAPS),  NAME(CLOCK_DATA),	    NAME(HYBRID_TOPOLOGY),
		NAME(PMU_CAPS),	     NAME(CPU_DOMAIN_INFO), NAME(E_MACHINE),
		NAME(CLN_SIZE),	     NAME(MEMORY_RANGES),   NAME(BOOT_ID),
		NAME(TIME_INDEX),    NAME(COVERAGE),	    NAME(BUNDLE),
		NAME(COMPLETION),    NAME(SURROUNDINGS),
	};
	return feature < REEL_FEATURE_END ? names[feature] : NULL;
}

static struct reel_cursor open_feature(const struct reel_meta *meta, unsigned feature)
{
	return reel_cursor_make(meta->features[feature].data, meta->features[feature].size, meta->swap);
}

void reel_feature_put_string(struct reel_buffer *body, const char *text)
{
	size_t length = strlen(text), size = reel_align8(length + 1);
	reel_buffer_u32(body, size);
	reel_buffer_add(body, text, length);
	reel_buffer_fill(body, 0, size - length);
}

const char *reel_meta_string(const struct reel_meta *meta, unsigned feature)
{
	struct reel_cursor cursor = open_feature(meta, feature);
	const char *text = reel_feature_read_string(&cursor);
	return *text ? text : NULL;
}

struct reel_error *reel_meta_set_built(struct reel_meta *meta, unsigned feature, const struct reel_buffer *body)
{
	REEL_TRY(reel_buffer_check(body));
	return reel_meta_set_feature(meta, feature, reel_buffer_bytes(body));
}

struct reel_error *reel_meta_set_string(struct reel_meta *meta, unsigned feature, const char *text)
{
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	reel_feature_put_string(&body, text);
	return reel_meta_set_built(meta, feature, &body);
}

bool reel_meta_cpus(const struct reel_meta *meta, uint32_t *available, uint32_t *online)
{
	struct reel_cursor cursor = open_feature(meta, REEL_FEATURE_NRCPUS);
	*available = reel_cursor_u32(&cursor);
	*online = reel_cursor_u32(&cursor);
	return !cursor.failed && *available <= REEL_MAX_CPUS && *online <= REEL_MAX_CPUS;
}

struct reel_error *reel_meta_set_cpus(struct reel_meta *meta, uint32_t available, uint32_t online)
{
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	reel_buffer_u32(&body, available);
	reel_buffer_u32(&body, online);
	return reel_meta_set_built(meta, REEL_FEATURE_NRCPUS, &body);
}

void reel_meta_print_cmdline(const struct reel_meta *meta, struct reel_buffer *out)
{
	struct reel_cursor cursor = open_feature(meta, REEL_FEATURE_CMDLINE);
	for (uint32_t i = 0, count = reel_cursor_u32(&cursor); i < count; i++) {
		const char *word = reel_feature_read_string(&cursor);
		if (cursor.failed)
			return;
		if (i)
			reel_buffer_char(out, ' ');
		reel_escape_shell(out, word);
	}
}

struct reel_error *reel_meta_set_cmdline(struct reel_meta *meta, size_t count, const char *const *words)
{
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	reel_buffer_u32(&body, count);
	for (size_t i = 0; i < count; i++)
		reel_feature_put_string(&body, words[i]);
	return reel_meta_set_built(meta, REEL_FEATURE_CMDLINE, &body);
}

bool reel_meta_clock(const struct reel_meta *meta, struct reel_clock_reference *clock)
{
	struct reel_cursor cursor = open_feature(meta, REEL_FEATURE_CLOCK_DATA);
	uint32_t version = reel_cursor_u32(&cursor);
	clock->clockid = reel_cursor_u32(&cursor);
	clock->wall_ns = reel_cursor_u64(&cursor);
	clock->clock_ns = reel_cursor_u64(&cursor);
	return !cursor.failed && version == CLOCK_DATA_VERSION;
}

struct reel_error *reel_meta_set_clock(struct reel_meta *meta, const struct reel_clock_reference *clock)
{
	REEL_LOCAL(reel_buffer) body = { .swap = meta->swap };
	reel_buffer_u64(&body, 1); // The resolution in ns.
	REEL_TRY(reel_meta_set_built(meta, REEL_FEATURE_CLOCKID, &body));
	body.size = 0;
	reel_buffer_u32(&body, CLOCK_DATA_VERSION);
	reel_buffer_u32(&body, clock->clockid);
	reel_buffer_u64(&body, clock->wall_ns);
	reel_buffer_u64(&body, clock->clock_ns);
	return reel_meta_set_built(meta, REEL_FEATURE_CLOCK_DATA, &body);
}

bool reel_meta_next_build_id(const struct reel_meta *meta, size_t *position, struct reel_build_id_entry *entry)
{
	struct reel_cursor all = open_feature(meta, REEL_FEATURE_BUILD_ID);
	reel_cursor_bytes(&all, *position);
	reel_cursor_u32(&all);
	uint16_t misc = reel_cursor_u16(&all), size = reel_cursor_u16(&all);
	struct reel_bytes body = reel_cursor_bytes(&all, (uint64_t)size - REEL_RECORD_HEADER_SIZE);

	struct reel_cursor cursor = reel_cursor_make(body.data, body.size, meta->swap);
	*entry = (struct reel_build_id_entry){ .cpumode = misc & REEL_MISC_CPUMODE, .pid = reel_cursor_u32(&cursor) };
	struct reel_bytes id = reel_cursor_bytes(&cursor, REEL_BUILD_ID_MAX);
	uint8_t id_size = reel_cursor_u8(&cursor);
	reel_cursor_bytes(&cursor, 3);
	entry->path = reel_cursor_string(&cursor);
	if (cursor.failed)
		return false;
	entry->id.size = misc & REEL_MISC_BUILD_ID_SIZE ? REEL_MIN(id_size, REEL_BUILD_ID_MAX) : REEL_BUILD_ID_MAX;
	memcpy(entry->id.bytes, id.data, entry->id.size);
	*position += size;
	return true;
}

void reel_build_id_entry_encode(const struct reel_build_id_entry *entry, uint32_t type, struct reel_buffer *out)
{
	enum { LONGEST_PATH = 4088 }; // perf reads the padded path into PATH_MAX bytes.
	size_t length = strnlen(entry->path, LONGEST_PATH), size = reel_align8(BUILD_ID_PATH_OFFSET + length + 1);
	reel_buffer_u32(out, type);
	reel_buffer_u16(out, entry->cpumode | REEL_MISC_BUILD_ID_SIZE);
	reel_buffer_u16(out, size);
	reel_buffer_u32(out, entry->pid);
	reel_buffer_add(out, entry->id.bytes, REEL_BUILD_ID_MAX);
	reel_buffer_add(out, (uint8_t[4]){ entry->id.size }, 4);
	reel_buffer_add(out, entry->path, length);
	reel_buffer_fill(out, 0, size - BUILD_ID_PATH_OFFSET - length);
}

const char *reel_event_group(const struct reel_event *leader, size_t *members)
{
	struct reel_bytes feature = leader->meta->features[REEL_FEATURE_GROUP_DESC];
	struct reel_cursor cursor = reel_cursor_make(feature.data, feature.size, leader->meta->swap);
	for (uint32_t groups = reel_cursor_u32(&cursor); groups && !cursor.failed; groups--) {
		const char *name = reel_feature_read_string(&cursor);
		uint32_t first = reel_cursor_u32(&cursor);
		*members = reel_cursor_u32(&cursor);
		if (!cursor.failed && first == leader->index && *members > 1 &&
		    *members <= leader->meta->events.count - first)
			return name;
	}
	return NULL;
}
