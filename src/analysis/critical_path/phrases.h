/* An explanation in words. All of these append text that is escaped for a terminal. */
#pragma once

#include "analysis/critical_path/explanation.h"

/** "req took 312 ms. For 301 ms it waited for a mutex held by flusher (4711), which was running in rebuild_index." */
void reel_phrase_summary(const struct reel_explained_case *item, struct reel_buffer *out);
/** What a group's cases share, with no ids or times: "waited for a mutex held by flusher, which was running in ...". */
void reel_phrase_group(const struct reel_cause_group *group, struct reel_buffer *out);
/** "flusher (4711)". */
void reel_phrase_party(const struct reel_party *party, struct reel_buffer *out);
/** "waited for a mutex held by", to go before the next thread's name. */
void reel_phrase_link(const struct reel_link *link, struct reel_buffer *out);
/** One wait of a cause's chain: "worker (4712) waited for a mutex held by flusher (4711)". */
void reel_phrase_chain_link(const struct reel_cause *cause, size_t index, struct reel_buffer *out);
/** "was sleeping", to go after the name of the cause's thread. */
void reel_phrase_activity(const struct reel_cause *cause, struct reel_buffer *out);
/** What the recording lacks about a cause; REEL_GAP_NONE if nothing. */
enum reel_gap reel_cause_gap(const struct reel_cause *cause);
/** Why the cause is not known in full, and the command that would have told. */
void reel_phrase_gap(const struct reel_cause *cause, struct reel_buffer *out);
void reel_phrase_remedy(const struct reel_explained_case *item, const struct reel_cause *cause,
			struct reel_buffer *out);
