#pragma once
#include "inner.h"
#include "./inner.h"
template <class T> __global__ void k(T* x) { *x = VALUE; }
