/* What a convolution's stage says of itself, so that lowering can offer it to a library. */
#ifndef DP_IR_OPS_CONVOLUTION_H
#define DP_IR_OPS_CONVOLUTION_H

#include "ir/ops/window.h"

typedef struct ConvolutionInfo {
    Image image;
    const Stage *weight; /* by role, (outputs, inputs of a group, kernel sizes...) */
    Layout weight_layout;
    int64_t groups;
} ConvolutionInfo;

#endif
