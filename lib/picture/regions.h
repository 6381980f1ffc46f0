/* A plan cut into regions. A value's stage is the most crossings, between devices or frames, on any
 * path that leads to it, and a region is what one frame has on one device at one stage. Every
 * arrow between regions thus leads to a later stage, and they form no cycle.
 *
 * Shape arithmetic has no stage. It is read from the host without a copy, all along a program, so
 * each function's is one region aside, which only copies join to the others. */
#ifndef DP_PICTURE_REGIONS_H
#define DP_PICTURE_REGIONS_H

#include "picture/scene.h"

/* All that one region takes from another. A copy counts only for its first reader. */
typedef struct {
    uint32_t from;
    Traffic traffic;
} Inflow;

typedef struct {
    FrameId frame;
    const char *device;
    bool of_shapes;
    GArray *nodes;   /* FigureId, ascending */
    GArray *inflows; /* Inflow */
    Traffic unread;  /* copies of its values that no box reads, as of a function's result */
} Region;

/* Returns an array of Region, by frame and then by stage. The scene must be placed. */
GArray *regions_find(const Scene *scene);

#endif
