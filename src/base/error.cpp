#include "base/error.h"

namespace tandem {

void broken_invariant(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("{}:{}: `{}` does not hold", file, line, condition));
}

}  // namespace tandem
