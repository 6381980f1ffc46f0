/* Operators on detected boxes.
 *
 * Boxes are a tensor of (images, boxes, fields), whose fields hold a score, four coordinates and
 * perhaps a class. A box that has been dropped has -1 in every field. */
#include "ir/ops/combine.h"
#include "ir/ops/nms.h"
#include "ir/ops/sort.h"

#include <math.h>

enum { IMAGE, BOX, FIELD };

/* The operands of non_max_suppression. */
enum { BOXES, VALID_COUNT, INDICES, MAX_OUTPUT_SIZE, IOU_THRESHOLD };

static bool require_boxes(OperatorCall *call) {
    return require_dtype(call, BOXES, FLOATS) && require_rank(call, BOXES, 3);
}

/* (images, boxes) */
static Shape per_box(const OperatorCall *call) {
    Shape shape = call->operands[BOXES]->shape;
    shape.rank = 2;
    return shape;
}

static const Stage *add_per_box(OperatorCall *call, const Expr *body) {
    Shape shape = per_box(call);
    return add_map(call, &shape, body);
}

/* The first of `width` fields that an attribute points at. */
static int64_t attribute_field(OperatorCall *call, const char *name, int64_t fallback, int width) {
    int64_t first = in_range(call, name, attribute_integer(call, name, fallback), 0, INT32_MAX);
    const Expr *fields = call->operands[BOXES]->shape.dims[FIELD];
    require(call, at_least_int(fields, first + width), fields, NULL,
            "%s=%" PRId64 " is out of range for boxes of {} fields", name, first);
    return first;
}

/* Negative if boxes have no class. */
static int64_t class_field(OperatorCall *call) {
    return attribute_integer(call, "id_index", 0) < 0 ? -1
                                                      : attribute_field(call, "id_index", 0, 1);
}

/* A field of a box of the current image. */
static const Expr *field_of(const OperatorCall *call, const Stage *boxes, const Expr *box,
                            int64_t field) {
    return ELEMENT_AT(boxes, call->axes.at[IMAGE], box, size_of(call, field));
}

/* The current element of `stage`, but from the box that `sources` names, or -1 if it names none. */
static const Expr *element_from(const OperatorCall *call, const Stage *stage,
                                const Stage *sources) {
    const Expr *source = expr_cast(element(call, sources), DP_INT64);
    const Expr *value = element_along(call, stage, BOX, source);
    return expr_when(at_least_int(source, 0), value, int_like(value, -1));
}

static const Stage *add_rearranged(OperatorCall *call, const Stage *stage, const Stage *sources) {
    return add_map(call, &stage->shape, element_from(call, stage, sources));
}

/* Gives (counts, the valid boxes moved to the front, where they came from). */
static void define_get_valid_counts(OperatorCall *call) {
    if (!require_boxes(call))
        return;
    const Stage *boxes = call->operands[BOXES];
    const Expr *box = call->axes.at[BOX];
    const Expr *score = field_of(call, boxes, box, attribute_field(call, "score_index", 1, 1));
    const Expr *valid = less(scalar_operand(call, 1, score->dtype), score);
    int64_t class = class_field(call);
    if (class >= 0)
        valid = bit_and(valid, at_least_int(field_of(call, boxes, box, class), 0));
    Compaction kept = add_compaction(call, add_per_box(call, valid));
    const Stage *moved = add_rearranged(call, boxes, kept.sources);
    set_tuple_result(call, 3, (const Stage *[]){kept.counts, moved, kept.sources});
}

/* The settings of one non_max_suppression, for the current image. */
typedef struct {
    int64_t score, class, coordinates; /* fields */
    const Expr *valid_count;
    const Expr *threshold;
    const Expr *enabled; /* with a threshold of 0 or less, valid boxes pass through as they are */
    const Expr *limit;   /* on the boxes kept; negative for none */
} Suppression;

static bool open_suppression(OperatorCall *call, Suppression *settings) {
    if (!require_boxes(call) || !require_dtype(call, VALID_COUNT, INTEGERS) ||
        !require_rank(call, VALID_COUNT, 1) || !require_dtype(call, INDICES, INTEGERS) ||
        !require_rank(call, INDICES, 2) || !require_dtype(call, MAX_OUTPUT_SIZE, INTEGERS))
        return false;
    const Shape *shape = &call->operands[BOXES]->shape;
    const Stage *counts = call->operands[VALID_COUNT];
    require_same(call, shape->dims[IMAGE], counts->shape.dims[0],
                 "the numbers of images and counts");
    for (int axis = IMAGE; axis <= BOX; axis++)
        require_same(call, shape->dims[axis], call->operands[INDICES]->shape.dims[axis],
                     "the sizes of the boxes and the indices");
    settings->score = attribute_field(call, "score_index", 1, 1);
    settings->class = class_field(call);
    settings->coordinates = attribute_field(call, "coord_start", 2, 4);
    settings->valid_count =
        clamp(expr_cast(element(call, counts), DP_INT64), size_of(call, 0), shape->dims[BOX]);
    settings->threshold = scalar_operand(call, IOU_THRESHOLD, shape->dtype);
    settings->enabled = greater_int(settings->threshold, 0);
    settings->limit = scalar_operand(call, MAX_OUTPUT_SIZE, DP_INT64);
    return !call->error;
}

/* For each place, the box that comes there when the valid ones are sorted by falling score. */
static const Stage *add_order(OperatorCall *call, const Suppression *settings) {
    const Expr *box = call->axes.at[BOX];
    const Expr *score = field_of(call, call->operands[BOXES], box, settings->score);
    /* The others tie for the last place, and so keep their order. */
    const Expr *moves = bit_and(settings->enabled, less(box, settings->valid_count));
    const Stage *keys = add_per_box(call, expr_select(bit_and(moves, invert(is_nan(score))), score,
                                                      real_like(score, -INFINITY)));
    return add_sorted_order(call, keys, true, keys->shape.dims[BOX]);
}

/* Whether the current one of the sorted boxes is kept. A box without a positive score takes no
 * part in suppression, and stays unless the limit has been reached. */
static const Expr *is_kept(OperatorCall *call, const Suppression *settings, const Stage *sorted) {
    const Expr *box = call->axes.at[BOX];
    const Expr *is_valid = less(box, settings->valid_count);
    int64_t top_k = attribute_integer(call, "top_k", -1);
    const Expr *considered = top_k > 0 ? bit_and(is_valid, less_int(box, top_k)) : is_valid;
    const Expr *competes = greater_int(field_of(call, sorted, box, settings->score), 0);
    NmsOptions options = {.boxes = sorted,
                          .coordinates = settings->coordinates,
                          .class = settings->class,
                          .across_classes = attribute_flag(call, "force_suppress", false),
                          .threshold = settings->threshold,
                          .at_threshold = true,
                          .limit = settings->limit};
    const Stage *survivors =
        add_survivors(call, &options,
                      add_per_box(call, bit_and(settings->enabled, bit_and(considered, competes))));

    const Expr *survives = element(call, survivors);
    const Expr *earlier =
        minus(expr_cast(element(call, add_running_count(call, survivors)), DP_INT64),
              expr_cast(survives, DP_INT64));
    const Expr *has_room = bit_or(less_int(settings->limit, 0), less(earlier, settings->limit));
    const Expr *stays = bit_and(bit_and(considered, has_room), bit_or(survives, invert(competes)));
    return expr_select(settings->enabled, stays, is_valid);
}

/* Gives (the kept boxes' entries of the indices operand, then -1; their counts as a column). */
static void set_indices_result(OperatorCall *call, const Stage *order, const Expr *kept) {
    const Stage *indices =
        add_per_box(call, expr_cast(element_from(call, call->operands[INDICES], order), DP_INT32));
    Compaction front = add_compaction(
        call, add_per_box(call, bit_and(kept, at_least_int(element(call, indices), 0))));
    Shape column = per_box(call);
    column.dims[BOX] = size_of(call, 1);
    const Stage *moved = add_rearranged(call, indices, front.sources);
    set_tuple_result(call, 2, (const Stage *[]){moved, add_view(call, front.counts, &column)});
}

static void set_boxes_result(OperatorCall *call, const Stage *sorted, const Expr *kept) {
    const Expr *value = element(call, sorted);
    const Stage *boxes =
        add_map(call, &sorted->shape, expr_select(kept, value, int_like(value, -1)));
    if (attribute_flag(call, "invalid_to_bottom", false)) {
        const Expr *is_valid = at_least_int(field_of(call, boxes, call->axes.at[BOX], 0), 0);
        boxes =
            add_rearranged(call, boxes, add_compaction(call, add_per_box(call, is_valid)).sources);
    }
    set_result(call, boxes);
}

static void define_non_max_suppression(OperatorCall *call) {
    Suppression settings;
    if (!open_suppression(call, &settings))
        return;
    const Stage *order = add_order(call, &settings);
    const Stage *sorted = add_rearranged(call, call->operands[BOXES], order);
    const Expr *kept = is_kept(call, &settings, sorted);
    if (attribute_flag(call, "return_indices", true))
        set_indices_result(call, order, kept);
    else
        set_boxes_result(call, sorted, kept);
}

/* Suppression class by class. Boxes are (images, boxes, 4) and scores (images, classes, boxes).
 * Each class of each image is a row, which takes the place of an image above. */

enum { SCORES = 1, CLASS_LIMIT, CLASS_OVERLAP, CLASS_MINIMUM, CORNERS = 4 };

static bool require_scored_boxes(OperatorCall *call) {
    if (!require_boxes(call) || !require_dtype(call, SCORES, FLOATS) ||
        !require_rank(call, SCORES, 3) || !require_dtype(call, CLASS_LIMIT, INTEGERS))
        return false;
    const Expr *const *boxes = call->operands[BOXES]->shape.dims;
    const Expr *const *scores = call->operands[SCORES]->shape.dims;
    require_same(call, boxes[IMAGE], scores[IMAGE], "the numbers of images");
    require_same(call, boxes[BOX], scores[2], "the numbers of boxes and scores");
    require_same(call, boxes[FIELD], size_of(call, CORNERS),
                 "the coordinates of a box and the expected ones");
    return !call->error;
}

/* The boxes of each row that score above the minimum, the best first, and then -1. Most boxes of a
 * real detector do not, so it pays to learn the length of the longest row and sort no more. */
static const Stage *add_ranking(OperatorCall *call, const Stage *scores) {
    const Expr *extent = scores->shape.dims[BOX];
    if (call->operand_count <= CLASS_MINIMUM)
        return add_sorted_order(call, scores, true, extent);
    const Expr *passes =
        less(scalar_operand(call, CLASS_MINIMUM, scores->shape.dtype), element(call, scores));
    Compaction passed = add_compaction(call, add_map(call, &scores->shape, passes));
    const Stage *longest = add_reduction(call, passed.counts, EXPR_MAXIMUM,
                                         (Reduction){all_axes(1), .keeps_axes = false});
    Shape shape = scores->shape;
    shape.dims[BOX] = maximum_int(read_size(call, longest, 0), 0);

    const Expr *source = expr_cast(element(call, passed.sources), DP_INT64);
    const Expr *score = element_along(call, scores, BOX, source);
    const Stage *keys = add_map(
        call, &shape, expr_when(at_least_int(source, 0), score, real_like(score, -INFINITY)));
    const Stage *order = add_sorted_order(call, keys, true, shape.dims[BOX]);
    return add_map(
        call, &shape,
        expr_cast(element_along(call, passed.sources, BOX, element(call, order)), DP_INT64));
}

/* (rows, ranked boxes, 4) */
static const Stage *add_ranked_corners(OperatorCall *call, const Stage *ranking,
                                       const Expr *classes) {
    const Stage *boxes = call->operands[BOXES];
    const Expr *image = divide(call->axes.at[IMAGE], classes);
    const Expr *box = maximum_int(element(call, ranking), 0);
    const Expr *field = call->axes.at[FIELD];
    const Expr *corner = ELEMENT_AT(boxes, image, box, field);
    if (attribute_flag(call, "center_point_box", false)) {
        const Expr *direction = bit_and_int(field, 1);
        const Expr *reach =
            expr_select(less_int(field, 2), real_like(corner, -0.5), real_like(corner, 0.5));
        corner = plus(ELEMENT_AT(boxes, image, box, direction),
                      times(reach, ELEMENT_AT(boxes, image, box, plus_int(direction, 2))));
    }
    Shape shape = ranking->shape;
    shape_append(call, &shape, size_of(call, CORNERS));
    return add_map(call, &shape, corner);
}

/* Gives a row of (image, class, box) for each of the ranked boxes that is `kept`. */
static void set_selection_result(OperatorCall *call, const Stage *ranking, const Stage *kept,
                                 const Expr *classes) {
    Shape one_row = {.rank = 2, .dims = {size_of(call, 1), shape_count(call->pool, &kept->shape)}};
    Compaction found = add_compaction(call, add_view(call, kept, &one_row));
    const Expr *source = ELEMENT_AT(found.sources, size_of(call, 0), call->axes.at[0]);
    Position place = shape_unflatten(&kept->shape, expr_cast(source, DP_INT64));
    const Expr *fields[] = {divide(place.at[0], classes), modulo(place.at[0], classes),
                            stage_load(ranking, &place)};
    Shape shape = {.rank = 2,
                   .dims = {read_size(call, found.counts, 0), size_of(call, G_N_ELEMENTS(fields))}};
    set_map_result(call, &shape, select_size(call, call->axes.at[1], G_N_ELEMENTS(fields), fields));
}

static void define_class_suppression(OperatorCall *call) {
    if (!require_scored_boxes(call))
        return;
    const Shape *shape = &call->operands[SCORES]->shape;
    const Expr *classes = shape->dims[1];
    Shape rows = {.rank = 2, .dims = {times(shape->dims[IMAGE], classes), shape->dims[2]}};
    const Stage *ranking = add_ranking(call, add_view(call, call->operands[SCORES], &rows));
    const Stage *corners = add_ranked_corners(call, ranking, classes);

    const Expr *limit = maximum_int(scalar_operand(call, CLASS_LIMIT, DP_INT64), 0);
    NmsOptions options = {.boxes = corners,
                          .class = -1,
                          .threshold = scalar_operand(call, CLASS_OVERLAP, corners->shape.dtype),
                          .limit = limit};
    const Stage *survivors = add_survivors(
        call, &options, add_map(call, &ranking->shape, at_least_int(element(call, ranking), 0)));
    const Expr *number = expr_cast(element(call, add_running_count(call, survivors)), DP_INT64);
    set_selection_result(
        call, ranking,
        add_map(call, &ranking->shape, bit_and(element(call, survivors), at_most(number, limit))),
        classes);
}

/* Relay still prints score_threshold, though the operand has replaced it. */
static const AttributeSpec VALID_COUNTS[] = {
    {"score_threshold", ATTR_REAL}, {"id_index", ATTR_INTEGER}, {"score_index", ATTR_INTEGER}, {0}};
static const AttributeSpec SUPPRESSION[] = {
    {"force_suppress", ATTR_BOOL},    {"top_k", ATTR_INTEGER},
    {"coord_start", ATTR_INTEGER},    {"score_index", ATTR_INTEGER},
    {"id_index", ATTR_INTEGER},       {"return_indices", ATTR_BOOL},
    {"invalid_to_bottom", ATTR_BOOL}, {0}};

static const Operator OPERATORS[] = {
    {"vision.class_suppression", 5, define_class_suppression,
     ATTRIBUTES({"center_point_box", ATTR_BOOL}), .optional_operands = 1},
    {"vision.get_valid_counts", 2, define_get_valid_counts, .attributes = VALID_COUNTS},
    {"vision.non_max_suppression", 5, define_non_max_suppression, .attributes = SUPPRESSION},
};

const OperatorFamily VISION_FAMILY = {OPERATORS, G_N_ELEMENTS(OPERATORS)};
