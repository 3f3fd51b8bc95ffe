// The testee on osc.
#include <string>

#include "conformance/testee/osc_backend.h"
#include "conformance/testee/serve.h"

int main(int argc, char** argv) {
  namespace conformance = osc::conformance;
  const std::string directory = conformance::StartTestee(argc, argv);
  return conformance::WithOscBackend(
      [&](conformance::Backend& backend) { return conformance::Serve(backend, directory); });
}
