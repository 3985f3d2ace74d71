#pragma once

#include "text/jinja/syntax.h"

namespace tandem::jinja {

/// Gives every variable its slot, and every filter and test its function.
///
/// Jinja2's scopes are static. Loops, macros and blocks have one each, and `if` has none. Assigning to a variable of
/// an outer scope makes a copy. A name that no scope has mentioned before is one of the template's arguments, unless
/// its first mention is an unconditional assignment: then it is undefined up to there, also for the scopes within.
void bind_names(Syntax& syntax);

}  // namespace tandem::jinja
