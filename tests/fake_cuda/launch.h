#pragma once
#include <cstddef>

typedef void (*Kernel)(const void *argument);

// Runs thread blocks of 64 threads. One launch may run at a time.
void launch(Kernel kernel, const void *argument, unsigned blocks, unsigned *shared, size_t shared_bytes);
