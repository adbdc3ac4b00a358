// Marks a function that CPU and CUDA code can both call. Such a function neither throws nor allocates.
#pragma once

#ifdef __CUDACC__
#define BITGAUGE_HOST_DEVICE __host__ __device__
#else
#define BITGAUGE_HOST_DEVICE
#endif
