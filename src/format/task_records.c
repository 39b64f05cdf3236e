#include "format/task_records.h"

#include "base/name_list.h"

enum { KSYMBOL_REMOVED = 1 };

bool reel_comm_decode(const struct reel_record *record, struct reel_comm_record *comm)
{
	struct reel_cursor body = reel_record_body(record);
	comm->misc = reel_record_misc(record);
	comm->pid = reel_cursor_u32(&body);
	comm->tid = reel_cursor_u32(&body);
	comm->name = reel_cursor_string(&body);
	return !body.failed;
}

bool reel_fork_decode(const struct reel_record *record, struct reel_fork_record *fork)
{
	struct reel_cursor body = reel_record_body(record);
	fork->type = record->type;
	fork->misc = reel_record_misc(record);
	fork->pid = reel_cursor_u32(&body);
	fork->parent_pid = reel_cursor_u32(&body);
	fork->tid = reel_cursor_u32(&body);
	fork->parent_tid = reel_cursor_u32(&body);
	fork->time = body.left ? reel_cursor_u64(&body) : record->key.time;
	return !body.failed;
}

/**
 * While one session asks for build ids, the kernel also marks other sessions' records as having one. Those hold a
 * device and an inode, which lack the shape of a size, three zeros, and an id that is padded with zeros.
 */
static bool has_build_id_shape(struct reel_cursor body)
{
	static const uint8_t zeros[REEL_BUILD_ID_MAX];
	size_t size = reel_cursor_u8(&body);
	struct reel_bytes reserved = reel_cursor_bytes(&body, 3), id = reel_cursor_bytes(&body, REEL_BUILD_ID_MAX);
	return !body.failed && size && size <= id.size && !memcmp(reserved.data, zeros, reserved.size) &&
	       !memcmp(id.data + size, zeros, id.size - size);
}

static void read_identity(struct reel_cursor *body, uint16_t *misc, struct reel_file_identity *identity)
{
	if (*misc & REEL_MISC_MMAP_BUILD_ID && has_build_id_shape(*body)) {
		struct reel_bytes bytes = reel_cursor_bytes(body, 4 + REEL_BUILD_ID_MAX);
		identity->build_id.size = bytes.data[0];
		memcpy(identity->build_id.bytes, bytes.data + 4, identity->build_id.size);
		return;
	}
	*misc &= ~REEL_MISC_MMAP_BUILD_ID;
	identity->major = reel_cursor_u32(body);
	identity->minor = reel_cursor_u32(body);
	identity->inode = reel_cursor_u64(body);
	identity->generation = reel_cursor_u64(body);
}

bool reel_mmap_decode(const struct reel_record *record, struct reel_mmap_record *map)
{
	struct reel_cursor body = reel_record_body(record);
	*map = (struct reel_mmap_record){ .type = record->type, .misc = reel_record_misc(record) };
	map->pid = reel_cursor_u32(&body);
	map->tid = reel_cursor_u32(&body);
	map->start = reel_cursor_u64(&body);
	map->length = reel_cursor_u64(&body);
	map->offset = reel_cursor_u64(&body);
	if (record->type == REEL_RECORD_MMAP2) {
		read_identity(&body, &map->misc, &map->identity);
		map->prot = reel_cursor_u32(&body);
		map->flags = reel_cursor_u32(&body);
	}
	map->path = reel_cursor_string(&body);
	return !body.failed;
}

bool reel_path_is_anonymous(const char *path)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "[heap]",
						"[stack", "/SYSV",     "[anon:",	 "[anon_shmem:" };
	return reel_starts_with_any(path, prefixes);
}

bool reel_ksymbol_decode(const struct reel_record *record, struct reel_ksymbol_record *symbol)
{
	struct reel_cursor body = reel_record_body(record);
	symbol->misc = reel_record_misc(record);
	symbol->address = reel_cursor_u64(&body);
	symbol->length = reel_cursor_u32(&body);
	symbol->kind = reel_cursor_u16(&body);
	symbol->removed = reel_cursor_u16(&body) & KSYMBOL_REMOVED;
	symbol->name = reel_cursor_string(&body);
	return !body.failed;
}

uint64_t reel_lost_count(const struct reel_record *record)
{
	struct reel_cursor body = reel_record_body(record);
	if (record->type == REEL_RECORD_LOST)
		reel_cursor_u64(&body);
	return reel_cursor_u64(&body);
}

static void put_string(struct reel_buffer *out, const char *text)
{
	reel_buffer_add(out, text, strlen(text) + 1);
}

bool reel_comm_encode(const struct reel_comm_record *comm, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out)
{
	size_t begin = reel_record_begin(out, REEL_RECORD_COMM, comm->misc);
	reel_buffer_u32(out, comm->pid);
	reel_buffer_u32(out, comm->tid);
	put_string(out, comm->name);
	return reel_record_end(out, begin, event, origin);
}

bool reel_fork_encode(const struct reel_fork_record *fork, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out)
{
	size_t begin = reel_record_begin(out, fork->type, fork->misc);
	reel_buffer_u32(out, fork->pid);
	reel_buffer_u32(out, fork->parent_pid);
	reel_buffer_u32(out, fork->tid);
	reel_buffer_u32(out, fork->parent_tid);
	reel_buffer_u64(out, fork->time);
	return reel_record_end(out, begin, event, origin);
}

static void put_identity(struct reel_buffer *out, const struct reel_file_identity *identity)
{
	if (identity->build_id.size) {
		reel_buffer_add(out, (uint8_t[4]){ identity->build_id.size }, 4);
		reel_buffer_add(out, identity->build_id.bytes, REEL_BUILD_ID_MAX);
		return;
	}
	reel_buffer_u32(out, identity->major);
	reel_buffer_u32(out, identity->minor);
	reel_buffer_u64(out, identity->inode);
	reel_buffer_u64(out, identity->generation);
}

bool reel_mmap_encode(const struct reel_mmap_record *map, const struct reel_event *event,
		      const struct reel_origin *origin, struct reel_buffer *out)
{
	bool has_id = map->type == REEL_RECORD_MMAP2 && map->identity.build_id.size;
	uint16_t misc = (map->misc & ~REEL_MISC_MMAP_BUILD_ID) | (has_id ? REEL_MISC_MMAP_BUILD_ID : 0);
	size_t begin = reel_record_begin(out, map->type, misc);
	reel_buffer_u32(out, map->pid);
	reel_buffer_u32(out, map->tid);
	reel_buffer_u64(out, map->start);
	reel_buffer_u64(out, map->length);
	reel_buffer_u64(out, map->offset);
	if (map->type == REEL_RECORD_MMAP2) {
		put_identity(out, &map->identity);
		reel_buffer_u32(out, map->prot);
		reel_buffer_u32(out, map->flags);
	}
	put_string(out, map->path);
	return reel_record_end(out, begin, event, origin);
}

bool reel_ksymbol_encode(const struct reel_ksymbol_record *symbol, const struct reel_event *event,
			 const struct reel_origin *origin, struct reel_buffer *out)
{
	size_t begin = reel_record_begin(out, REEL_RECORD_KSYMBOL, symbol->misc);
	reel_buffer_u64(out, symbol->address);
	reel_buffer_u32(out, symbol->length);
	reel_buffer_u16(out, symbol->kind);
	reel_buffer_u16(out, symbol->removed ? KSYMBOL_REMOVED : 0);
	put_string(out, symbol->name);
	return reel_record_end(out, begin, event, origin);
}

bool reel_lost_encode(uint64_t count, const struct reel_event *event, const struct reel_origin *origin,
		      struct reel_buffer *out)
{
	size_t begin = reel_record_begin(out, REEL_RECORD_LOST, 0);
	reel_buffer_u64(out, origin->id || !event->ids.count ? origin->id : event->ids.items[0]);
	reel_buffer_u64(out, count);
	return reel_record_end(out, begin, event, origin);
}
