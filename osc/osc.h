// All of osc's public API. window.h and untyped_window.h open with examples.
#pragma once

#include "osc/epoch.h"
#include "osc/hints.h"
#include "osc/layout.h"
#include "osc/order.h"
#include "osc/request.h"
#include "osc/untyped_window.h"
#include "osc/window.h"
#include "osc/world.h"
#include "transport/error.h"
