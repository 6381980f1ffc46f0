/* What convolution and pooling share: an image in any layout, and a window that slides over it.
 * The variant of such an operator is its number of spatial axes. */
#ifndef DP_IR_OPS_WINDOW_H
#define DP_IR_OPS_WINDOW_H

#include "ir/ops/define.h"

/* What the axes of an image stand for, in the order of "NCDHW", and of a weight, in "OIDHW".
 * Spatial dimension `dim` has the role SPATIAL + dim. */
enum { BATCH, CHANNEL, SPATIAL, MOST_SPATIAL_DIMS = 3, MOST_ROLES = SPATIAL + MOST_SPATIAL_DIMS };
enum { OUTPUTS = BATCH, INPUTS = CHANNEL };

/* The axis that plays each role. */
typedef struct {
    int rank;
    int axis[MOST_ROLES];
} Layout;

/* `roles` has the letters of the first two roles, and `usual` the same in their default order. */
Layout attribute_layout(OperatorCall *call, const char *name, const char *roles, const char *usual);

static inline const Expr *dim_of(const Stage *stage, Layout layout, int role) {
    return stage->shape.dims[layout.axis[role]];
}

const Expr *load_by_role(const Stage *stage, Layout layout, const Expr *const *indices);

/* The window along one axis. */
typedef struct {
    const Expr *extent; /* of the input */
    const Expr *kernel_size;
    const Expr *kernel_index; /* a loop variable over the window */
    const Expr *start;        /* where the window begins, for the current element */
    int64_t stride, dilation;
    const Expr *span;           /* the kernel size with its dilation */
    const Expr *before, *after; /* padding */
    bool may_overhang;          /* the last window may pass even the padding */
} Window;

/* A result in the making. The arrays are by role, but for `windows`. */
typedef struct {
    const Stage *input;
    int spatial_rank;
    Layout layout;
    Layout out_layout;
    const Expr *dims[MOST_ROLES];   /* of the result; the input's to begin with */
    const Expr *at[MOST_ROLES];     /* the current element of the result */
    const Expr *source[MOST_ROLES]; /* where the input is read; `at` to begin with */
    const Expr *inside;             /* whether there is an element at `source` */
    Window windows[MOST_SPATIAL_DIMS];
} Image;

bool open_image(OperatorCall *call, const char *layout_name, Image *image);
const Stage *add_image(OperatorCall *call, const Image *image, const Expr *body);

/* An entry of a list that holds one number for all spatial axes, or one for each. It is at least
 * `least`, which is also its default. */
int64_t spatial_entry(OperatorCall *call, const char *name, int dim, int64_t least);

/* The window that the attributes state along an axis, without its `start`. */
Window *open_window(OperatorCall *call, Image *image, int dim, const Expr *kernel_size);

/* With "auto_pad", the padding follows from the sizes, and the odd element goes at one end. */
typedef enum { PADDING_STATED, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding;
Padding attribute_padding(OperatorCall *call);

/* Shares `total` out between the window's two ends, unless it is negative. */
void spread_padding(Window *window, Padding padding, const Expr *total);

/* Slides a window along a spatial axis. */
void slide(OperatorCall *call, Image *image, int dim, const Expr *kernel_size);

/* The input at the windows' current kernel indices, or `padding` outside it. */
const Expr *window_element(const Image *image, const Expr *padding);
const Expr *reduce_window(ExprKind combiner, const Image *image, const Expr *body);

/* clang-format off */
#define SLIDING {"strides", ATTR_LIST}, {"padding", ATTR_LIST}, {"dilation", ATTR_LIST}, \
                {"auto_pad", ATTR_STRING}, {"out_layout", ATTR_STRING}
/* clang-format on */

#endif
