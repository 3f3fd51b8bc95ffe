#include "conformance/model/expression.h"

#include <array>
#include <cctype>
#include <charconv>
#include <string>

namespace osc::conformance {
namespace {

// Also bounds the depth of the recursion.
constexpr size_t kMaxLength = 500;

struct Infix {
  std::string_view symbol;
  int precedence;
};

// Longer symbols come before their prefixes.
constexpr auto kInfixes = std::to_array<Infix>({{"||", 1},
                                                {"&&", 2},
                                                {"==", 3},
                                                {"!=", 3},
                                                {"<=", 4},
                                                {">=", 4},
                                                {"<", 4},
                                                {">", 4},
                                                {"+", 5},
                                                {"-", 5},
                                                {"*", 6},
                                                {"/", 6},
                                                {"%", 6}});

class Parser {
 public:
  Parser(std::string_view text, std::span<const Variable> variables)
      : rest_(text), variables_(variables) {}

  int64_t Whole() {
    if (rest_.size() > kMaxLength) return Fail("it has over 500 characters");
    const int64_t value = Conditional();
    return rest_.empty() ? value : Fail("unexpected '" + std::string(rest_) + "'");
  }

  const std::string& problem() const { return problem_; }

 private:
  int64_t Fail(const std::string& problem) {
    if (problem_.empty()) problem_ = problem;
    rest_ = {};
    return 0;
  }

  void SkipSpaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool Take(std::string_view symbol) {
    SkipSpaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    SkipSpaces();
    return true;
  }

  int64_t Conditional() {
    const int64_t condition = Binary(1);
    if (!Take("?")) return condition;
    const int64_t if_true = Conditional();
    if (!Take(":")) return Fail("':' is missing");
    const int64_t if_false = Conditional();
    return condition != 0 ? if_true : if_false;
  }

  const Infix* TakeInfix(int precedence) {
    SkipSpaces();
    if (rest_.empty()) return nullptr;
    for (const Infix& infix : kInfixes) {
      if (infix.precedence >= precedence && Take(infix.symbol)) return &infix;
    }
    return nullptr;
  }

  int64_t Binary(int precedence) {
    int64_t left = Operand();
    while (const Infix* infix = TakeInfix(precedence)) {
      left = Apply(infix->symbol, left, Binary(infix->precedence + 1));
    }
    return left;
  }

  int64_t Apply(std::string_view symbol, int64_t a, int64_t b) {
    if (symbol == "||") return a != 0 || b != 0;
    if (symbol == "&&") return a != 0 && b != 0;
    if (symbol == "==") return a == b;
    if (symbol == "!=") return a != b;
    if (symbol == "<=") return a <= b;
    if (symbol == ">=") return a >= b;
    if (symbol == "<") return a < b;
    if (symbol == ">") return a > b;
    if (symbol == "/" || symbol == "%") {
      if (b <= 0) return Fail("a divisor must be positive");
      const int64_t remainder = a % b;
      return symbol == "/" ? a / b : remainder + (remainder < 0 ? b : 0);
    }
    int64_t result = 0;
    const bool overflow = symbol == "+"   ? __builtin_add_overflow(a, b, &result)
                          : symbol == "-" ? __builtin_sub_overflow(a, b, &result)
                                          : __builtin_mul_overflow(a, b, &result);
    return overflow ? Fail("it overflows") : result;
  }

  int64_t Operand() {
    if (Take("-")) return Apply("-", 0, Operand());
    if (Take("!")) return Operand() == 0;
    if (Take("(")) {
      const int64_t value = Conditional();
      return Take(")") ? value : Fail("')' is missing");
    }
    size_t length = 0;
    while (length < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[length])) || rest_[length] == '_')) {
      ++length;
    }
    if (length == 0) return Fail("a number or a name is missing");
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + length, number);
    if (error == std::errc() && end == word.data() + length) return number;
    for (const Variable& variable : variables_) {
      if (variable.name == word) return variable.value;
    }
    std::string names;
    for (const Variable& variable : variables_) names += " " + std::string(variable.name);
    return Fail("'" + std::string(word) + "' is neither a 64-bit number nor one of" + names);
  }

  std::string_view rest_;
  std::span<const Variable> variables_;
  std::string problem_;
};

}  // namespace

absl::StatusOr<int64_t> Evaluate(std::string_view text, std::span<const Variable> variables) {
  Parser parser(text, variables);
  const int64_t value = parser.Whole();
  if (parser.problem().empty()) return value;
  return absl::InvalidArgumentError("in \"" + std::string(text) + "\", " + parser.problem());
}

}  // namespace osc::conformance
