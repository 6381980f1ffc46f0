/* The attributes that convolution and pooling share. */
#ifndef DP_ONNX_OPS_SLIDING_H
#define DP_ONNX_OPS_SLIDING_H

#include "onnx/import.h"

/* The node's window over `image` as Relay text, in which its size is called `size_name`. */
GString *sliding_attributes(Import *import, const Value *image, const char *size_name);

/* Appends ", name=list" unless the list is empty. Otherwise it must have `count` entries. */
void append_spatial_list(Import *import, GString *text, const char *name, IntegerList list,
                         int count);

#endif
