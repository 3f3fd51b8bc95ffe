// These sources spend most of their compile time on the same headers, so they are one unit.
#include "debug/channel.cc"
#include "debug/collective.cc"
#include "debug/hang.cc"
#include "debug/process.cc"
#include "debug/statistics.cc"
#include "debug/trace.cc"
#include "debug/window_tools.cc"
#include "debug/window_trace.cc"
