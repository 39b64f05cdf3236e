/*
 * Blocks that the scan leaves unread, because a file's own index says all that it would learn from them. A pass is the
 * first to read them. If one is not what the index said, the pass surveys it then, and notes the damage.
 * A scan that does read them holds them to the index too, so that all commands find the same damage.
 */
#pragma once

#include "order/survey.h"

/** Whether its index tells which blocks those are. */
bool reel_part_has_promises(const struct reel_part *part);
/** Whether the scan of all the part's time may leave out such blocks, and they are most of it. */
bool reel_part_can_go_unseen(const struct reel_recording *recording, const struct reel_part *part);
bool reel_block_can_go_unseen(const struct reel_index_block *block);
/** What the index says of the block. It `is_unseen` if the block can go unseen. */
struct reel_stretch reel_unseen_stretch(const struct reel_part *part, const struct reel_index_block *block,
					uint64_t position);
/** After the scan of the other blocks: adds a stretch for each of these. */
struct reel_error *reel_unseen_add_stretches(struct reel_recording *recording);

/** Appends the stretch, or if it is unseen the sound pieces of it. What lies between those goes to `flaws`. */
struct reel_error *reel_unseen_survey(const struct reel_recording *recording, const struct reel_stretch *stretch,
				      struct reel_stretches *sound, struct reel_flaws *flaws);
/** Makes those flaws damage of their inputs, but for the ones that it has had before. One thread at a time. */
struct reel_error *reel_unseen_note_damage(struct reel_recording *recording, struct reel_flaws *flaws);
