// What oscrun and its ranks say to each other. Each rank inherits one end of a socket pair.
//
//   rank to oscrun:  Frame(its bytes)
//   oscrun to rank:  Frame("") and then every rank's frame in order, or Frame(error message)
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace osc::oscrun_protocol {

inline constexpr char kRankVariable[] = "OSCRUN_RANK";
inline constexpr char kSizeVariable[] = "OSCRUN_SIZE";
inline constexpr char kSocketVariable[] = "OSCRUN_SOCKET";

// The value of kSocketVariable. It holds the inode after the descriptor's number, because a process
// may inherit the variable without the socket.
std::string SocketName(int fd);

std::string Frame(std::string_view bytes);

// Removes the first frame from `stream` and returns its bytes, if all of it is there.
std::optional<std::string> TakeFrame(std::string& stream);

// Appends what one read gives, waiting if `fd` blocks. Returns false at the end of the stream.
bool ReadSome(int fd, std::string& stream);

// Waits for room as needed. Returns false on an error; only a pipe raises SIGPIPE.
bool WriteAll(int fd, std::string_view bytes);

}  // namespace osc::oscrun_protocol
