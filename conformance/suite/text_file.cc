#include "conformance/suite/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "conformance/case.pb.h"
#include "conformance/model/plan.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace osc::conformance {
namespace {

namespace pb = google::protobuf;

class FirstError : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int /*column*/, const std::string& message) override {
#else
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#endif
    status_.Update(MistakeAt(line + 1, std::string(message)));
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

size_t Utf8Prefix(std::string text) {
  iconv_t converter = iconv_open("UTF-8", "UTF-8");
  std::string copy = text;
  char *from = text.data(), *to = copy.data();
  size_t left = text.size(), room = copy.size();
  iconv(converter, &from, &left, &to, &room);
  iconv_close(converter);
  return text.size() - left;
}

// Of the field's first value. Later Protobufs deprecate the only call that earlier ones have.
int LineOf(const pb::TextFormat::ParseInfoTree& tree, const pb::FieldDescriptor* field) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  return tree.GetLocation(field, field->is_repeated() ? 0 : -1).line + 1;
#pragma GCC diagnostic pop
}

void FindLines(pb::Message& message, const pb::TextFormat::ParseInfoTree& tree, Lines& lines) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const int line = LineOf(tree, field);
    int& first = lines.try_emplace(&message, line).first->second;
    first = std::min(first, line);
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      FindLines(*reflection.MutableMessage(&message, field), *tree.GetTreeForNested(field, -1),
                lines);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      FindLines(*reflection.MutableRepeatedMessage(&message, field, i),
                *tree.GetTreeForNested(field, i), lines);
    }
  }
  if (auto* step = dynamic_cast<Step*>(&message)) step->set_line(lines[&message]);
}

}  // namespace

absl::StatusOr<Lines> ReadTextFile(const std::string& path, pb::Message& message) {
  absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return text.status();
  if (text->starts_with("\xEF\xBB\xBF")) text->erase(0, 3);
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &*text);
  if (const size_t valid = std::min(Utf8Prefix(*text), text->find('\0')); valid < text->size()) {
    const auto line = 1 + std::count(text->data(), text->data() + valid, '\n');
    return InFile(path, MistakeAt(static_cast<int>(line), "this is not UTF-8 text"));
  }
  FirstError error;
  pb::TextFormat::ParseInfoTree tree;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(&tree);
  parser.SetRecursionLimit(32);
  const bool parsed = parser.ParseFromString(*text, &message);

  // Before any other mistake, since a later format's fields would be reported as unknown.
  const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByName("format_version");
  if (const uint32_t version = message.GetReflection()->GetUInt32(message, field);
      version > kFormatVersion) {
    return InFile(path, MistakeAt(LineOf(tree, field),
                                  absl::StrCat("format version ", version,
                                               " is newer than this program's, ", kFormatVersion)));
  }
  if (!parsed) return InFile(path, error.status());
  Lines lines;
  FindLines(message, tree, lines);
  return lines;
}

std::string ToText(const pb::Message& message) {
  pb::TextFormat::Printer printer;
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) std::abort();  // A string takes any output.
  return text;
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return absl::NotFoundError(path + " is a directory");
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::NotFoundError("cannot read " + path + ": " + std::strerror(errno));
  return std::string(std::istreambuf_iterator<char>(file), {});
}

absl::Status WriteFile(const std::string& path, const std::string& contents) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  return file ? absl::OkStatus()
              : absl::UnavailableError("cannot write " + path + ": " + std::strerror(errno));
}

absl::Status InFile(const std::string& path, const absl::Status& mistake) {
  return {mistake.code(), absl::StrCat(path, ":", mistake.message())};
}

}  // namespace osc::conformance
