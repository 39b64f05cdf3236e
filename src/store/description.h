/* For the writer: all that an output says besides its records, laid out for a file or for a pipe. */
#pragma once

#include "base/observer.h"
#include "format/features.h"

struct reel_description {
	const struct reel_meta *meta; // Borrowed.
	bool one_id;		      // Each event lists only its first id.
	uint32_t attr_size;
	struct reel_bytes features[REEL_FEATURE_END]; // Borrowed from the meta or from `bodies`; data NULL if absent.
	struct reel_buffer bodies[REEL_FEATURE_END];
	uint64_t features_size; // With their table.
};

struct reel_extent {
	uint64_t offset, size;
};

/** Takes the meta's features, but for those that describe how it was stored, and makes EVENT_DESC anew. */
struct reel_error *reel_description_init(struct reel_description *description, const struct reel_meta *meta,
					 bool one_id, const struct reel_observer *observer);
void reel_description_release(struct reel_description *description);
/** Copies the body; data NULL leaves the feature out. */
struct reel_error *reel_description_set(struct reel_description *description, unsigned feature, struct reel_bytes body);
/** Extends a feature. */
struct reel_error *reel_description_append(struct reel_description *description, unsigned feature,
					   struct reel_bytes more);

/* Each appends to `out`, whose first byte will lie at `offset` in the file. */

/** The id arrays and the attr table. Gives the table's place. */
struct reel_extent reel_description_put_attrs(const struct reel_description *description, uint64_t offset,
					      struct reel_buffer *out);
void reel_description_put_features(const struct reel_description *description, uint64_t offset,
				   struct reel_buffer *out);
void reel_description_put_header(const struct reel_description *description, struct reel_extent attrs,
				 struct reel_extent data, struct reel_buffer *out);

/** Whether each event's ids fit the record that describes it in a pipe. */
bool reel_meta_fits_pipe(const struct reel_meta *meta);
/** The start of a pipe. With `aligned`, its size is a multiple of 8. The observer hears what a pipe cannot carry. */
void reel_description_put_pipe(const struct reel_description *description, bool aligned,
			       const struct reel_observer *observer, struct reel_buffer *out);
