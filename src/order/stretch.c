#include "order/stretch.h"

#include "format/surroundings.h"

void reel_part_index_free(struct reel_part_index *index)
{
	if (!index)
		return;
	reel_batch_release(&index->changes);
	reel_vec_release(&index->deferred.chains);
	reel_vec_release(&index->descriptions);
	free(index);
}

struct reel_error *reel_part_apply_changes(struct reel_part *part, uint64_t time)
{
	struct reel_batch *changes = &part->index->changes;
	REEL_LOCAL(reel_batch) later = { 0 };
	REEL_TRY(reel_batch_sort(changes));
	reel_vec_release(&changes->spare);
	reel_vec_release(&changes->words);
	// What a cut restates at its start holds for the records of its surroundings too, which are older.
	struct reel_surroundings cut;
	if (reel_surroundings_decode(part->input->meta, &cut))
		REEL_EACH(record, &changes->records) {
			if (record->key.time > reel_time_shifted(REEL_MAX(cut.range.start, 1), part->shift) ||
			    !(reel_record_misc(record) & REEL_MISC_RESTATED))
				break;
			record->key.time = 0;
		}
	REEL_EACH(record, &changes->records)
		REEL_TRY(record->key.time <= time ? reel_tasks_apply(part->tasks, record) :
						    reel_batch_add_copy(&later, *record));
	struct reel_batch applied = *changes;
	*changes = later;
	later = applied;
	return NULL;
}
