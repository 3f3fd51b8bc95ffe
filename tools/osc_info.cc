// osc_info: what osc finds on this host, and every setting.
#include <hwloc.h>

#include <cstdio>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "osc/osc.h"
#include "transport/settings.h"
#include "transport/verbs/ports.h"

namespace {

constexpr char kHelp[] = R"(Usage: osc_info [--help | --version]

Prints this host's topology, each transport with the reason if it is unusable, the RDMA ports in
use, and every OSC_ setting. Exits with 1 if a setting would keep a job from starting.
)";

absl::Status PrintTopology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return osc::SystemError("hwloc_topology_init");
  hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
  const absl::Cleanup release = [&] {
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
  };
  if (hwloc_topology_load(topology) != 0 || hwloc_get_cpubind(topology, cpus, 0) != 0) {
    return osc::SystemError("cannot read the topology");
  }
  const auto count = [&](hwloc_obj_type_t type) {
    return hwloc_get_nbobjs_by_type(topology, type);
  };
  absl::PrintF("Topology\n  packages: %d, NUMA nodes: %d, cores: %d, hardware threads: %d\n",
               count(HWLOC_OBJ_PACKAGE), count(HWLOC_OBJ_NUMANODE), count(HWLOC_OBJ_CORE),
               count(HWLOC_OBJ_PU));
  absl::PrintF("  memory: %d MiB; this process may use %d hardware threads\n",
               hwloc_get_root_obj(topology)->total_memory >> 20, hwloc_bitmap_weight(cpus));
  return absl::OkStatus();
}

absl::Status PrintTransports() {
  OSC_ASSIGN_OR_RETURN(const auto reports, osc::QueryTransports());
  absl::PrintF("\nTransports\n");
  for (const osc::TransportReport& report : reports) {
    absl::PrintF("  %-6s priority %-4d %s\n", report.name, report.priority,
                 !report.usable.ok() ? "unusable: " + std::string(report.usable.message())
                 : report.allowed    ? "usable"
                                     : "usable, but left out by OSC_TRANSPORT");
  }
  return absl::OkStatus();
}

// Why there are none is among the transports.
void PrintRdmaPorts() {
  const auto ports = osc::transport::verbs::ChoosePorts();
  if (!ports.ok()) return;
  absl::PrintF("\nRDMA ports, the main one first\n");
  for (const osc::transport::verbs::Port& port : *ports) {
    absl::PrintF("  %-10s %s, GID %d, MTU %d\n", port.name,
                 osc::transport::verbs::LinkName(port.gid_entry.gid_type), port.gid_entry.gid_index,
                 128 << port.attributes.active_mtu);
  }
}

void PrintSettings() {
  absl::PrintF("\nSettings\n");
  for (const osc::transport::Setting& setting : osc::transport::AllSettings()) {
    absl::PrintF("  %s='%s' (default '%s')\n      %s\n", setting.name,
                 osc::transport::SettingValue(setting.name), setting.default_value,
                 setting.meaning);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) {
    const std::string_view option = argv[1];
    const bool known = argc == 2 && (option == "--help" || option == "--version");
    std::fputs(known && option == "--version" ? "osc_info " OSC_VERSION "\n" : kHelp,
               known ? stdout : stderr);
    return known ? 0 : 2;
  }
  absl::Status status = PrintTopology();
  status.Update(PrintTransports());
  PrintRdmaPorts();
  PrintSettings();
  if (!status.ok()) absl::FPrintF(stderr, "osc_info: %s\n", status.message());
  return status.ok() ? 0 : 1;
}
