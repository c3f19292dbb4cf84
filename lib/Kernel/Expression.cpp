#include "Kernel/Expression.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "Support/Errors.h"

namespace moegen {
namespace {

constexpr int kDeepest = 64;

struct Spelling {
  std::string_view text;
  Operation operation;
  std::size_t arity;
};

constexpr auto kFunctions = std::to_array<Spelling>({
    {"exp", Operation::Exp, 1},
    {"log", Operation::Log, 1},
    {"log1p", Operation::Log1p, 1},
    {"sqrt", Operation::Sqrt, 1},
    {"tanh", Operation::Tanh, 1},
    {"erf", Operation::Erf, 1},
    {"abs", Operation::Abs, 1},
    {"min", Operation::Min, 2},
    {"max", Operation::Max, 2},
    {"pow", Operation::Pow, 2},
    {"sigmoid", Operation::Sigmoid, 1},
    {"softplus", Operation::Softplus, 1},
    {"relu", Operation::Max, 1}, // against 0
});

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_letter(char letter) { return letter == '_' || ((letter | ' ') >= 'a' && (letter | ' ') <= 'z'); }

// NOLINTBEGIN(misc-no-recursion): kDeepest bounds it.
class Parser {
public:
  explicit Parser(std::string_view text) : text_(text) {}

  Expression parse() {
    sum();
    if (peek() != '\0' || at_ < text_.size())
      complain(at_, peek() == '^' ? "write a power as pow(a, b)" : "expected an operator or the end");
    return terms_;
  }

private:
  [[noreturn]] void complain(std::size_t at, std::string_view message) const {
    std::string shown(text_);
    std::ranges::replace_if(shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    refuse("score, column ", at + 1, ": ", message, "\n  ", shown, "\n  ", std::string(at, ' '), '^');
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool accept(char letter) {
    const bool found = peek() == letter;
    at_ += found ? 1 : 0;
    return found;
  }

  void expect(char letter) {
    if (!accept(letter))
      complain(at_, cat("expected '", letter, '\''));
  }

  std::size_t add(Term term) {
    terms_.push_back(std::move(term));
    return terms_.size() - 1;
  }

  std::size_t sum() {
    std::size_t left = product();
    while (peek() == '+' || peek() == '-') {
      const Operation operation = text_[at_++] == '+' ? Operation::Add : Operation::Subtract;
      left = add({operation, {left, product()}});
    }
    return left;
  }

  std::size_t product() {
    std::size_t left = factor();
    while (peek() == '*' || peek() == '/') {
      if (text_.substr(at_).starts_with("**"))
        complain(at_, "write a power as pow(a, b)");
      const Operation operation = text_[at_++] == '*' ? Operation::Multiply : Operation::Divide;
      left = add({operation, {left, factor()}});
    }
    return left;
  }

  std::size_t factor() {
    if (++depth_ > kDeepest)
      complain(at_, cat("nested deeper than the limit of ", kDeepest));
    const std::size_t term = signed_atom();
    --depth_;
    return term;
  }

  std::size_t signed_atom() {
    if (accept('-'))
      return add({Operation::Negate, {factor()}});
    if (accept('+'))
      return factor();
    if (accept('(')) {
      const std::size_t inner = sum();
      expect(')');
      return inner;
    }
    if (is_digit(peek()) || peek() == '.')
      return number();
    if (!is_letter(peek()))
      complain(at_, "expected a number, x, a function or '('");
    return name();
  }

  std::size_t number() {
    float value = 0;
    const auto [end, failure] = std::from_chars(text_.begin() + at_, text_.end(), value);
    if (failure != std::errc())
      complain(at_, "this is not a number that f32 can hold");
    at_ = end - text_.begin();
    return add({.operation = Operation::Number, .number = value});
  }

  std::size_t name() {
    const std::size_t start = at_;
    while (at_ < text_.size() && (is_letter(text_[at_]) || is_digit(text_[at_])))
      ++at_;
    const std::string word = lower_case(text_.substr(start, at_ - start));
    if (word == "x")
      return add({Operation::X});
    const auto *function = std::ranges::find(kFunctions, word, &Spelling::text);
    if (function == kFunctions.end())
      complain(start, unknown(word));
    return call(*function);
  }

  [[nodiscard]] std::string unknown(const std::string &word) const {
    if (word.size() == text_.size())
      return cat(quote(word), " is not softmax, sigmoid, sqrtsoftplus or an expression in x");
    std::vector<std::string> known = {"x"};
    for (const Spelling &function : kFunctions)
      known.emplace_back(function.text);
    return cat("unknown name ", quote(word), "; the names are ", join(known, ", "));
  }

  std::size_t call(const Spelling &function) {
    expect('(');
    std::vector<std::size_t> operands = {sum()};
    if (function.arity == 2) {
      expect(',');
      operands.push_back(sum());
    }
    expect(')');
    if (function.text == "relu")
      operands.push_back(add({Operation::Number}));
    return add({function.operation, operands});
  }

  std::string_view text_;
  std::size_t at_ = 0;
  int depth_ = 0;
  Expression terms_;
};
// NOLINTEND(misc-no-recursion)

struct Printed {
  std::string text;
  int binding; // how tightly it holds together

  [[nodiscard]] std::string within(int needed) const { return binding < needed ? '(' + text + ')' : text; }
};

Printed print(const Term &term, const std::vector<Printed> &earlier) {
  const auto operand = [&](std::size_t i) -> const Printed & { return earlier[term.operands[i]]; };
  const auto infix = [&](const char *sign, int binding) -> Printed {
    return {operand(0).within(binding) + sign + operand(1).within(binding + 1), binding};
  };
  switch (term.operation) {
  case Operation::X:
    return {"x", 3};
  case Operation::Number:
    return {shortest(term.number), 3};
  case Operation::Negate:
    return {'-' + operand(0).within(3), 3};
  case Operation::Add:
    return infix(" + ", 1);
  case Operation::Subtract:
    return infix(" - ", 1);
  case Operation::Multiply:
    return infix(" * ", 2);
  case Operation::Divide:
    return infix(" / ", 2);
  default:
    return {cat(std::ranges::find(kFunctions, term.operation, &Spelling::operation)->text, '(', operand(0).text,
                term.operands.size() == 2 ? ", " + operand(1).text : "", ')'),
            3};
  }
}

void check_length(std::string_view text) {
  if (text.size() > kLongestExpression)
    refuse("score is longer than the limit of ", kLongestExpression, " characters");
}

} // namespace

Expression parse_expression(std::string_view text) {
  check_length(text);
  return Parser(text).parse();
}

std::string expression_text(const Expression &expression) {
  std::vector<Printed> printed;
  for (const Term &term : expression) {
    printed.push_back(print(term, printed));
    check_length(printed.back().text);
  }
  return printed.back().text;
}

} // namespace moegen
