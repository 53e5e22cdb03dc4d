#pragma once
#include "stddef.h"

namespace std { using ::clock; using ::clock_t; }
