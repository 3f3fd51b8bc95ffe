// The osc testee with the fault that CONFORMANCE_FAULT names or, if that is "delaying", with no
// fault but on the delaying transport.
#include <cstdlib>
#include <iostream>
#include <string>

#include "conformance/faults/delaying_transport.h"
#include "conformance/faults/faulty_backend.h"
#include "conformance/testee/osc_backend.h"
#include "conformance/testee/serve.h"
#include "transport/settings.h"

int main(int argc, char** argv) {
  namespace conformance = osc::conformance;
  const std::string directory = conformance::StartTestee(argc, argv);
  const char* chosen = std::getenv("CONFORMANCE_FAULT");
  std::string fault = chosen == nullptr ? "" : chosen;
  if (fault == conformance::kDelayingTransport) {
    conformance::RegisterDelayingTransport(osc::transport::SettingValue("OSC_TRANSPORT"));
    setenv("OSC_TRANSPORT", conformance::kDelayingTransport, 1);
    fault = "none";
  }
  return conformance::WithOscBackend([&](conformance::Backend& sound) {
    const auto faulty = conformance::PlantFault(fault, sound);
    if (faulty != nullptr) return conformance::Serve(*faulty, directory);
    std::cerr << "CONFORMANCE_FAULT is '" << fault << "', which names no fault\n";
    return EXIT_FAILURE;
  });
}
