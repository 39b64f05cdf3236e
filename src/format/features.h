/* The content of feature sections. A getter treats a malformed feature as absent. Strings point into the meta. */
#pragma once

#include "format/build_id.h"
#include "format/meta.h"

/** "HOSTNAME" and so on; NULL for an id that we do not know. */
const char *reel_feature_name(unsigned feature);

/** Appends what reel_feature_read_string reads. */
void reel_feature_put_string(struct reel_buffer *body, const char *text);

/** HOSTNAME, OSRELEASE, VERSION, ARCH, CPUDESC, CPUID or BOOT_ID. NULL if absent. */
const char *reel_meta_string(const struct reel_meta *meta, unsigned feature);
struct reel_error *reel_meta_set_string(struct reel_meta *meta, unsigned feature, const char *text);
/** Stores a body that was built in the meta's byte order, or reports the buffer's allocation failure. */
struct reel_error *reel_meta_set_built(struct reel_meta *meta, unsigned feature, const struct reel_buffer *body);

bool reel_meta_cpus(const struct reel_meta *meta, uint32_t *available, uint32_t *online);
struct reel_error *reel_meta_set_cpus(struct reel_meta *meta, uint32_t available, uint32_t online);

/** Appends the recorded command line as shell words. */
void reel_meta_print_cmdline(const struct reel_meta *meta, struct reel_buffer *out);
struct reel_error *reel_meta_set_cmdline(struct reel_meta *meta, size_t count, const char *const *words);

/** One moment on both the records' clock and the wall clock. */
struct reel_clock_reference {
	uint32_t clockid;
	uint64_t wall_ns, clock_ns;
};

bool reel_meta_clock(const struct reel_meta *meta, struct reel_clock_reference *clock);
/** Sets CLOCK_DATA and CLOCKID. */
struct reel_error *reel_meta_set_clock(struct reel_meta *meta, const struct reel_clock_reference *clock);

#define REEL_ANONYMOUS_GROUP "{anon_group}"
/** The name of the group that an event leads, or NULL. *members counts the leader and the events after it. */
const char *reel_event_group(const struct reel_event *leader, size_t *members);

/** An entry of the BUILD_ID feature. */
struct reel_build_id_entry {
	uint16_t cpumode;
	int32_t pid; // -1 is the host.
	struct reel_build_id id;
	const char *path;
};

/** Steps through the entries, from *position = 0 until false. */
bool reel_meta_next_build_id(const struct reel_meta *meta, size_t *position, struct reel_build_id_entry *entry);
/** Appends an entry, padded so that it also serves as a HEADER_BUILD_ID record when `type` says so. */
void reel_build_id_entry_encode(const struct reel_build_id_entry *entry, uint32_t type, struct reel_buffer *out);
