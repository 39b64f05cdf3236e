/*
 * The records that describe tasks, maps and losses. Decoding gives false for a malformed record, and its strings
 * point into the record. Encoding appends a whole record with `event`'s trailer, and gives false if it is too large.
 */
#pragma once

#include "format/build_id.h"
#include "format/record.h"

struct reel_comm_record {
	uint16_t misc;
	uint32_t pid, tid;
	const char *name;
};

/** FORK or EXIT. */
struct reel_fork_record {
	uint32_t type;
	uint16_t misc;
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time;
};

/** What a map record says about which file it means: a build id, or else an inode, or nothing. */
struct reel_file_identity {
	struct reel_build_id build_id;
	uint32_t major, minor;
	uint64_t inode, generation;
};

/** MMAP or MMAP2. Encoding sets or clears REEL_MISC_MMAP_BUILD_ID by the identity. */
struct reel_mmap_record {
	uint32_t type;
	uint16_t misc;
	uint32_t pid, tid;
	uint64_t start, length, offset;
	struct reel_file_identity identity;
	uint32_t prot, flags;
	const char *path;
};

/** Whether a mapping of that name has no file behind it. */
bool reel_path_is_anonymous(const char *path);

struct reel_ksymbol_record {
	uint16_t misc;
	uint64_t address;
	uint32_t length;
	uint16_t kind;
	bool removed;
	const char *name;
};

bool reel_comm_decode(const struct reel_record *record, struct reel_comm_record *comm);
bool reel_fork_decode(const struct reel_record *record, struct reel_fork_record *fork);
bool reel_mmap_decode(const struct reel_record *record, struct reel_mmap_record *map);
bool reel_ksymbol_decode(const struct reel_record *record, struct reel_ksymbol_record *symbol);
/** The count in a LOST or LOST_SAMPLES record. */
uint64_t reel_lost_count(const struct reel_record *record);

bool reel_comm_encode(const struct reel_comm_record *comm, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out);
bool reel_fork_encode(const struct reel_fork_record *fork, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out);
bool reel_mmap_encode(const struct reel_mmap_record *map, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out);
bool reel_ksymbol_encode(const struct reel_ksymbol_record *symbol, const struct reel_event *event,
			 const struct reel_origin *origin, struct reel_buffer *out);
bool reel_lost_encode(uint64_t count, const struct reel_event *event, const struct reel_origin *origin,
		      struct reel_buffer *out);
