#pragma once
#include "outer.h"
#define VALUE 7
