#include "store/header.h"

#include "os/io.h"
#include "store/describe.h"
#include "store/source.h"

#define OLD_MAGIC UINT64_C(0x454c494646524550) // "PERFFILE" when stored little-endian.
#define LARGEST_ID_ARRAY REEL_MIB(64)

enum {
	ANCIENT_HEADER_SIZE = 72,
	LARGEST_HEADER_SIZE = 4096,
	SECTION_SIZE = 16,
	LARGEST_ATTR = 4096,
	BITMAP_WORDS = REEL_FEATURE_END / 64
};

struct header_reader {
	struct reel_input *input; // Borrowed.
	const struct reel_stored_file *file;
	uint64_t file_size;
	uint64_t unread; // Sections do not overlap, so together they cannot be longer than the file.
	uint64_t end;	 // Of the last section that was loaded.
	uint64_t bitmap[BITMAP_WORDS];
};

enum reel_magic reel_header_identify(struct reel_bytes start, bool *swap)
{
	if (start.size < REEL_PIPE_HEADER_SIZE)
		return REEL_MAGIC_NONE;
	uint64_t magic = reel_load64(start.data, false);
	if (magic == OLD_MAGIC || magic == __builtin_bswap64(OLD_MAGIC))
		*swap = reel_load64(start.data + 8, true) <=
			LARGEST_HEADER_SIZE; // It was text, the same on all machines.
	else if (magic == REEL_MAGIC || magic == __builtin_bswap64(REEL_MAGIC))
		*swap = magic != REEL_MAGIC;
	else
		return REEL_MAGIC_NONE;
	return reel_load64(start.data + 8, *swap) == REEL_PIPE_HEADER_SIZE ? REEL_MAGIC_PIPE : REEL_MAGIC_FILE;
}

static struct reel_section read_section(struct reel_cursor *cursor)
{
	uint64_t offset = reel_cursor_u64(cursor);
	return (struct reel_section){ offset, reel_cursor_u64(cursor) };
}

static bool is_inside(const struct header_reader *reader, struct reel_section section)
{
	return section.offset <= reader->file_size && section.size <= reader->file_size - section.offset;
}

static void add_flaw(const struct header_reader *reader, uint64_t offset, const char *reason)
{
	reel_input_add_damage(reader->input, (struct reel_damage){ reader->file->path,
								   REEL_MIN(offset, reader->file_size), 0, reason });
}

/* The cursor is failed if the section is not all there. */
static struct reel_error *load(struct header_reader *reader, struct reel_section section, struct reel_buffer *buffer,
			       struct reel_cursor *cursor)
{
	*cursor = (struct reel_cursor){ .failed = true };
	if (!is_inside(reader, section) || section.size > reader->unread)
		return NULL;
	reader->unread -= section.size;
	reader->end = REEL_MAX(reader->end, section.offset + section.size);
	REEL_TRY_ALLOC(reel_buffer_room(buffer, section.size));
	REEL_TRY(reel_io_read_at(reader->file->fd, reader->file->path, section.offset, buffer->data, section.size));
	*cursor = reel_cursor_make(buffer->data, section.size, reader->input->meta->swap);
	return NULL;
}

/* perf looks for the section right after the attr; other writers put it at the end of the entry. */
static struct reel_section find_ids(const struct header_reader *reader, struct reel_bytes entry, size_t attr_size)
{
	struct reel_cursor cursor =
		reel_cursor_make(entry.data + attr_size, entry.size - attr_size, reader->input->meta->swap);
	struct reel_section ids = read_section(&cursor);
	if (ids.size && is_inside(reader, ids))
		return ids;
	cursor = reel_cursor_make(entry.data + entry.size - SECTION_SIZE, SECTION_SIZE, cursor.swap);
	return read_section(&cursor);
}

static struct reel_error *read_event(struct header_reader *reader, struct reel_bytes entry,
				     const struct reel_attr *attr)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	struct reel_event *event;
	struct reel_cursor ids = { .failed = true };
	struct reel_section section = find_ids(reader, entry, attr->size);
	REEL_TRY(reel_meta_add_event(reader->input->meta, attr, NULL, &event));
	if (section.size <= LARGEST_ID_ARRAY)
		REEL_TRY(load(reader, section, &buffer, &ids));
	if (ids.failed && section.size)
		add_flaw(reader, section.offset, "an event's ids are missing");
	while (ids.left >= 8)
		REEL_TRY(reel_meta_add_id(reader->input->meta, event, reel_cursor_u64(&ids)));
	return NULL;
}

static struct reel_error *read_events(struct header_reader *reader, struct reel_section section, uint64_t stride)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	struct reel_cursor table;
	struct reel_attr attr;
	if (stride < REEL_ATTR_MIN_SIZE + SECTION_SIZE || stride > LARGEST_ATTR + SECTION_SIZE)
		return NULL;
	REEL_TRY(load(reader, section, &buffer, &table));
	// All or none: with an event missing, another could take its samples and its name.
	for (struct reel_cursor check = table; check.left >= stride;)
		if (!reel_attr_decode(
			    (struct reel_bytes){ reel_cursor_bytes(&check, stride).data, stride - SECTION_SIZE },
			    table.swap, &attr))
			return NULL;
	while (table.left >= stride) {
		struct reel_bytes entry = reel_cursor_bytes(&table, stride);
		reel_attr_decode(entry, table.swap, &attr);
		REEL_TRY(read_event(reader, entry, &attr));
	}
	reader->input->meta->forgives_ids = reader->input->meta->events.count == 1;
	return NULL;
}

/* The bitmap is an array of the writer's long. Only on a big-endian writer does its width matter. */
static void read_bitmap(struct header_reader *reader, struct reel_cursor *header)
{
	bool is_big_endian = header->swap != REEL_HOST_BIG_ENDIAN;
	const uint64_t usual = 1 << REEL_FEATURE_HOSTNAME | 1 << REEL_FEATURE_ARCH | 1 << REEL_FEATURE_EVENT_DESC |
			       1 << REEL_FEATURE_BUILD_ID;
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		reader->bitmap[i] = reel_cursor_u64(header);
	if (is_big_endian && !(reader->bitmap[0] & usual) && reader->bitmap[0] >> 32 & usual)
		for (size_t i = 0; i < BITMAP_WORDS; i++)
			reader->bitmap[i] = reader->bitmap[i] << 32 | reader->bitmap[i] >> 32;
}

static struct reel_section feature_table(const struct header_reader *reader, uint64_t offset)
{
	struct reel_section table = { offset, 0 };
	for (size_t i = 0; i < BITMAP_WORDS; i++)
		table.size += SECTION_SIZE * __builtin_popcountll(reader->bitmap[i]);
	return table;
}

static struct reel_error *read_features(struct header_reader *reader, uint64_t offset)
{
	REEL_LOCAL(reel_buffer) table_bytes = { 0 };
	REEL_LOCAL(reel_buffer) body_bytes = { 0 };
	struct reel_cursor table, body;
	bool some_are_missing = false;
	REEL_TRY(load(reader, feature_table(reader, offset), &table_bytes, &table));
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++) {
		if (!(reader->bitmap[feature / 64] >> feature % 64 & 1))
			continue;
		struct reel_section section = read_section(&table);
		REEL_TRY(load(reader, section, &body_bytes, &body));
		if (table.failed || (section.size && (body.failed || section.offset < ANCIENT_HEADER_SIZE)))
			some_are_missing = true;
		else
			REEL_TRY(reel_describe_feature(reader->input, feature,
						       (struct reel_bytes){ body.at, body.left }, section.offset));
	}
	if (some_are_missing)
		add_flaw(reader, offset, "feature sections after the records are missing or cut short");
	return NULL;
}

/* Files that were joined with cat would otherwise pass for the first alone. */
static struct reel_error *check_sequel(struct header_reader *reader)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	struct reel_cursor start;
	struct reel_damage rest = { reader->file->path, reader->end, reader->file_size - reader->end,
				    "another recording is joined to it, and has to be an input of its own" };
	bool swap;
	REEL_TRY(load(reader, (struct reel_section){ rest.offset, REEL_PIPE_HEADER_SIZE }, &buffer, &start));
	if (reel_header_identify((struct reel_bytes){ start.at, start.left }, &swap) != REEL_MAGIC_NONE)
		reel_input_add_damage(reader->input, rest);
	return NULL;
}

/* A data size of 0 is either a writer that never finished, or a recording of nothing with its feature table next. */
static struct reel_error *check_finished(struct header_reader *reader, uint64_t data_offset, bool *is_finished)
{
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	struct reel_section place = feature_table(reader, data_offset);
	struct reel_cursor table;
	REEL_TRY(load(reader, place, &buffer, &table));
	*is_finished = place.size ? !table.failed : data_offset == reader->file_size;
	while (table.left) {
		struct reel_section section = read_section(&table);
		*is_finished &=
			is_inside(reader, section) && (!section.size || section.offset >= place.offset + place.size);
	}
	return NULL;
}

struct reel_error *reel_header_read(struct reel_input *input, struct reel_section *data)
{
	const struct reel_stored_file *file = &input->source->files.items[0];
	uint64_t file_size = file->status.st_size;
	struct header_reader reader = { .input = input, .file = file, .file_size = file_size, .unread = 2 * file_size };
	REEL_LOCAL(reel_buffer) buffer = { 0 };
	struct reel_cursor header;
	REEL_TRY(load(&reader, (struct reel_section){ 0, REEL_MIN(file_size, REEL_FILE_HEADER_SIZE) }, &buffer,
		      &header));
	reel_cursor_u64(&header);
	uint64_t header_size = reel_cursor_u64(&header), stride = reel_cursor_u64(&header);
	struct reel_section attrs = read_section(&header);
	*data = read_section(&header);
	read_section(&header);
	if (header_size != ANCIENT_HEADER_SIZE)
		read_bitmap(&reader, &header);
	if (header.failed || header_size < ANCIENT_HEADER_SIZE || header_size > LARGEST_HEADER_SIZE ||
	    data->offset < ANCIENT_HEADER_SIZE) {
		*data = (struct reel_section){ 0, file_size };
		return NULL;
	}
	REEL_TRY(read_events(&reader, attrs, stride));

	bool is_finished = true;
	if (!data->size)
		REEL_TRY(check_finished(&reader, data->offset, &is_finished));
	if (is_finished && is_inside(&reader, *data)) {
		REEL_TRY(read_features(&reader, data->offset + data->size));
		return check_sequel(&reader);
	}
	input->is_unfinished = !is_finished;
	if (is_finished)
		add_flaw(&reader, file_size, "the file ends before the end of its records");
	else
		add_flaw(&reader, 0, "the recording was never finished, so its header has no data size");
	data->offset = REEL_MIN(data->offset, file_size);
	data->size = file_size - data->offset;
	return NULL;
}
