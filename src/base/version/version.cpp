#include "base/version/version.h"

namespace tandem::version {

std::string_view number() { return TANDEM_VERSION; }
std::string_view commit() { return TANDEM_COMMIT; }

}  // namespace tandem::version
