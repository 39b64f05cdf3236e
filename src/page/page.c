#include "page/page.h"

#include "os/gzip.h"
#include "page/page_parts.h"

/* page_before_hash, script_hash, page_before_data and page_after_data, from web/ by cmake/embed-web.cmake. */
#include "viewer.inc"

/** The bytes of a page's size limit that buy one cell, segment and so on. Together they fill about 3/4 of it. */
enum {
	BYTES_PER_CELL = 8,
	BYTES_PER_SEGMENT = 40,
	BYTES_PER_CASE = 500,
	BYTES_PER_BIN = 20,
	BYTES_PER_CPU_BIN = 32,
	BYTES_PER_STACK = 64,
	BYTES_PER_EXPLAINED_CASE = 20000,
};
/** As many as the page lists of one event. */
enum { MOST_EXPLAINED_CASES = 40 };
/** Each further attempt halves the budgets. */
enum { MOST_ATTEMPTS = 12 };

struct reel_overview_options reel_page_budgets(uint64_t max_size)
{
	size_t size = REEL_MIN(max_size, (uint64_t)SIZE_MAX);
	return (struct reel_overview_options){ .cells = size / BYTES_PER_CELL,
					       .segments = size / BYTES_PER_SEGMENT,
					       .cases = size / BYTES_PER_CASE,
					       .bins = size / BYTES_PER_BIN,
					       .cpu_bins = size / BYTES_PER_CPU_BIN };
}

struct reel_error *reel_page_worst_cases(const struct reel_page *page, struct reel_given_cases *cases)
{
	size_t spans = 0;
	REEL_EACH(event, &page->overview->events)
		spans += (*event)->longest.cases.count > 0;
	uint64_t each = REEL_MIN((uint64_t)MOST_EXPLAINED_CASES,
				 page->max_size / BYTES_PER_EXPLAINED_CASE / REEL_MAX(spans, 1U));
	REEL_EACH(event, &page->overview->events) {
		// No thread is held up for the length of a block request or of an interrupt as such.
		if ((*event)->flavor == REEL_SPAN_BLOCK || (*event)->flavor == REEL_SPAN_IRQ)
			continue;
		for (size_t i = 0; i < (*event)->longest.cases.count && i < each; i++) {
			const struct reel_case *one = &(*event)->longest.cases.items[i];
			struct reel_given_case given = { reel_span_name((*event)->event),
							 one->pid,
							 one->tid,
							 { one->start, one->start + one->duration },
							 one->flags & REEL_CASE_OPEN_START,
							 one->flags & REEL_CASE_OPEN_END };
			REEL_TRY_ALLOC(!one->tid || one->tid == REEL_NO_ID || reel_vec_push(cases, given));
		}
	}
	return NULL;
}

static void add_base64(struct reel_buffer *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < size; at += 3) {
		size_t taken = REEL_MIN(size - at, 3U);
		uint32_t group =
			bytes[at] << 16 | (taken > 1 ? bytes[at + 1] << 8 : 0) | (taken > 2 ? bytes[at + 2] : 0);
		char text[4];
		for (size_t i = 0; i < sizeof text; i++)
			text[i] = i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=';
		reel_buffer_add(out, text, sizeof text);
	}
}

static struct reel_error *attempt(const struct reel_page *page, struct reel_page_pruning *pruning,
				  struct reel_buffer *html)
{
	REEL_LOCAL(reel_page_data) data = { 0 };
	REEL_LOCAL(reel_buffer) packed = { 0 };
	REEL_TRY(reel_page_write_data(page, pruning, &data));
	const struct reel_bytes pieces[] = { reel_buffer_bytes(&data.text), reel_buffer_bytes(&data.columns) };
	REEL_TRY(reel_gzip(pieces, REEL_COUNT(pieces), page->overview->recording->threads, &packed));
	reel_buffer_add(html, page_before_hash, sizeof page_before_hash);
	add_base64(html, script_hash, sizeof script_hash);
	reel_buffer_add(html, page_before_data, sizeof page_before_data);
	add_base64(html, packed.data, packed.size);
	reel_buffer_add(html, page_after_data, sizeof page_after_data);
	return reel_buffer_check(html);
}

static struct reel_error *shrink(struct reel_overview *overview)
{
	if (!overview)
		return NULL;
	overview->options.cells /= 2;
	overview->options.segments /= 2;
	REEL_EACH(event, &overview->events) {
		(*event)->longest.limit = (*event)->longest.limit / 2 + 1;
		reel_longest_trim(&(*event)->longest);
	}
	return reel_overview_fit(overview);
}

struct reel_error *reel_page_make(const struct reel_page *page, struct reel_buffer *html)
{
	struct reel_page_pruning pruning = { .stacks = REEL_MIN(page->max_size / BYTES_PER_STACK, (uint64_t)SIZE_MAX) };
	size_t start = html->size;
	REEL_TRY(attempt(page, &pruning, html));
	for (int attempts = 1; html->size - start > page->max_size && attempts < MOST_ATTEMPTS; attempts++) {
		html->size = start;
		pruning.stacks /= 2;
		REEL_TRY(shrink(page->overview));
		REEL_TRY(shrink(page->baseline));
		REEL_TRY(attempt(page, &pruning, html));
	}
	if (html->size - start > page->max_size)
		reel_note(page->overview->recording->observer,
			  "the page takes %s even at its coarsest; select less with --event, --pid or --time",
			  reel_format_size(html->size - start).text);
	return NULL;
}
