#include "waits/kept_notes.h"

#define MAX_ENDED_BYTES REEL_MIB(16)

struct reel_kept_note *reel_kept_note_new(const struct reel_record *record)
{
	struct reel_kept_note *kept = malloc(sizeof *kept + record->size);
	if (!kept)
		return NULL;
	*kept = (struct reel_kept_note){ .record = *record };
	kept->record.data = memcpy(kept->bytes, record->data, record->size);
	return kept;
}

void reel_kept_note_restate(const struct reel_kept_note *kept, uint64_t time, struct reel_buffer *out)
{
	struct reel_wait_note note;
	if (!reel_wait_note_decode(&kept->record, &note))
		return;
	note.time = time;
	note.is_restated = true;
	reel_wait_note_encode(kept->record.event, &note, reel_sample_callchain(&kept->record), out);
}

void reel_ended_notes_add(struct reel_ended_notes *notes, struct reel_kept_note *note, uint64_t until)
{
	note->until = until;
	*(notes->first ? &notes->last->next : &notes->first) = note;
	notes->last = note;
	notes->bytes += note->record.size;
}

void reel_ended_notes_trim(struct reel_ended_notes *notes, uint64_t time)
{
	while (notes->first && (notes->first->until < time || notes->bytes > MAX_ENDED_BYTES)) {
		struct reel_kept_note *oldest = notes->first;
		notes->first = oldest->next;
		notes->bytes -= oldest->record.size;
		free(oldest);
	}
}
