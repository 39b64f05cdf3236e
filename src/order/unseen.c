#include "order/unseen.h"

bool reel_block_can_go_unseen(const struct reel_index_block *block)
{
	return !block->flags && block->first_time && block->plain_size &&
	       block->plain_size <= REEL_INDEX_MAX_COMPRESSED_BLOCK;
}

bool reel_part_has_promises(const struct reel_part *part)
{
	const struct reel_input *input = part->input;
	// Without times of their own, task records would take those of the unseen records before them.
	if (!input->has_index || !input->meta->events.items[0]->layout.trailer_time)
		return false;
	REEL_EACH(block, &input->index.blocks)
		if (block->flags & REEL_INDEX_IS_NOTABLE)
			return true;
	return false;
}

bool reel_part_can_go_unseen(const struct reel_recording *recording, const struct reel_part *part)
{
	if (!recording->trusts_indexes || !reel_part_has_promises(part))
		return false;
	uint64_t size = 0;
	REEL_EACH(block, &part->input->index.blocks)
		size += reel_block_can_go_unseen(block) ? block->plain_size : 0;
	return size > reel_source_size(part->input->source) / 2;
}

struct reel_stretch reel_unseen_stretch(const struct reel_part *part, const struct reel_index_block *block,
					uint64_t position)
{
	return (struct reel_stretch){
		.position = position,
		.first_time = reel_time_shifted(block->first_time, part->shift),
		.last_time = reel_time_shifted(block->last_time, part->shift),
		.size = block->plain_size,
		.is_unseen = reel_block_can_go_unseen(block),
	};
}

static struct reel_error *add_stretches(struct reel_stretches *stretches, struct reel_part *part, uint64_t position)
{
	const struct reel_time_index *index = &part->input->index;
	REEL_EACH(block, &index->blocks) {
		struct reel_stretch stretch = reel_unseen_stretch(part, block, position);
		position += block->plain_size;
		if (!stretch.is_unseen)
			continue;
		REEL_TRY_ALLOC(reel_vec_push(stretches, stretch));
		part->totals.all.samples += block->samples;
	}
	part->totals.all.first_time = reel_time_shifted(index->first_sample_time, part->shift);
	part->totals.all.last_time = reel_time_shifted(index->last_sample_time, part->shift);
	return NULL;
}

static int compare_stretches(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct reel_stretch *)left)->position,
			    ((const struct reel_stretch *)right)->position);
}

struct reel_error *reel_unseen_add_stretches(struct reel_recording *recording)
{
	struct reel_stretches *stretches = &recording->index->stretches;
	size_t scanned = stretches->count;
	for (uint64_t number = 0; number < recording->parts.count; number++)
		if (reel_part_can_go_unseen(recording, &recording->parts.items[number]))
			REEL_TRY(add_stretches(stretches, &recording->parts.items[number], number << REEL_PART_SHIFT));
	if (stretches->count == scanned)
		return NULL;
	reel_vec_sort(stretches, compare_stretches);
	// The scan has placed each untimed stretch after the last one that it saw.
	for (struct reel_stretch *next = stretches->items + 1; next < stretches->items + stretches->count; next++)
		if (next->is_untimed && next->position >> REEL_PART_SHIFT == next[-1].position >> REEL_PART_SHIFT)
			next->first_time = next->last_time = next[-1].last_time;
	return NULL;
}

struct reel_error *reel_unseen_survey(const struct reel_recording *recording, const struct reel_stretch *stretch,
				      struct reel_stretches *sound, struct reel_flaws *flaws)
{
	if (!stretch->is_unseen) {
		REEL_TRY_ALLOC(reel_vec_push(sound, *stretch));
		return NULL;
	}
	uint64_t start = reel_position_in_source(stretch->position), base = stretch->position - start;
	const struct reel_block block = {
		.part = base >> REEL_PART_SHIFT,
		.starts_at_record = true,
		.start = start,
		.end = start + stretch->size,
		.limit = start + stretch->size,
		.promise = *stretch,
	};
	REEL_LOCAL(reel_survey) survey = { 0 };
	REEL_TRY(reel_survey_block(&survey, &recording->parts.items[block.part], &block, stretch->size));
	REEL_EACH(piece, &survey.stretches) {
		piece->position += base;
		REEL_TRY_ALLOC(piece->is_untimed || reel_vec_push(sound, *piece));
	}
	REEL_EACH(flaw, &survey.flaws)
		REEL_TRY_ALLOC(
			reel_vec_push(flaws, (struct reel_flaw){ base + flaw->start, base + flaw->end, flaw->reason }));
	return NULL;
}

static int compare_flaws(const void *left, const void *right)
{
	return REEL_COMPARE(((const struct reel_flaw *)left)->start, ((const struct reel_flaw *)right)->start);
}

struct reel_error *reel_unseen_note_damage(struct reel_recording *recording, struct reel_flaws *flaws)
{
	reel_vec_sort(flaws, compare_flaws);
	REEL_EACH(flaw, flaws) {
		union reel_value *is_noted = reel_table_put(&recording->index->unseen_flaws, flaw->start);
		REEL_TRY_ALLOC(is_noted);
		if (!is_noted->number++)
			reel_flaw_note(recording->parts.items[flaw->start >> REEL_PART_SHIFT].input, *flaw);
	}
	return NULL;
}
