// A program for each type of weights.
variants F32 F16 BF16 MXFP4 TQ3_1S TQ4_1S;
#include "quantized.h"
