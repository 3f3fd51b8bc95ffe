// Barriers outside the library under test, made of files.
//
//   const std::vector<std::string> theirs = meetings.Meet(peers, mine);
#pragma once

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <iterator>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace osc::conformance {

class Meetings {
 public:
  Meetings(std::string prefix, int rank) : prefix_(std::move(prefix)), rank_(rank) {}

  // Returns the notes of all the peers.
  std::vector<std::string> Meet(const std::vector<int>& peers, const std::string& note) {
    for (const int peer : peers) {
      const std::string path = Path(rank_, peer, ++counts_[peer]);
      std::ofstream(path + ".new", std::ios::binary) << note;
      std::rename((path + ".new").c_str(), path.c_str());
    }
    std::vector<std::string> notes;
    for (const int peer : peers) {
      const std::string path = Path(peer, rank_, counts_[peer]);
      while (access(path.c_str(), F_OK) != 0) usleep(100);
      std::ifstream file(path, std::ios::binary);
      notes.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
      unlink(path.c_str());
    }
    return notes;
  }

 private:
  std::string Path(int from, int to, int meeting) const {
    return absl::StrCat(prefix_, "-", from, "-", to, "-", meeting);
  }

  const std::string prefix_;
  const int rank_;
  std::map<int, int> counts_;
};

}  // namespace osc::conformance
